"""`latentcube report`: a study's page, figures and tables."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from .cube import Index, with_indices
from .options import Switch, Where, parse_where, split


def report(
    cube: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    beside: Path | None = None,
    where: Where = None,
    index: Index = None,
    formats: str = "svg,png,pdf",
    overwrite: Switch = False,
) -> None:
    """Write a cube's page, with its figures and tables beside it.

    Parameters
    ----------
    output
        A new folder for them.
    beside
        A second cube, to compare on the same data sets.
    formats
        The figures' formats, from svg, png and pdf.
    overwrite
        Replace the report that the folder holds.
    """
    from ..report.files import check_folder
    from ..report.page import check_formats
    from ..report.studies.report import cube_report

    kinds = check_formats(split([formats]))
    check_folder(output, overwrite)
    result = cube_report(with_indices(cube, index), beside=beside, where=parse_where(where))
    page = result.save(output, formats=kinds, overwrite=overwrite)
    cautions = [str(note) for note in result.notes if note.caution]
    print(*cautions, f"Open {page}. The tables and figures are beside it.", sep="\n")
