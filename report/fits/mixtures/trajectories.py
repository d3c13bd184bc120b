"""The classes of a growth mixture, with what the GRoLTS checklist asks to see of them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ....errors import LimitError
from ....kernels.arrays import Floats
from ....models.gmm.fit import GmmFit
from ...page import Note, Plot, Section, Table
from ...style import GREY, class_line, wrapped
from ..curves import (
    averages,
    axis_names,
    draw_band,
    draw_curve,
    effect_plots,
    label_axes,
    tick_waves,
    time_grid,
)
from ..data import Labels, count
from . import figures
from .classes import by_class, titles_with_shares
from .methods import structure

PERSONS = 40  # that are drawn for each class
STEP = 1e-5
# Van de Schoot, Sijbrandij, Winter, Depaoli and Vermunt's items, and the names of what meets them.
GROLTS = [
    ("1", "The metric of time", ["methods"]),
    ("2", "The mean and variance of time within a wave", ["times"]),
    ("3a", "The mechanism of missing data", ["methods"]),
    ("3b", "Variables that are related to attrition", ["dropout"]),
    ("3c", "How missing data were dealt with", ["methods", "missing"]),
    ("4", "The distribution of the observed variables", ["descriptives"]),
    ("5", "The software", ["methods"]),
    ("6a", "Other forms of heterogeneity within classes", ["versus"]),
    ("6b", "Other differences in variances between classes", ["versus"]),
    ("7", "Other shapes of the trajectories", ["versus"]),
    ("8", "Covariates, so that the analysis can be replicated", ["methods", "class_odds"]),
    ("9", "The numbers of random starts and final optimisations", ["methods", "search"]),
    ("10", "The tools of model comparison", ["methods", "enumeration"]),
    ("11", "All fitted models, with the one-class model", ["enumeration"]),
    ("12", "The cases in each class of each model", ["class_counts"]),
    ("13", "Entropy", ["enumeration", "classification"]),
    ("14a", "A plot of the final mean trajectories", ["trajectories"]),
    ("14b", "A plot of the mean trajectories of each model", ["trajectories_by_model"]),
    ("14c", "A plot of each class's mean with its persons", ["trajectories_by_class"]),
    ("15", "The final solution in numbers", ["classes", "class_means", "estimates"]),
    ("16", "The syntax", ["analysis.toml, or your script"]),
]
LACKING = {"dropout": "Hardly anyone dropped out", "versus": "Not met: see the cautions"}
# An example of the flags that meet an item, and the options that do.
VARIED = {
    "6a": ("--factor-covariance none", "factor_covariance", "random"),
    "6b": ("--class-residuals", "factor_covariance", "class_residuals", "by_class"),
    "7": ("--degree 2", "degree", "basis", "knots"),
}


def trajectory_items(fit: GmmFit, labels: Labels) -> list[Any]:
    panel, curve = fit.model.panel, fit.model.curve
    places, estimated, observed = _averages(fit)
    steps = {"time": places.mean(axis=0).round(3)} if curve.personal else {"wave": panel.waves}
    axes = {"mean": ["estimated", "observed"], "class": fit.class_labels, **steps}
    means = by_class(xr.DataArray([estimated, observed], axes))
    waves = pd.DataFrame(_times(fit), columns=pd.Index(panel.waves, name="wave"))
    when = pd.DataFrame({"n": waves.count(), "mean": waves.mean(), "sd": waves.std().round(9)})
    how = "An observed mean weighs each person by the probability of the class."
    how += " The scores are pooled in spans of time." * curve.personal
    if fit.model.options.given() & {"factors_on", "outcome_on"}:
        how += " The curves hold the covariates at their means, and the observed means do not."
    caption = (
        "The classes' mean curves. Bands are 95% intervals, and open symbols the observed means."
    )
    items = [
        Note(structure(fit)),
        Plot("trajectories", f"{caption} {how}", partial(_means, fit=fit, labels=labels)),
        Table("classes", "The classes.", _classes(fit)),
        Plot(
            "trajectories_by_class",
            f"Each class's mean curve and its persons. These are up to {PERSONS}, chosen at random "
            "from those who have it as their most likely class.",
            partial(_persons, fit=fit, labels=labels),
        ),
        Table("class_means", f"Estimated and observed means. {how}", means, "page"),
        Table("times", "The time of measurement at each wave.", when, "page"),
    ]
    curves = dict(zip(titles_with_shares(fit), fit.model.curves(fit.theta), strict=True))
    items[3:3] = effect_plots(panel, curve, curves, labels)
    if fit.improper and (proper := fit.best_proper) is not None:
        caption = (
            f"The best proper solution. Its log-likelihood is {proper.loglik:.3f}, and its classes "
            "are numbered afresh. To report it in full, use --solution proper."
        )
        items.insert(3, Table("proper_classes", caption, _classes(proper), "page"))
    return items


def _classes(fit: GmmFit) -> pd.DataFrame:
    axes = {"class": fit.class_labels, "parameter": ["share", *fit.model.curve.names]}
    return by_class(xr.DataArray(np.column_stack([fit.proportions, fit.curves]), axes))


def curves_by_model(fits: Mapping[int, GmmFit], labels: Labels) -> Plot:
    caption = "The mean curves for each number of classes. Each is marked with its share."
    return Plot("trajectories_by_model", caption, partial(_models, fits=fits, labels=labels))


def checklist(sections: list[Section], fit: GmmFit, versus: Mapping[str, Any]) -> Table:
    """Say where each item is met, or how to have it met."""
    present = {getattr(item, "name", "methods") for each in sections for item in each.items}
    own, rows = fit.model.options, {}
    changed = {
        name
        for other in versus.values()
        for name, value in vars(other.model.options).items()
        if str(value) != str(vars(own)[name])
    }
    for number, what, names in GROLTS:
        found = [name for name in names if name in present or "." in name]
        see = ", ".join(found) or LACKING.get(names[0], "Not met: compare numbers of classes")
        if number in VARIED and not changed & set(VARIED[number][1:]):
            see = f"Not met: try --versus '{VARIED[number][0]}'"
        elif number == "11" and not any(
            getattr(item, "name", "") == "enumeration" and 1 in item.frame.index  # type: ignore[union-attr]
            for each in sections
            for item in each.items
        ):
            see = "Not met: compare from one class up"
        rows[number] = what, see
    caption = "The GRoLTS checklist. Each item is followed by the tables or figures that meet it."
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="item"), ["asks for", "see"])
    return Table("checklist", caption, table, "page")


def _times(fit: GmmFit) -> Floats:
    """Return (person, wave), with NaN where there is no score."""
    return np.where(np.isnan(fit.model.panel.values[..., 0]), np.nan, fit.sample.person_times)


def _averages(fit: GmmFit) -> Floats:
    model, weights = fit.model, fit.survey.weighted(fit.casewise.posterior[:, 0])
    values, thetas = model.panel.values[..., 0], model.curves(fit.theta)
    return averages(values, fit.sample.person_times, weights, model.curve, thetas)


def _errors(fit: GmmFit, times: Floats) -> Floats:
    """Return the (class, time) robust standard errors of the mean curves, by the delta method."""
    try:
        covariance, free = fit.working_covariance, fit.inference.free
    except LimitError:
        return np.full((fit.n_classes, len(times)), np.nan)
    curves, steps = fit.trajectories(times), fit.model.constraints.directions(free) * STEP
    slopes = [
        (replace(fit, theta=fit.theta + s).trajectories(times) - curves) / STEP for s in steps
    ]
    return np.sqrt(np.einsum("ikt,ij,jkt->kt", slopes, covariance, slopes, optimize=True).clip(0))


def _label_grid(axes: Any, fit: GmmFit, labels: Labels) -> None:
    tick_waves(axes, fit.model.panel, fit.model.curve, 6)
    time, outcome = axis_names(fit.model.panel, fit.model.curve, labels)
    axes.figure.supxlabel(time, size="medium")
    axes.figure.supylabel(outcome, size="medium")


def _curves(axes: Any, fit: GmmFit, only: int | None = None, **style: Any) -> list[Any]:
    return [
        draw_curve(axes, fit.model.curve, theta, **class_line(k) | style)
        for k, theta in enumerate(fit.model.curves(fit.theta))
        if only in (None, k)
    ]


def _means(figure: Any, fit: GmmFit, labels: Labels) -> None:
    axes, errors = figure.subplots(), _errors(fit, time_grid(fit.model.curve))
    lines = _curves(axes, fit, markersize=3)
    places, _, observed = _averages(fit)
    for line, error, at, seen in zip(lines, errors, places, observed, strict=True):
        draw_band(axes, line, error, (at, seen))
    label_axes(axes, fit.model.panel, fit.model.curve, labels)
    figures.legend(figure, lines, titles_with_shares(fit))


def _persons(figure: Any, fit: GmmFit, labels: Labels) -> None:
    values, modal = fit.model.panel.values[..., 0], fit.casewise.posterior[:, 0].argmax(axis=1)
    times, rng = _times(fit), np.random.default_rng(0)
    grid = figures.panels(figure, fit.n_classes, 2.3, 3)
    for k, (axes, title) in enumerate(zip(grid, titles_with_shares(fit), strict=True)):
        for person in rng.permutation(np.flatnonzero(modal == k))[:PERSONS]:
            seen = ~np.isnan(times[person])
            axes.plot(
                times[person, seen], values[person, seen], ".-", c=GREY, lw=0.4, ms=1.5, alpha=0.6
            )
        _curves(axes, fit, k, lw=2.2)
        axes.set_title(wrapped(title, 28))
    _label_grid(grid[0], fit, labels)


def _models(figure: Any, fits: Mapping[int, GmmFit], labels: Labels) -> None:
    grid = figures.panels(figure, len(fits), 2.3, 3)
    for axes, (k, fit) in zip(grid, fits.items(), strict=True):
        lines = _curves(axes, fit, markersize=3)
        shares = [f"{share:.0%}" for share in fit.proportions.to_numpy()]
        axes.legend(
            lines, shares, fontsize=6.5, ncols=-(-k // 3), columnspacing=0.8, labelspacing=0.2
        )
        axes.set_title(count(k, "class", "classes"))
    _label_grid(grid[0], fit, labels)
