"""What a user waits for, through Python and the command line, on all cores.

python -m benchmarks.fits
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import latentcube as lc
from latentcube.pipeline.study import load_study

from .common import draw, timed


def command(*arguments: Any, repeats: int = 1, **environment: str) -> float:
    line = [sys.executable, "-m", "latentcube", *map(str, arguments)]
    options: Any = {"capture_output": True, "check": True, "env": os.environ | environment}
    return timed(lambda: subprocess.run(line, **options), repeats)[0]


def fit_command(folder: Path, n: int) -> list[Any]:
    """Write a long file of n persons from the `lta` population; return the command that fits it."""
    population = load_study("lta", where={"entropy": [0.82]}).conditions[0].population
    y = population.model_copy(update={"n": n}).draw(np.random.default_rng(0))[0]
    index = pd.MultiIndex.from_product([range(n), range(3)], names=["id", "wave"])
    pd.DataFrame(y.reshape(-1, 3).round(3), index, list("abc")).to_csv(path := folder / f"{n}.csv")
    return ["fit", "lta", path, "--id", "id", "--wave", "wave", "--indicators", "a,b,c"]


def commands(folder: Path) -> None:
    print(f"--help: {command('--help', repeats=9):.2f} s")
    small = [*fit_command(folder, 500), "--classes", "1-5"]
    cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
    print(f"fit lta, 1-5 classes, N = 500, first: {command(*small, **cache):.1f} s", end="; ")
    print(f"warm: {command(*small, repeats=5, **cache):.1f} s", end="; ")
    print(
        f"with -o: {command(*small, '-o', folder / 'out', '--overwrite', repeats=3, **cache):.1f} s"
    )
    for n in (10_000, 100_000):
        seconds = command(*fit_command(folder, n), "--classes", "1-5", "--max-starts", 400, **cache)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
        print(f"fit lta, 1-5 classes, N = {n}: {seconds:.1f} s, peak so far {peak:.0f} MB")


def python() -> None:
    y = draw("lta", n=500, entropy=0.82, attrition=0.1)
    fits = {k: lc.fit_lta(y, k) for k in (3, 4, 5)}
    for k in (3, 4):
        seconds, _ = timed(lambda k=k: lc.bootstrap_lrt(fits[k], fits[k + 1], draws=99))
        print(f"bootstrap, 99 draws, N = 500, {k} against {k + 1} classes: {seconds:.1f} s")

    y = np.tile(y, (10, 1, 1)) + np.random.default_rng(0).normal(size=(5000, 3, 3))
    one, every = (timed(lambda t=t: lc.fit_lta(y, 4, threads=t), 5)[0] for t in (1, None))
    print(f"fit_lta, N = 5000: {one:.2f} s on one core, {one / every:.2f}x faster on all")

    fit, x = lc.fit_lta(y, 4), np.random.default_rng(1).normal(size=5000)
    first, _ = timed(lambda: lc.fit_predictors(fit, x))
    fit = lc.fit_lta(y, 4)  # anew, so that its scores are timed again
    second, _ = timed(lambda: lc.fit_distal(fit, x))
    print(f"  then one predictor: {first:.2f} s; one distal outcome: {second:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        commands(Path(scratch))
    python()
