"""The section on the data: who was analysed, who was dropped, and what the variables look like."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...models.display import label
from ...panels.panel import Panel
from ...panels.persons import align
from ...panels.read.reader import read_covariates
from ..page import Note, Plot, Section, Table
from . import plots as fit_plots

MAX_CORRELATED = 40
MAX_LISTED = 12
MAX_LEVELS = 50  # Beyond this a covariate is an id of some kind, such as the school.


def data_section(panel: Panel, y: Any, covariates: pd.DataFrame | None, *, plot: bool) -> Section:
    dropped: dict[str, list[Any]] = {}
    if isinstance(y, xr.DataArray):
        dropped |= y.attrs.get("dropped", {})
        covariates = read_covariates(y) if covariates is None else covariates
    if len(panel.dropped):
        dropped["no value on any variable in the model"] = panel.dropped.tolist()
    n, n_waves, n_indicators = panel.values.shape
    items: list[Any] = [
        Note(
            f"{count(n, 'person')}; {count(n_waves, 'wave')} ({listed(panel.waves)}); "
            f"{count(n_indicators, 'indicator')} ({listed(panel.indicators)}). "
            f"{np.isnan(panel.values).mean():.1%} of their values are missing."
        )
    ]
    items += [
        Note(f"Dropped {count(len(ids), 'person')} ({reason}).") for reason, ids in dropped.items()
    ] or [Note("Nobody was dropped.")]
    if dropped:
        rows = [(person, reason) for reason, ids in dropped.items() for person in ids]
        table = pd.DataFrame(rows, columns=["person", "reason"])
        items.append(Table("dropped", "Everyone who was dropped.", table, "file", personal=True))

    names = [
        f"{name}" + (f" (wave {label(wave)})" if n_waves > 1 else "")
        for name in panel.indicators
        for wave in panel.waves
    ]
    numbers = pd.DataFrame(panel.values.transpose(0, 2, 1).reshape(n, -1), columns=names)
    others = pd.DataFrame(index=numbers.index)
    if covariates is not None and covariates.shape[1]:
        others = align(covariates, panel, "covariates").set_axis(numbers.index)
        numbers = pd.concat([numbers, others.select_dtypes("number").astype(float)], axis=1)
        others = others.select_dtypes(exclude="number")
    caption = "Descriptive statistics. Kurtosis is 0 for a normal distribution."
    items.append(Table("descriptives", caption, _descriptives(numbers), "page"))
    most = min(MAX_LEVELS, n // 2)  # In a small sample, fewer levels may be the persons' names.
    if levels := {name: _levels(each) for name, each in others.items() if each.nunique() <= most}:
        table = pd.concat(levels, names=["covariate"])
        items.append(Table("frequencies", "The categories of the covariates.", table, "page"))
    if 1 < numbers.shape[1] <= MAX_CORRELATED and n > 2:
        matrix = numbers.corr().rename_axis(index="")
        caption = "Correlations, each from the persons who have both values."
        if plot:
            items.append(
                Plot("correlations", caption, partial(fit_plots.correlations, matrix=matrix))
            )
        items.append(Table("correlations", "The correlation matrix.", matrix, "file"))
    return Section("Data", items)


def count(n: int, noun: str, plural: str | None = None) -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def listed(values: Any) -> str:
    shown, more = ", ".join(map(label, values[:MAX_LISTED])), len(values) - MAX_LISTED
    return f"{shown} and {more:,} more" if more > 0 else shown


def _descriptives(numbers: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "n": numbers.count(),
        "mean": numbers.mean(),
        "sd": numbers.std(),
        "min": numbers.min(),
        "max": numbers.max(),
        "skewness": numbers.skew(),
        "kurtosis": numbers.kurt(),
    }
    return pd.DataFrame(columns).rename_axis("variable")


def _levels(column: pd.Series) -> pd.DataFrame:
    counts = column.astype("category").value_counts(sort=False, dropna=False)
    names = pd.Index(["(missing)" if pd.isna(each) else str(each) for each in counts.index])
    table = pd.DataFrame({"n": counts, "share": counts / len(column)})
    return table.set_axis(names.rename("category"))
