"""From a file of any format, or a DataFrame, to the columns that the user named."""

import codecs
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from ...errors import InputError
from .header import Stored, check_cells, locate, opening
from .text import read_text
from .workbook import read_workbook

Source: TypeAlias = str | PathLike[str] | pd.DataFrame


def read_columns(
    source: Source,
    wanted: list[str],
    names: Sequence[str] | None,
    widths: Sequence[int] | None,
    sheet: str | None,
    encoding: str | None,
) -> Stored:
    """Read the `wanted` columns, which keep the caller's spelling."""
    if isinstance(source, pd.DataFrame):
        levels = [name for name in source.index.names if name and name not in source.columns]
        frame = source.reset_index(levels) if levels else source
        frame = frame.iloc[:, locate(wanted, frame.columns)]
        return Stored(frame.set_axis(wanted, axis=1).set_axis(source.index.to_flat_index()))
    path, encoding = Path(source).expanduser(), encoding and _standard_name(encoding)
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    match path.suffix.lower():
        case ".sav" | ".zsav" | ".dta":
            return _read_labelled(path, wanted, encoding)
        case ".parquet" | ".pq":
            return Stored(_read_parquet(path, wanted))
        case ".xlsx" | ".xlsm" | ".xls":
            return Stored(read_workbook(path, wanted, names, sheet))
        case ".ods" | ".rds" | ".rda" | ".rdata" | ".sas7bdat" | ".gz" | ".zip":
            raise InputError(
                f"Cannot read {path}.", "Save it as CSV, .xlsx, .sav, .dta or .parquet."
            )
    return read_text(path, wanted, names, widths, encoding)


def _standard_name(encoding: str) -> str:
    """The reader of SPSS and Stata files knows iso8859-1, but not its Python alias latin-1."""
    try:
        return codecs.lookup(encoding).name
    except LookupError:
        cause = f"There is no encoding {encoding!r}."
        raise InputError(cause, "Name one as in $encoding.", encoding="cp1252") from None


def _read_labelled(path: Path, wanted: list[str], encoding: str | None) -> Stored:
    """Read SPSS or Stata; their user-missing values, such as Stata's .a, arrive as NaN."""
    import pyreadstat  # The format libraries are slow to import, and a file needs only one.

    read: Any = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    with opening(path):
        _, meta = read(path, metadataonly=True, encoding=encoding)
    stored = [meta.column_names[place] for place in locate(wanted, meta.column_names)]
    check_cells((meta.number_rows or 0) * len(wanted))
    with opening(path):
        cells, _ = read(path, usecols=stored, encoding=encoding)
    pairs = list(zip(wanted, stored, strict=True))
    return Stored(
        cells[stored].set_axis(wanted, axis=1).set_axis(cells.index + 1),
        {name: meta.variable_value_labels.get(own, {}) for name, own in pairs},
        [name for name, own in pairs if meta.variable_measure[own] == "ordinal"],
        {name: title for name, own in pairs if (title := meta.column_names_to_labels.get(own))},
    )


def _read_parquet(path: Path, wanted: list[str]) -> pd.DataFrame:
    import pyarrow.parquet

    with opening(path):
        meta, header = pyarrow.parquet.read_metadata(path), pyarrow.parquet.read_schema(path).names
    stored = [header[place] for place in locate(wanted, header)]
    check_cells(meta.num_rows * len(wanted))
    with opening(path):
        table = pyarrow.parquet.read_table(path, columns=stored).replace_schema_metadata()
    cells = table.to_pandas(integer_object_nulls=True)  # As floats, long ids would be rounded.
    return cells.set_axis(wanted, axis=1).set_axis(cells.index + 1)
