"""The conventions of a journal's tables: headings in words, and no digit that says nothing."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..models.display import FORMATS, PROBABILITY, Format, label, p_value
from .files import flat

# The CSV files and the terminal keep the names that a script would use.
HEADINGS = {
    "loglik": "Log-lik.",
    "parameters": "Par.",
    "probability": "Prob.",
    "smallest": "Smallest",
    "at_best": "At the best",
    "se": "SE",
    "se_robust": "Robust SE",
    "sd": "SD",
    "low": "95% low",
    "high": "95% high",
    "chi2": "χ²",
    "p_vlmr": "p VLMR",
    "p_lmr": "p LMR",
    "p_bootstrap": "p BLRT",
    "p_invariance": "p invariance",
    "p_adjusted": "Adjusted p",
    "adjusted": "Adjusted statistic",
    "n_missing": "Missing",
    **{name: name for name in ("n", "p", "df", "aBIC", "cmP", "d")},
}
POSTERIOR = re.compile(r"p\d+")
VARIABLES = (
    "indicator",
    "variable",
    "covariate",
    "predictor",
    "outcome",
    "term",
    "first",
    "second",
)


def heading(name: Any) -> str:
    text = HEADINGS.get(name)
    if text is None:
        text = label(name)
        if not POSTERIOR.fullmatch(text):
            text = text[:1].upper() + text[1:].replace("_", " ")
    return text


def set_for_print(
    cells: pd.DataFrame, every: Format | None, labels: Mapping[Any, str]
) -> pd.DataFrame:
    """Restyle a table of text, whose index holds the labels of its rows."""
    cells = cells.drop(
        columns=[name for name in ["note"] if name in cells and not cells[name].any()]
    )
    for place, name in enumerate(cells.columns):
        # These cannot exceed 1.
        if (every or FORMATS.get(name)) in (PROBABILITY, p_value) or POSTERIOR.fullmatch(str(name)):
            cells.isetitem(place, cells.iloc[:, place].str.replace(r"^(<?)0\.", r"\1.", regex=True))
    cells.columns = pd.Index([heading(name) for name in cells.columns])
    if all(name is None for name in cells.index.names):
        return cells
    stubs = flat(cells.iloc[:, :0])
    first = stubs.iloc[:, 0]
    grouped = (first != first.shift()).sum() == first.nunique()  # and not sorted by size, say
    columns, repeated = [], pd.Series(grouped, stubs.index)
    for place, (name, stub) in enumerate(stubs.items(), 1):
        named = (labelled(each, labels) if name in VARIABLES else label(each) for each in stub)
        repeated &= (stub == stub.shift()) & (place < stubs.shape[1])
        columns.append(pd.Series(list(named), dtype=object).mask(repeated, ""))
    return cells.set_axis(pd.MultiIndex.from_arrays(columns, names=map(heading, stubs.columns)))


def labelled(name: Any, labels: Mapping[Any, str]) -> str:
    """Return a variable's label, also within "sex = female" or "anxiety (wave 2)"."""
    text = label(name)
    if text in labels:
        return labels[text]
    parts = re.fullmatch(r"(.*?)( = .*| \(wave .*)", text)
    return labels.get(parts[1], parts[1]) + parts[2] if parts else text


def title_and_note(caption: str) -> tuple[str, str]:
    """A caption's first sentence is its title."""
    title, _, note = caption.partition(". ")
    return title.removesuffix("."), note
