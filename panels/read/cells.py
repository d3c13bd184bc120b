"""From a column's cells to numbers, ids or categories, with errors that name the cell."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...kernels.arrays import Bools, Floats
from .codes import CODES, among, is_no_answer, labelled_codes, negative_codes, stray_codes
from .spelling import TEXT, UNIT, bare, keys, like, may_be_thousands, normalised, to_numbers

BLANKS = ["", ".", "*", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "<NA>", "#N/A", "#NULL!"]
BLANKS += [f".{letter}" for letter in string.ascii_lowercase]  # Stata's extended missing values
WHOLE = r"(?:0|-?[1-9][0-9]{0,17})"  # reads back the same from an int64


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: pd.Series  # numbers, dates or trimmed text; NA where missing; indexed by row
    labels: dict[Any, str]  # SPSS and Stata value labels, by code
    decimal: str | None  # None where the file does not show it
    real: Sequence[Any] = ()  # values that only look faulty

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
        return to_numbers(self.cells.astype(TEXT), self.decimal)

    @property
    def words(self) -> Bools:
        return self.present & np.isnan(self.parsed)

    @property
    def is_text(self) -> bool:
        """Whether every cell that is filled holds something other than a number."""
        return bool((self.words == self.present).all())

    def take(self, rows: Bools) -> "Column":
        return self if rows.all() else replace(self, cells=self.cells[rows])

    def holds(self, values: Sequence[Any]) -> Bools:
        """Which cells are among `values`, however the file spells them (-99, -99.00, -99,0)."""
        given = _given(values)
        found = among(self.parsed, given.parsed)
        if given.words.any():
            found |= keys(self.cells).isin(keys(given.cells)).to_numpy(bool)
        return found

    def without(self, codes: Sequence[Any]) -> "Column":
        return replace(self, cells=self.cells.mask(self.holds(codes))) if codes else self

    def numbers(self, remedy: str, **settings: Any) -> Floats:
        self.check_marks()
        for bad, problem in (
            (self.words, "is not a number."),
            (np.isinf(self.parsed), "is infinite."),
        ):
            if bad.any():
                first = [str(self.cells[bad].iloc[0])[:60]]
                fix = f"Correct it, pass $missing, {remedy}"
                self.refuse(bad, problem, fix, missing=first, **settings)
        self._check_units()
        self.check_codes()
        return self.parsed

    def check_marks(self) -> None:
        """Refuse numbers that were left as words because their marks can be read two ways."""
        if self.words.any():
            codes, distinct = pd.factorize(self.cells.astype(TEXT))
            marked = r"[+-]?[0-9]+(?:[.,][0-9]{3})*[.,][0-9]+"
            self.refuse(
                self.words & like(bare(pd.Series(distinct)), marked)[codes],
                "leaves the decimal mark in doubt.",
                "Pass $decimal if commas set off thousands, or name the comma. Use one throughout.",
                decimal=".",
            )

    def check_points(self, semicolons: bool) -> None:
        """Refuse points that may set off thousands, where nothing shows the decimal mark."""
        if self.cells.dtype == TEXT and may_be_thousands(self.cells):
            hundreds = like(self.cells, "[0-9]{3}") & ~among(self.parsed, CODES)
            self.refuse(
                like(self.cells, r".*\..*") & (semicolons or hundreds.any()),
                "leaves the decimal mark in doubt: the point may set off thousands.",
                "Pass $decimal if so, or else name the point.",
                decimal=",",
            )

    def _check_units(self) -> None:
        """25% beside 0.25, or $5 beside €5, are not on one scale."""
        if self.cells.dtype == TEXT and self.cells.str.contains(r"[^0-9.eE+-]").any():
            codes, distinct = pd.factorize(self.cells)
            units = np.array([*("".join(re.findall(UNIT, each)) for each in distinct), ""])[codes]
            if (signed := units[units != ""]).size:
                unsigned = (units == "") & (abs(self.parsed) > 0) & (signed[0] == "%")
                odd = unsigned | (units != "") & (units != signed[0])
                self.refuse(odd, f"stands among values in {signed[0]}.", "Use one unit throughout.")

    def check_codes(self) -> None:
        parsed = self.parsed
        labels = {code: text for code, text in self.labels.items() if not isinstance(code, str)}
        if not (labels or among(parsed, [*CODES, *range(-20, 0)]).any()):
            return
        tally = pd.Series(parsed).value_counts(sort=False).sort_index()
        tally = tally[~among(tally.index.to_numpy(), _given(self.real).parsed)]
        values, counts = tally.index.to_numpy(), tally.to_numpy()
        suspect = stray_codes(values, counts) | labelled_codes(values, counts, labels)
        rest = ~suspect
        suspect[rest] = negative_codes(values[rest], counts[rest])
        if (codes := values[suspect]).size:
            first = parsed[np.isin(parsed, codes)][0]
            said = f"is labelled {labels[first]!r} and " if first in labels else ""
            listed = [int(code) if code % 1 == 0 else code for code in codes.round(3).tolist()]
            self._refuse_codes(np.isin(parsed, codes), f"{said}looks like a missing code.", listed)

    def check_answers(self) -> None:
        """Refuse words such as "Don't know" among answers that nobody has listed."""
        if listed := [word for word in self.cells.dropna().unique() if is_no_answer(word)]:
            declined = self.holds(listed) & ~self.holds(self.real)
            self._refuse_codes(declined, "looks like a missing answer.", listed)

    def _refuse_codes(self, bad: Bools, problem: str, listed: list[Any]) -> None:
        self.refuse(
            bad, problem, "Pass $missing if so, and $real if not.", missing=listed, real=listed
        )

    def identifiers(self) -> pd.Categorical:
        """The cells as sorted names: integers if that loses nothing (007 does), else text."""
        codes, names = pd.factorize(self.cells)
        if pd.api.types.is_float_dtype(names):
            exact = 2 ** (np.finfo(np.asarray(names).dtype).nmant + 1)
            self.refuse(abs(self.parsed) >= exact, "was rounded as a float.", "Store ids as text.")
            names = names.astype("int64") if (np.asarray(names) % 1 == 0).all() else names
        elif pd.api.types.is_string_dtype(names):
            if like(names, rounded := r"[0-9][.,][0-9]+[eE]\+(?:1[1-9]|[2-9][0-9])").any():
                self.refuse(
                    like(self.cells, rounded), "was rounded on saving.", "Store ids as text."
                )
            # 7.0 is 7, but 7.000 beside 7 may be seven thousand.
            if any(like(names, WHOLE + tail).all() for tail in ("(?:[.,]00?)?", r"\.0+")):
                whole = names.str.replace("[.,].*", "", regex=True).astype("int64[pyarrow]")
                names = pd.Index(whole.to_numpy("int64"))
            else:
                self._check_twins(codes, names)
        if names.dtype.kind in "iu" and (long := names[names >= 10**15]).size:
            fix = "Store ids as text."
            if all(float(f"{name:.14e}") == float(name) for name in long):
                self.refuse(self.parsed >= 1e15, "was rounded to a spreadsheet's 15 digits.", fix)
        rank, names = pd.factorize(names, sort=True)
        return pd.Categorical.from_codes(np.append(rank, -1)[codes], names)

    def _check_twins(self, codes: Any, names: pd.Index) -> None:
        """Refuse names that may be one and the same, typed in two ways."""
        loose = keys(names).str.replace(r"(^|[^0-9.,])0+([0-9])", r"\1\2", regex=True)
        if loose.is_unique:
            return
        vouched = loose[names.isin(list(map(str, self.real)))]
        if (twins := (loose.duplicated() & ~loose.isin(vouched)).to_numpy(bool)).any():
            alike = np.flatnonzero(loose == loose[twins].iloc[0])[::-1]
            rarest = alike[np.bincount(codes[codes >= 0])[alike].argmin()]
            pair = sorted(names[alike[:6]])
            self.refuse(
                codes == rarest,
                f"is also spelled in another letter case, or with other zeros or marks: {pair}.",
                "Use one spelling, or pass $real if they are not the same.",
                real={self.name: pair},
            )

    def positions(self, levels: Sequence[Any], option: str) -> Any:
        """Each cell's place among `levels`, by text, number or value label; -1 where missing."""
        given, named = _given(levels), dict[str, Any]({option: ...})
        if not (known := pd.Index(keys(given.cells))).is_unique:
            cause = f"${option} lists a value twice for {self.name!r}: {list(levels)}."
            raise InputError(cause, **named)
        codes, distinct = pd.factorize(self.cells)
        places = np.append(known.get_indexer(keys(distinct)), -1)[codes]
        for place, number in enumerate(given.parsed):
            places[(places < 0) & (self.parsed == number)] = place
        if self.labels:
            places = np.where(places < 0, known.get_indexer(keys(self.labelled())), places)
        problem = f"is not among {list(levels)}, given in ${option}."
        self.refuse(self.present & (places < 0), problem, **named)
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
        elif ordered and not self.words.any() and factor.categories.dtype.kind not in "iuf":
            factor = pd.Categorical(self.parsed)  # As text, 10.5 would come before 9.5.
        return factor.as_ordered() if ordered else factor


def tidy(cells: pd.Series, kept: Sequence[Any]) -> pd.Series:
    """Give a column one type, and NA for the usual spellings of a missing value not in `kept`."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype == object:
        cells = cells.convert_dtypes()
    if cells.dtype.kind == "c":
        raise InputError(f"Column {cells.name!r} holds complex numbers.")
    if cells.dtype.kind in "biufmM":
        return cells
    text = normalised(cells.astype(TEXT).str.strip(), "NFC")
    blank = text.isin([word for word in BLANKS if word not in kept])
    return text.mask(blank) if blank.any() else text


def _given(values: Sequence[Any]) -> Column:
    """Values that the user typed, to compare with cells."""
    return Column("", pd.Series(values, dtype=TEXT), {}, None)
