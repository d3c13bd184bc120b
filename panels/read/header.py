"""What every format yields, and the search for the user's columns in a header."""

import difflib
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import InputError, LimitError

MAX_BYTES = 500_000_000  # of text, or of a workbook once unpacked
MAX_CELLS = 50_000_000  # in the columns read, and in the panel
HEAD = 50  # the header is looked for in this many rows


@dataclass(frozen=True, eq=False)
class Stored:
    """The columns that the user named, with cells as the file has them."""

    cells: pd.DataFrame  # indexed by the row numbers that the user sees
    labels: dict[str, dict[Any, str]] = field(default_factory=dict)  # SPSS and Stata value labels
    ordinal: Sequence[str] = ()  # the columns that SPSS marks so
    titles: dict[str, str] = field(default_factory=dict)  # SPSS and Stata variable labels
    semicolons: bool = False  # They separate the fields where the comma is the decimal mark.


def check_size(count: int, limit: int, what: str, remedy: str = "") -> None:
    if count > limit:
        raise LimitError(f"There are {count:,} {what}, but the limit is {limit:,}.", remedy)


def check_bytes(count: int, path: Path) -> None:
    check_size(count, MAX_BYTES, f"bytes in {path}")


def check_cells(count: int, what: str = "cells to read") -> None:
    check_size(count, MAX_CELLS, what)


@contextmanager
def opening(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each library fails in its own ways on a damaged file.
        raise InputError(f"Cannot read {path} as a {path.suffix} file: {error}") from error


def fold(name: object) -> str:
    """Even out what programs change in a name: case, accents, quotes, spaces, dots and _."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", str(name)))
    return re.sub(r'[\s._"]+', " ", plain.casefold()).strip()


def count_matches(wanted: list[str], row: Sequence[Any]) -> int:
    return len(set(map(fold, wanted)) & set(map(fold, row)))


def locate(wanted: list[str], header: Sequence[Any]) -> list[int]:
    """Find each name in the header; an exact match beats a loose one."""
    header = [str(name).strip() for name in header]
    folded = [fold(name) for name in header]
    places: list[int] = []
    for name in wanted:
        pool, key = (header, name) if name in header else (folded, fold(name))
        found = [i for i, candidate in enumerate(pool) if candidate == key]
        if not found:
            near = difflib.get_close_matches(str(name), header, 1)
            raise InputError(
                f"There is no column {name!r} among {[name[:40] for name in header[:30]]}"
                + (f" and {len(header) - 30} more." if len(header) > 30 else "."),
                f"Did you mean {near[0]!r}?" if near else "If there is no header, pass $names.",
                names=[*wanted[:3], "..."],
            )
        if len(found) > 1:
            raise InputError(f"Columns {found[0] + 1} and {found[1] + 1} are both called {name!r}.")
        if found[0] in places:
            raise InputError(f"Column {name!r} is named twice, but it can serve only once.")
        places.append(found[0])
    return places
