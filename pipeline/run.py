"""Running a study into a cube."""

import errno
import math
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import xarray as xr
from distributed import Client

from ..conditions.design import Source
from ..errors import InputError, check_count
from ..models.threads import count_threads
from .cube.reader import CubePath, is_cube, open_cube, run_folder
from .cube.writer import Writer, open_writer
from .execution.cluster import Local, Workers, start_cluster
from .execution.dashboard import Dashboard
from .execution.feeder import Feeder
from .execution.goal import Goal
from .execution.parcel import Home
from .execution.progress import Reporter
from .kind import Kind, is_built_in
from .slurm.walltime import check_worth_requeueing
from .study import load_study

POLL_SECONDS = 0.1
WALLTIME_WARNING = "SIGUSR1"
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", WALLTIME_WARNING)  # Windows has only the first two.


def run_study(
    study: Source,
    path: CubePath,
    *,
    replications: int | None = None,
    where: Mapping[str, Any] | None = None,
    workers: int | Workers | None = None,
    client: Client | None = None,
    kind: Kind | None = None,
    mcse: float | None = None,
    time_limit: float | None = None,
    retry_failed: bool = False,
    mix_code: bool = False,
    progress: bool = True,
    dashboard: bool = True,
) -> xr.Dataset:
    """Run whatever the cube at `path` still lacks of a study, and return the whole cube.

    study: a built-in name, the path of a study file, or the same content as a dict.
    where: the levels to run, as in {"n": [200, 500]}; by default, every condition.
    workers: a number of local processes (by default, one a core), `SlurmJobs` or `Allocation`.
    client: a Dask client to use instead.
    kind: your own generate and analyse functions, in place of the study's built-in kind.
    mcse: add rounds of replications until each condition's accuracy has at most this error.
    time_limit: the seconds after which a replication is stopped, and recorded as failed.
    retry_failed: run the failed replications again, on the same data sets.
    mix_code: extend a cube that other code has filled so far.
    progress, dashboard: whether to print the progress, and with it to serve the dashboard.
    """
    if client is not None and workers is not None:
        raise InputError("Pass workers or client, not both: a client brings its own workers.")
    if workers is not None and not isinstance(workers, Workers):
        check_count("workers", workers, high=1024)
    check_time_limit(time_limit)
    goal = Goal(load_study(study, kind=kind, replications=replications, where=where), mcse)
    path = Path(path).expanduser().resolve()
    home = None if is_built_in(goal.study.kind) else Home.find()
    feeder = Feeder(goal.study.design.name, time_limit, home)
    page = Dashboard(feeder) if progress and dashboard else None
    with _full_disk(path), _deferred_signals() as caught, Reporter(progress) as reporter:
        with ExitStack() as lock, ExitStack() as cluster:  # The cube stays locked the longer.
            pool = None
            for writer in _rounds(path, goal, feeder, lock, retry_failed, mix_code):
                if caught:
                    break
                if client is None:
                    pool = _pool(workers, math.inf if mcse else feeder.left)
                    client = cluster.enter_context(
                        start_cluster(pool, run_folder(path), reporter.say, page)
                    )
                    if page:
                        reporter.say(page.directions())
                elif page and not feeder.finished and client.dashboard_link:
                    reporter.say(f"Dashboard: {client.dashboard_link}")
                _drive(client, pool, feeder, writer, reporter, caught)
                if feeder.left:
                    break
        is_warned = bool(caught) and caught[0].name == WALLTIME_WARNING
        if feeder.left:
            if is_warned:
                check_worth_requeueing(feeder)
            reporter.say(f"Stopped. What is finished is in {path}; run again to resume.")
        elif feeder.finished:
            reporter.update(feeder, last=True)
        if is_warned and not feeder.left:
            caught.clear()  # A finished study must not be requeued.
    return open_cube(path)


def check_time_limit(seconds: object) -> None:
    valid = isinstance(seconds, Real) and not isinstance(seconds, bool) and 0 < float(seconds) < 1e9
    if seconds is not None and not valid:
        remedy = "Give a number of seconds, as in $time_limit."
        raise InputError(f"The time limit is {seconds!r}.", remedy, time_limit=600)


def _rounds(
    path: Path, goal: Goal, feeder: Feeder, lock: ExitStack, retry_failed: bool, mix_code: bool
) -> Iterator[Writer]:
    """Give the feeder each round of work in turn, and yield a writer whose cube has room for it."""

    def widen(replications: int, retry_failed: bool = False) -> Any:
        lock.close()
        study = replace(goal.study, replications=replications, rounds=goal.rounds)
        opened = open_writer(path, study, retry_failed=retry_failed, mix_code=mix_code)
        return lock.enter_context(opened)

    width = goal.study.replications
    if goal.mcse and retry_failed and is_cube(path):  # Earlier rounds have failures too.
        width = max(width, open_cube(path).sizes["replication"])
    layout, writer = widen(width, retry_failed)
    feeder.more_may_follow = goal.mcse is not None
    while True:
        wanted = goal.wanted(path, [recipe.place for recipe in layout.recipes], writer.done())
        if wanted.max() > layout.replications:
            layout, writer = widen(int(wanted.max()))
        feeder.ask(layout.recipes, writer.done(), wanted)
        if not feeder.left:
            return
        yield writer


def _pool(workers: int | Workers | None, replications: float) -> Workers:
    if isinstance(workers, Workers):
        return workers
    return Local(int(min(replications, count_threads(workers))))


def _drive(
    client: Client,
    workers: Workers | None,
    feeder: Feeder,
    writer: Writer,
    reporter: Reporter,
    caught: list[signal.Signals],
) -> None:
    try:
        while feeder.left and not caught:
            if workers:
                workers.check(client, feeder)
            writer.add(blocks := feeder.step(client))
            feeder.check()
            reporter.update(feeder)
            if not blocks:
                feeder.wait(POLL_SECONDS)
    finally:
        feeder.cancel()
    writer.flush()  # before the cluster closes, which SLURM may not wait for


@contextmanager
def _deferred_signals() -> Iterator[list[signal.Signals]]:
    """Note a signal to stop in the list, and act on it only when the work has been saved."""
    caught: list[signal.Signals] = []
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for each in signal.Signals:
            under_nohup = each.name == "SIGHUP" and signal.getsignal(each) == signal.SIG_IGN
            if each.name in STOP_SIGNALS and not under_nohup:
                previous[each] = signal.signal(each, lambda n, _: caught.append(signal.Signals(n)))
    try:
        yield caught
    finally:
        for each, handler in previous.items():
            signal.signal(each, signal.SIG_DFL if handler is None else handler)
    if caught:
        raise KeyboardInterrupt if caught[0] == signal.SIGINT else SystemExit(128 + caught[0])


@contextmanager
def _full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            f"There is no room to write {path} ({error.strerror}). "
            "What it holds is intact: free some space, and run again to resume."
        ) from error
