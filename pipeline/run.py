"""Running a study into a cube."""

import errno
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import xarray as xr
from distributed import Client

from ..conditions.design import Source
from ..errors import InputError, check_count
from ..models.threads import count_threads
from .cube.reader import CubePath, open_cube, run_folder
from .cube.writer import Writer, open_writer
from .execution.cluster import Local, Workers, dashboard_lines, start_cluster
from .execution.feeder import Feeder
from .execution.progress import Reporter
from .kind import Kind
from .study import load_study

POLL_SECONDS = 0.1
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1")  # The last is SLURM's walltime warning.


def run_study(
    study: Source,
    path: CubePath,
    *,
    replications: int | None = None,
    where: Mapping[str, Any] | None = None,
    workers: int | Workers | None = None,
    client: Client | None = None,
    kind: Kind | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Run whatever the cube at `path` still lacks of a study, and return the whole cube.

    study: a built-in name, the path of a study file, or the same content as a dict.
    where: the levels to run, as in {"n": [200, 500]}; by default, every condition.
    workers: a number of local processes (by default, one a core), `SlurmJobs` or `Allocation`.
    client: a Dask client to use instead.
    kind: your own generate and analyse functions, in place of the study's built-in kind.
    """
    if client is not None and workers is not None:
        raise InputError("Pass workers or client, not both: a client brings its own workers.")
    if workers is not None and not isinstance(workers, Workers):
        check_count("workers", workers, high=1024)
    loaded = load_study(study, kind=kind, replications=replications, where=where)
    path = Path(path).expanduser().resolve()
    with _full_disk(path), _deferred_signals() as caught, ExitStack() as stack:
        layout, writer = stack.enter_context(open_writer(path, loaded))
        feeder = Feeder(loaded.design.name, layout.recipes, writer.done(), loaded.replications)
        reporter = stack.enter_context(Reporter(progress))
        if feeder.left and not caught:
            pool = None
            if client is None:
                pool = _pool(workers, feeder.left)
                client = stack.enter_context(start_cluster(pool, run_folder(path), reporter.say))
            if client.dashboard_link:
                reporter.say(dashboard_lines(client, own=pool is not None))
            _drive(client, pool, feeder, writer, reporter, caught)
        if caught:
            reporter.say(f"Stopped. What is finished is in {path}; run again to resume.")
    return open_cube(path)


def _pool(workers: int | Workers | None, replications: int) -> Workers:
    if isinstance(workers, Workers):
        return workers
    return Local(min(replications, count_threads(workers)))


def _drive(
    client: Client,
    workers: Workers | None,
    feeder: Feeder,
    writer: Writer,
    reporter: Reporter,
    caught: list[int],
) -> None:
    try:
        while feeder.left and not caught:
            if workers:
                workers.check(client, feeder)
            writer.add(blocks := feeder.step(client))
            reporter.update(feeder)
            if not blocks:
                feeder.wait(POLL_SECONDS)
    finally:
        feeder.cancel()
    writer.flush()  # before the cluster closes, which SLURM may not wait for


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Note a signal to stop in the list, and act on it only when the work has been saved."""
    caught: list[int] = []
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for name in STOP_SIGNALS:
            number = getattr(signal, name, None)  # Windows has only the first two.
            if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):  # nohup
                previous[number] = signal.signal(number, lambda number, _: caught.append(number))
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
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
