"""Runs workloads in one library: serve.py NAME cpu|gpu.

It prints the library's name, then answers each line of JSON with another. The inputs, the timing and the
digests mirror workload.go and measure.go. The module peer_NAME has a class Peer with the methods of Library.
"""

import importlib
import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

Function = Callable[..., Sequence[Any]]


class Library(Protocol):
    name: str

    def function(self, workload: dict[str, Any]) -> Function | None:
        """Returns the workload's function, or None if the library has none of that kind."""

    def arange(self, n: int) -> Any:
        """Returns 0 to n-1 as int64, in an array with NumPy's operators."""

    def cast(self, x: Any, dtype: str) -> Any:
        """Converts such an array, or an output of a function, to such an array."""

    def place(self, x: Any) -> Any:
        """Turns such an array into an input of a function."""

    def wait(self, outputs: Sequence[Any]) -> None:
        """Returns when the outputs are computed."""

    def trim(self) -> None:
        """Gives pooled memory back."""


def scramble(x: Any, seed: int) -> Any:
    low = 2**32 - 1
    x = (x + (seed + 1) * 0x9E3779B9) & low
    for _ in range(2):
        x = ((x ^ (x >> 16)) * 0x45D9F3B) & low
    return x ^ (x >> 16)


def tensor(library: Library, spec: dict[str, Any], seed: int) -> Any:
    whole = (scramble(library.arange(math.prod(spec["shape"])), seed) >> 8) - 2**23
    values = library.cast(whole, "float32") * (spec["scale"] / 2**23) + spec["centre"]
    return library.place(library.cast(values, spec["dtype"]).reshape(spec["shape"]))


def digest(library: Library, output: Any, samples: int) -> dict[str, Any]:
    flat = library.cast(output, "float64").reshape(-1)
    positions = scramble(library.arange(samples), 0) % len(flat)
    return {"samples": flat[positions].tolist(), "norm": float(abs(flat).sum())}


def seconds_per_call(batch: Callable[[], object], calls: int, length: float) -> float:
    start, batches = time.perf_counter(), 0
    while True:
        batch()
        batches += 1
        if (elapsed := time.perf_counter() - start) >= length:
            return elapsed / (batches * calls)


def measure(library: Library, workload: dict[str, Any], method: dict[str, Any], samples: int) -> dict[str, Any] | None:
    function = library.function(workload)
    if function is None:
        return None
    inputs = [tensor(library, spec, seed) for seed, spec in enumerate(workload["inputs"])]
    calls, carry = workload["calls"], workload["carry"]

    def batch() -> Sequence[Any]:
        kept: list[Any] = []
        for _ in range(calls):
            outputs = function(*inputs)
            inputs[:carry] = outputs[:carry]
            kept += outputs[carry:]
        library.wait(kept + inputs[:carry])
        return outputs

    digests = [digest(library, output, samples) for output in batch()]
    seconds_per_call(batch, calls, method["warmup"])
    seconds = [seconds_per_call(batch, calls, method["round"]) for _ in range(method["rounds"])]
    return {"seconds": seconds, "outputs": digests}


def main() -> None:
    name, device = sys.argv[1:]
    library: Library = importlib.import_module(f"peer_{name}").Peer(gpu=device == "gpu")
    print(json.dumps(library.name), flush=True)
    for line in sys.stdin:
        reply = measure(library, **json.loads(line))
        library.trim()
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
