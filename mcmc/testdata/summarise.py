"""Reads the Stan CSV files in each given folder with ArviZ, and prints its figures as JSON."""

import json
import sys
import warnings
from pathlib import Path

import numpy as np

warnings.simplefilter("ignore")  # of its next version, and of more chains than draws

import arviz as az


def figures(x):
    moments = [x.mean(), x.std(ddof=1), *np.quantile(x, [0.05, 0.5, 0.95])]
    diagnostics = [az.mcse(x), az.ess(x), az.ess(x, method="tail"), az.rhat(x), az.mcse(x, method="sd")]
    return [str(float(np.squeeze(v))) for v in moments + diagnostics]


def summarise(folder):
    paths = sorted(Path(folder).glob("*.csv"), key=lambda path: (len(path.name), path.name))
    fit = az.from_cmdstan([str(path) for path in paths])
    found = {}
    for name, x in fit.posterior.items():
        for index in np.ndindex(x.shape[2:]):
            label = name + (str([i + 1 for i in index]).replace(" ", "") if index else "")
            found[label] = figures(x.values[(..., *index)])
    return {
        "Figures": found,
        "BFMI": az.bfmi(fit).tolist(),
        "Divergent": np.argwhere(fit.sample_stats.diverging.values).tolist(),
        "Steps": int(fit.sample_stats.n_steps.sum()),
    }


json.dump([summarise(folder) for folder in sys.argv[1:]], sys.stdout)
