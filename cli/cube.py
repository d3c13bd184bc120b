"""The commands that read a cube."""

import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..errors import InputError
from .options import Switch, Where, parse_where, split

Output = Annotated[Path, Parameter(alias="-o")]
Index = Annotated[
    list[str] | None,
    Parameter(help='A fit index of your own, as in "HQ = -2*loglik + 2*n_parameters*log(log(n))".'),
]


def with_indices(cube: Any, indices: list[str] | None) -> Any:
    from ..pipeline.cube.indices import add_index

    for index in indices or ():
        name, sign, formula = index.partition("=")
        if not sign:
            raise InputError(f"--index is {index!r}, but it must look like NAME = FORMULA.")
        cube = add_index(cube, name.strip(), formula.strip())
    return cube


def status(cube: Path, /) -> None:
    """Say how much of a cube is done and what failed, also while a run goes on."""
    from ..pipeline.cube import text
    from ..pipeline.cube.writer import is_being_written

    print(text.status(cube, is_being_written(cube)))


def summary(
    cube: Path,
    /,
    *,
    by: list[str] | None = None,
    where: Where = None,
    index: Index = None,
    parameters: Switch = False,
    csv: Switch = False,
) -> None:
    """Print how often each fit index finds, underfits and overfits the true model.

    Parameters
    ----------
    by
        Keep these factors, as in n or n,entropy, and pool the others with equal weights.
    parameters
        Print each parameter's bias, standard errors, coverage and power instead.
    csv
        Print the table as CSV, in full precision and with every standard error.
    """
    from ..pipeline.cube import text
    from ..pipeline.cube.summary import summarise
    from ..pipeline.cube.view import view

    result, cautions = summarise(
        view(with_indices(cube, index), parse_where(where)), by and split(by)
    )
    shown = text.parameters if parameters else text.summary
    print(text.summary_csv(result, parameters) if csv else shown(result))
    for caution in cautions:
        print(f"Caution: {caution}", file=sys.stderr if csv else sys.stdout)


def export(
    cube: Path,
    /,
    *,
    output: Output,
    variables: list[str] | None = None,
    where: Where = None,
    overwrite: Switch = False,
) -> None:
    """Write a row for each done replication and fit index, for R or any other program.

    Parameters
    ----------
    output
        A new .csv or .parquet file.
    variables
        Write these instead, as in loglik,fitted_entropy, with rows along their dimensions.
    overwrite
        Replace the file.
    """
    from ..pipeline.cube.export import export

    names = variables and split(variables)
    rows = export(cube, output, variables=names, where=parse_where(where), overwrite=overwrite)
    print(f"Wrote {rows:,} rows to {output}.")


def merge(cubes: list[Path], /, *, output: Output, mix_code: Switch = False) -> None:
    """Join cubes of one study, as several machines have filled them, into a new cube.

    Parameters
    ----------
    output
        The new cube.
    mix_code
        Join them even if different code filled them. The cube records which made each cell.
    """
    from ..pipeline.cube import text
    from ..pipeline.cube.merge import merge

    merge(cubes, output, mix_code=mix_code)
    print(text.status(output, running=False))


def replay(
    cube: Path,
    /,
    *,
    replication: int = 0,
    where: Where = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    kind: str | None = None,
) -> None:
    """Draw one cell's data set again, fit it again, and compare with the cube.

    Parameters
    ----------
    replication
        Its number, from 0.
    output
        A new CSV file for the data set.
    kind
        The study's own functions, if it has them, as in my_study.py:KIND.
    """
    from ..pipeline.cube import text
    from ..pipeline.own_kind import load_kind
    from ..pipeline.replay import replay

    if output and output.exists():
        raise InputError(f"{output} exists already; choose another name.")
    own = load_kind(kind, Path()) if kind else None
    result = replay(cube, replication, parse_where(where), kind=own)
    if output:
        result.data.to_csv(output, index=False)
    print(text.replay(result))


def print_outcome(path: Path) -> None:
    """End a run with its summary and its failures."""
    from ..pipeline.cube import text
    from ..pipeline.cube.summary import summarise
    from ..pipeline.cube.view import only_estimates, view
    from ..pipeline.kind import FAILED

    result, cautions = summarise(cube := view(path))
    shown = text.summary(result)
    if only_estimates(cube) and result["parameter_estimate"].notnull().any():
        shown = text.parameters(result)
    notes = (f"Caution: {caution}" for caution in cautions)
    print("\n\n".join(filter(None, [shown, *notes, text.failures(path)])))
    if cube["done"].any() and ((cube["status"] == FAILED) | ~cube["done"]).all():
        sys.exit("latentcube: Every replication failed.")
