"""What a user waits for, through Python and the command line, on all cores.

python -m benchmarks.fits [commands] [compiling] [cores] [rows] [reports] [tests] [steps] [stop]
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import latentcube as lc
from latentcube.cautions import quietly
from latentcube.cli.main import main

from . import forests, shapes
from .common import apart, draw, least_cpu, run_cases, tenfold, timed
from .growth import visits

CURVE = "--id id --waves y1,y2,y3,y4,y5"
SPLITS = f"{CURVE} --covariates x1,x2,x4,x5,x6,x7,x8 --unordered x3"
FEW = "--starts 4 --finals 2 --max-starts 4 --predictors x1,x2 --distal x4"
COMMANDS = {
    "lta": f"--id id --waves a1,b1,c1 --waves a2,b2,c2 --waves a3,b3,c3 --classes 3 {FEW}",
    "gmm": f"{CURVE} --classes 2 {FEW}",
    "growth": CURVE,
    "tree": f"{SPLITS} --resamples 10",
    "forest": f"{SPLITS} --n-trees 10",
}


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


def first_fit(name: str) -> float:
    (y, times), x, levels = visits(1000), forests.draw()[1], shapes.draw(1000, 3, 3, 3, 0, 0)
    fit: Any = {
        "lta": partial(lc.fit_lta, levels, 3, starts=4),
        "lta with covariates": partial(lc.fit_lta, levels, 3, starts=4, initial_on=x[["x2"]]),
        "growth": partial(lc.fit_growth, y),
        "growth at personal times": partial(lc.fit_growth, y, times),
        "gmm": partial(lc.fit_gmm, y, 2, starts=4),
        "gmm at personal times": partial(lc.fit_gmm, y, 2, times, starts=4),
        "tree": partial(lc.fit_tree, forests.draw()[0], x),
        "tree at personal times": partial(lc.fit_tree, forests.draw()[0], x, times),
    }[name]
    with quietly():
        return least_cpu(lambda: repr(fit()), 1)[0]


def compiling() -> None:
    """Each model starts from an empty cache. Times are the processor's."""
    personal = (f"{name} at personal times" for name in ("growth", "gmm", "tree"))
    for name in ("lta", "lta with covariates", "growth", "gmm", "tree", *personal):
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
            print(f"A first {name}: {apart(first_fit, name):.1f} s", flush=True)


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


def write_wide(folder: str, n: int) -> Path:
    (y, x), path = forests.draw(n), Path(folder, f"{n}.csv")
    y += 5 * (np.random.default_rng(1).random((n, 1)) < 0.4)  # two classes
    names = [letter + wave for wave in "123" for letter in "abc"]
    table = x.join([y, pd.DataFrame(scores(n).reshape(n, -1), columns=names)])
    table.round(3).to_csv(path, index_label="id")
    return path


def report(job: tuple[str, Path]) -> None:
    model, path = job
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):
        main(["fit", model, str(path), *COMMANDS[model].split(), "-o", folder])


def reports() -> None:
    """Everything from the data file to the page, but with few starts and few trees."""
    with tempfile.TemporaryDirectory() as folder:
        first, *files = (write_wide(folder, n) for n in (500, 10_000, 100_000))
        for model in COMMANDS:
            report((model, first))  # Compile.
            tenfold(f"fit {model} -o, 10,000 persons", report, [(model, each) for each in files])


def stop() -> None:
    """Send Ctrl-C to a long fit as soon as it has shown progress."""
    start = "import logging, signal, latentcube as lc; from benchmarks import forests, growth\n"
    start += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    start += "logging.basicConfig(format='%(message)s', level='INFO')\n"
    start += "(y, x), times = forests.draw(500_000), growth.visits(500_000)[1]\n"
    trees = "fit_forest(y, x, min_size=100)", "fit_tree(y, x, times, look_ahead=True)"
    for call in "fit_gmm(y, 4)", *trees:
        line = [sys.executable, "-c", f"{start}lc.{call}"]
        subprocess.run([*line[:2], line[2].replace("500_000", "500")], capture_output=True)
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr is not None
            news = process.stderr.readline().strip()
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            heard = timed(process.stderr.readline)[0]
            ended = heard + timed(process.communicate)[0]
        print(f"{call}, N = 500,000: {news!r}; heard in {heard:.2f} s, gone in {ended:.2f} s")


def tests() -> None:
    fits = {k: lc.fit_lta(scores(500), k) for k in (3, 4, 5)}
    for k in (3, 4):
        lmr, bootstrap = (
            timed(partial(test, fits[k], fits[k + 1]))[0]
            for test in (lc.lmr_test, lc.bootstrap_lrt)
        )
        print(f"N = 500, {k} against {k + 1} classes: LMR {lmr:.3f} s, bootstrap {bootstrap:.1f} s")


def steps() -> None:
    for n in (500, 5000, 50_000):
        fit, x = lc.fit_lta(scores(n), 4, starts=20), np.random.default_rng(1).normal(size=n)
        jobs = (lambda: lc.fit_predictors(fit, x).tests, partial(lc.fit_distal, fit, x))  # noqa: B023
        predictor, outcome = (timed(job, 3)[0] for job in jobs)
        print(
            f"N = {n:,}: a predictor with its tests {predictor:.2f} s, an outcome {outcome:.2f} s"
        )


if __name__ == "__main__":
    cases = commands, compiling, cores, rows, reports, tests, steps, stop
    run_cases({case.__name__: case for case in cases})
