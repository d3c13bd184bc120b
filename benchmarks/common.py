"""What the benchmarks share."""

import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from latentcube.kernels.mixture.climb import Schedule
from latentcube.pipeline.study import load_study

Result = TypeVar("Result")
SCREEN = Schedule(em_passes=10, max_passes=10, tolerance=0.0, exact=False)


def run_cases(cases: dict[str, Callable[[], Any]]) -> None:
    """Run the cases that the command line names, or else all."""
    if unknown := set(sys.argv[1:]) - cases.keys():
        sys.exit(f"There is no case {min(unknown)}; choose from {', '.join(cases)}.")
    for name in sys.argv[1:] or cases:
        cases[name]()


def one_core() -> None:
    """Confine this process, and every library's threads, to one core."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def draw(study: str, n: int, **factors: Any) -> Any:
    """Return the scores of one data set of any size from a built-in study."""
    where = {name: [value] for name, value in factors.items()}
    population = load_study(study, where=where).conditions[0].population
    return population.model_copy(update={"n": n}).draw(np.random.default_rng(0))[0]


def timed(
    call: Callable[[], Result],
    repeats: int = 1,
    clock: Callable[[], float] = time.perf_counter,
    summary: Callable[[list[float]], Any] = np.median,
) -> tuple[float, Result]:
    """Return the time of a call, by default the median on the wall clock, and its result."""
    seconds = []
    for _ in range(repeats):
        began = clock()
        result = call()
        seconds.append(clock() - began)
    return float(summary(seconds)), result


def least_cpu(call: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """Return the least processor time of a call, and its result."""
    return timed(call, repeats, time.process_time, min)


def apart(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def tenfold(what: str, job: Callable[[Any], Any], arguments: Sequence[Any]) -> None:
    """Do a job and one ten times its size, each in a new process, so each has its own peak."""
    small, large = (apart(_measured, job, argument) for argument in arguments)
    print(
        f"{what}: {small[0]:.1f} s and {small[1]:.0f} MB; ten times as many: {large[0]:.1f} s and "
        f"{large[1]:.0f} MB. Ratios {large[0] / small[0]:.1f} and {large[1] / small[1]:.1f}",
        flush=True,
    )


def _measured(job: Callable[[Any], Any], argument: Any) -> tuple[float, float]:
    seconds = timed(lambda: job(argument))[0]
    # Linux's own count, since getrusage would report the parent's peak if that is higher.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return seconds, int(peak) / 1000
