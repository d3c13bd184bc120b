"""Calling SLURM's commands, on a controller that may be slow or away."""

import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from ...errors import RunError
from ..execution.shield import kill

COMMAND_SECONDS = 60.0
LAST_SECONDS = 3.0  # what a command has left once the run ends
BUSY = re.compile(
    "timed out|unable to contact|temporarily|try again|zero bytes|connection (refused|reset)"
    "|communication.* failure|standby mode",
    re.IGNORECASE,
)
# The others describe the driver's own job. They must not shape the workers', nor filter squeue.
INHERITED = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
DROPPED = ("SLURM_", "SRUN_", "SQUEUE_", "SCANCEL_")


class SlurmError(RunError):
    """A command failed."""

    @property
    def may_pass(self) -> bool:
        """Whether the controller was busy, as against refusing."""
        return bool(BUSY.search(self.cause))


def environment(keep: Collection[str] = (), drop: Collection[str] = ()) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in (*INHERITED, *keep) or not (name.startswith(DROPPED) or name in drop)
    }


def call(
    *command: str,
    script: str = "",
    drop: Collection[str] = (),
    seconds: float | None = None,
    ending: threading.Event | None = None,
) -> str:
    """Return what a command prints. `ending` cuts the wait for it short."""
    deadline = time.monotonic() + (seconds or COMMAND_SECONDS)
    with tempfile.TemporaryFile() as given:
        given.write(os.fsencode(script))
        given.seek(0)
        try:
            process = subprocess.Popen(
                command,
                env=environment(drop=drop),
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                start_new_session=True,  # Ctrl-C is for the driver, which cancels its jobs first.
            )
        except FileNotFoundError:
            raise RunError(f"{command[0]} was not found.", "Is this a SLURM cluster?") from None
    with process:
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                printed, complaint = process.communicate(timeout=0.2)
                if process.returncode:
                    raise SlurmError(f"{command[0]} failed: {complaint.strip()}")
                return printed
            if ending and ending.is_set():
                deadline = min(deadline, time.monotonic() + LAST_SECONDS)
        kill(process)
    raise SlurmError(f"{command[0]} timed out.")
