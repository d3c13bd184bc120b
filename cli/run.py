"""The command that runs a study, and the options that `plan` shares with it."""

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
    dry_run: Switch = False
    """Show the conditions, the job script and the estimated cost, and run nothing else."""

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
        from ..pipeline.run import run_study

        part: dict[str, Any] = {"replications": self.replications, "where": parse_where(self.where)}
        if self.dry_run:
            _preview(study, part, output, pool if self.slurm else None)
        else:
            run_study(study, output, workers=pool, **part)
            print_outcome(output)


RUN = Run()


def run(study: str, /, *, options: Run = RUN) -> None:
    """Run a study into a cube, or resume it, and print its summary.

    Parameters
    ----------
    study
        A study file, or a built-in name such as lta or trees.
    """
    options.start(study, options.output or Path(f"{Path(study).stem}.zarr"), options.pool())


def _preview(source: Any, part: dict[str, Any], output: Path, jobs: Any) -> None:
    from dask.utils import format_bytes

    from ..pipeline.cube.reader import run_folder
    from ..pipeline.execution.cluster import Hub
    from ..pipeline.execution.pilot import pilot
    from ..pipeline.slurm import check_accepted
    from ..pipeline.study import load_study

    study = load_study(source, **part)
    count = len(study.conditions)
    print(f"{count:,} conditions of {study.replications:,} replications:")
    print(*(f"  {condition}" for condition in study.conditions), sep="\n", flush=True)
    if jobs:
        folder = run_folder(output)
        script = jobs.script(Hub("tls://SCHEDULER:PORT", folder / "keys", folder / "logs"))
        print(f"\nThe script of each of the {jobs.jobs} worker jobs:\n\n{script}", flush=True)
        check_accepted(script)
    cost = pilot(study)
    print(
        f"\nAbout {cost.core_hours:,.2f} core-hours, from a pilot of {cost.n_timed} of the {count} "
        f"conditions. The cube holds {format_bytes(cost.cube_bytes)} before compression."
    )
    if cost.failure:
        print(f"A replication of the pilot failed: {cost.failure}")
