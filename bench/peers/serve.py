"""Runs workloads in one library: serve.py NAME cpu|gpu.

It prints the library's name, then answers each line of JSON with another. The module peer_NAME has a class Peer with
the methods of Library. The timing mirrors harness/method.go and harness/measure.go.
"""

import functools
import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

Function = Callable[..., Sequence[Any]]
Workload = dict[str, Any]


class Library(Protocol):
    name: str

    def variants(self, workload: Workload) -> dict[str, Function]:
        """Returns each way to run the workload, by a name that follows the library's.

        If the workload is on the host, they take and return NumPy arrays. What they compile outlasts them.
        """

    def tensor(self, dtype: str, shape: tuple[int, ...], scale: float, centre: float, seed: int) -> Any:
        """Returns an input on the device."""

    def digest(self, output: Any) -> tuple[Any, Any]:
        """Returns the samples and the norm of an output on the device."""

    def peak(self, workload: Workload, function: Function, inputs: Sequence[Any]) -> int:
        """Returns the most bytes of a GPU that one call needs, with its inputs and weights; 0 on a CPU."""

    def wait(self, outputs: Sequence[Any]) -> None:
        """Returns when the outputs are computed."""

    def trim(self) -> None:
        """Gives pooled memory back."""


def seconds_per_call(batch: Callable[[], object], calls: int, length: float) -> float:
    start, batches = time.perf_counter(), 0
    while True:
        batch()
        batches += 1
        if (elapsed := time.perf_counter() - start) >= length:
            return elapsed / (batches * calls)


def digests(source: Any, outputs: Sequence[Any]) -> list[dict[str, Any]]:
    found = map(source.digest, outputs)
    return [{"samples": [*map(float, samples.tolist())], "norm": float(norm)} for samples, norm in found]


@functools.cache
def remembered(source: Any) -> Callable[..., Any]:
    """Spares making the same input for one op after another. None of those changes its inputs."""
    return functools.lru_cache(maxsize=24)(source.tensor)


def measure(library: Library, function: Function, workload: Workload, method: dict[str, Any]) -> dict[str, Any]:
    source: Any = importlib.import_module("arrays") if workload["host"] else library
    make = remembered(source) if workload["kind"].startswith("op ") else source.tensor
    inputs = [
        make(x["dtype"], tuple(x["shape"]), x["scale"], x["centre"], seed) for seed, x in enumerate(workload["inputs"])
    ]
    calls, carry = workload["calls"] if method["rounds"] else 1, workload["carry"]

    def batch() -> Sequence[Any]:
        kept: list[Any] = []
        for _ in range(calls):
            outputs = function(*inputs)
            inputs[:carry] = outputs[:carry]
            kept += outputs[carry:]
        if not workload["host"]:
            library.wait(kept + inputs[:carry])
        return outputs

    result: dict[str, Any] = {"outputs": digests(source, batch())}
    if method["rounds"]:
        seconds = [seconds_per_call(batch, calls, method[length]) for length in ("warmup", "round")]
        if not 0 < method["hopeless"] < min(seconds):
            seconds += [seconds_per_call(batch, calls, method["round"]) for _ in range(1, method["rounds"])]
        result["seconds"] = seconds[1:]
    return result | {"bytes": library.peak(workload, function, inputs)}


def measure_all(library: Library, workload: Workload, method: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for variant, function in library.variants(workload).items():
        try:
            result = measure(library, function, workload, method)
        except Exception as error:  # noqa: BLE001 - a compiler may fail in any way, and the other variants still count
            result = {"error": f"{type(error).__name__}: {error}"[:500]}
        yield result | {"variant": variant}


def resident(field: str) -> int:
    """Returns a size in bytes from Linux's account of this process, or 0 on another system."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def first_result(library: Any, workload: Workload, files: list[str], say: Callable[[Any], None]) -> None:
    """Mirrors harness/first_result.go. A library with models has a method "load": its quickest way to run one once."""
    import arrays
    import numpy as np

    imported = resident("VmRSS")
    inputs = [np.fromfile(f, x["dtype"]).reshape(x["shape"]) for f, x in zip(files, workload["inputs"], strict=True)]
    outputs = library.load(workload, Path(files[0]).parent)(*inputs)
    say(resident("VmHWM") - imported)
    say(digests(arrays, outputs))


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints is no reply

    def say(reply: Any) -> None:
        print(json.dumps(reply), file=replies, flush=True)

    name, device = sys.argv[1:]
    library: Library = importlib.import_module(f"peer_{name}").Peer(gpu=device == "gpu")
    say(library.name)
    preparer = ThreadPoolExecutor(1)  # what a library tunes on this thread does not reach the timings
    for request in map(json.loads, sys.stdin):
        if "files" in request:
            first_result(library, **request, say=say)
        else:
            pending = measure_all(library, **request)
            results = list(pending) if request["method"]["rounds"] else preparer.submit(list, pending).result()
            library.trim()
            say(results)
    os._exit(0)  # tearing down a GPU's libraries takes seconds


if __name__ == "__main__":
    main()
