"""Prints the draws that TestAgreesWithJAX expects."""

import json

import jax

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
keys = jax.random.split(jax.random.fold_in(jax.random.key(0x0123456789ABCDEF), 7), 3)
draws = {
    "Bits": jax.random.bits(keys[0], (5, 9), "uint32"),
    "Float32": jax.random.uniform(keys[1], (5, 9), "float32"),
    "Float64": jax.random.uniform(keys[2], (5, 9), "float64"),
}
print(json.dumps({name: [v for row in draw.tolist() for v in row] for name, draw in draws.items()}))
