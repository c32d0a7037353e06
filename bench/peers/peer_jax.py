"""JAX under jit, with float32 products in float32, and donating the state of a training step."""

import functools
import itertools
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import arrays
import jax
import jax.numpy as jnp
import numpy as np
from serve import Function, Workload


def layer_norm(x: Any, gain: Any, bias: Any) -> list[Any]:
    return [(jax.nn.standardize(x.astype(jnp.promote_types(x.dtype, "float32"))) * gain + bias).astype(x.dtype)]


def product(x: Any, y: Any) -> list[Any]:
    return [jnp.matmul(x, y, precision="highest" if x.dtype == np.float32 else "default")]


def attention(q: Any, k: Any, v: Any, causal: bool) -> list[Any]:
    with jax.default_matmul_precision("highest" if q.dtype == np.float32 else "default"):
        return [jax.nn.dot_product_attention(*(x.swapaxes(1, 2) for x in (q, k, v)), is_causal=causal).swapaxes(1, 2)]


def digits_step(*inputs: Any) -> list[Any]:
    def loss_of(weights: Sequence[Any]) -> Any:
        w1, b1, w2, b2 = weights
        logits = jax.nn.gelu(inputs[-2] @ w1 + b1, approximate=False) @ w2 + b2
        return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(inputs[-1], len(b2), dtype=b2.dtype)).sum(-1).mean()

    loss, grads = jax.value_and_grad(loss_of)(inputs[:4])
    steps = inputs[12] + 1
    first = [0.9 * m + 0.1 * g for m, g in zip(inputs[4:8], grads, strict=True)]
    second = [0.999 * v + 0.001 * g * g for v, g in zip(inputs[8:12], grads, strict=True)]
    short1, short2 = (1 - beta ** steps.astype("float32") for beta in (0.9, 0.999))
    weights = [
        w - 0.005 * m / short1 / (jnp.sqrt(v / short2) + 1e-8)
        for w, m, v in zip(inputs[:4], first, second, strict=True)
    ]
    return [*weights, *first, *second, steps, loss]


KINDS: dict[str, Function] = {
    "copy": lambda x: [-x],
    "add": lambda x, y: [x + y],
    "chain": lambda x, y: [jnp.sqrt(jnp.abs(jnp.tanh(x * y + 0.5) * x - y) + 1)],
    "exp": lambda x: [jnp.exp(x)],
    "tanh": lambda x: [jnp.tanh(x)],
    "row_sum": lambda x: [x.sum(-1)],
    "column_sum": lambda x: [x.sum(0)],
    "softmax": lambda x: [jax.nn.softmax(x)],
    "layer_norm": layer_norm,
    "transpose": lambda x: [x.T],
    "matmul": product,
    "matmul_tn": lambda x, y: product(x.mT, y),
    "matmul_nt": lambda x, y: product(x, y.mT),
    "attention": lambda q, k, v: attention(q, k, v, causal=False),
    "causal_attention": lambda q, k, v: attention(q, k, v, causal=True),
    "digits_step": digits_step,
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


class Model:
    def __init__(self, workload: Workload) -> None:
        import onnx_jax  # only models need the package onnx

        self.run, self.weights = onnx_jax.load(workload["model"])
        self.host = workload["host"]

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        outputs = self.run(self.weights, *inputs)
        return jax.device_get(outputs) if self.host else outputs

    def lower(self, *inputs: Any) -> Any:
        return self.run.lower(self.weights, *inputs)


@functools.cache
def jitted(kind: str, carry: int) -> Function:
    # A lone product goes to cuBLAS, as trying Triton's kernels beside it takes minutes of processor time for each shape.
    options = {"xla_gpu_enable_triton_gemm": False} if kind.startswith("matmul") else None
    return jax.jit(KINDS[kind], donate_argnums=range(carry), compiler_options=options)


untimed = functools.partial(jax.jit, compiler_options={"xla_gpu_autotune_level": 0})


@functools.partial(untimed, static_argnums=range(4))
def tensor(dtype: str, shape: tuple[int, ...], scale: float, centre: float, seed: int) -> Any:
    positions = jnp.arange(math.prod(shape), dtype=np.int64)
    return arrays.uniform(positions, seed, scale, centre, jnp.float32).astype(dtype).reshape(shape)


@untimed
def digest(output: Any) -> tuple[Any, Any]:
    flat = output.reshape(-1)
    return flat[arrays.sampled(flat.size)].astype("float64"), jnp.abs(flat).sum(dtype="float64")


class Peer:
    def __init__(self, gpu: bool) -> None:
        self.name = f"JAX {jax.__version__}"
        self.gpu, self.tensor, self.digest = gpu, tensor, digest
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        if gpu:
            os.nice(19)  # XLA compiles on every core, and would starve PyTorch's compiler, which has one thread
        elif hasattr(os, "sched_setaffinity"):  # XLA has a thread for each processor that it may use
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(os.environ["GOMAXPROCS"])])
        jax.config.update("jax_platforms", "cuda" if gpu else "cpu")
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")

    def variants(self, workload: Workload) -> dict[str, Function]:
        kind = workload["kind"]
        if kind == "model":
            return {"": Model(workload)}
        if kind in KINDS:
            return {"": jitted(kind, workload["carry"])}
        return {"upload": {"": upload()}, "download": {"": download(self.gpu)}}.get(kind, {})

    def load(self, workload: Workload, cache: Path) -> Function:
        jax.config.update("jax_compilation_cache_dir", str(cache / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        return Model(workload)

    def peak(self, workload: Workload, function: Any, inputs: Sequence[Any]) -> int:
        """Is what the compiler planned, as the allocator's peak cannot be reset."""
        if not self.gpu or not hasattr(function, "lower"):
            return 0
        plan = function.lower(*inputs).compile().memory_analysis()
        outputs = plan.output_size_in_bytes - plan.alias_size_in_bytes
        return plan.argument_size_in_bytes + plan.temp_size_in_bytes + outputs

    def wait(self, outputs: Sequence[Any]) -> None:
        for output in outputs[-1:] if self.gpu else outputs:  # a GPU runs them in order
            output.block_until_ready()

    def trim(self) -> None:
        """JAX has no way to."""
