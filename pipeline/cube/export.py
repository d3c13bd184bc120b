"""A cube's done replications as one tidy table, for R or any other program."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...conditions.tables import suggest
from ...errors import InputError
from ...models.spreadsheet import inert
from ..kind import CELL, FAILED, JUDGING, SELECTION, STANDARD
from .reader import CubePath, factors_of, path_of, read_reasons
from .view import chooses, correct, has_value, judged, slabs, view


def export(
    cube: CubePath | xr.Dataset,
    path: CubePath,
    *,
    variables: str | Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> int:
    """Write a .csv or .parquet file, and return its number of rows.

    It has a row for each done replication and fit_index, with every variable that fits such a
    row. If `variables` are named, the rows follow their dimensions instead.
    """
    path = Path(path).expanduser()
    if (write := WRITERS.get(path.suffix.lower())) is None:
        raise InputError(f"{path} must end in {' or '.join(WRITERS)}.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}.")
    if path.exists() and not overwrite:
        raise InputError(
            f"{path} exists already.", "Choose another name, or pass $overwrite.", overwrite=True
        )
    source = path_of(cube)
    cube = view(cube, where)
    if not cube["done"].any():
        raise InputError("No replication is done yet, so there is nothing to export.")
    names, dims = _columns(cube, [variables] if isinstance(variables, str) else variables)
    with tempfile.TemporaryDirectory(dir=path.parent) as stage:  # A full disk leaves the old file.
        write(_frames(cube, names, dims, source), draft := Path(stage, path.name))
        draft.replace(path)
    return int(cube["done"].sum()) * math.prod(cube.sizes[dim] for dim in dims)


def _columns(cube: xr.Dataset, wanted: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """Return the variables to write, and the dimensions that make rows within a cell."""
    held = [str(name) for name in cube.data_vars if name not in ("done", *JUDGING)]
    for name in wanted or ():
        if name not in held:
            raise InputError(f"The cube has no variable {name}.", suggest(name, held))
    if wanted:
        own = {name: [str(dim) for dim in cube[name].dims if dim not in CELL] for name in wanted}
        dims = max(own.values(), key=len)
        if odd := [name for name in own if not set(own[name]) <= set(dims)]:
            raise InputError(
                f"{odd[0]} is by {', '.join(own[odd[0]])}, which the rows by {', '.join(dims)} "
                "cannot hold.",
                "Export it to a file of its own.",
            )
        names = list(wanted)
    else:
        dims = ["fit_index"] * ("fit_index" in cube.dims)
        fitting = {name for name in held if {*cube[name].dims} <= {*CELL, *dims}}
        names = [name for name in ("selected", "true_classes") if name in fitting]
        names += sorted(fitting - {*STANDARD})
    return list(dict.fromkeys([*names, "status", *({"made_by"} & {*held})])), dims


def _frames(cube: xr.Dataset, names: list[str], dims: list[str], source: Any) -> Iterator[Any]:
    scored = chooses(cube) and "selected" in names and "correct" not in cube
    needed = {"done", *names, *([*SELECTION, *JUDGING] if scored else ())} & {*cube}
    rows_per_cell = math.prod(cube.sizes[dim] for dim in dims)
    for slab in slabs(cube[sorted(needed)], rows_per_cell * (len(needed) + len(cube.coords))):
        if slab["done"].any():
            yield _frame(slab, names, dims, scored, source)


def _frame(slab: xr.Dataset, names: list[str], dims: list[str], scored: bool, source: Any) -> Any:
    sizes, done = {dim: slab.sizes[dim] for dim in (*CELL, *dims)}, slab["done"].to_numpy()

    def column(values: xr.DataArray, kept: xr.DataArray | None = None) -> pd.Series:
        flat = values.variable.set_dims(sizes).to_numpy()[done].ravel()
        if flat.dtype.kind not in "bif":
            return pd.Series(flat.astype(object), dtype="string")
        if kept is None:
            return pd.Series(flat)
        return pd.Series(pd.array(flat)).where(column(kept))

    columns = {name: column(slab[name]) for name in (*factors_of(slab), "replication", *dims)}
    for name in names:
        kept = has_value(slab[name], slab[name].attrs)
        if name not in STANDARD and "replication" in kept.dims:
            kept = kept & (slab["status"] != FAILED)
        columns[name] = column(slab[name], kept)
        if name == "true_classes" and scored:
            columns["correct"] = column(correct(slab), judged(slab))
    if source:
        reasons = np.full(done.shape, None, object)
        rows, places = np.nonzero(done & (slab["status"].to_numpy() != 0))
        cells = slab["condition"].to_numpy()[rows], slab["replication"].to_numpy()[places]
        reasons[rows, places] = read_reasons(source, *cells)
        columns["failure"] = column(xr.DataArray(reasons, dims=CELL))
    return pd.DataFrame(columns)


def _write_csv(frames: Iterable[pd.DataFrame], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for place, frame in enumerate(frames):
            for name in frame.select_dtypes("string"):
                frame[name] = frame[name].map(inert)
            for name in frame.select_dtypes("bool"):  # R takes True for text.
                frame[name] = frame[name].map({True: "TRUE", False: "FALSE"})
            frame.to_csv(file, header=not place, index=False, na_rep="NA")


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> None:
    import pyarrow as pa  # Only this format needs it.
    from pyarrow import parquet

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as file:
        file.write_table(first)
        for table in tables:
            file.write_table(table)


WRITERS: dict[str, Any] = {".csv": _write_csv, ".parquet": _write_parquet}
