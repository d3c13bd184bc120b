"""Growth-curve trees beside partykit with lavaan, on the dissertation's design.

    python -m benchmarks.trees [CASE ...]

Needs Rscript with both packages. R takes 7 to 30 s a case, and is not run on the largest.
Times are for one tree on one core, from a data frame in memory, after a first call.
"""

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import latentcube as lc
from latentcube.conditions.design import read_design
from latentcube.conditions.populations.growth import GrowthPopulation
from latentcube.models.trees.fit import Tree

from .common import one_core, timed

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


def median_time(grow: Callable[[], Tree]) -> tuple[float, Tree]:
    """Time about a second of calls, after one that compiles and one that says how many."""
    grow()
    return timed(grow, max(3, round(1 / timed(grow)[0])))


def peak_bytes(grow: Callable[[], Tree]) -> int:
    """Return the most that the arrays of one call hold at once."""
    tracemalloc.start()
    grow()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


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
    one_core()
    costs = {}
    for name in names or CASES:
        n, residuals, missing, untied = CASES[name]
        y, covariates = draw(n, missing, untied)
        grow = partial(lc.fit_tree, y, covariates, degree=2, residuals=residuals, ordinal_test="lm")
        seconds, tree = median_time(grow)
        line = f"{name:>20}: {1000 * seconds:7.1f} ms"
        if untied:
            # The rows that were tested: a chance split in one tree adds to its work.
            costs[name] = np.array([seconds, peak_bytes(grow), sum(node.n for node in tree.nodes)])
            line += f", {costs[name][1] / 1e6:.0f} MB, {tree.n_leaves} leaves"
        else:
            alike, tree = median_time(partial(grow, convention="partykit"))
            peer, sizes = partykit(y.join(covariates), residuals)
            same = sizes == [leaf.n for leaf in tree.leaves]
            line += (
                f", partykit {peer:5.1f} s: {peer / seconds:5.0f}x; by its convention "
                f"{peer / alike:5.0f}x, {'the same' if same else 'DIFFERENT'} leaves"
            )
        print(line, flush=True)
    if {"100000", "million"} <= costs.keys():
        time, memory, rows = costs["million"] / costs["100000"]
        print(
            f"Ten times the persons ({rows:.1f}x the rows in all nodes): "
            f"{time:.1f}x the time, {memory:.1f}x the memory"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
