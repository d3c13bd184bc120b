"""Growth-curve trees beside partykit with lavaan, on the dissertation's design.

    python -m benchmarks.trees [CASE ...]

Needs Rscript with both packages. R takes 7 to 30 s a case, and is not run on the largest.
Times are processor time for one tree, from a data frame in memory, after a first call.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import latentcube as lc
from latentcube.conditions.design import read_design
from latentcube.conditions.growth import GrowthPopulation

# name: persons, residuals, share missing after the first wave, whether numbers are untied
CASES = {
    "1000": (1000, "equal", 0.0, False),
    "2000": (2000, "equal", 0.0, False),
    "5000": (5000, "equal", 0.0, False),
    "10000": (10_000, "equal", 0.0, False),
    "20000": (20_000, "equal", 0.0, False),
    "missing": (2000, "equal", 0.1, False),
    "free": (2000, "wave", 0.0, False),
    "100000": (100_000, "equal", 0.0, True),
    "million": (1_000_000, "equal", 0.0, True),
    "million-missing-free": (1_000_000, "wave", 0.1, True),
}


def draw(n: int, missing: float, untied: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    population = read_design("trees").population | {"n": n, "effect_size": 0.6}
    if untied:
        for covariate in population["covariates"].values():
            covariate.pop("step", None)
    rng = np.random.default_rng(0)
    y, covariates, _ = GrowthPopulation(**population).draw(rng)
    y[:, 1:][rng.random((n, 3)) < missing] = np.nan
    return pd.DataFrame(y, columns=["y1", "y2", "y3", "y4"]), covariates


def ours(y: pd.DataFrame, covariates: pd.DataFrame, **options: str) -> tuple[float, list[int]]:
    """Return the median seconds over about a second of calls, and the leaves' sizes."""
    seconds: list[float] = []
    while sum(seconds) < 1:
        began = time.process_time()
        tree = lc.fit_tree(y, covariates, degree=2, ordinal_test="lm", **options)
        seconds.append(time.process_time() - began)
    return float(np.median(seconds)), [leaf.n for leaf in tree.leaves]


def partykit(data: pd.DataFrame, residuals: str) -> tuple[float, list[int]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        data.to_csv(path, index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), path, residuals]
        seconds, *sizes = subprocess.check_output(command, text=True).split()
    return float(seconds), list(map(int, sizes))


def main(names: list[str]) -> None:
    if unknown := set(names) - CASES.keys():
        sys.exit(f"There is no case {min(unknown)}; choose from {', '.join(CASES)}.")
    lc.fit_tree(*draw(1000, 0.1, False))  # Compile.
    for name in names or CASES:
        n, residuals, missing, untied = CASES[name]
        y, covariates = draw(n, missing, untied)
        seconds, _ = ours(y, covariates, residuals=residuals)
        line = f"{name:>20}: {1000 * seconds:7.1f} ms"
        if untied:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            line += f", process peak {peak / (2**20 if sys.platform == 'darwin' else 2**10):.0f} MB"
        else:
            alike, sizes = ours(y, covariates, residuals=residuals, convention="partykit")
            peer, theirs = partykit(y.join(covariates), residuals)
            line += (
                f", partykit {peer:5.1f} s: {peer / seconds:5.0f}x; by its convention "
                f"{peer / alike:5.0f}x, {'the same' if sizes == theirs else 'DIFFERENT'} leaves"
            )
        print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
