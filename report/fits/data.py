"""The sections on the data: who was analysed, what the variables look like, and what is missing."""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...models.diagnostics import dropout, missing_patterns
from ...models.display import label
from ...panels.panel import Panel
from ...panels.persons import align
from ..journal import labelled
from ..page import Note, Plot, Section, Table
from ..style import WIDTH, wrapped

Labels = Mapping[Any, str]
MAX_CORRELATED = 40
MAX_LISTED = 12
MAX_LEVELS = 50  # Beyond this a covariate is an id of some kind, such as the school.
MAX_PATTERNS = 20


def variable_labels(panel: Panel, given: Labels | None) -> dict[Any, str]:
    """Return the variables' labels by name, and the answers' by (name, value).

    A label that two variables share is followed by the name.
    """
    labels = {**panel.labels, **(given or {})}
    uses = Counter(labels.values())
    answers = {
        (label(name), label(value)): str(text)
        for name, own in panel.value_labels.items()
        for value, text in own.items()
    }
    return answers | {
        label(name): str(text) if uses[text] == 1 else f"{text} ({name})"
        for name, text in labels.items()
        if text
    }


def _dropped(panel: Panel, y: Any) -> dict[str, list[Any]]:
    dropped = dict(y.attrs.get("dropped", {})) if isinstance(y, xr.DataArray) else {}
    if len(panel.dropped):
        dropped["no value on any variable in the model"] = panel.dropped.tolist()
    if panel.origin is not None and panel.rows is not None and panel.left_out:
        reasons = " or ".join(panel.left_out)
        dropped[f"they {reasons}"] = np.delete(panel.origin.persons, panel.rows).tolist()
    return dropped


def sample_notes(panel: Panel, y: Any) -> list[Any]:
    """Say who was analysed, and who was not."""
    (n, n_waves, n_indicators), survey = panel.values.shape, panel.survey
    schools = "" if survey.cluster is None else f" in {survey.n_clusters:,} clusters"
    dropped = [
        f"Dropped {count(len(ids), 'person')} ({reason})."
        for reason, ids in _dropped(panel, y).items()
    ]
    text = (
        f"{count(n, 'person')}{schools}; {count(n_waves, 'wave')} ({listed(panel.waves)}); "
        f"{count(n_indicators, 'indicator')} ({listed(panel.indicators)}). "
        f"{np.isnan(panel.values).mean():.1%} of their values are missing."
    )
    return [Note(" ".join([text, *(dropped or ["Nobody was dropped."])]))]


def data_sections(
    panel: Panel,
    y: Any,
    covariates: pd.DataFrame | None,
    labels: Labels,
    *,
    categorical: Collection[Any] = (),
    plot: bool,
) -> list[Section]:
    n, n_waves, _ = panel.values.shape
    scores = {
        f"{name}" + (f" (wave {label(wave)})" if n_waves > 1 else ""): _scores(
            panel, t, d, name in categorical
        )
        for d, name in enumerate(panel.indicators.tolist())
        for t, wave in enumerate(panel.waves)
    }
    others = pd.DataFrame(index=range(n))
    if covariates is not None and covariates.shape[1]:
        others = align(covariates, panel, "covariates").set_axis(others.index)
    variables = pd.concat([pd.DataFrame(scores), others], axis=1)
    numbers = variables.select_dtypes("number").astype(float)
    most = min(MAX_LEVELS, n // 2)  # In a small sample, fewer levels may be the persons' names.
    words = {
        name: each
        for name, each in variables.select_dtypes(exclude="number").items()
        if each.nunique() <= most
    }
    unweighted = " The weights are not applied here." * (panel.survey.weights is not None)
    items: list[Any] = []
    if numbers.shape[1]:
        caption = f"Descriptive statistics. Kurtosis is 0 for a normal distribution.{unweighted}"
        items.append(Table("descriptives", caption, _descriptives(numbers), "page"))
    if words:
        table = pd.concat(
            {name: _levels(each) for name, each in words.items()}, names=["covariate"]
        )
        table = table.rename_axis(["variable", "category"]) if set(words) & set(scores) else table
        items.append(Table("frequencies", f"Frequencies.{unweighted}", table, "page"))
    if 1 < numbers.shape[1] <= MAX_CORRELATED and n > 2:
        matrix = numbers.corr().rename_axis(index="")
        caption = "Correlations. Each is from the persons who have both values."
        if plot:
            named = matrix.rename(columns=partial(labelled, labels=labels))
            items.append(Plot("correlations", caption, partial(_correlations, matrix=named)))
        items.append(Table("correlations", "The correlation matrix.", matrix, "file"))
    if dropped := _dropped(panel, y):
        rows = [(person, reason) for reason, ids in dropped.items() for person in ids]
        table = pd.DataFrame(rows, columns=["person", "reason"])
        items.append(Table("dropped", "Everyone who was dropped.", table, "file", personal=True))
    later = {name for place, name in enumerate(scores) if place % n_waves}
    early = {**dict(numbers.items()), **words}
    missing = _missing(panel, {name: each for name, each in early.items() if name not in later})
    return [Section("Data", items), *missing]


def _scores(panel: Panel, wave: int, d: int, categorical: bool) -> Any:
    """A binary item's mean is a share, but more categories need a count of each."""
    values, names = panel.values[..., d], panel.categories.get(panel.indicators[d])
    if not categorical or len(levels := np.unique(values[~np.isnan(values)])) <= 2:
        return values[:, wave]
    words = [label(names[int(level)] if names else level) for level in levels]
    return pd.Categorical(values[:, wave], levels).rename_categories(words)


def _missing(panel: Panel, early: dict[Any, pd.Series]) -> list[Section]:
    patterns, n_waves = missing_patterns(panel), len(panel.waves)
    if len(patterns) == 1:
        return []
    view = patterns.head(MAX_PATTERNS)
    caption = "Patterns of missing waves. An x marks a wave at which the persons have any value."
    if len(view) < len(patterns):
        caption += f" These are the {len(view)} commonest of {len(patterns):,}."
    marks = {
        f"Wave {label(w)}": view.iloc[:, t].map({True: "x", False: ""})
        for t, w in enumerate(panel.waves)
    }
    view = pd.DataFrame(
        {**marks, "n": view["n"].astype(str), "Share": view["share"].map("{:.1%}".format)}
    )
    brief = n_waves <= MAX_LISTED
    items: list[Any] = [
        Table(
            "missing", caption, patterns, "page" if brief else "file", view=view if brief else None
        )
    ]
    columns = {}
    for name, column in early.items():
        if column.dtype.kind == "f":
            columns[name] = column
        elif len(levels := column.astype("category").cat.categories) <= MAX_LISTED:
            for level in levels[len(levels) == 2 :]:
                columns[f"{name} = {label(level)}"] = (column == level).where(column.notna())
    if len(table := dropout(panel, pd.DataFrame(columns))):
        caption = (
            "Who drops out. Among the persons at the first wave, these are the means or shares of "
            "those who stayed to the last wave and of those who left; d is the difference in SDs. "
            "A rare answer has no test. "
            "The fit allows for dropout that depends on the observed values in the model."
        )
        items.append(Table("dropout", caption, table, "page"))
    return [Section("Missing data", items)]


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


def _correlations(figure: Any, matrix: pd.DataFrame) -> None:
    size, places = len(matrix), np.arange(len(matrix))
    names = [
        f"{wrapped(name, 34, 2 if size <= 24 else 1)}  {j}" for j, name in enumerate(matrix, 1)
    ]
    figure.set_size_inches(WIDTH + 0.1 * max(0, size - 14), 1 + min(0.32 * size, 0.2 * size + 2.5))
    axes, values = figure.subplots(), np.ma.masked_invalid(matrix.to_numpy())
    edges = np.arange(size + 1) - 0.5
    mesh = axes.pcolormesh(edges, edges, values, cmap="RdBu", vmin=-1, vmax=1)
    axes.set(xticks=places, xticklabels=places + 1, yticks=places, yticklabels=names)
    axes.invert_yaxis()
    axes.tick_params(length=0, labelsize=8 if size <= 20 else 6)
    axes.spines[:].set_visible(False)
    if size > 14:
        figure.colorbar(mesh, aspect=40)
        return
    for row, column in zip(*np.tril_indices(size, -1), strict=True):
        if not np.isnan(r := matrix.iat[row, column]):
            text, colour = f"{r:z.2f}".replace("0.", "."), "white" if abs(r) > 0.6 else "black"
            axes.text(column, row, text, ha="center", va="center", size=7.5, color=colour)
    mesh.set_array(np.ma.masked_where(~np.tri(size, dtype=bool), values))
