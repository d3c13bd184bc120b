"""From a file or a DataFrame to the columns that the user named, with cells as they were stored."""

import csv
import difflib
import re
import unicodedata
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError, LimitError

MAX_BYTES = 500_000_000  # of text, or of a workbook once unpacked
MAX_CELLS = 50_000_000  # in the columns read, and in the panel
HEAD = 50  # the header is looked for in this many rows
SEPARATORS = "\t;,| "

Source: TypeAlias = str | PathLike[str] | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Table:
    cells: pd.DataFrame  # indexed by the row numbers that the user sees
    labels: dict[str, dict[Any, str]] = field(default_factory=dict)  # SPSS and Stata value labels
    ordinal: Sequence[str] = ()  # the columns that SPSS marks so


def read_table(
    source: Source,
    wanted: list[str],
    names: Sequence[str] | None,
    sheet: str | None,
    encoding: str | None,
) -> Table:
    """Read the `wanted` columns, which keep the caller's spelling."""
    if isinstance(source, pd.DataFrame):
        levels = [name for name in source.index.names if name and name not in source.columns]
        frame = source.reset_index(levels) if levels else source
        frame = frame.iloc[:, _locate(wanted, frame.columns)]
        return Table(frame.set_axis(wanted, axis=1).set_axis(source.index.to_flat_index()))
    path = Path(source).expanduser()
    if not (size := path.stat().st_size):
        raise InputError(f"{path} is empty.")
    match path.suffix.lower():
        case ".sav" | ".zsav" | ".dta":
            return _read_labelled(path, wanted, encoding)
        case ".parquet" | ".pq":
            return Table(_read_parquet(path, wanted))
        case ".xlsx" | ".xlsm":
            return Table(_read_workbook(path, wanted, names, sheet))
        case ".xls" | ".ods" | ".rds" | ".rda" | ".rdata" | ".sas7bdat" | ".gz" | ".zip":
            raise InputError(f"Cannot read {path}; save it as CSV, .xlsx, .sav, .dta or .parquet.")
    check_size(size, MAX_BYTES, f"bytes in {path}")
    return Table(_read_text(*_lines(path, encoding), wanted, names))


def check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitError(f"There are {count:,} {what}, but the limit is {limit:,}.")


def _fold(name: object) -> str:
    """Even out what programs change in a name: case, accents, quotes, spaces, dots and _."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", str(name)))
    return re.sub(r'[\s._"]+', " ", plain.casefold()).strip()


def _locate(wanted: list[str], header: Sequence[Any]) -> list[int]:
    """Find each name in the header; an exact match beats a loose one."""
    header = [str(name).strip() for name in header]
    folded = [_fold(name) for name in header]
    places: list[int] = []
    for name in wanted:
        pool, key = (header, name) if name in header else (folded, _fold(name))
        found = [i for i, candidate in enumerate(pool) if candidate == key]
        if not found:
            near = difflib.get_close_matches(str(name), header, 1)
            raise InputError(
                f"There is no column {name!r} among {[name[:40] for name in header[:30]]}"
                + (f" and {len(header) - 30} more. " if len(header) > 30 else ". ")
                + (f"Did you mean {near[0]!r}?" if near else "A file with no header needs $names."),
                names=...,
            )
        if len(found) > 1:
            raise InputError(f"Columns {found[0] + 1} and {found[1] + 1} are both called {name!r}.")
        if found[0] in places:
            raise InputError(f"Column {name!r} is named twice, but it can serve only once.")
        places.append(found[0])
    return places


def _matches(wanted: list[str], row: Sequence[Any]) -> int:
    return len(set(map(_fold, wanted)) & set(map(_fold, row)))


def _lines(path: Path, encoding: str | None) -> tuple[pa.Array, Any]:
    """The lines that are not blank, with their line ends, and their positions.

    They share one buffer: making a Python string of each would take longer than parsing them.
    """
    try:
        data = path.read_text(encoding or "utf-8").removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"Cannot read {path} as {encoding or 'UTF-8'} text ({error}).",
            "Name its encoding, as in $encoding.",
            encoding="cp1252",
        ) from None
    data += b"" if data.endswith(b"\n") else b"\n"
    starts = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1)
    lines = pa.LargeStringArray.from_buffers(len(starts) - 1, *map(pa.py_buffer, (starts, data)))
    rows = np.flatnonzero(pc.invert(pc.utf8_is_space(lines)))
    return lines if len(rows) == len(lines) else lines.take(rows), rows


def _buffer(lines: pa.Array, separator: str) -> pa.Buffer:
    """The lines as one text; where spaces separate the fields, each run of them becomes one."""
    if separator == " ":
        space, end, nothing = pa.array([" ", "\n", ""], lines.type)
        fields = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
        lines = pc.binary_join_element_wise(pc.binary_join(fields, space), end, nothing)
    _, offsets, data = lines.buffers()
    low, high = np.frombuffer(offsets, np.int64)[[lines.offset, lines.offset + len(lines)]]
    return data[low:high]


def _read_text(
    body: pa.Array, rows: Any, wanted: list[str], names: Sequence[str] | None
) -> pd.DataFrame:
    if not rows.size:
        raise InputError("The file is empty.")
    head = [line.removesuffix("\n") for line in body[:HEAD].to_pylist()]
    if names is None:
        # The header and the separator are those that show the most of the wanted names.
        top, separator = max(
            ((top, separator) for top in range(len(head)) for separator in SEPARATORS),
            key=lambda at: (_matches(wanted, row := _split(head[at[0]], at[1])), len(row) > 1),
        )
        header = _pad(_split(head[top], separator), head[top + 1 :], separator)
        rows, body = rows[top + 1 :], body[top + 1 :]
    else:
        header = list(names)
        widths = {separator: len(_split(head[0], separator)) for separator in SEPARATORS}
        separator = max(widths, key=lambda s: (widths[s] == len(header), widths[s]))
    places = [str(place) for place in _locate(wanted, header)]
    check_size(len(rows) * len(wanted), MAX_CELLS, "cells to read")
    if not rows.size:
        raise InputError("The data have no rows.")
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(_buffer(body, separator)),
            pyarrow.csv.ReadOptions(column_names=[str(place) for place in range(len(header))]),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=places, column_types=dict.fromkeys(places, pa.large_string())
            ),
        ).to_pandas()
    except pa.ArrowInvalid as error:
        _record_rows(body, rows, separator, len(header))
        raise InputError(f"Cannot read the file: {error}") from None
    if len(cells) != len(rows):
        rows = _record_rows(body, rows, separator, len(header))
    return cells.set_axis(wanted, axis=1).set_axis(rows + 1)


def _split(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator))


def _pad(header: list[str], lines: list[str], separator: str) -> list[str]:
    """Name the extra field left by a closing separator, or by R's quoted row names."""
    if all(len(_split(line, separator)) == len(header) + 1 for line in lines):
        if separator != " " and all(line.endswith(separator) for line in lines):
            return [*header, ""]
        if all(line.startswith('"') for line in lines):
            return ["row.names", *header]
    return header


def _record_rows(body: pa.Array, rows: Any, separator: str, width: int) -> Any:
    """Walk the lines slowly, to name a broken row or to number rows whose cells span lines."""
    lines = _buffer(body, separator).to_pybytes().decode().split("\n")[:-1]
    reader, starts = csv.reader(lines, delimiter=separator, strict=True), [0]
    try:
        for record in reader:
            if len(record) != width:
                raise InputError(
                    f"Row {rows[starts[-1]] + 1} has {len(record)} fields, but {width} columns "
                    f"are named: {lines[starts[-1]][:80]!r}. Give each row one field per column."
                )
            starts.append(reader.line_num)
    except csv.Error:
        raise InputError(f"Row {rows[starts[-1]] + 1} has an unmatched quotation mark.") from None
    return rows[starts[:-1]]


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each library fails in its own ways on a damaged file.
        raise InputError(f"Cannot read {path} as a {path.suffix} file: {error}") from error


def _read_workbook(
    path: Path, wanted: list[str], names: Sequence[str] | None, sheet: str | None
) -> pd.DataFrame:
    import openpyxl  # The format libraries are slow to import, and a file needs only one.

    with _opening(path), zipfile.ZipFile(path) as archive:
        check_size(sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes in it")
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    with closing(book):
        headers = {}  # by sheet: the header's row number and its names
        for page in book.worksheets:
            page.reset_dimensions()  # Some writers store a wrong extent, which would cut rows off.
            head = enumerate(islice(page.values, HEAD), 1)
            best = max(head, key=lambda row: _matches(wanted, row[1]), default=(0, ()))
            headers[page.title] = best if names is None else (0, names)
        if sheet is None:
            scores = {title: _matches(wanted, row) for title, (_, row) in headers.items()}
            sheet = max(scores, key=scores.__getitem__)
            if len(full := [title for title in scores if scores[title] == len(wanted)]) > 1:
                raise InputError(
                    f"The sheets {full} all have these columns; choose with $sheet.", sheet=...
                )
        if sheet not in headers:
            raise InputError(f"There is no sheet {sheet!r} among {list(headers)}.")
        top, header = headers[sheet]
        places = _locate(wanted, header)
        values = book[sheet].iter_rows(min_row=top + 1, max_col=len(header), values_only=True)
        with _opening(path):
            rows = {
                number: [row[place] for place in places]
                for number, row in enumerate(values, top + 1)
                if any(cell is not None for cell in row)
            }
    return pd.DataFrame(rows.values(), list(rows), wanted, dtype=object)


def _read_labelled(path: Path, wanted: list[str], encoding: str | None) -> Table:
    """Read SPSS or Stata; their user-missing values arrive as NaN."""
    import pyreadstat

    read: Any = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    with _opening(path):
        _, meta = read(path, metadataonly=True, encoding=encoding)
    stored = [meta.column_names[place] for place in _locate(wanted, meta.column_names)]
    check_size((meta.number_rows or 0) * len(wanted), MAX_CELLS, "cells to read")
    with _opening(path):
        cells, _ = read(path, usecols=stored, encoding=encoding)
    pairs = list(zip(wanted, stored, strict=True))
    return Table(
        cells[stored].set_axis(wanted, axis=1).set_axis(cells.index + 1),
        {name: meta.variable_value_labels.get(own, {}) for name, own in pairs},
        [name for name, own in pairs if meta.variable_measure[own] == "ordinal"],
    )


def _read_parquet(path: Path, wanted: list[str]) -> pd.DataFrame:
    import pyarrow.parquet

    with _opening(path):
        meta, header = pyarrow.parquet.read_metadata(path), pyarrow.parquet.read_schema(path).names
    stored = [header[place] for place in _locate(wanted, header)]
    check_size(meta.num_rows * len(wanted), MAX_CELLS, "cells to read")
    with _opening(path):
        table = pyarrow.parquet.read_table(path, columns=stored).replace_schema_metadata()
    cells = table.to_pandas(integer_object_nulls=True)  # As floats, long ids would be rounded.
    return cells.set_axis(wanted, axis=1).set_axis(cells.index + 1)
