"""Estimating a study's cost from a short pilot, without writing or queueing anything."""

import time
from dataclasses import dataclass

import numpy as np

from ..cube.store import Layout
from ..kind import FAILED
from ..study import Study

PILOT_SECONDS = 15.0


@dataclass(frozen=True)
class Cost:
    core_hours: float
    cube_bytes: int  # before compression
    n_timed: int  # conditions that the pilot reached; the others count as their mean
    failure: str  # the reason, if a replication of the pilot failed


def pilot(study: Study) -> Cost:
    """Time conditions in random order, on this core, until the pilot's time is up."""
    recipes = Layout(study).recipes
    recipes[0].run(0, 1)  # compiles
    deadline = time.monotonic() + PILOT_SECONDS
    seconds, failure = [], ""
    for place in np.random.default_rng(0).permutation(len(recipes)):
        count = min(study.replications, 100)
        block = recipes[place].run(0, count, budget=PILOT_SECONDS / len(recipes) / 3)
        seconds.append(block.seconds / len(block.records))
        for row in np.flatnonzero(block.records["status"] == FAILED):
            failure = block.failures[int(row)]
        if time.monotonic() > deadline:
            break
    cells = len(recipes) * study.replications
    size = cells * (recipes[0].blank(0).itemsize + 1)
    return Cost(float(np.mean(seconds)) * cells / 3600, size, len(seconds), failure)
