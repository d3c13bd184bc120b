"""The command that runs a study."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from .cube import print_outcome
from .options import Where, parse_where


def run(
    study: str,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    replications: int | None = None,
    where: Where = None,
    workers: int | None = None,
    slurm: Path | None = None,
    jobs: int | None = None,
    adapt: bool = False,
    allocation: bool = False,
    interface: str | None = None,
    dry_run: bool = False,
) -> None:
    """Run a study into a cube, or resume it, and print its summary.

    Parameters
    ----------
    study
        A study file, or a built-in name such as lta or trees.
    output
        The cube. By default, the study's name with .zarr.
    replications
        How many for each condition. By default, as the study says.
    workers
        Local processes. By default, one for each core.
    slurm
        Submit worker jobs to SLURM, as this dask-jobqueue file describes them.
    jobs
        How many worker jobs to keep going. By default, one.
    adapt
        Submit only as many of those jobs as the work left can use.
    allocation
        Start a worker on each core of the current SLURM allocation, with srun.
    interface
        The network interface between the allocation's nodes, such as ib0.
    dry_run
        Show the conditions, the job script and the estimated cost, and run nothing else.
    """
    from ..pipeline.run import run_study
    from ..pipeline.slurm import Allocation, SlurmJobs

    if (workers is not None) + (slurm is not None) + allocation > 1:
        raise ValueError("Choose one of --workers, --slurm and --allocation.")
    if not slurm and (adapt or jobs is not None):
        raise ValueError("--jobs and --adapt need --slurm FILE.")
    if interface and not allocation:
        raise ValueError("--interface needs --allocation; with --slurm, set it in the file.")
    output = output or Path(f"{Path(study).stem}.zarr")
    part: dict[str, Any] = {"replications": replications, "where": parse_where(where)}
    pool: Any = SlurmJobs(slurm, 1 if jobs is None else jobs, adapt=adapt) if slurm else workers
    if dry_run:
        _preview(study, part, output, pool if slurm else None)
    else:
        pool = Allocation(interface) if allocation else pool
        run_study(study, output, workers=pool, **part)
        print_outcome(output)


def _preview(source: str, part: dict[str, Any], output: Path, jobs: Any) -> None:
    from dask.utils import format_bytes

    from ..pipeline.cluster import Hub
    from ..pipeline.cube import run_folder
    from ..pipeline.pilot import estimate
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
    cost = estimate(study)
    print(
        f"\nAbout {cost.core_hours:,.2f} core-hours, from a pilot of {cost.n_timed} of the {count} "
        f"conditions. The cube holds {format_bytes(cost.cube_bytes)} before compression."
    )
    if cost.failure:
        print(f"A replication of the pilot failed: {cost.failure}")
