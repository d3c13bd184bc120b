"""The commands that read a cube."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..errors import InputError
from .options import Switch, Where, parse_where, split


def status(cube: Path, /) -> None:
    """Say how much of a cube is done and what failed, also while a run goes on."""
    from ..pipeline.cube import text
    from ..pipeline.cube.writer import is_being_written

    print(text.status(cube, is_being_written(cube)))


def summary(cube: Path, /, *, by: list[str] | None = None, csv: Switch = False) -> None:
    """Print how often each fit index finds, underfits and overfits the true model.

    Parameters
    ----------
    by
        Keep these factors, as in n or n,entropy, and pool the others.
    csv
        Print the table as CSV, in full precision and with every standard error.
    """
    from ..pipeline.cube import text
    from ..pipeline.cube.summary import summary

    result = summary(cube, by and split(by))
    print(text.summary_csv(result) if csv else text.summary(result))


def replay(
    cube: Path,
    /,
    *,
    replication: int = 0,
    where: Where = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
) -> None:
    """Draw one cell's data set again, fit it again, and compare with the cube.

    Parameters
    ----------
    replication
        Its number, from 0.
    output
        A new CSV file for the data set.
    """
    from ..pipeline.cube import text
    from ..pipeline.replay import replay

    if output and output.exists():
        raise InputError(f"{output} exists already; choose another name.")
    result = replay(cube, replication, parse_where(where))
    if output:
        result.data.to_csv(output, index=False)
    print(text.replay(result))


def print_outcome(path: Path) -> None:
    """End a run with its summary and its failures."""
    from ..pipeline.cube import text
    from ..pipeline.cube.reader import open_cube
    from ..pipeline.cube.summary import summary
    from ..pipeline.kind import FAILED

    cube = open_cube(path)
    print("\n\n".join(filter(None, [text.summary(summary(cube)), text.failures(path)])))
    if (cube["status"] == FAILED).sum() == cube["done"].sum():
        sys.exit("latentcube: Every replication failed.")
