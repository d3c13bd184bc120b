"""A cheap study kind whose answers theory gives, and helpers for running it in a process.

reference/cube-format-1.zip holds `toy()`; it resumes only while generate and analyse stay the same.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xarray as xr

from latentcube.conditions.tables import Table
from latentcube.pipeline.cube.reader import open_cube
from latentcube.pipeline.cube.writer import open_writer
from latentcube.pipeline.execution.shield import kill
from latentcube.pipeline.kind import SELECTION, Kind, Variable
from latentcube.pipeline.study import load_study


class Population(Table):
    n: int
    mu: float = 0.0


class Analysis(Table):
    shrink: float = 1.0
    quantiles: list[int] = [50]  # noqa: RUF012
    sleep: float = 0.0
    raise_above: float = 99.0  # of the first value
    crash_above: float = 99.0


def generate(population, rng):
    return rng.normal(population.mu, 1, population.n)


def analyse(y, population, analysis, rng):
    if analysis.sleep:
        time.sleep(analysis.sleep)
    if y[0] > analysis.raise_above:
        raise ArithmeticError("too large")
    if y[0] > analysis.crash_above:
        os.kill(os.getpid(), signal.SIGKILL)
    return {
        "first": y[0],
        "estimate": analysis.shrink * y.mean(),
        "cut": np.sort(y)[[q * len(y) // 100 for q in analysis.quantiles]],
        "selected": [2 + np.sign(y[0]) * (abs(y[0]) > 1), rng.choice([-1, 2])],
        "failure": "no rival" if y[1] > 1 else "",
    }


def labels(population, analysis):
    return {"fit_index": ["tails", "coin"], "quantile": analysis.quantiles}


def truth(population, analysis):
    return {"true_classes": 2, "true_mean": population.mu}


VARIABLES = SELECTION | {
    "first": Variable("The first value"),
    "estimate": Variable("The shrunken mean", truth="true_mean"),
    "true_mean": Variable("The population's mean", per_condition=True),
    "cut": Variable("Sample quantiles", ("quantile",), mean=True),
}
TOY = Kind(
    "toy",
    generate,
    analyse,
    VARIABLES,
    population=Population,
    analysis=Analysis,
    labels=labels,
    truth=truth,
)


def toy(**changes):
    return {"seed": 5, "replications": 20, "factors": {"n": [4, 9], "shrink": [1.0, 0.5]}} | changes


def fill(study, path, kind=TOY, *, mix_code=False, retry_failed=False, **part):
    """Do what `run_study` does, in this thread and without Dask."""
    study = load_study(study, kind=kind, **part)
    with open_writer(path, study, mix_code=mix_code, retry_failed=retry_failed) as (layout, writer):
        done = writer.done()
        for recipe in layout.recipes:
            lacking = np.flatnonzero(~done[recipe.place, : study.replications]).tolist()
            writer.add([recipe.run(each, each + 1) for each in lacking])
    return open_cube(path).load()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def start_driver(study, path, options="workers=2", prelude=""):
    """Run a study from a plain script, which has no `__main__` guard. It ends with the block."""
    script = Path(path).parent / "script.py"
    script.write_text(
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        "import latentcube as lc, toy_study\n"
        "from latentcube.pipeline.slurm import SlurmJobs\n"
        f"{prelude}\nlc.run_study({study!r}, {str(path)!r}, kind=toy_study.TOY, {options})\n"
    )
    with subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE, text=True) as driver:
        try:
            yield driver
        finally:
            kill(driver)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


def n_done(path):
    return int(xr.open_zarr(path, chunks=None).done.sum()) if Path(path).exists() else 0


def assert_same(a, b):
    """Compare two cubes in everything but times."""
    xr.testing.assert_equal(*(cube.drop_vars("seconds", errors="ignore") for cube in (a, b)))
