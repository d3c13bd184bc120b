"""One driver at a time, on any file system: a file that its holder keeps touching.

A `flock` would not do, since some cluster file systems lack it and others keep it to one node.
"""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
from filelock import SoftFileLease, Timeout

from ...errors import RunError
from .reader import run_folder

LEASE_SECONDS = 60.0  # Another host's lease lapses after this long without a touch.
TOUCH_SECONDS = 1.0


class Lease:
    """The right to write a cube."""

    def __init__(self, cube: Path) -> None:
        self._cube, self._file = cube, run_folder(cube) / "lease"
        self._job = self._file.with_name("job")
        self._lock = SoftFileLease(
            self._file,
            lease_duration=LEASE_SECONDS,
            heartbeat_interval=TOUCH_SECONDS,
            thread_local=False,
        )

    def __enter__(self) -> Self:
        """Take it at once from a driver that died on this host, else wait for a sign of life."""
        self._file.parent.mkdir(parents=True, exist_ok=True)
        touched = self._touched()
        while not self._lock.is_locked:
            try:
                self._lock.acquire(timeout=0.2)
            except Timeout:
                runs = self._runs_here()
                if runs or self._touched() not in (touched, 0):
                    raise RunError(
                        f"Another run is writing {self._cube}{self._holder()}.",
                        "Wait for it, or stop it.",
                    ) from None
                if runs is False:  # filelock takes a process that nobody has reaped for alive.
                    self._file.unlink(missing_ok=True)
        with suppress(OSError):  # It only serves a message.
            self._job.write_text(os.environ.get("SLURM_JOB_ID", ""))
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def check(self) -> None:
        """Refuse to go on if the lease has lapsed and been taken, as after a long suspension."""
        owner = self._lock.owner
        if owner is None or owner.token != self._lock.token:
            raise RunError(
                f"This run has lost its hold on {self._cube}{self._holder()}.",
                "Run again to resume, once no other run is writing it.",
            )

    def is_held(self) -> bool:
        runs = self._runs_here()
        return time.time() - self._touched() < LEASE_SECONDS if runs is None else runs

    def _runs_here(self) -> bool | None:
        """Whether the holder's process is alive; None unless there is a holder on this host."""
        owner = self._lock.owner
        if owner is None or owner.hostname != socket.gethostname():
            return None
        try:
            process = psutil.Process(owner.pid)
            # A process that began after the last touch has only inherited the number.
            began_before = process.create_time() < self._touched() + LEASE_SECONDS
            return began_before and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return True

    def _touched(self) -> float:
        try:
            with self._file.open("rb") as file:  # Opening makes NFS ask the server.
                return os.fstat(file.fileno()).st_mtime
        except OSError:
            return 0.0

    def _holder(self) -> str:
        if (owner := self._lock.owner) is None:
            return ""
        job = self._job.read_text() if self._job.exists() else ""
        return f" (process {owner.pid} on {owner.hostname}{f', SLURM job {job}' * bool(job)})"
