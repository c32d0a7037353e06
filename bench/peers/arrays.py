"""The seeded inputs and the digests of outputs, which mirror harness/workload.go and harness/agreement.go."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

SAMPLES = 4096


def scramble(x: Any, seed: Any) -> Any:
    low = 2**32 - 1
    x = (x + (seed + 1) * 0x9E3779B9) & low
    for _ in range(2):
        x = ((x ^ (x >> 16)) * 0x45D9F3B) & low
    return x ^ (x >> 16)


def uniform(positions: Any, seed: Any, scale: float, centre: float, to_float32: Callable[[Any], Any]) -> Any:
    """Returns the elements at some int64 positions of an input, in any library with NumPy's operators."""
    return to_float32((scramble(positions, seed) >> 8) - 2**23) * (scale / 2**23) + centre


def sampled(size: int) -> Any:
    """Returns the positions of an output's samples."""
    return scramble(np.arange(SAMPLES, dtype=np.int64), 0) % size


@functools.lru_cache(maxsize=4)
def tensor(dtype: str, shape: tuple[int, ...], scale: float, centre: float, seed: int) -> Any:
    flat, piece = np.empty(math.prod(shape), dtype), 2**15
    for start in range(0, flat.size, piece):
        positions = np.arange(start, min(start + piece, flat.size), dtype=np.int64)
        flat[start : start + piece] = uniform(positions, seed, scale, centre, np.float32)
    return flat.reshape(shape)


def digest(output: Any) -> tuple[Any, Any]:
    flat = output.reshape(-1)
    return flat[sampled(flat.size)], np.abs(flat).sum(dtype=np.float64)
