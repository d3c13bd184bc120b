"""From a column's cells to numbers, ids or categories, with errors that name the cell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError
from ...kernels.arrays import Bools, Floats

TEXT = "string[pyarrow]"
BLANKS = ["", ".", "*", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "<NA>", "#N/A", "#NULL!"]
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
WHOLE = r"(?:0|-?[1-9][0-9]{0,17})"  # reads back the same from an int64
GROUPED = r"[+-]?[1-9][0-9]{0,2}(?:[%s][0-9]{3})+"  # thousands, set off by the mark filled in

# The values that surveys put in place of an answer: -1, 8, 9, 77, 88, -95, 998, 9999, 99.99, ...
_LONG_CODES = [
    *(int(digit * n) for digit in "678" for n in range(2, 10)),
    *(10**n - less for n in range(2, 10) for less in range(1, 6)),
    *(99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99),
]
CODES = [-1, -7, -8, -9, 8, 9, *_LONG_CODES, *(-code for code in _LONG_CODES)]
NO_ANSWER = re.compile(
    r"\W*(\w+[ -])?(missing|refused|blank|don.?t know|no answer|not (asked|applicable))\W*", re.I
)


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: pd.Series  # numbers, dates or trimmed text; NA where missing; indexed by row
    labels: dict[Any, str]  # SPSS and Stata value labels, by code
    decimal: str | None  # None where the file does not show it
    real: Sequence[Any] = ()  # values that only look like missing codes

    def refuse(self, bad: Any, problem: str, remedy: str = "", /, **settings: Any) -> None:
        """Raise for the first cell where `bad` holds, if there is one."""
        if (places := np.flatnonzero(bad)).size:
            cell = self.cells.iloc[places[0]]
            shown = "an empty cell" if pd.isna(cell) else repr(str(cell).removesuffix(".0")[:60])
            more = f" (first of {places.size:,} such rows)" if places.size > 1 else ""
            row = self.cells.index[places[0]]
            cause = f"Column {self.name!r}, row {row}{more}: {shown} {problem}"
            raise InputError(cause, remedy, **settings)

    @cached_property
    def present(self) -> Bools:
        return self.cells.notna().to_numpy()

    @cached_property
    def parsed(self) -> Floats:
        """The cells as numbers; NaN where missing or not a number."""
        if pd.api.types.is_numeric_dtype(self.cells):
            return self.cells.to_numpy(float, na_value=np.nan)
        text = self.cells.astype(TEXT)
        if self.decimal != ",":
            try:
                return _floats(text)  # the usual case, and much the quickest
            except pa.ArrowInvalid:
                pass
        codes, text = pd.factorize(text)  # Words repeat, and are so looked at once.
        text = pd.Series(text)
        if self.decimal:
            other = "." if self.decimal == "," else ","
            grouped = _like(text, GROUPED % other + f"(?:[{self.decimal}][0-9]*)?")
            text = text.mask(text.str.contains(other, regex=False, na=False) & ~grouped)
            text = text.str.replace(other, "", regex=False).str.replace(",", ".", regex=False)
        text = text.str.replace("\u2212", "-", regex=False)
        for truth, digit in (("true", "1"), ("false", "0")):
            text = text.mask(_like(text, f"(?i){truth}"), digit)
        return np.append(_floats(text.where(_like(text, NUMBER))), np.nan)[codes]

    @property
    def words(self) -> Bools:
        return self.present & np.isnan(self.parsed)

    def take(self, rows: Bools) -> "Column":
        return self if rows.all() else replace(self, cells=self.cells[rows])

    def without(self, codes: Sequence[Any]) -> "Column":
        """Blank the missing codes, however the file spells them (-99, -99.00, -99,0)."""
        if not codes:
            return self
        given = replace(self, cells=pd.Series(codes, dtype=TEXT), decimal=None)
        gone = _among(self.parsed, given.parsed)
        if given.words.any():
            gone |= _keys(self.cells).isin(_keys(given.cells)).to_numpy(bool)
        return replace(self, cells=self.cells.mask(gone))

    def numbers(self, remedy: str, **settings: Any) -> Floats:
        if self.words.any():
            self.refuse(
                self.words & _like(self.cells, r"[+-]?[0-9]+[.,][0-9.,]*[0-9]"),
                "leaves the decimal mark in doubt.",
                "Pass $decimal if it is the comma, or else the point, and use one mark throughout.",
                decimal=",",
            )
            self.refuse(
                self.words,
                "is not a number.",
                f"Correct it, add it to $missing, {remedy}",
                missing=...,
                **settings,
            )
        self.refuse(
            np.isinf(self.parsed), "is infinite.", "Correct it, or add it to $missing.", missing=...
        )
        self.check_codes()
        return self.parsed

    def check_codes(self) -> None:
        named = [code for code, label in self.labels.items() if NO_ANSWER.fullmatch(label)]
        if not _among(self.parsed, [*CODES, *named]).any():
            return
        tally = pd.Series(self.parsed).value_counts(sort=False).sort_index()
        values, counts = tally.index.to_numpy(), tally.to_numpy()
        suspect = _stray_codes(values, counts) | pd.Index(values).isin(named)
        if (codes := values[suspect & ~_among(values, self.real)]).size:
            listed = [int(code) if code % 1 == 0 else code for code in codes.round(3).tolist()]
            self.refuse(
                np.isin(self.parsed, codes),
                "looks like a missing code.",
                "Pass $missing if so, and $real if not.",
                missing=listed,
                real=listed,
            )

    def identifiers(self) -> pd.Categorical:
        """The cells as sorted names: integers if that loses nothing (007 is not 7), else text."""
        codes, names = pd.factorize(self.cells)
        if pd.api.types.is_float_dtype(names):
            exact = 2 ** (np.finfo(np.asarray(names).dtype).nmant + 1)
            self.refuse(abs(self.parsed) >= exact, "was rounded as a float. Store ids as text.")
            names = names.astype("int64") if (np.asarray(names) % 1 == 0).all() else names
        elif pd.api.types.is_string_dtype(names):
            if _like(names, rounded := r"[0-9][.,][0-9]+[eE]\+(?:1[1-9]|[2-9][0-9])").any():
                self.refuse(_like(self.cells, rounded), "was rounded on saving. Store ids as text.")
            # 7.0 is 7, but 7.000 beside 7 may be seven thousand.
            if any(_like(names, WHOLE + tail).all() for tail in ("(?:[.,]00?)?", r"\.0+")):
                whole = names.str.replace("[.,].*", "", regex=True).astype("int64[pyarrow]")
                names = pd.Index(whole.to_numpy("int64"))
        rank, names = pd.factorize(names, sort=True)
        return pd.Categorical.from_codes(np.append(rank, -1)[codes], names)

    def positions(self, levels: Sequence[Any], option: str) -> Any:
        """Each cell's place among `levels`, by text, number or value label; -1 where missing."""
        given = replace(self, cells=pd.Series(levels, dtype=TEXT), decimal=None)
        named: dict[str, Any] = {option: ...}
        if not (keys := pd.Index(_keys(given.cells))).is_unique:
            raise InputError(
                f"${option} lists a value twice for {self.name!r}: {list(levels)}.", **named
            )
        places = keys.get_indexer(_keys(self.cells))
        for place, number in enumerate(given.parsed):
            places[(places < 0) & (self.parsed == number)] = place
        if self.labels:
            places = np.where(places < 0, keys.get_indexer(_keys(self.labelled())), places)
        self.refuse(
            self.present & (places < 0),
            f"is not among {list(levels)}, given in ${option}.",
            **named,
        )
        return places

    def labelled(self) -> pd.Series:
        return self.cells.map(self.labels)

    @property
    def fully_labelled(self) -> bool:
        """Whether each value has a label of its own, as the codes of a category do."""
        return bool(self.labels) and self.labelled().nunique() == self.cells.nunique()

    def factor(self, ordered: bool) -> pd.Categorical:
        """The cells as categories, in the order of their codes or of the alphabet."""
        self.check_codes()
        factor = self.identifiers()
        if self.fully_labelled:
            factor = factor.rename_categories(lambda code: self.labels.get(code, code))
        elif self.words.any():
            twins = factor.categories[_keys(factor.categories).duplicated(keep=False)]
            self.refuse(
                factor.isin(twins),
                f"is also spelled in another letter case: {list(twins[:6])}. Use one spelling.",
            )
        elif ordered and factor.categories.dtype.kind not in "iuf":
            factor = pd.Categorical(self.parsed)  # As text, 10.5 would come before 9.5.
        return factor.as_ordered() if ordered else factor


def tidy(cells: pd.Series) -> pd.Series:
    """Give a column one type, and NA for the usual spellings of a missing value."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    if cells.dtype == object:
        cells = cells.convert_dtypes()
    if cells.dtype.kind == "c":
        raise InputError(f"Column {cells.name!r} holds complex numbers.")
    if cells.dtype.kind in "biufM":
        return cells
    text = cells.astype(TEXT).str.strip()
    blank = text.isin(BLANKS)
    return text.mask(blank) if blank.any() else text


def decimal_mark(columns: Sequence[pd.Series]) -> str | None:
    """The mark that the cells prove: 1,5 proves the comma, but 1,500 could be either."""
    text = [cells for cells in columns if cells.dtype == TEXT]
    if not any(cells.str.contains(",", regex=False).any() for cells in text):
        for cells in text:
            _check_points(cells)
        return None

    def proves(mark: str, cells: pd.Series) -> bool:
        fraction = _like(cells, f"[+\u2212-]?[0-9.,]*[{mark}][0-9]+(?:[eE][+-]?[0-9]+)?")
        return bool((fraction & ~_like(cells, GROUPED % mark)).any())

    proved = [mark for mark in ".," if any(proves(mark, cells) for cells in text)]
    return proved[0] if len(proved) == 1 else None


def _check_points(cells: pd.Series) -> None:
    """Refuse a column such as 987, 1.020, 1.234, whose points may set off thousands."""
    pattern = GROUPED % "." + "|[0-9]{1,3}"
    if not _like(cells.head(100).dropna(), pattern).all():
        return
    cells = cells.dropna()
    if (dotted := cells.str.contains(".", regex=False)).any():
        hundreds = _like(cells, "[0-9]{3}") & ~cells.isin(list(map(str, CODES))).to_numpy()
        if hundreds.any() and _like(cells, pattern).all():
            column = Column(str(cells.name), cells, {}, None)
            column.refuse(
                dotted,
                "may be in thousands.",
                "Pass $decimal if so, or else the point.",
                decimal=",",
            )


def _stray_codes(values: Floats, counts: Any) -> Bools:
    """Which of the sorted distinct values are conventional codes that stand out from the rest."""
    code = _among(values, CODES)
    if code.all() or not code.any():
        return code & (abs(values) >= 99)
    rest, enough = values[~code], counts.sum() >= 30
    spike = (abs(values) > 9) & (counts >= 5) & (counts > 3 * counts[~code].max())
    # -1 is spared where it may be a contrast code or the start of a short scale.
    negative = enough & (rest[0] >= 0) & (values < (0 if rest.size > 3 else -1))
    stray = spike | negative
    step = max(np.median(np.diff(rest)), 1) if rest.size > 1 else 1  # 9 follows 0, 3, 6
    for side in (1, -1):  # Walk outward from the other values; all beyond a wide gap are stray.
        span, edge = rest[-1] - rest[0], (side * rest).max()
        for place in np.flatnonzero(side * values > edge)[::side]:
            gap = side * values[place] - edge
            share = 4 if not enough else 0.2 if counts[place] >= 3 else 0.5
            if gap > max(share * span, step) and values[place] != -1:
                stray |= side * values > edge
                break
            span, edge = span + gap, edge + gap
    return code & stray


def _among(values: Floats, codes: Any) -> Bools:
    """Match codes also in single precision, in which Stata stores 99.9."""
    both = np.append(np.array(codes, float), np.array(codes, np.float32))
    return pd.Index(values, copy=False).isin(both[~np.isnan(both)])


def _like(text: Any, pattern: str) -> Bools:
    return np.asarray(text.astype(TEXT).str.fullmatch(f"(?:{pattern})", na=False), dtype=bool)


def _keys(cells: Any) -> Any:
    return cells.astype(TEXT).str.strip().str.lower()


def _floats(text: pd.Series) -> Floats:
    return np.asarray(pa.array(text).cast(pa.float64()))
