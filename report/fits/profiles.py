"""The classes of a latent transition model: their means and response probabilities."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...errors import LimitError
from ...kernels.arrays import Floats
from ...models.display import PROBABILITY, label
from ...models.lta.fit import LtaFit
from ...models.mixture.parameters import SHARED
from ..journal import labelled
from ..page import Note, Plot, Table
from . import figures
from .classes import by_class, titles_with_shares
from .data import MAX_LISTED, Labels
from .methods import structure

BARS = "Bars are 95% intervals, and the classes' shares are averages over the waves."


def profile_items(fit: LtaFit, labels: Labels) -> list[Any]:
    model = fit.model
    items: list[Any] = [Note(structure(fit))]
    if model.scores.indicators:
        items += [
            Plot(
                "profiles",
                f"The classes' profiles. {BARS}",
                partial(_means, fit=fit, labels=labels),
            ),
            Table("means", "Means.", by_class(fit.means)),
            Table("variances", "Variances.", by_class(fit.variances), "page"),
        ]
    if model.measurement.correlated:
        items.append(Table("covariances", "Covariances.", by_class(fit.covariances), "page"))
    if model.items.indicators:
        tables = {name: by_class(each) for name, each in fit.probabilities.items()}
        table, caption = pd.concat(tables, names=["indicator"]), "Response probabilities."
        if all(each.sizes["category"] == 2 for each in fit.probabilities.values()):
            plot = Plot(
                "probabilities", f"{caption} {BARS}", partial(_binary, fit=fit, labels=labels)
            )
        else:
            plot = Plot("probabilities", caption, partial(_stacked, fit=fit, labels=labels))
        items += [plot, Table("probabilities", caption, table, every=PROBABILITY, show=_brief)]
    shares = by_class(fit.shares)
    reach: Any = "text" if len(shares) <= MAX_LISTED else "file"
    return [*items, Table("shares", "The classes' shares of persons.", shares, reach, PROBABILITY)]


def _brief(table: pd.DataFrame) -> pd.DataFrame:
    """Of two categories, the second says it all."""
    groups = table.groupby(level=table.index.names[:-1], sort=False)
    shown = (groups.cumcount() > 0) | (groups.cumcount(ascending=False) != 1)
    return table[shown].map(lambda value: "" if np.isnan(value) else PROBABILITY(value))


def _with_intervals(fit: LtaFit, kind: str, indicators: list[int]) -> Floats:
    """Return (estimate, low and high; wave or 1; class; indicator), for the last category."""
    rows = fit.model.parameters.assign(estimate=fit.model.reported(fit.theta))
    try:
        rows = rows.join(fit.intervals())
    except LimitError:
        rows = rows.assign(low=np.nan, high=np.nan)
    rows = rows[(rows["kind"] == kind) & rows["indicator"].isin(indicators)]
    values = np.full((3, max(0, rows["wave"].max()) + 1, fit.n_classes, len(indicators)), np.nan)
    for row in rows.itertuples():
        wave, k = (slice(None) if each == SHARED else each for each in (row.wave, row.k))
        for part, value in zip(values, (row.estimate, row.low, row.high), strict=True):
            part[wave, k, indicators.index(row.indicator)] = value
    return values


def _profiles(figure: Any, fit: LtaFit, values: Floats, names: list[str], *scale: Any) -> None:
    waves = [f"Wave {label(wave)}" for wave in fit.model.panel.waves]
    figures.profiles(figure, values, names, titles_with_shares(fit), waves, *scale)


def _means(figure: Any, fit: LtaFit, labels: Labels) -> None:
    scores, scale = fit.model.scores, "Mean"
    values = _with_intervals(fit, "mean", scores.indicators)
    # On one axis, an indicator in large units would flatten the others.
    if max(np.ptp(scores.centre), scores.scale.max()) > 3 * scores.scale.min():
        values, scale = (values - scores.centre) / scores.scale, "Standardised mean"
    _profiles(figure, fit, values, [labelled(name, labels) for name in scores.names], scale)


def _binary(figure: Any, fit: LtaFit, labels: Labels) -> None:
    answers = {
        labelled(name, labels): label(each["category"].to_numpy().tolist()[-1])
        for name, each in fit.probabilities.items()
    }
    names, scale = [f"{name} = {answer}" for name, answer in answers.items()], "Probability"
    if len(common := set(answers.values())) == 1:
        names, scale = list(answers), f"Probability of answer {common.pop()}"
    values = _with_intervals(fit, "response", fit.model.items.indicators)
    _profiles(figure, fit, values, names, scale, (-0.03, 1.03))


def _stacked(figure: Any, fit: LtaFit, labels: Labels) -> None:
    items = {}
    for name, chances in fit.probabilities.items():
        if "wave" not in chances.dims:
            items[labelled(name, labels)] = chances.to_pandas()
            continue
        for wave, own in zip(fit.model.panel.waves, chances[: figures.MAX_WAVES], strict=False):
            items[f"{labelled(name, labels)}, wave {label(wave)}"] = own.to_pandas()
    figures.responses(figure, items, titles_with_shares(fit))
