"""What a user waits for, through Python and the command line, on all cores.

python -m benchmarks.fits [commands] [cores] [rows] [tests] [steps]
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import latentcube as lc

from .common import draw, run_cases, tenfold, timed


def scores(n: int) -> Any:
    return draw("lta", n=n, entropy=0.82, attrition=0.0)


def command(*arguments: Any, repeats: int = 1, **environment: str) -> float:
    line = [sys.executable, "-m", "latentcube", *map(str, arguments)]
    options: Any = {"capture_output": True, "check": True, "env": os.environ | environment}
    return timed(lambda: subprocess.run(line, **options), repeats)[0]


def write(folder: str, n: int) -> Path:
    index = pd.MultiIndex.from_product([range(n), range(3)], names=["id", "wave"])
    table = pd.DataFrame(scores(n).reshape(-1, 3).round(3), index, list("abc"))
    table.to_csv(path := Path(folder, f"{n}.csv"))
    return path


def commands() -> None:
    print(f"--help: {command('--help', repeats=9):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        layout = "--id", "id", "--wave", "wave", "--indicators", "a,b,c", "--classes", "1-5"
        fit = partial(command, "fit", "lta", write(folder, 500), *layout, NUMBA_CACHE_DIR=folder)
        first, later = fit(), fit(repeats=5)
        files = fit("-o", Path(folder, "out"), "--overwrite", repeats=3)
    print(
        f"fit lta, 1-5 classes, N = 500: {first:.1f} s with compiling, then {later:.1f} s, or "
        f"{files:.1f} s with the page and files"
    )


def cores() -> None:
    for n in (5000, 50_000):
        fit = partial(lc.fit_lta, scores(n), 4)
        fit(starts=1)  # Compile.
        one, two = (timed(partial(fit, threads=count), 3)[0] for count in (1, 2))
        print(f"fit_lta, N = {n:,}: {one:.2f} s on one core, {one / two:.2f}x as fast on two")


def read_and_compare(path: Path) -> None:
    y = lc.read_panel(path, id="id", wave="wave", indicators=list("abc"))
    lc.compare(y, range(1, 6), max_starts=400)


def rows() -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = [write(folder, n) for n in (10_000, 100_000)]
        lc.fit_lta(scores(100), 2)  # Compile.
        tenfold("Reading 10,000 persons and fitting 1-5 classes", read_and_compare, files)


def tests() -> None:
    fits = {k: lc.fit_lta(scores(500), k) for k in (3, 4, 5)}
    for k in (3, 4):
        lmr, bootstrap = (
            timed(partial(test, fits[k], fits[k + 1]))[0]
            for test in (lc.lmr_test, lc.bootstrap_lrt)
        )
        print(f"N = 500, {k} against {k + 1} classes: LMR {lmr:.3f} s, bootstrap {bootstrap:.1f} s")


def steps() -> None:
    x = np.random.default_rng(1).normal(size=5000)
    for step in (lc.fit_predictors, lc.fit_distal):
        seconds = timed(partial(step, lc.fit_lta(scores(5000), 4), x))[0]
        print(f"{step.__name__}, one variable, N = 5,000: {seconds:.2f} s")


if __name__ == "__main__":
    run_cases({case.__name__: case for case in (commands, cores, rows, tests, steps)})
