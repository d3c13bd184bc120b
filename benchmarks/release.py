"""The search beside that of release 0.1.0: the time, and how often the best optimum is reached.

python -m benchmarks.release [lta gmm tied compare bootstrap large covariances gaps errors]

The release is built from the repository's history, unless LATENTCUBE_RELEASE names a Python that
has it. Both get the same data and take turns, fit by fit. The best known optimum is the better of
their two. Times are processor seconds on one thread, but for the standard errors, which use every
core.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentcube.pipeline.study import load_study

from . import shapes
from .common import draw, run_cases

COMMIT = "7be774f"
Job = tuple[str, str, Any, int, dict[str, Any]]  # its group, what to do, data, classes, options
cleanup = ExitStack()


@cache
def workers() -> list[Any]:
    folder = cleanup.enter_context(tempfile.TemporaryDirectory())
    if not (python := os.environ.get("LATENTCUBE_RELEASE")):
        run = partial(subprocess.run, check=True, cwd=Path(__file__).parents[1])
        run(["git", "archive", "--prefix=old/", "-o", source := f"{folder}/old.zip", COMMIT])
        run([sys.executable, "-m", "venv", f"{folder}/venv"])
        run([python := f"{folder}/venv/bin/python", "-m", "pip", "install", "-q", source])
    script, pipe = Path(__file__).with_name("release_worker.py"), subprocess.PIPE
    return [
        cleanup.enter_context(subprocess.Popen([each, "-P", script], stdin=pipe, stdout=pipe))
        for each in (python, sys.executable)
    ]


def ask(worker: Any, job: Job) -> tuple[float, float]:
    pickle.dump(job[1:], worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout)


def beside(title: str, jobs: Iterable[Job]) -> None:
    rows = [(job[0], *ask(workers()[0], job), *ask(workers()[1], job)) for job in jobs]
    table = pd.DataFrame(rows, columns=["group", "old_time", "old", "new_time", "new"])
    print(f"{title}: {table.old_time.sum() / table.new_time.sum():.2f}x the release")
    for group, own in table.groupby("group", sort=False):
        old, new = (
            np.sum(own[each] > own[["old", "new"]].max(axis=1) - 0.01) for each in ("old", "new")
        )
        reached = f"; of {len(own)} fits, {old} and {new} reach the best" * bool(
            own.old.notna().any()
        )
        print(
            f"  {group}: {own.old_time.sum():.2f} s and now {own.new_time.sum():.2f} s, "
            f"{own.old_time.sum() / own.new_time.sum():.2f}x{reached}",
            flush=True,
        )


def design(study: str, classes: Iterable[int], copies: int, **options: Any) -> Iterator[Job]:
    for number, condition in enumerate(load_study(study).conditions * copies):
        y = np.asarray(condition.population.draw(np.random.default_rng([22, number]))[0])
        yield from ((f"{k} classes", study, y, k, options) for k in classes)


def large() -> Iterator[Job]:
    y = draw("lta", n=50_000, entropy=0.82, attrition=0.1)
    yield from ((f"{k} classes", "lta", y, k, {}) for k in (3, 4, 5))


def tied() -> Iterator[Job]:
    """The release has no likelihood for ties, so both take five-point items as categories."""
    for n in range(200, 1000, 40):
        y = shapes.draw(n, 2, 5, 3, 0.05, 5)
        yield from ((f"{k} classes of 3", "lta", y, k, {"categorical": True}) for k in (3, 4))


def bootstrap() -> Iterator[Job]:
    y = draw("lta", n=500, entropy=0.82, attrition=0.0)
    yield from ((f"{k - 1} against {k}", "bootstrap", y, k, {}) for k in (4, 5))


def comparisons() -> Iterator[Job]:
    """A user's comparison doubles the starts of each model whose best fit has not recurred."""
    for _, _, y, k, _ in design("lta", [6], 1):
        yield f"N = {len(y)}", "compare", y, k, {}


def covariances() -> Iterator[Job]:
    yield "3 classes", "lta", shapes.draw(1000, 2, 12, 3, 0.2, 0), 3, {"covariances": True}


def gaps() -> Iterator[Job]:
    y = shapes.draw(500, 30, 0, 3, 0.25, 0)
    yield from [("one curve", "curve", y, 1, {})] * 5
    yield "3 classes", "gmm", y, 3, shapes.FEW
    yield (
        "3 classes with their own variances",
        "gmm",
        y,
        3,
        shapes.FEW | {"factor_covariance": "class"},
    )


def errors() -> Iterator[Job]:
    few = {"starts": 16, "finals": 4}
    yield "5000 x 3 x 40, 4 classes", "errors", shapes.draw(5000, 3, 40, 4, 0, 0), 4, few
    yield "50,000 x 3 x 8, 6 classes", "errors", shapes.draw(50_000, 3, 8, 6, 0, 0), 6, few


if __name__ == "__main__":
    growth = {"degree": 2, "residuals": "equal", "starts": 1000}
    cases = {
        "lta": ("The searches of the lta design", design("lta", (3, 4, 5), 4)),
        "gmm": ("The searches of the gmm design", design("gmm", (2, 3, 4, 5), 1, **growth)),
        "tied": ("Five-point items", tied()),
        "compare": ("Comparisons of 1 to 6 classes", comparisons()),
        "bootstrap": ("A bootstrap test of 99 draws", bootstrap()),
        "large": ("N = 50,000", large()),
        "covariances": ("12 covarying indicators, 20% missing", covariances()),
        "gaps": ("Growth over 30 waves, 25% missing", gaps()),
        "errors": ("Standard errors", errors()),
    }
    with cleanup:
        run_cases({name: partial(beside, *case) for name, case in cases.items()})
