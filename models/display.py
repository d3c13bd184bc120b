"""Tables as people read them: rounded for a terminal or a page, and as HTML for a notebook."""

from collections.abc import Callable, Iterable
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from .indices import INDICES

Format = Callable[[float], str]
CLASSES = "class"  # the name of columns that are classes, whose own names therefore pick no format
PROBABILITY: Format = "{:.3f}".format


def number(value: float) -> str:
    """Three decimals, or two digits where the units make a value very small."""
    return f"{value:.3f}" if value == 0 or abs(value) >= 0.01 else f"{value:#.2g}"


def label(value: Any) -> str:
    """Name a wave, a person or a category: 2 for 2.0, and a date without its midnight."""
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else PROBABILITY(value)


FORMATS: dict[Any, Format] = {
    **dict.fromkeys([*INDICES, "ICL", "AWE"], "{:.1f}".format),
    **dict.fromkeys(
        ["p", "p_adjusted", "p_scaled", "p_vlmr", "p_lmr", "p_bootstrap", "p_invariance"], p_value
    ),
    **dict.fromkeys(["probability", "cmP", "entropy", "CFI", "TLI", "RMSEA", "SRMR"], PROBABILITY),
    **dict.fromkeys(["share", "smallest"], "{:.1%}".format),
}


def rounded(table: pd.DataFrame, every: Format | None = None) -> pd.DataFrame:
    """Turn each cell into text. A column's name picks its format, unless `every` is given."""

    def text(column: pd.Series) -> pd.Series:
        usual = number if table.columns.name == CLASSES else FORMATS.get(column.name, number)
        form = (every or usual) if column.dtype.kind == "f" else label
        return column.astype(object).map(lambda cell: "" if pd.isna(cell) else form(cell))

    return table.apply(text).rename_axis(columns=table.columns.name)


def with_lowest_starred(table: pd.DataFrame, indices: Iterable[str] = INDICES) -> pd.DataFrame:
    """Round a table of rival models, star each index's choice, and leave out the notes."""
    shown = rounded(table.drop(columns="note", errors="ignore"))
    for name in indices:
        shown[name] += (table.index == table[name].idxmin()).choose([" ", "*"])
    return shown


def notebook(*parts: str | pd.DataFrame) -> str:
    """Set paragraphs and tables as HTML; the user's names stay text."""
    return "\n".join(
        f'<p style="white-space: pre-wrap">{escape(part)}</p>'
        if isinstance(part, str)
        else part.to_html(max_rows=200)
        for part in parts
    )


def array_text(table: Any) -> str:
    """Print a labelled array, with its last dimension across."""
    series = table.to_series()
    frame = series.to_frame().T if table.ndim == 1 else series.unstack(sort=False)
    digits = "{:.3f}" if 0.01 < float(abs(table).max()) < 1e7 else "{:.3g}"
    return str(frame.dropna(how="all").to_string(float_format=digits.format, index=table.ndim > 1))
