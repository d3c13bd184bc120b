"""How people spell numbers and words: marks, signs, letter case and accents."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...kernels.arrays import Bools, Floats

TEXT = "string[pyarrow]"
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
GROUPED = r"[+-]?[1-9][0-9]{0,2}(?:[%s][0-9]{3})+"  # thousands, set off by the mark filled in
UNIT = r"%|(?:[A-Z]{1,2})?[$€£¥₹₩₪₽]|USD|EUR|GBP|CHF"
OTHER_MARK = {".": ",", ",": "."}


def like(text: Any, pattern: str) -> Bools:
    return np.asarray(text.astype(TEXT).str.fullmatch(f"(?:{pattern})", na=False), dtype=bool)


def normalised(text: pd.Series, form: Any) -> pd.Series:
    """Apply one of Unicode's normal forms, to each distinct text once."""
    if pc.all(pc.string_is_ascii(pa.array(text)), min_count=0).as_py():
        return text
    codes, distinct = pd.factorize(text)
    changed = pd.array([unicodedata.normalize(form, each) for each in distinct], TEXT)
    return pd.Series(changed.take(codes, allow_fill=True), text.index, name=text.name)


def keys(cells: Any) -> pd.Series:
    """What stays the same in a word that is typed in another case, width or spacing."""
    text = normalised(pd.Series(cells).astype(TEXT), "NFKC").str.lower()
    if text.str.contains("[\\s\u2019]").any():
        text = text.str.replace(r"\s+", " ", regex=True).str.replace("\u2019", "'")
    return text.str.strip().str.rstrip(".")


def plain_numbers(text: pd.Series) -> Floats | None:
    """The cells as numbers if all are spelled as programs write them: much the quickest way."""
    try:
        return np.asarray(pa.array(text).cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def to_numbers(text: pd.Series, decimal: str | None) -> Floats:
    """The cells as numbers; NaN where one is missing, a word, or in doubt."""
    if decimal != "," and (numbers := plain_numbers(text)) is not None:
        return numbers
    codes, distinct = pd.factorize(text)  # Words repeat, and are so looked at once.
    text = bare(pd.Series(distinct))
    if decimal:
        other = OTHER_MARK[decimal]
        grouped = like(text, GROUPED % other + f"(?:[{decimal}][0-9]*)?")
        text = text.mask(text.str.contains(other, regex=False, na=False) & ~grouped)
        text = text.str.replace(other, "", regex=False).str.replace(",", ".", regex=False)
    for truth, digit in (("true", "1"), ("false", "0")):
        text = text.mask(like(text, f"(?i){truth}"), digit)
    numbers = np.asarray(pa.array(text.where(like(text, NUMBER))).cast(pa.float64()))
    return np.append(numbers, np.nan)[codes]


def bare(text: pd.Series) -> pd.Series:
    """Take off a currency or per cent sign, and the spaces or apostrophes between thousands."""
    text = normalised(text, "NFKC").str.replace("\u2212", "-", regex=False)
    text = text.str.replace(f"^([+-]?)(?:{UNIT}) ?| ?(?:{UNIT})$", r"\1", regex=True)
    spaced = like(text, GROUPED % " '\u2019" + "(?:[.,][0-9]*)?")
    return text.mask(spaced, text.str.replace("[ '\u2019]", "", regex=True))


def decimal_mark(columns: Sequence[pd.Series]) -> str | None:
    """The mark that the cells prove: 1,5 proves the comma, but 1,500 could be either."""
    columns = [cells for cells in columns if cells.dtype == TEXT]
    if not any(cells.str.contains("[,$€£¥]").any() for cells in columns):
        return None  # Nothing speaks against the point.
    distinct = pd.concat([cells.dropna().drop_duplicates() for cells in columns])
    money, text = distinct.str.contains("[$€£¥]").to_numpy(bool), bare(distinct)

    def proves(mark: str) -> bool:
        other = OTHER_MARK[mark]
        whole = f"(?:[+-]?[0-9]*|{GROUPED % other})"
        fraction = like(text, f"{whole}[{mark}][0-9]+(?:[eE][+-]?[0-9]+)?")
        # No number has two decimal marks, and no sum of money has three decimals.
        thousands = like(text, GROUPED % other + f"[{other}][0-9]{{3}}")
        thousands = thousands | money & like(text, GROUPED % other)
        return bool((fraction & ~like(text, GROUPED % mark) | thousands).any())

    proved = [mark for mark in ".," if proves(mark)]
    return proved[0] if len(proved) == 1 else None


def proves_point(cells: pd.Series) -> bool:
    """Whether a cell such as 0.125 or 1.5 shows that the point is the decimal mark."""
    if cells.dtype != TEXT:
        return False
    return bool((like(cells, r"[+-]?[0-9]*\.[0-9]+") & ~like(cells, GROUPED % ".")).any())


def may_be_thousands(cells: pd.Series) -> bool:
    """Whether every cell reads as a whole number too, as 987, 1.020 and 4.514 do."""
    pattern = GROUPED % "." + "|[+-]?[0-9]{1,3}"
    return bool(
        like(cells.head(100).dropna(), pattern).all() and like(cells.dropna(), pattern).all()
    )
