"""Estimating the cost of what a cube lacks from a short pilot, without writing or queueing."""

import time
from dataclasses import dataclass
from pathlib import Path

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from ..cube import writer
from ..cube.reader import open_cube
from ..cube.store import Layout
from ..kind import FAILED
from .block import Block, Recipe
from .goal import Goal
from .parcel import Home, Parcel, Setback, run_block
from .shield import KEPT, run_shielded

PILOT_SECONDS = 15.0


@dataclass(frozen=True)
class Left:
    """The replications that each condition lacks. With a precision, the two may differ."""

    least: NDArray[np.int64]
    most: NDArray[np.int64]


@dataclass(frozen=True)
class Cost:
    seconds: NDArray[np.float64]  # for one replication of each condition
    cube_bytes: int  # before compression
    n_timed: int  # conditions that the pilot reached; the others count as their mean
    failure: str  # the reason, if a replication of the pilot failed

    def core_hours(self, replications: NDArray[np.int64]) -> float:
        return float(self.seconds @ replications) / 3600


def count_left(goal: Goal, path: Path, retry_failed: bool = False) -> Left:
    done, places = writer.done_cells(path, goal.study), writer.places(path, goal.study)
    if retry_failed and done.any():
        failed = open_cube(path)["status"].to_numpy() == FAILED
        done[tuple(map(slice, failed.shape))] &= ~failed
    wanted = goal.wanted(path, places, done)
    have = np.array([done[place, :n].sum() for place, n in zip(places, wanted, strict=True)])
    return Left(wanted - have, np.where(have < wanted, np.maximum(wanted, goal.most) - have, 0))


def pilot(goal: Goal, left: Left, time_limit: float | None = None) -> Cost:
    """Time the unfinished conditions in random order, on this core, until the time is up."""
    recipes = Layout(goal.study).recipes
    unfinished = np.random.default_rng(0).permutation(np.flatnonzero(left.most))
    seconds, failure = np.full(len(recipes), np.nan), ""
    _run(recipes[unfinished[0]], 1, 0.0, time_limit)  # compiles
    deadline = time.monotonic() + PILOT_SECONDS
    for place in unfinished:
        count = min(int(left.most[place]), 100)
        outcome = _run(recipes[place], count, PILOT_SECONDS / len(unfinished) / 3, time_limit)
        if isinstance(outcome, Setback):
            failure = outcome.reason
        else:
            seconds[place] = outcome.seconds / len(outcome.records)
            for row in np.flatnonzero(outcome.records["status"] == FAILED):
                failure = outcome.failures[int(row)]
        if time.monotonic() > deadline:
            break
    KEPT.shield.close()
    timed = np.isfinite(seconds)
    seconds[~timed] = seconds[timed].mean() if timed.any() else 0.0
    size = len(recipes) * goal.most * (recipes[0].blank(0).itemsize + 1)
    return Cost(seconds, size, int(timed.sum()), failure)


def _run(recipe: Recipe, count: int, budget: float, time_limit: float | None) -> Block | Setback:
    parcel = Parcel(cloudpickle.dumps(recipe), Home.find())
    if time_limit:
        return run_shielded(parcel, 0, count, budget, time_limit)
    return run_block(parcel, 0, count, budget)
