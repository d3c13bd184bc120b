"""Read a survey's design from per-person values, and put it on the panel."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..cautions import Caution
from ..errors import InputError, LimitError
from ..kernels.arrays import Floats
from .panel import Panel
from .persons import cluster_codes, label_codes, one_column
from .survey import Survey

MAX_COUNTED_VALUES = 200_000_000  # persons x waves x indicators
WEIGHTLESS = "have a weight of zero"


def sampled(
    panel: Panel,
    *,
    cluster: Any = None,
    weights: Any = None,
    strata: Any = None,
    frequencies: Any = None,
) -> Panel:
    """Return the panel with its survey. A row that counts several persons becomes that many."""
    if frequencies is not None:
        counts = _amounts(frequencies, panel, "frequencies")
        if (broken := counts != counts.round()).any():
            raise InputError(
                f"frequencies counts persons, but one is {counts[broken][0]:g}.",
                "For sampling weights use $weights.",
                weights=...,
            )
        if counts.sum() * panel.values[0].size > MAX_COUNTED_VALUES:
            raise LimitError(
                f"frequencies counts {counts.sum():,.0f} persons; persons x waves x indicators "
                f"may be at most {MAX_COUNTED_VALUES:,}."
            )
        panel = panel.take(np.repeat(np.arange(len(counts)), counts.astype(np.int64)))
    design: dict[str, Any] = {}
    if weights is not None:
        amounts = _amounts(weights, panel, "weights")
        panel, amounts = panel.without(amounts == 0, WEIGHTLESS), amounts[amounts > 0]
        design["weights"] = amounts / amounts.mean()
    if strata is not None:
        design["strata"] = label_codes(strata, panel, "strata")
    if cluster is not None:
        design["cluster"] = cluster_codes(cluster, panel)
    survey = replace(panel.survey, **design)
    if survey.strata is not None:
        survey = _nested(survey)
    return replace(panel, survey=survey) if design else panel


def left_out_cautions(panel: Panel) -> list[Caution]:
    return [
        Caution("left_out", f"{count:,} persons {why}, and are left out.", why != WEIGHTLESS)
        for why, count in panel.left_out.items()
    ]


def _nested(survey: Survey) -> Survey:
    """Surveys often number their clusters afresh in each stratum."""
    strata: Any = survey.strata
    units = np.arange(len(strata))
    if survey.cluster is not None:
        units = pd.factorize(strata * len(strata) + survey.cluster)[0]
        survey = replace(survey, cluster=units)
    if units.max() == strata.max():
        unit = "person" if survey.cluster is None else "cluster"
        raise InputError(f"Every stratum holds one {unit}, so nothing shows the sampling error.")
    return survey


def _amounts(values: Any, panel: Panel, name: str) -> Floats:
    column = one_column(values, panel, name)
    if not pd.api.types.is_numeric_dtype(column):
        raise InputError(f"{name} holds {column.dtype} values, but it must hold numbers.")
    amounts = column.to_numpy(float, na_value=np.nan)
    for row in np.flatnonzero(~(np.isfinite(amounts) & (amounts >= 0)))[:1]:
        value = "missing" if np.isnan(amounts[row]) else f"{amounts[row]:g}"
        raise InputError(
            f"{name} is {value} for person {panel.persons[row]}.",
            "Each must be a positive number, or 0 to leave the person out.",
        )
    if not amounts.any():
        raise InputError(f"{name} is 0 for everyone.")
    return amounts
