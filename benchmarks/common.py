"""What the benchmarks share."""

import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from latentcube.pipeline.study import load_study

Result = TypeVar("Result")


def one_core() -> None:
    """Confine this process, and every library's threads, to one core."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def draw(study: str, seed: int = 0, **factors: Any) -> Any:
    """Return the scores of one data set from a built-in study."""
    where = {name: [value] for name, value in factors.items()}
    population = load_study(study, where=where).conditions[0].population
    return population.draw(np.random.default_rng(seed))[0]


def timed(call: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """Return the median wall time of a call, and its result."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds)), result
