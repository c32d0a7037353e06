"""Runs a Stan program in CmdStan, nutpie or stanli with that sampler's defaults.

Usage: peers.py PEER PROGRAM.stan DATA.json CHAINS SEED

Prints JSON: the CPU seconds of warm-up and sampling, and a summary of each element of the parameters.
CMDSTAN and BRIDGESTAN name those programs' folders. What they build is left beside the program.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import arviz
import numpy as np

Draws = dict[str, np.ndarray]  # [chains draws ...]
FASTEST = ["STANCFLAGS=--O1", "CXXFLAGS_OPTIM=-O3 -march=native", "STAN_CPP_OPTIMS=true", "STAN_NO_RANGE_CHECKS=true"]


def make(folder: str, *arguments: str) -> None:
    environment = {**os.environ, "CPPFLAGS": "-DNDEBUG"}  # conda's would put -O2 after -O3
    subprocess.run(["make", "-C", folder, *FASTEST, *arguments], env=environment, stdout=sys.stderr, check=True)


def children_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_cmdstan(program: Path, data: Path, chains: int, seed: int) -> tuple[float, Draws]:
    import stanio

    executable = str(program.with_suffix(""))
    make(os.environ["CMDSTAN"], executable)
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{chain}.csv" for chain in range(chains)]
        began = children_time()
        for chain, file in enumerate(files):
            arguments = f"sample id={chain + 1} random seed={seed} output refresh=0".split()
            subprocess.run(
                [executable, *arguments, f"file={file}", "data", f"file={data}"], capture_output=True, check=True
            )
        seconds = children_time() - began
        header, table = stanio.read_csv(files)
    return seconds, stanio.stan_variables(stanio.parse_header(header), table.reshape(chains, -1, table.shape[-1]))


def run_nutpie(program: Path, data: Path, chains: int, seed: int) -> tuple[float, Draws]:
    from nutpie import _lib, compile_stan, sample

    # nutpie.compile_stan_model would build the library again at each run.
    library = program.with_name(program.stem + "_model.so")
    make(os.environ["BRIDGESTAN"], "STAN_THREADS=true", str(library))
    compiled = compile_stan.CompiledStanModel(
        code=program.read_text(),
        library=_lib.StanLibrary(library),
        dims={},
        _coords={},
        model_name=program.stem,
        model=None,
        data=None,
    ).with_data(**{name: np.asarray(value) for name, value in json.loads(data.read_text()).items()})
    sample(compiled, chains=1, tune=10, draws=10, seed=seed, progress_bar=False)  # for its imports
    began = time.process_time()
    trace = sample(compiled, chains=chains, cores=1, seed=seed, progress_bar=False)
    return time.process_time() - began, {name: x.values for name, x in trace.posterior.data_vars.items()}


def run_stanli(program: Path, data: Path, chains: int, seed: int) -> tuple[float, Draws]:
    import stanli

    model = stanli.Model(stan_file=str(program), data=json.loads(data.read_text()))
    began = time.process_time()
    fit = model.sample(chains=chains, seed=seed, parallel_chains=1, refresh=0)
    return time.process_time() - began, {name: fit.draws(name) for name in parameters(program)}


def parameters(program: Path) -> list[str]:
    stanc = Path(os.environ["CMDSTAN"], "bin", "stanc")
    return list(json.loads(subprocess.check_output([stanc, "--info", program]))["parameters"])


def summarise(name: str, draws: np.ndarray) -> list[dict[str, Any]]:
    stats = []
    for index in np.ndindex(draws.shape[2:]):
        x = draws[(..., *index)]
        if x.std() > 1e-12:  # a Cholesky factor has fixed elements
            label = f"{name}[{','.join(str(i + 1) for i in index)}]" if index else name
            of_mean, of_sd = (np.asarray(arviz.mcse(x, method=method)).item() for method in ("mean", "sd"))
            moments = {"Mean": x.mean(), "SD": x.std(ddof=1), "MCSE": of_mean, "MCSESD": of_sd}
            stats.append({"Name": label, "ESSBulk": float(arviz.ess(x)), **moments})
    return stats


def main() -> None:
    peers: dict[str, Callable[[Path, Path, int, int], tuple[float, Draws]]] = {
        "CmdStan": run_cmdstan,
        "nutpie": run_nutpie,
        "stanli": run_stanli,
    }
    peer, program, data, chains, seed = sys.argv[1:]
    seconds, draws = peers[peer](Path(program), Path(data), int(chains), int(seed))
    stats = [stat for name in parameters(Path(program)) for stat in summarise(name, draws[name])]
    json.dump({"Seconds": seconds, "Stats": stats}, sys.stdout)


if __name__ == "__main__":
    main()
