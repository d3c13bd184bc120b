"""A Dask scheduler in the driver, closed to other users, and worker processes that join it."""

import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import dask
from distributed import Client, Security, SpecCluster

from ...errors import RunError
from .dashboard import LOOPBACK, Dashboard, GuardedScheduler
from .feeder import Feeder
from .parcel import python_path
from .shield import kill

QUIET = {  # Dask's own bookkeeping would take a few percent of each core.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
}
WORKER = QUIET | {"distributed.worker.http.routes": []}  # Any user of the node could read them.
SCHEDULER = QUIET | {
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.allowed-failures": 0,  # The feeder finds the culprit in one retry.
}
FRUITLESS_DEATHS = 4  # of each local worker, with no replication finished in between
THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "NUMBA")
# glibc keeps freed memory for the next replication. Handing it back, as Dask's nanny would have it
# do at once, costs a tree study up to 40% of its time in page faults.
ALLOCATOR = {"TRIM_THRESHOLD": 2**26, "MMAP_THRESHOLD": 2**25, "TOP_PAD": 2**24}
NEW_PROCESS_GROUP = 0
if sys.platform == "win32":
    NEW_PROCESS_GROUP = subprocess.CREATE_NEW_PROCESS_GROUP


@dataclass(frozen=True)
class Hub:
    """What a worker needs to reach the scheduler, and where it leaves its log."""

    address: str
    folder: Path  # beside the cube
    certificate: str = ""
    key: str = field(default="", repr=False)

    @property
    def logs(self) -> Path:
        return self.folder / "logs"

    @property
    def keys(self) -> Path:
        return self.folder / "keys"

    def write_keys(self) -> None:
        """Put the credentials where workers on other nodes, and no other user, can read them."""
        self.keys.mkdir(mode=0o700)
        if self.keys.stat().st_mode & 0o077:
            raise RunError(f"The file system at {self.keys} cannot keep a key from other users.")
        for name, content in {"certificate.pem": self.certificate, "key.pem": self.key}.items():
            (self.keys / name).touch(mode=0o600)
            (self.keys / name).write_text(content)

    def environment(self, key_files: bool) -> dict[str, str]:
        """The workers' environment, with the credentials themselves or the names of their files."""
        certificate = str(self.keys / "certificate.pem") if key_files else self.certificate
        key = str(self.keys / "key.pem") if key_files else self.key
        tls = {"ca-file": certificate, "worker": {"cert": certificate, "key": key}}
        return worker_environment({"distributed.comm.tls": tls})

    def command(self, network: dict[str, str | None]) -> list[str]:
        place = [f"--{key}={value}" for key, value in network.items() if value]
        # Without -P, a file in the current folder would replace a module of the same name.
        worker = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", self.address]
        return [*worker, *place, *self.arguments(), "--death-timeout=60"]

    def arguments(self) -> list[str]:
        """The options of `dask worker` that every way of starting one shares."""
        return [
            *("--protocol", "tls", "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"),
            # A worker that Dask pauses for its memory would stall the run in silence.
            *("--nthreads", "1", "--memory-limit", "0"),
        ]


@runtime_checkable
class Workers(Protocol):
    """A way to start workers and to keep them going."""

    @property
    def network(self) -> dict[str, str | None]:
        """The scheduler's `host` or `interface`."""

    def start(self, hub: Hub, say: Callable[[str], None]) -> None: ...

    def check(self, client: Client, feeder: Feeder) -> None:
        """Called often. Raise a RunError if the run cannot go on."""

    def stop(self) -> None: ...


class Local:
    """Workers on this machine.

    They are started as a command: multiprocessing would run an unguarded script again in each.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.network: dict[str, str | None] = {"host": LOOPBACK}
        self._processes: list[subprocess.Popen[bytes]] = []

    def start(self, hub: Hub, say: Callable[[str], None]) -> None:
        # `check` does a nanny's work, which saves a process and a second of starting.
        self._command = [*hub.command(self.network), "--no-nanny"]
        self._log, self._deaths, self._left = hub.logs / "workers.log", 0, 0
        self._log.unlink(missing_ok=True)
        # Only its owner can read a process's environment, and a kill leaves none behind.
        self._environment = os.environ | hub.environment(key_files=False)
        self._processes = [self._launch() for _ in range(self.count)]

    def check(self, client: Client, feeder: Feeder) -> None:
        if feeder.left != self._left:
            self._deaths, self._left = 0, feeder.left
        for place, process in enumerate(self._processes):
            if process.poll() is not None:
                self._deaths += 1
                if self._deaths > FRUITLESS_DEATHS * self.count:
                    raise RunError(f"The workers keep dying. {log_tail(self._log)}")
                self._processes[place] = self._launch()

    def stop(self) -> None:
        for process in self._processes:
            kill(process)  # They hold nothing that is worth a slower end.

    def _launch(self) -> subprocess.Popen[bytes]:
        return launch(self._command, self._environment, self._log)


def launch(
    command: list[str], environment: Mapping[str, str], log: Path
) -> subprocess.Popen[bytes]:
    with log.open("ab") as file:
        return subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            # Ctrl-C is for the driver, which saves first. The second line says so to Windows.
            start_new_session=True,
            creationflags=NEW_PROCESS_GROUP,
        )


def worker_environment(config: Mapping[str, Any] | None = None) -> dict[str, str]:
    """One thread for each library, Dask's settings, and the driver's folders for imports."""
    return {
        "PYTHONPATH": python_path(),
        "DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(WORKER | dict(config or {})),
        **{f"{library}_NUM_THREADS": "1" for library in THREAD_LIMITS},
        **{f"MALLOC_{option}_": str(size) for option, size in ALLOCATOR.items()},
    }


@contextmanager
def start_cluster(
    workers: Workers, folder: Path, say: Callable[[str], None], dashboard: Dashboard | None = None
) -> Iterator[Client]:
    """Run a scheduler that admits only holders of this run's key, with these workers."""
    with ExitStack() as stack:
        _remove_keys(folder)  # those of a driver that was killed
        stack.callback(_remove_keys, folder)
        stack.enter_context(dask.config.set(SCHEDULER))
        security = Security.temporary()
        options = {"protocol": "tls", "security": security, "port": 0, "page": dashboard}
        cluster = SpecCluster(
            scheduler={"cls": GuardedScheduler, "options": options | workers.network},
            security=security,
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        client = stack.enter_context(Client(cluster, security=security, set_as_default=False))
        secrets = security.get_tls_config_for_role("worker")
        hub = Hub(cluster.scheduler_address, folder, secrets["cert"], secrets["key"])
        hub.logs.mkdir(exist_ok=True)
        stack.callback(workers.stop)
        workers.start(hub, say)
        yield client


def _remove_keys(folder: Path) -> None:
    for keys in folder.glob("keys*"):
        shutil.rmtree(keys)


def log_tail(log: Path) -> str:
    if not log.exists():
        return f"There is no log at {log}."
    lines = log.read_text(errors="replace").splitlines()
    return f"The end of {log}:\n" + "\n".join(lines[-15:])
