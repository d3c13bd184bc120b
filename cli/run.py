"""The command that runs a study."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from .options import Where, parse_where


def run(
    study: str,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    replications: int | None = None,
    where: Where = None,
    workers: int | None = None,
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
    """
    from ..pipeline.run import run_study
    from .cube import print_outcome

    output = output or Path(f"{Path(study).stem}.zarr")
    options = {"replications": replications, "where": parse_where(where)}
    print_outcome(run_study(study, output, workers=workers, **options))  # type: ignore[arg-type]
