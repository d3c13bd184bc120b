"""A forest of 500 trees with importance, beside partykit's cforest with lavaan.

    python -m benchmarks.forests [peer] [models] [persons] [threads]

`peer` needs Rscript with both packages. R grows 10 trees, and its time is scaled to 500. Both refit
the curve in each node, on subsamples of 63.2%, with 3 of 8 covariates and leaves of 30 or more.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import latentcube as lc

from .common import least_cpu, run_cases, timed

TREES, PEER_TREES = 500, 10


def draw(n: int = 1000, waves: int = 5) -> tuple[pd.DataFrame, pd.DataFrame]:
    """x1 moves the intercept, x2 and x3 the slope; the rest are noise."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {
            "x1": pd.Categorical(rng.integers(0, 2, n)),
            "x2": rng.normal(size=n).round(3),
            "x3": pd.Categorical(rng.integers(1, 5, n)),
            "x4": rng.normal(size=n).round(3),
            "x5": pd.Categorical(rng.integers(0, 2, n)),
            "x6": rng.random(n).round(3),
            "x7": rng.integers(1, 6, n),
            "x8": rng.normal(size=n).round(3),
        }
    )
    intercept = rng.normal(10 + 1.0 * (x.x1 == 1), 1)
    slope = rng.normal(1 + 0.4 * (x.x2 > 0) + 0.25 * (x.x3 == 4), 0.35)
    y = intercept[:, None] + np.outer(slope, np.linspace(0, 4, waves))
    y += rng.normal(0, 0.7, y.shape)
    return pd.DataFrame(y, columns=[f"y{wave}" for wave in range(1, waves + 1)]), x


def cpu_seconds(y: Any, x: Any, trees: int = TREES, **options: Any) -> tuple[float, Any]:
    """Time a forest and its importance on one thread, after a small one that compiles."""
    lc.fit_forest(y, x, n_trees=2, threads=1, **options)
    grow = partial(lc.fit_forest, y, x, n_trees=trees, threads=1, **options)
    growing, forest = least_cpu(grow, 1)
    return growing + least_cpu(lambda: forest.importance, 1)[0], forest


def peer() -> None:
    y, x = draw()
    seconds, forest = cpu_seconds(y, x, residuals="equal")
    with tempfile.TemporaryDirectory() as folder:
        x.join(y).to_csv(path := Path(folder) / "data.csv", index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), path, str(PEER_TREES)]
        output = subprocess.check_output(command, text=True)
    growing, permuting, leaves, *importance = map(float, output.split())
    theirs = (growing + permuting) * TREES / PEER_TREES
    print(
        f"{TREES} trees with importance: {seconds:.2f} s and {forest.mean_leaves:.1f} leaves; "
        f"cforest {theirs:.0f} s and {leaves:.1f} leaves: {theirs / seconds:.0f}x"
    )
    table = pd.DataFrame([forest.importance.to_list(), importance], ["ours", "cforest"], x.columns)
    print(table.round(3))


def models() -> None:
    (y, x), rng = draw(), np.random.default_rng(1)
    dropouts = y.mask(rng.random((len(y), 1)) < 0.08 * np.arange(5))
    cases = {
        "a residual variance for each wave": (y, x),
        "with dropouts": (dropouts, x),
        "in 50 clusters": (y, x, {"cluster": np.arange(len(y)) % 50}),
        "with personal times": (y, x, {"times": np.arange(5) + rng.uniform(-0.4, 0.4, y.shape)}),
        "8 waves, 40% missing": (draw(waves=8)[0].mask(rng.random((len(y), 8)) < 0.4), x),
    }
    for name, (outcomes, covariates, *options) in cases.items():
        seconds = cpu_seconds(outcomes, covariates, **dict(*options))[0]
        print(f"{name:>34}: {seconds:5.2f} s", flush=True)


def persons() -> None:
    """Leaves keep their size, so a larger sample has deeper trees."""
    for small in (1000, 10_000):
        trees = 200_000 // small
        (few, a), (many, b) = (cpu_seconds(*draw(n), trees) for n in (small, 10 * small))
        print(
            f"{trees} trees of {small:,} persons: {few:.2f} s; ten times the persons "
            f"{many / few:.1f}x, with {depth(b) / depth(a):.2f}x the depth",
            flush=True,
        )


def depth(forest: Any) -> float:
    """Return the mean depth of the nodes that are split, where the roots have 1."""
    left, nodes, counts = forest.branches.left, forest.roots, []
    while len(nodes := nodes[left[nodes] >= 0]):
        counts.append(len(nodes))
        nodes = np.r_[left[nodes], left[nodes] + 1]
    return float(np.average(np.arange(len(counts)) + 1, weights=counts))


def threads() -> None:
    grow = partial(lc.fit_forest, *draw(), n_trees=2000)
    grow(n_trees=2)
    one, two = (timed(partial(grow, threads=count), 3)[0] for count in (1, 2))
    print(f"2,000 trees: {one:.2f} s on one thread, {two:.2f} s on two: {one / two:.2f}x")


if __name__ == "__main__":
    run_cases({"peer": peer, "models": models, "persons": persons, "threads": threads})
