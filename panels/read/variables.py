"""From columns to what is modelled: an indicator's scores, and a covariate's one value a person."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...kernels.arrays import Floats
from .cells import Column
from .spelling import TEXT, keys, like

MAX_ANSWERS = 20  # More distinct words than this are free text, or numbers in a form of their own.
DATE = r"\d{1,4}[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4}(?:[ T].*)?"
NUMERAL = r"\W*[0-9][0-9\W]*[^0-9]{0,6}"  # 72 kg, (1.5), <5


def scores(column: Column, labels: Sequence[Any]) -> Floats:
    if not labels:
        return column.numbers("or list the labels, as in $categories.", categories=["no", "yes"])
    return np.where(column.present, column.positions(labels, "categories"), np.nan)


def answers(columns: Sequence[Column], dtype: Any) -> list[Any]:
    """The words that an indicator's columns hold, or nothing if they are not answers in words."""
    if not all(column.cells.dtype == TEXT and column.is_text for column in columns):
        return []
    words = pd.concat([column.cells.dropna().drop_duplicates() for column in columns])
    words = words[~keys(words).duplicated().to_numpy()]
    if len(words) > MAX_ANSWERS or like(words, NUMERAL).all():
        return []
    for column in columns:
        column.check_answers()
    if isinstance(dtype, pd.CategoricalDtype) and keys(words).isin(keys(dtype.categories)).all():
        return dtype.categories[keys(dtype.categories).isin(keys(words))].tolist()
    return sorted(words, key=str.casefold)


def covariate(
    column: Column, kind: str | None, levels: list[Any], dtype: Any, ordinal: bool
) -> Floats | pd.Categorical:
    """Type a covariate as declared, or else as the source has it."""
    if isinstance(dtype, pd.CategoricalDtype) and kind != "numeric" and not levels:
        levels = dtype.categories.tolist()
        kind = kind or ("ordered" if dtype.ordered else "unordered")
    if levels:
        places = column.positions(levels, "ordered")
        return pd.Categorical.from_codes(places, levels, ordered=kind == "ordered")
    if kind is None and column.is_text and not column.fully_labelled:
        _check_categories(column)
    if kind is None and (column.is_text or column.fully_labelled):
        kind = "ordered" if ordinal and not column.is_text else "unordered"
    if kind == "ordered":
        example = {column.name: ["low", "mid", "high"]}
        fix = "List the levels, as in $ordered."
        column.refuse(column.words, "has no known rank.", fix, ordered=example)
    if kind in ("ordered", "unordered"):
        return column.factor(kind == "ordered")
    return column.numbers("or pass $unordered for categories.", unordered=[column.name])


def _check_categories(column: Column) -> None:
    """Refuse to take quantities for categories, merely because they do not read as numbers."""
    distinct, name = column.cells.dropna().drop_duplicates(), [column.name]
    if column.cells.dtype.kind in "mM" or like(distinct, DATE).all():
        fix = "Turn it into a number, such as an age, or pass $unordered for categories."
        column.refuse(column.present, "is a date.", fix, unordered=name)
    column.check_marks()
    if len(distinct) > MAX_ANSWERS and like(distinct, NUMERAL).mean() > 0.9:
        fix = "Write plain numbers, or pass $unordered for categories."
        column.refuse(column.present, "is nearly a number, as the rest are.", fix, unordered=name)


def per_person(column: Column, values: Any, person: Any) -> xr.Variable:
    """Reduce a covariate to one value a person; it need stand in only one of their rows."""
    factor = isinstance(values, pd.Categorical)
    numbers = np.where(column.present, values.codes if factor else values, np.nan)
    first = pd.Series(numbers).groupby(person).first().to_numpy()
    column.refuse(
        column.present & (numbers != first[person]),
        "differs from this person's earlier rows, but a covariate has one value a person.",
        "If it has a value for each wave, read it with $varying.",
        varying=[column.name],
    )
    return described(("person",), first, values)


def described(dims: tuple[str, ...], numbers: Floats, values: Any) -> xr.Variable:
    """Make a coordinate of `numbers`, which are codes if `values` is a Categorical."""
    if not isinstance(values, pd.Categorical):
        return xr.Variable(dims, numbers, {"kind": "numeric"})
    levels = values.categories.tolist()
    labels = np.array([*levels, np.nan], object)[np.nan_to_num(numbers, nan=-1).astype(int)]
    kind = "ordered" if values.ordered else "unordered"
    return xr.Variable(dims, labels, {"kind": kind, "levels": levels})
