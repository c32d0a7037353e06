"""Exports functions from JAX into a folder, in every form, with inputs and JAX's outputs: export_jax.py FOLDER."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

rng = np.random.default_rng(0)


def normal(*shape):
    return (rng.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)


WIDTH, HEADS = 32, 4
EMBEDDING, QKV, MIX = normal(50, WIDTH), normal(WIDTH, 3 * WIDTH), normal(WIDTH, WIDTH)


def block(tokens, up, down):
    """A causal transformer block. Some weights are constants of the module, and some are arguments."""
    x = jnp.asarray(EMBEDDING)[tokens]
    q, k, v = jnp.split((layer_norm(x) @ QKV).reshape(*tokens.shape, HEADS, -1), 3, axis=-1)
    x = x + jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ MIX
    x = x + jax.nn.gelu(layer_norm(x) @ up, approximate=False) @ down
    return x, (x @ EMBEDDING.T).argmax(-1)


def newton(x, tolerance):
    """Square roots, in as many steps as the data needs."""
    return jax.lax.while_loop(
        lambda state: jnp.abs(state[0] ** 2 - x).max() > tolerance,
        lambda state: ((state[0] + x / state[0]) / 2, state[1] + 1),
        (x, 0),
    )


def write(folder, function, *inputs):
    name = folder / function.__name__
    jitted = jax.jit(function)
    exported = export.export(jitted)(*inputs)
    name.with_suffix(".mlir").write_text(exported.mlir_module())
    name.with_suffix(".lowered").write_text(jitted.lower(*inputs).as_text())
    name.with_suffix(".mlirbc").write_bytes(exported.mlir_module_serialized)
    name.with_suffix(".exported").write_bytes(exported.serialize())
    np.savez(name.with_suffix(".in.npz"), **{f"arg{i}": x for i, x in enumerate(inputs)})
    np.savez(name.with_suffix(".out.npz"), **{f"out{i}": y for i, y in enumerate(jitted(*inputs))})


def main(folder):
    write(folder, block, rng.integers(0, 50, (2, 9), dtype=np.int32), normal(WIDTH, 64), normal(64, WIDTH))
    write(folder, newton, rng.uniform(1, 900, 17).astype(np.float32), np.float32(1e-3))
    rows = jax.ShapeDtypeStruct(export.symbolic_shape("n, 3"), np.float32)
    polymorphic = export.export(jax.jit(jnp.sin))(rows)
    (folder / "polymorphic.mlir").write_text(polymorphic.mlir_module())
    (folder / "polymorphic.mlirbc").write_bytes(polymorphic.mlir_module_serialized)
    spectrum = export.export(jax.jit(jnp.fft.rfft))(normal(8))
    (folder / "complex.mlirbc").write_bytes(spectrum.mlir_module_serialized)


main(Path(sys.argv[1]))
