"""Excel workbooks, read as they look: a merged cell's value stands in all the cells it covers."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import InputError, check_choice
from .header import HEAD, check_bytes, check_cells, count_matches, locate, opening

Merge = tuple[int, int, int, int]  # top, bottom, left, right; from 0, and as slices take them
MAX_ROWS = 2**20  # Excel's own limit


def read_workbook(
    path: Path, wanted: list[str], names: Sequence[str] | None, sheet: str | None
) -> pd.DataFrame:
    with opening(path):
        book = _Xls(path) if path.suffix.lower() == ".xls" else _Xlsx(path)
    with closing(book):
        if sheet is not None:
            check_choice("sheet", sheet, book.titles)
        with opening(path):
            headers = {  # by sheet: the header's row number and its names
                title: _header(book, title, wanted) if names is None else (0, names)
                for title in (book.titles if sheet is None else [sheet])
            }
        scores = {title: count_matches(wanted, row) for title, (_, row) in headers.items()}
        if len(full := [title for title in scores if scores[title] == len(wanted)]) > 1:
            cause = f"The sheets {full} all have these columns."
            raise InputError(cause, "Choose one, as in $sheet.", sheet=full[0])
        sheet = max(scores, key=scores.__getitem__)
        top, header = headers[sheet]
        places, rows = locate(wanted, header), {}
        with opening(path):
            values = _unmerged(book.rows(sheet, len(header)), book.merges(sheet))
            for number, row in enumerate(islice(values, top, MAX_ROWS), top + 1):
                if row.count(None) < len(row):
                    rows[number] = [row[place] for place in places]
                    check_cells(len(rows) * len(wanted))
            cells = pd.DataFrame(rows.values(), list(rows), wanted, dtype=object)
            book.check_formulas(sheet, top, dict(zip(wanted, places, strict=True)))
    return cells


def _header(book: "_Xls | _Xlsx", title: str, wanted: list[str]) -> tuple[int, Sequence[Any]]:
    """The row with the most names. Of a name that is merged over two rows, the lower counts."""
    head = list(islice(book.rows(title), HEAD))
    width = max(map(len, head), default=0)
    head = [[*row, *[None] * (width - len(row))] for row in head]
    rows = list(_unmerged(head, book.merges(title)))
    scores = [count_matches(wanted, row) for row in rows]
    if not rows:
        return 0, ()
    top = scores.index(max(scores))
    while top + 1 < len(rows) and rows[top + 1] == rows[top] and any(rows[top]):
        top += 1
    return top + 1, ["" if name is None else name for name in rows[top]]


def _unmerged(rows: Iterable[Sequence[Any]], merges: list[Merge]) -> Iterator[list[Any]]:
    waiting, active = sorted(merges, reverse=True), list[tuple[Merge, Any]]()
    for number, cells in enumerate(rows):
        row = list(cells)
        while waiting and waiting[-1][0] <= number:
            merge = waiting.pop()
            if merge[2] < len(row):
                active.append((merge, row[merge[2]]))
        active = [(merge, value) for merge, value in active if number < merge[1]]
        for (_, _, left, right), value in active:
            row[left:right] = [value] * len(row[left:right])
        yield row


class _Xlsx:
    def __init__(self, path: Path) -> None:
        from openpyxl.reader.excel import ExcelReader

        with zipfile.ZipFile(path) as archive:
            check_bytes(sum(part.file_size for part in archive.infolist()), path)
        self._path, self._reader = path, ExcelReader(path, read_only=True, data_only=True)
        self._reader.read()
        self._parts = {sheet.name: link.target for sheet, link in self._reader.parser.find_sheets()}
        self._scans: dict[str, tuple[list[Merge], bool]] = {}
        self.titles = [page.title for page in self._reader.wb.worksheets]

    def close(self) -> None:
        self._reader.archive.close()

    def rows(self, title: str, width: int | None = None) -> Iterable[Sequence[Any]]:
        return _rows(self._reader.wb[title], width, values_only=True)

    def merges(self, title: str) -> list[Merge]:
        return self._scan(title)[0]

    def _scan(self, title: str) -> tuple[list[Merge], bool]:
        """The merged cells, which openpyxl's streaming reader skips, and if there are formulas."""
        from openpyxl.utils import range_boundaries

        if title not in self._scans:
            xml = self._reader.archive.read(self._parts[title])
            spans = re.findall(rb"""mergeCell\s[^<>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)""", xml)
            corners: Any = (range_boundaries(span.decode()) for span in spans)
            merges = [(top - 1, bottom, left - 1, right) for left, top, right, bottom in corners]
            self._scans[title] = merges, bool(re.search(rb"</(?:\w+:)?f>", xml))
        return self._scans[title]

    def check_formulas(self, title: str, top: int, places: dict[str, int]) -> None:
        """Refuse formulas that a script wrote, and left with no value or with 0 for each."""
        import openpyxl

        if not self._scan(title)[1]:
            return
        width, results = max(places.values()) + 1, []
        with closing(openpyxl.load_workbook(self._path, read_only=True)) as typed:
            pairs = zip(
                _rows(typed[title], width), _rows(self._reader.wb[title], width), strict=True
            )
            for number, (formulas, values) in enumerate(islice(pairs, top, MAX_ROWS), top + 1):
                results += [
                    (name, number, values[place].value)
                    for name, place in places.items()
                    if formulas[place].data_type == "f" and values[place].data_type == "n"
                ]
        zeros = len(results) > 2 and all(value == 0 for *_, value in results)
        for name, number, value in results:
            if value is None or zeros:
                raise InputError(
                    f"Column {name!r}, row {number}: the formula was never calculated.",
                    "Open the workbook in a spreadsheet program, recalculate it and save it.",
                )


def _rows(page: Any, width: int | None, values_only: bool = False) -> Any:
    page.reset_dimensions()  # Some writers store a wrong extent, which would cut rows off.
    return page.iter_rows(max_col=width, values_only=values_only)


class _Xls:
    def __init__(self, path: Path) -> None:
        import xlrd

        check_bytes(path.stat().st_size, path)
        self._book = xlrd.open_workbook(path, StringIO(), formatting_info=True)
        self.titles = self._book.sheet_names()

    def close(self) -> None:
        self._book.release_resources()

    def rows(self, title: str, width: int | None = None) -> Iterator[Sequence[Any]]:
        import xlrd

        convert: Any = {
            xlrd.XL_CELL_DATE: lambda value: xlrd.xldate_as_datetime(value, self._book.datemode),
            xlrd.XL_CELL_NUMBER: lambda value: int(value) if value.is_integer() else value,
            xlrd.XL_CELL_ERROR: xlrd.error_text_from_code.get,
            xlrd.XL_CELL_BOOLEAN: bool,
            xlrd.XL_CELL_TEXT: str,
        }
        for cells in self._book.sheet_by_name(title).get_rows():
            row = [convert[c.ctype](c.value) if c.ctype in convert else None for c in cells]
            yield row + [None] * ((width or 0) - len(row))

    def merges(self, title: str) -> list[Merge]:
        return self._book.sheet_by_name(title).merged_cells

    def check_formulas(self, title: str, top: int, places: dict[str, int]) -> None:
        """xlrd shows only their results."""
