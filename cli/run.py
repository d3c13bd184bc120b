"""The command that runs a study, and the options that `plan` shares with it."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from ..errors import InputError
from .cube import print_outcome
from .options import Switch, Where, parse_where


@Parameter(name="*", group=Group("Run", sort_key=4))
@dataclass(frozen=True, kw_only=True)
class Run:
    output: Annotated[Path | None, Parameter(alias="-o")] = None
    """The cube to fill or resume. By default STUDY.zarr, or plan.zarr for a plan."""
    replications: int | None = None
    """How many for each condition. By default as the study says, or 200 in a plan from data."""
    where: Where = None
    mcse: float | None = None
    """Add replications in rounds until each condition's accuracy has at most this error."""
    time_limit: float | None = None
    """Stop a replication after this many seconds, and record it as failed."""
    retry_failed: Switch = False
    """Run the failed replications again, on the same data sets."""
    mix_code: Switch = False
    """Extend a cube that other code has filled so far. The cube records which cells are whose."""
    workers: int | None = None
    """Local processes. By default, one for each core."""
    slurm: Path | None = None
    """Submit worker jobs to SLURM, as this dask-jobqueue file describes them."""
    jobs: int | None = None
    """How many worker jobs to keep going. By default, one."""
    adapt: Switch = False
    """Submit only as many of those jobs as the work left can use."""
    allocation: Switch = False
    """Start a worker on each core of the current SLURM allocation, with srun."""
    interface: str | None = None
    """The network interface between the allocation's nodes, such as ib0."""
    no_dashboard: Switch = False
    """Serve no dashboard."""
    dry_run: Switch = False
    """Show the conditions, the job script and the cost of what is left, and run nothing else."""

    def pool(self) -> Any:
        """Return the `workers` of `run_study`."""
        if (self.workers is not None) + (self.slurm is not None) + self.allocation > 1:
            raise InputError("Choose one of --workers, --slurm and --allocation.")
        if not self.slurm and (self.adapt or self.jobs is not None):
            raise InputError("--jobs and --adapt need --slurm FILE.")
        if self.interface and not self.allocation:
            raise InputError("--interface needs --allocation; with --slurm, set it in the file.")
        from ..pipeline.slurm import Allocation, SlurmJobs

        if self.slurm:
            return SlurmJobs(self.slurm, 1 if self.jobs is None else self.jobs, adapt=self.adapt)
        return Allocation(self.interface) if self.allocation and not self.dry_run else self.workers

    def start(self, study: Any, output: Path, pool: Any) -> None:
        if self.dry_run:
            _preview(study, self, output.expanduser(), pool if self.slurm else None)
        else:
            self.fill(output, pool, study, parse_where(self.where))
            print_outcome(output)

    def fill(self, output: Path, pool: Any, study: Any, where: Any) -> Any:
        from ..pipeline.run import run_study

        # A requeued job has retried them at its first start, and might never get past them.
        requeued = int(os.environ.get("SLURM_RESTART_COUNT") or 0) > 0
        if self.retry_failed and requeued:
            print("This job was requeued, so it retries no failures again.", file=sys.stderr)
        return run_study(
            study,
            output,
            replications=self.replications,
            where=where,
            workers=pool,
            mcse=self.mcse,
            time_limit=self.time_limit,
            retry_failed=self.retry_failed and not requeued,
            mix_code=self.mix_code,
            dashboard=not self.no_dashboard,
        )


RUN = Run()


def run(study: str, /, *, options: Run = RUN) -> None:
    """Run a study into a cube, or resume it, and print its summary.

    Parameters
    ----------
    study
        A study file, or a built-in name such as lta or trees.
    """
    options.start(study, options.output or Path(f"{Path(study).stem}.zarr"), options.pool())


def _preview(source: Any, options: Run, output: Path, jobs: Any) -> None:
    from dask.utils import format_bytes

    from ..pipeline.execution.goal import Goal
    from ..pipeline.execution.pilot import count_left, pilot
    from ..pipeline.run import check_time_limit
    from ..pipeline.study import load_study

    check_time_limit(options.time_limit)
    study = load_study(source, replications=options.replications, where=parse_where(options.where))
    goal = Goal(study, options.mcse)
    left = count_left(goal, output, options.retry_failed)
    count = len(study.conditions)
    print(f"{count:,} conditions of {_span(study.replications, goal.most)} replications:")
    for condition, least, most in zip(study.conditions, left.least, left.most, strict=True):
        print(f"  {condition}  ({_span(least, most)} left)", flush=True)
    if jobs:
        _preview_jobs(jobs, output)
    if not left.most.any():
        print(f"\nNothing is left to run: {output} holds it all.")
        return
    cost = pilot(goal, left, options.time_limit)
    hours = _span(cost.core_hours(left.least), cost.core_hours(left.most), ",.2f")
    print(
        f"\nAbout {hours} core-hours for the {_span(left.least.sum(), left.most.sum())} "
        f"replications left, from a pilot of {cost.n_timed} of the {count} conditions. "
        f"The cube holds {format_bytes(cost.cube_bytes)} before compression."
    )
    if cost.failure:
        print(f"A replication of the pilot failed: {cost.failure}")


def _preview_jobs(jobs: Any, output: Path) -> None:
    from ..pipeline.cube.reader import run_folder
    from ..pipeline.execution.cluster import Hub
    from ..pipeline.slurm.script import Script

    script = Script(jobs.settings, Hub("tls://SCHEDULER:PORT", run_folder(output)))
    print(f"\nThe script of each of the {jobs.jobs} worker jobs:\n")
    print(script.text, *script.notes(), sep="\n", flush=True)
    script.check_accepted()


def _span(least: float, most: float, style: str = ",") -> str:
    return " to ".join(dict.fromkeys(format(each, style) for each in (least, most)))
