"""Lay new persons' data out as the data of a fit were."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..kernels.arrays import Floats, Ints
from ..panels.panel import Panel
from ..panels.survey import Survey
from .display import label


def conformed(new: Panel, old: Panel) -> Panel:
    """Match waves, indicators and categories by their labels. One that is absent is missing."""
    waves = _places(new.waves, old.waves, "wave")
    indicators = _places(new.indicators, old.indicators, "indicator")
    values = np.full((len(new.persons), *old.values.shape[1:]), np.nan)
    for own, (name, d) in enumerate(zip(new.indicators.tolist(), indicators, strict=True)):
        known = old.categories.get(old.indicators[d])
        values[:, waves, d] = _recoded(new.values[..., own], new.categories.get(name), known, name)
    columns = pd.Index(waves).get_indexer(pd.RangeIndex(len(old.waves)))
    return replace(
        new,
        values=values,
        waves=old.waves,
        indicators=old.indicators,
        categories=old.categories,
        nominal=old.nominal,
        varying={
            name: pd.DataFrame(each).reindex(columns=columns).to_numpy()
            for name, each in new.varying.items()
        },
        survey=Survey(),
    )


def _places(new: Any, old: Any, axis: str) -> Ints:
    """A plain array has only numbers from 0 for labels, and goes by position."""
    ours, theirs = (pd.Index([label(each) for each in labels]) for labels in (old, new))
    places = ours.get_indexer(theirs)
    unlabelled = any(np.array_equal(each, np.arange(len(each))) for each in (new, old))
    if len(new) == len(old) and (((places < 0).any() and unlabelled) or len(old) == 1):
        return np.arange(len(old))
    if (places < 0).any():
        raise InputError(
            f"The new data have the {axis} {theirs[places < 0][0]!r}, but the fit's {axis}s are "
            f"{', '.join(ours[:20])}.",
            "Read the new data with the same names and times.",
        )
    return places


def _recoded(values: Floats, own: list[Any] | None, known: list[Any] | None, name: Any) -> Floats:
    """Answers in words are coded by those that occur, so two files may code them differently."""
    if own is None:
        return values
    if known is None:
        raise InputError(f"{name!r} has the answers {own} in the new data, but numbers in the fit.")
    codes = pd.Index(map(label, known)).get_indexer(pd.Index(map(label, own)))
    seen = ~np.isnan(values)
    used = values[seen].astype(np.int64)
    for code in used[codes[used] < 0][:1]:
        raise InputError(f"{name!r} has the answer {own[code]!r}, which the model has not met.")
    result = values.copy()
    result[seen] = codes[used]
    return result
