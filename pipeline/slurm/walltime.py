"""Whether a driver that was warned of its walltime should be requeued."""

import os
from contextlib import suppress

from ...errors import RunError
from ..execution.feeder import Feeder
from .commands import call

# The scripts ask for the warning five minutes before the end, and SLURM may send it one earlier.
WARNING_SECONDS = 360
LATE_WARNING_SECONDS = 120  # With less left than this, the user has asked for a later warning.


def check_worth_requeueing(feeder: Feeder) -> None:
    """Raise if the next start of this job would get no further than this one did."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return
    walltime, too_short = "", False
    with suppress(RunError, ValueError):  # The controller is busy, or the time is unlimited.
        answer = call("squeue", "--noheader", f"--jobs={job}", "--format=%l %L", seconds=20)
        limit, left = answer.split()
        walltime = f" of {limit}"
        too_short = _seconds(limit) <= WARNING_SECONDS and _seconds(left) > LATE_WARNING_SECONDS
    if too_short:
        cause = "leaves no time to work, since a run stops five minutes before the end"
    elif not feeder.finished:
        waited = "" if feeder.threads else " (no worker was running)"
        cause = f"is nearly over, and no replication has finished in it{waited}"
    else:
        return
    raise RunError(
        f"The job's walltime{walltime} {cause}.",
        "It is not requeued. Submit it again with a longer --time; the cube resumes.",
    )


def _seconds(clock: str) -> int:
    """Read squeue's [[days-]hours:]minutes:seconds."""
    parts = reversed(clock.replace("-", ":").split(":"))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
