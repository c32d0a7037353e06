"""Sets "axle run" beside ONNX Runtime from a cold start: time_onnx.py AXLE MODEL...

It prints the seconds to the first result and the peak resident memory, each the least of three processes, on Linux.
ONNX Runtime is not charged for Python or for its imports. Every free size is 1, but for a sequence's 128.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHAPES = """
import sys, numpy, onnxruntime
def blank(x):
    sizes = [n if isinstance(n, int) else 128 if "length" in n else 1 for n in x.shape]
    return numpy.ones(sizes, "int64" if "int64" in x.type else "float32")
numpy.savez(sys.argv[2], **{x.name: blank(x) for x in onnxruntime.InferenceSession(sys.argv[1]).get_inputs()})
"""

PEER = """
import os, resource, sys, time, numpy, onnxruntime
def now():
    return numpy.array([time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024])
start, options = now(), onnxruntime.SessionOptions()
options.intra_op_num_threads = len(os.sched_getaffinity(0))
onnxruntime.InferenceSession(sys.argv[1], options).run(None, dict(numpy.load(sys.argv[2])))
print(*(now() - start))
"""


def ours(axle: str, model: str, inputs: str) -> list[float]:
    start = time.perf_counter()
    process = subprocess.Popen([axle, "run", model, "--device", "cpu", "-i", inputs], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"axle failed on {model}")
    return [time.perf_counter() - start, usage.ru_maxrss / 1024]


def theirs(model: str, inputs: str) -> list[float]:
    return [float(x) for x in subprocess.check_output([sys.executable, "-c", PEER, model, inputs]).split()]


def main() -> None:
    print("| model | axle | ONNX Runtime | axle's memory | ONNX Runtime's |\n|---|--:|--:|--:|--:|")
    for model in sys.argv[2:]:
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            subprocess.run([sys.executable, "-c", SHAPES, model, file.name], check=True)
            runs = [ours(sys.argv[1], model, file.name) + theirs(model, file.name) for _ in range(3)]
        seconds, memory, peer_seconds, peer_memory = map(min, zip(*runs, strict=True))
        print(
            f"| {Path(model).stem} | {seconds:.2f} s | {peer_seconds:.2f} s | {memory:.0f} MiB | {peer_memory:.0f} MiB |"
        )


if __name__ == "__main__":
    main()
