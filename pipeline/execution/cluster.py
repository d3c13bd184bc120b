"""A Dask scheduler in the driver, closed to other users, and worker processes that join it."""

import getpass
import logging
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import dask
import psutil
from distributed import Client, Scheduler, Security, SpecCluster

from .feeder import Feeder

LOOPBACK = "127.0.0.1"
QUIET = {  # Dask's own bookkeeping would take a few percent of each core.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
}
SCHEDULER = QUIET | {
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.allowed-failures": 0,  # The feeder finds the culprit in one retry.
}
FRUITLESS_DEATHS = 4  # of each local worker, with no replication finished in between
THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "NUMBA")
# glibc keeps freed memory for the next replication. Handing it back, as Dask's nanny would have it
# do at once, costs a tree study up to 40% of its time in page faults.
ALLOCATOR = {"TRIM_THRESHOLD": 2**26, "MMAP_THRESHOLD": 2**25, "TOP_PAD": 2**24}


@dataclass(frozen=True)
class Hub:
    """What a worker needs to reach the scheduler, and where it leaves its log."""

    address: str
    keys: Path  # a folder that only the owner can enter
    logs: Path

    def command(self, network: dict[str, str | None]) -> list[str]:
        place = [f"--{key}={value}" for key, value in network.items() if value]
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", self.address]
        return [*worker, *place, *self.arguments(), "--death-timeout=60"]

    def arguments(self) -> list[str]:
        """The options of `dask worker` that every way of starting one shares."""
        certificate, key = str(self.keys / "certificate.pem"), str(self.keys / "key.pem")
        return [
            *("--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key),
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
        """Called often. Raise a RuntimeError if the run cannot go on."""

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
        self._processes = [launch(self._command, self._log) for _ in range(self.count)]

    def check(self, client: Client, feeder: Feeder) -> None:
        if feeder.left != self._left:
            self._deaths, self._left = 0, feeder.left
        for place, process in enumerate(self._processes):
            if process.poll() is not None:
                self._deaths += 1
                if self._deaths > FRUITLESS_DEATHS * self.count:
                    raise RuntimeError(f"The workers keep dying. {log_tail(self._log)}")
                self._processes[place] = launch(self._command, self._log)

    def stop(self) -> None:
        for process in self._processes:
            kill(process)  # They hold nothing that is worth a slower end.


def launch(command: list[str], log: Path) -> subprocess.Popen[bytes]:
    with log.open("ab") as file:
        return subprocess.Popen(
            command,
            env=os.environ | worker_environment(),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            # Ctrl-C is for the driver, which saves first. The second line says so to Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )


def kill(process: subprocess.Popen[bytes]) -> None:
    """End a process at once, with those that it started."""
    if process.poll() is None:
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.wait()


def worker_environment() -> dict[str, str]:
    """One thread for each library, and the driver's own folders for importing a user's kind."""
    own = [str(Path(p).resolve()) for p in sys.path]
    own = [p for p in own if not any(map(Path(p).is_relative_to, (sys.prefix, sys.base_prefix)))]
    return {
        "PYTHONPATH": os.pathsep.join(own),
        "DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(QUIET),
        **{f"{library}_NUM_THREADS": "1" for library in THREAD_LIMITS},
        **{f"MALLOC_{option}_": str(size) for option, size in ALLOCATOR.items()},
    }


@contextmanager
def start_cluster(workers: Workers, folder: Path, say: Callable[[str], None]) -> Iterator[Client]:
    """Run a scheduler that admits only holders of this run's key, with these workers."""
    with ExitStack() as stack:
        security = Security.temporary()
        keys = stack.enter_context(_keys(security, workers, folder))
        (logs := folder / "logs").mkdir(exist_ok=True)
        stack.enter_context(dask.config.set(SCHEDULER))
        options = {"protocol": "tls", "security": security, "dashboard": True, "port": 0}
        options |= {"dashboard_address": f"{LOOPBACK}:0", **workers.network}
        cluster = SpecCluster(
            scheduler={"cls": Scheduler, "options": options},
            security=security,
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        client = stack.enter_context(Client(cluster, security=security, set_as_default=False))
        stack.callback(workers.stop)
        workers.start(Hub(cluster.scheduler_address, keys, logs), say)
        yield client


@contextmanager
def _keys(security: Security, workers: Workers, folder: Path) -> Iterator[Path]:
    """Write the credentials where the workers, and no other user, can read them."""
    for stale in folder.glob("keys-*"):
        shutil.rmtree(stale)
    shared = None if isinstance(workers, Local) else folder
    with tempfile.TemporaryDirectory(prefix="keys-", dir=shared) as name:
        # On Windows the mode means nothing, and the temporary folder is the user's own.
        if os.name == "posix" and Path(name).stat().st_mode & 0o077:
            raise RuntimeError(f"The file system at {name} cannot keep a key from other users.")
        secrets = security.get_tls_config_for_role("worker")
        for file, content in {
            "certificate.pem": secrets["cert"],
            "key.pem": secrets["key"],
        }.items():
            Path(name, file).touch(mode=0o600)
            Path(name, file).write_text(content)
        yield Path(name)


def dashboard_lines(client: Client, own: bool) -> str:
    """The dashboard's address and, for our own on loopback, the tunnel that reaches it."""
    if not own:
        return f"Dashboard: {client.dashboard_link}"
    port = client.scheduler_info()["services"]["dashboard"]
    user, host = getpass.getuser(), socket.gethostname()
    login = os.environ.get("SLURM_SUBMIT_HOST", host)
    jump = ["-J", f"{user}@{login}"] if login != host else []
    tunnel = ["ssh", "-N", "-L", f"{port}:{LOOPBACK}:{port}", *jump, f"{user}@{host}"]
    return (
        f"Dashboard: http://{LOOPBACK}:{port}/status\n"
        f"From another machine, first run: {shlex.join(tunnel)}"
    )


def log_tail(log: Path) -> str:
    if not log.exists():
        return f"There is no log at {log}."
    lines = log.read_text(errors="replace").splitlines()
    return f"The end of {log}:\n" + "\n".join(lines[-15:])
