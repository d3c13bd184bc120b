"""The classes of a latent transition model: their means and response probabilities."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ....kernels.arrays import Floats
from ....models.display import PROBABILITY, label
from ....models.lta.family import AT_ZERO
from ....models.lta.fit import LtaFit
from ....models.mixture.parameters import SHARED
from ...journal import answer, labelled
from ...page import Note, Plot, Table
from ..data import MAX_LISTED, Labels
from . import figures
from .classes import by_class, titles_with_shares, with_intervals
from .methods import structure

BARS = "Bars are 95% intervals."


def profile_items(fit: LtaFit, labels: Labels) -> list[Any]:
    model, bars = fit.model, BARS
    if len(model.panel.waves) > 1 and not model.prior.unequal:
        bars += " The classes' shares are averages over the waves."
    items: list[Any] = [Note(structure(fit))]
    if model.scores.indicators or model.measurement.counts.indicators:
        draw = partial(_means, fit=fit, labels=labels)
        spread = " What the random intercept explains is left out." * model.options.random_intercept
        items += [
            Plot("profiles", f"The classes' profiles. {bars}{_panels_left_out(fit)}", draw),
            Table("means", "Means.", by_class(fit.means)),
            Table("variances", f"Variances.{spread}", by_class(fit.variances), "page"),
        ]
    if model.measurement.correlated:
        items.append(Table("covariances", "Covariances.", by_class(fit.covariances), "page"))
    if model.items.indicators:
        tables = {name: by_class(each) for name, each in fit.probabilities.items()}
        table, caption = pd.concat(tables, names=["indicator"]), "Response probabilities."
        caption += " They are averaged over the random intercept." * model.options.random_intercept
        draw, shown = partial(_stacked, fit=fit, labels=labels), caption
        if all(each.sizes["category"] == 2 for each in fit.probabilities.values()):
            draw, shown = partial(_binary, fit=fit, labels=labels), f"{caption} {bars}"
        items += [
            Plot("probabilities", shown + _panels_left_out(fit), draw),
            Table("probabilities", caption, table, every=PROBABILITY, show=_brief),
        ]
    if model.options.random_intercept:
        items.append(_loadings(fit))
    if fit.initial.ndim > 1:
        caption = (
            f"The classes at the first wave, by {' and '.join(map(str, fit.initial.dims[:-1]))}."
        )
        items.append(Table("initial", caption, by_class(fit.initial), every=PROBABILITY))
    shares = by_class(fit.shares.where(fit.present))
    reach: Any = "page" if len(shares) <= MAX_LISTED else "file"
    return [*items, Table("shares", "The classes' shares of persons.", shares, reach, PROBABILITY)]


def _loadings(fit: LtaFit) -> Table:
    table, labels = with_intervals(fit).query("kind == 'loading'"), fit.model.prior.conditions
    index = {"indicator": fit.model.panel.indicators[table["indicator"]]}
    if (table["group"] != SHARED).any():
        index["group"] = np.array([*labels.group_labels, "all"], object)[table["group"]]
    table = table[["estimate", "se", "low", "high"]].set_axis(
        pd.MultiIndex.from_frame(pd.DataFrame(index))
    )
    caption = (
        "Loadings on the random intercept. Each is the change in the score, the logit or the log "
        "rate for one SD of the stable trait, with its 95% interval."
    )
    return Table("loadings", caption, table)


def _brief(table: pd.DataFrame) -> pd.DataFrame:
    """Of two categories, the second says it all."""
    groups = table.groupby(level=table.index.names[:-1], sort=False)
    shown = (groups.cumcount() > 0) | (groups.cumcount(ascending=False) != 1)
    return table[shown].map(lambda value: "" if np.isnan(value) else PROBABILITY(value))


def _stages(fit: LtaFit) -> list[tuple[int, int, str]]:
    """Return the waves and groups that have a measurement of their own, each with its title."""
    rows, prior = fit.parameters.query("kind in ['mean', 'rate', 'response']"), fit.model.prior
    by_wave, by_group = ((rows[name] != SHARED).any() for name in ("wave", "group"))
    waves = [f"wave {label(wave)}" for wave in fit.model.panel.waves] if by_wave else [""]
    groups = (
        [f"group {label(each)}" for each in prior.conditions.group_labels] if by_group else [""]
    )
    return [
        (t, g, ", ".join(filter(None, [wave, group])))
        for g, group in enumerate(groups)
        for t, wave in enumerate(waves)
    ]


def _panels_left_out(fit: LtaFit) -> str:
    count = len(_stages(fit))
    text = f" These are {figures.MAX_WAVES} of {count} waves or groups."
    return text if count > figures.MAX_WAVES else ""


def _by_stage(fit: LtaFit, kinds: list[str], indicators: list[int]) -> Floats:
    """Return (estimate, low and high; stage; class; indicator), for an item's last category."""
    rows, stages = with_intervals(fit), _stages(fit)[: figures.MAX_WAVES]
    rows = rows[rows["kind"].isin(kinds) & rows["indicator"].isin(indicators)]
    rows = rows[~rows.index.str.contains(AT_ZERO, regex=False)]
    values = np.full((3, len(stages), fit.n_classes, len(indicators)), np.nan)
    for stage, (wave, group, _) in enumerate(stages):
        own = rows[rows["wave"].isin([wave, SHARED]) & rows["group"].isin([group, SHARED])]
        for row in own.itertuples():
            place = indicators.index(row.indicator)
            values[:, stage, row.k, place] = row.estimate, row.low, row.high
    return values


def _profiles(figure: Any, fit: LtaFit, values: Floats, names: list[str], *scale: Any) -> None:
    titles = [text[:1].upper() + text[1:] for *_, text in _stages(fit)]
    figures.profiles(figure, values, names, titles_with_shares(fit), titles, *scale)


def _means(figure: Any, fit: LtaFit, labels: Labels) -> None:
    model, scale = fit.model, "Mean"
    indicators = sorted(model.scores.indicators + model.measurement.counts.indicators)
    values = _by_stage(fit, ["mean", "rate"], indicators)
    scores = model.panel.values[..., indicators]
    centre, sd = np.nanmean(scores, axis=(0, 1)), np.nanstd(scores, axis=(0, 1))
    # On one axis, an indicator in large units would flatten the others.
    if max(np.ptp(centre), sd.max()) > 3 * sd.min():
        values, scale = (values - centre) / sd, "Standardised mean"
    names = [labelled(name, labels) for name in model.panel.indicators[indicators]]
    _profiles(figure, fit, values, names, scale)


def _binary(figure: Any, fit: LtaFit, labels: Labels) -> None:
    answers = {
        labelled(name, labels): answer(name, each["category"].to_numpy().tolist()[-1], labels)
        for name, each in fit.probabilities.items()
    }
    names, scale = [f"{name} = {last}" for name, last in answers.items()], "Probability"
    if len(common := set(answers.values())) == 1:
        names, scale = list(answers), f"Probability of answer {common.pop()}"
    values = _by_stage(fit, ["response"], fit.model.items.indicators)
    _profiles(figure, fit, values, names, scale, (-0.03, 1.03))


def _stacked(figure: Any, fit: LtaFit, labels: Labels) -> None:
    items = {}
    for name, chances in fit.probabilities.items():
        for wave, group, text in _stages(fit)[: figures.MAX_WAVES]:
            own = chances.isel(wave=wave, group=group, missing_dims="ignore")
            items[labelled(name, labels) + f", {text}" * bool(text)] = own.to_pandas().rename(
                columns=partial(answer, name, labels=labels)
            )
    figures.responses(figure, items, titles_with_shares(fit))
