"""Runs NumPyro's NUTS with vectorised chains, as one compiled function, so that compiling can be timed apart.

It compiles, and then waits for a line of input before it runs. The draws go to a file of float64
[parameter, chain, draw], and each of the two times to standard output.
"""

import json
import os
import sys
import time
from typing import Any

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model


def schools(data: dict[str, Any]) -> None:
    z = numpyro.sample("z", dist.Normal(0, 1).expand([data["J"]]))
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    numpyro.sample("y", dist.Normal(mu + tau * z, jnp.array(data["sigma"], float)), obs=jnp.array(data["y"], float))


def regression(data: dict[str, Any]) -> None:
    beta = numpyro.sample("beta", dist.Normal(0, data["slope_prior"][2]).expand([data["K"]]))
    alpha = numpyro.sample("alpha", dist.Normal(0, data["intercept_prior"][2]))
    sigma = numpyro.sample("sigma", dist.HalfNormal(data["sigma_prior"][2]))
    numpyro.sample("y", dist.Normal(alpha + jnp.array(data["X"]) @ beta, sigma), obs=jnp.array(data["y"]))


def radon(data: dict[str, Any]) -> None:
    county, effects = np.array(data["county_idx"]) - 1, {}
    for name in ("alpha", "beta"):
        raw = numpyro.sample(f"{name}_raw", dist.Normal(0, 1).expand([data["J"]]))
        sigma = numpyro.sample(f"sigma_{name}", dist.HalfNormal(1))
        effects[name] = numpyro.sample(f"mu_{name}", dist.Normal(0, 10)) + sigma * raw
    mean = effects["alpha"][county] + effects["beta"][county] * jnp.array(data["floor_measure"], float)
    sigma = numpyro.sample("sigma_y", dist.HalfNormal(1))
    numpyro.sample("y", dist.Normal(mean, sigma), obs=jnp.array(data["log_radon"]))


def item_response(data: dict[str, Any]) -> None:
    sigma = {name: numpyro.sample(f"sigma_{name}", dist.HalfCauchy(2)) for name in ("theta", "a", "b")}
    theta = numpyro.sample("theta", dist.Normal(0, sigma["theta"]).expand([data["J"]]))
    a = numpyro.sample("a", dist.LogNormal(0, sigma["a"]).expand([data["I"]]))
    b = numpyro.sample("b", dist.Normal(numpyro.sample("mu_b", dist.Normal(0, 5)), sigma["b"]).expand([data["I"]]))
    numpyro.sample("y", dist.Bernoulli(logits=a[:, None] * (theta - b[:, None])), obs=jnp.array(data["y"]))


MODELS = {
    "schools": (schools, "z mu tau"),
    "regression": (regression, "beta alpha sigma"),
    "radon_variable_intercept_slope_noncentered": (
        radon,
        "sigma_y sigma_alpha sigma_beta alpha_raw beta_raw mu_alpha mu_beta",
    ),
    "irt_2pl": (item_response, "sigma_theta theta sigma_a a mu_b sigma_b b"),
}


def main() -> None:
    numpyro.enable_x64()
    order = json.loads(sys.argv[1])
    with open(order["data"], encoding="utf-8") as file:
        data = json.load(file)
    model, names = MODELS[order["family"]]
    starts, keys = jax.random.split(jax.random.PRNGKey(order["seed"]), (2, order["chains"]))
    info = initialize_model(starts, model, model_args=(data,))
    begin, step = hmc(info.potential_fn, algo="NUTS")

    def advance(state: Any, _: None) -> tuple[Any, Any]:
        state = step(state)
        return state, state.z

    def chain(start: Any, key: jax.Array) -> jax.Array:
        state = begin(start, order["warmup"], dense_mass=order["dense"], rng_key=key)
        _, path = jax.lax.scan(advance, state, length=order["warmup"] + order["draws"])
        draws = jax.vmap(info.postprocess_fn)(jax.tree.map(lambda x: x[order["warmup"] :], path))
        return jnp.concatenate([draws[name].reshape(order["draws"], -1) for name in names.split()], axis=1)

    began = time.perf_counter()
    compiled = jax.jit(jax.vmap(chain)).lower(info.param_info, keys).compile()
    print(time.perf_counter() - began, flush=True)
    sys.stdin.readline()
    began = time.perf_counter()
    draws = np.asarray(compiled(info.param_info, keys))
    ended = time.perf_counter()
    np.ascontiguousarray(draws.transpose(2, 0, 1)).tofile(order["output"])
    print(ended - began, flush=True)


if __name__ == "__main__":
    main()
