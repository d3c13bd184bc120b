"""Text files: separated or of fixed width, with a header or without."""

import csv
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError, check_count
from .header import HEAD, Stored, check_bytes, check_cells, count_matches, locate

SEPARATORS = "\t;,| "
ENCODINGS = ["utf_16", "utf_8", "cp1252"]  # Bytes that fit one are almost never meant as a later.


def read_text(
    path: Path,
    wanted: list[str],
    names: Sequence[str] | None,
    widths: Sequence[int] | None,
    encoding: str | None,
) -> Stored:
    check_bytes(path.stat().st_size, path)
    body, rows = _lines(_decode(path, encoding))
    if not rows.size:
        raise InputError(f"{path} is empty.")
    head = [line.removesuffix("\n") for line in body[:HEAD].to_pylist()]
    if names is None:
        # The header and the separator are those that show the most of the wanted names.
        top, separator = max(
            ((top, separator) for top in range(len(head)) for separator in SEPARATORS),
            key=lambda at: (count_matches(wanted, row := _split(head[at[0]], at[1])), len(row) > 1),
        )
        header = _pad(_split(head[top], separator), head[top + 1 :], separator)
        rows, body = rows[top + 1 :], body[top + 1 :]
    else:
        header = list(names)
        counts = {separator: len(_split(head[0], separator)) for separator in SEPARATORS}
        separator = max(counts, key=lambda each: (counts[each] == len(header), counts[each]))
        separator = " " if counts[separator] == 1 < len(header) else separator
    places = locate(wanted, header)
    check_cells(len(rows) * len(wanted))
    if not rows.size:
        raise InputError("The data have no rows.")
    if widths is not None:
        cells = _fixed(body, rows, _stated_edges(widths, len(header)), places)
    elif separator == " " or (names is not None and len(_split(head[0], separator)) < len(header)):
        cells = _spaced(body, rows, separator, len(header), places, wrapped=names is not None)
    else:
        cells = _separated(body, rows, separator, len(header), places)
    return Stored(cells.set_axis(wanted, axis=1), semicolons=separator == ";")


def _decode(path: Path, encoding: str | None) -> str:
    data = path.read_bytes()
    try:
        return data.decode(encoding or _usual_encoding(data))
    except (UnicodeError, LookupError):
        raise InputError(
            f"Cannot read {path} as {encoding or 'UTF-8, UTF-16 or Windows-1252'} text.",
            "Name its encoding, as in $encoding, or save it as UTF-8.",
            encoding="cp1250",
        ) from None


def _usual_encoding(data: bytes) -> str:
    """The library's own ranking asks what reads like prose, and so garbles a lone € in UTF-8."""
    fitting = charset_normalizer.from_bytes(
        data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    return min((each.encoding for each in fitting), key=ENCODINGS.index, default="utf_8")


def _lines(text: str) -> tuple[pa.Array, Any]:
    """The lines that are not blank, with their line ends, and their numbers.

    They share one buffer: making a Python string of each would take longer than parsing them.
    """
    data = text.removeprefix("\ufeff").removesuffix("\x1a").encode()  # DOS ended files with 1A.
    del text
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data += b"" if data.endswith(b"\n") else b"\n"
    starts = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1)
    lines = pa.LargeStringArray.from_buffers(len(starts) - 1, *map(pa.py_buffer, (starts, data)))
    rows = np.flatnonzero(pc.invert(pc.utf8_is_space(lines)))
    return lines if len(rows) == len(lines) else lines.take(rows), rows + 1


def _buffer(lines: pa.Array) -> pa.Buffer:
    _, offsets, data = lines.buffers()
    low, high = np.frombuffer(offsets, np.int64)[[lines.offset, lines.offset + len(lines)]]
    return data[low:high]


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


def _separated(
    body: pa.Array, rows: Any, separator: str, width: int, places: list[int]
) -> pd.DataFrame:
    chosen = list(map(str, places))
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(_buffer(body)),
            pyarrow.csv.ReadOptions(column_names=[str(place) for place in range(width)]),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=chosen, column_types=dict.fromkeys(chosen, pa.large_string())
            ),
        ).to_pandas()
    except pa.ArrowInvalid as error:
        _record_rows(body, rows, separator, width)
        raise InputError(f"Cannot read the file: {error}") from None
    if len(cells) != len(rows):
        rows = _record_rows(body, rows, separator, width)
    return cells.set_axis(rows)


def _record_rows(body: pa.Array, rows: Any, separator: str, width: int) -> Any:
    """Walk the lines slowly, to name a broken row or to number rows whose cells span lines."""
    lines = _buffer(body).to_pybytes().decode().split("\n")[:-1]
    reader, starts = csv.reader(lines, delimiter=separator, strict=True), [0]
    try:
        for record in reader:
            first, own = rows[starts[-1]], lines[starts[-1] : reader.line_num]
            # A cell of several lines is prose. Lines that could each be a row are rows.
            if len(own) > 1 and all(line.count(separator) >= max(width - 1, 1) for line in own):
                raise InputError(
                    f"A quotation mark in row {first} swallows every row down to row "
                    f"{rows[reader.line_num - 1]}: {own[0][:80]!r}.",
                    "Remove the mark.",
                )
            if len(record) != width:
                fixed = " If the columns have fixed widths, give them, as in $widths." * (
                    separator == " "
                )
                raise InputError(
                    f"Row {first} has {len(record)} fields, but {width} columns are named: "
                    f"{own[0][:80]!r}.",
                    f"Give each row one field per column.{fixed}",
                    widths=[4, 1, 1],
                )
            starts.append(reader.line_num)
    except csv.Error:
        raise InputError(f"Row {rows[starts[-1]]} has an unmatched quotation mark.") from None
    return rows[starts[:-1]]


def _spaced(
    body: pa.Array, rows: Any, separator: str, width: int, places: list[int], wrapped: bool
) -> pd.DataFrame:
    """Read fields that blanks set apart, whose records may wrap or stand in fixed columns."""
    fields = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(body))
    counts = np.asarray(pc.list_value_length(fields))
    if counts.max() <= width and counts.min() < width:
        ends = counts.cumsum()
        last = ends % width == 0  # the lines that close a record
        stream, whole = fields.flatten(), counts.max() < width and last.sum() * width == ends[-1]
        if wrapped and whole and not _touching(stream, counts):
            cells = {place: stream[place::width].to_pandas() for place in places}
            return pd.DataFrame(cells).set_axis(rows[np.roll(last, 1)])
        if separator == " " and len(edges := _aligned_edges(body)) == width + 1:
            return _fixed(body, rows, edges, places)
    if separator == " ":
        space, end, nothing = pa.array([" ", "\n", ""], body.type)
        body = pc.binary_join_element_wise(pc.binary_join(fields, space), end, nothing)
    del fields
    return _separated(body, rows, separator, width, places)


def _touching(stream: pa.Array, counts: Any) -> bool:
    """Whether short lines may be whole records, whose fields touch: 001 34215."""
    if counts.min() < (count := counts.max()):
        return False
    return (
        count == 1
        or pc.all(pc.match_substring_regex(stream[count - 1 :: count], r"^\d{3}")).as_py()
    )


def _aligned_edges(body: pa.Array) -> list[int]:
    """0 and each position at which a field ends in any line, if blanks pad the fields."""
    if not pc.any(pc.match_substring_regex(body, r"^ |  ")).as_py():
        return []  # A short row of single digits would pass for one whose last cells are blank.
    data = np.frombuffer(_buffer(body), np.uint8)
    if data.max() > 127 or (data == ord("\t")).any():
        return []
    filled = data > ord(" ")
    ends = np.flatnonzero(filled[:-1] & ~filled[1:]) + 1
    starts = np.append(0, np.flatnonzero(data == ord("\n")) + 1)
    return [0, *np.unique(ends - starts[starts.searchsorted(ends, "right") - 1]).tolist()]


def _stated_edges(widths: Sequence[int], count: int) -> list[int]:
    if len(widths) != count:
        cause = f"$widths holds {len(widths)} numbers, but {count} columns are named."
        raise InputError(cause, widths=...)
    for width in widths:
        check_count("A column's width", width, high=10_000)
    return [0, *np.cumsum(widths).tolist()]


def _fixed(body: pa.Array, rows: Any, edges: list[int], places: list[int]) -> pd.DataFrame:
    lengths = np.asarray(pc.utf8_length(pc.utf8_rtrim_whitespace(body)))
    if (long := np.flatnonzero(lengths > edges[-1])).size:
        raise InputError(
            f"Row {rows[long[0]]} has {lengths[long[0]]} characters, but $widths adds up to "
            f"{edges[-1]}.",
            widths=...,
        )
    spans = list(pairwise(edges))
    cells = {place: pc.utf8_slice_codeunits(body, *spans[place]).to_pandas() for place in places}
    return pd.DataFrame(cells).set_axis(rows)
