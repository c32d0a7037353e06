"""JAX under jit, with float32 products in float32."""

import itertools
import os
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from serve import Function

KINDS: dict[str, Function] = {
    "chain": lambda x, y: [jnp.sqrt(jnp.abs(jnp.tanh(x * y + 0.5) * x - y) + 1)],
    "matmul": lambda x, y: [jnp.matmul(x, y, precision="highest" if x.dtype == np.float32 else None)],
}
KINDS["module"] = KINDS["chain"]


def upload() -> Function:
    host: list[Any] = []

    def call(x: Any) -> Sequence[Any]:
        if not host:
            # JAX shares an aligned array with the CPU device, which is no transfer, so this one is not aligned.
            room = np.empty(x.size + 2, np.float32)
            host.append(room[1:-1] if room.ctypes.data % 16 != 12 else room[2:])
            host[0][:] = x
        return [jax.device_put(host[0])]

    return call


def download(gpu: bool) -> Function:
    calls = itertools.count()

    def call(x: Any) -> Sequence[Any]:
        # An array keeps its host copy, so each call makes another array of the same buffer.
        fresh = jax.make_array_from_single_device_arrays(x.shape, x.sharding, [x])
        host = np.asarray(fresh) if gpu else np.array(fresh)  # on the CPU, asarray is only a view
        return [jax.device_put(host)] if next(calls) == 0 else []

    return call


class Peer:
    def __init__(self, gpu: bool) -> None:
        self.name = f"JAX {jax.__version__}"
        self.gpu = gpu
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        jax.config.update("jax_platforms", "cuda" if gpu else "cpu")
        jax.config.update("jax_enable_x64", True)

    def function(self, workload: dict[str, Any]) -> Function | None:
        kind = workload["kind"]
        if kind in KINDS:
            return jax.jit(KINDS[kind])
        return {"upload": upload(), "download": download(self.gpu)}.get(kind)

    def arange(self, n: int) -> Any:
        return jnp.arange(n, dtype=np.int64)

    def cast(self, x: Any, dtype: str) -> Any:
        return x.astype(dtype)

    def place(self, x: Any) -> Any:
        return x

    def wait(self, outputs: Sequence[Any]) -> None:
        for output in outputs:
            output.block_until_ready()

    def trim(self) -> None:
        """JAX has no way to."""
