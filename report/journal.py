"""The conventions of a journal's tables: headings in words, and no digit that says nothing."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..models.display import CLASSES, FORMATS, PROBABILITY, Format, label, p_value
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
    "low": "CI low",
    "high": "CI high",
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
PARTS = re.compile(r"(.*?)( \(wave .*?\))?( = .*)?", re.DOTALL)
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
    classes = cells.columns.name == CLASSES
    empty = not classes and "note" in cells and not cells["note"].any()
    cells = cells.drop(columns=["note"] * empty)
    for place, name in enumerate(cells.columns):
        form = PROBABILITY if POSTERIOR.fullmatch(str(name)) else FORMATS.get(name)
        form = every if classes else every or form
        if form in (PROBABILITY, p_value):  # These cannot exceed 1.
            cells.isetitem(place, cells.iloc[:, place].str.replace(r"^(<?)0\.", r"\1.", regex=True))
    cells.columns = pd.Index(list(map(_of_class if classes else heading, cells.columns)))
    if all(name is None for name in cells.index.names):
        return cells
    stubs = flat(cells.iloc[:, :0])
    first = stubs.iloc[:, 0]
    grouped = (first != first.shift()).sum() == first.nunique()  # and not sorted by size, say
    columns, repeated = [], pd.Series(grouped, stubs.index)
    for place, (name, stub) in enumerate(stubs.items(), 1):
        named = (labelled(each, labels) if name in VARIABLES else label(each) for each in stub)
        if name == "category":
            named = (answer(*pair, labels) for pair in zip(first, stub, strict=True))
        repeated &= (stub == stub.shift()) & (place < stubs.shape[1])
        columns.append(pd.Series(list(named), dtype=object).mask(repeated, ""))
    return cells.set_axis(pd.MultiIndex.from_arrays(columns, names=map(heading, stubs.columns)))


def labelled(name: Any, labels: Mapping[Any, str]) -> str:
    """Return a variable's label, also within "sex = female" or "anxiety (wave 2)"."""
    text = label(name)
    if text in labels:
        return labels[text]
    own, wave, value = PARTS.fullmatch(text).groups("")  # type: ignore[union-attr]
    return labels.get(own, own) + wave + (f" = {answer(own, value[3:], labels)}" if value else "")


def answer(name: Any, value: Any, labels: Mapping[Any, str]) -> str:
    """Return the label of one of an indicator's values."""
    own = label(name).partition(" (wave ")[0]
    return labels.get((own, label(value)), label(value))


def _of_class(name: str) -> str:
    """A user's name for a class stays as it is, even if it is "low" or "p"."""
    return name.capitalize() if re.fullmatch(r"class \d+", name) else re.sub("^to ", "To ", name)


def title_and_note(caption: str) -> tuple[str, str]:
    """A caption's first sentence is its title."""
    title, _, note = caption.partition(". ")
    return title.removesuffix("."), note
