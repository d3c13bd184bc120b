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
from ....models.sandwich import sandwich
from ...journal import labelled
from ...page import Note, Plot, Section, Table
from ...style import GREY, class_line, wrapped
from ..data import Labels, count
from . import figures
from .classes import by_class, titles_with_shares
from .methods import structure

PERSONS = 40  # that are drawn for each class
STEP = 1e-5
Z = 1.959964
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


def trajectory_items(fit: GmmFit, labels: Labels) -> list[Any]:
    values = np.column_stack([fit.proportions, fit.curves])
    axes = {"class": fit.proportions["class"], "parameter": ["share", *fit.model.curve.names]}
    means = xr.DataArray(
        [_expected(fit, None), _observed(fit)],
        {"mean": ["estimated", "observed"], "class": axes["class"], "wave": fit.model.panel.waves},
    )
    times = np.where(np.isnan(fit.model.panel.values[..., 0]), np.nan, fit.times)
    waves = pd.DataFrame(times, columns=pd.Index(fit.model.panel.waves, name="wave"))
    when = pd.DataFrame({"n": waves.count(), "mean": waves.mean(), "sd": waves.std().round(9)})
    observed = "An observed mean weighs each person by the probability of the class."
    return [
        Note(structure(fit)),
        Plot(
            "trajectories",
            "The classes' mean curves. Bands are 95% intervals, and open symbols the observed "
            f"means. {observed}",
            partial(_means, fit=fit, labels=labels),
        ),
        Table("classes", "The classes.", by_class(xr.DataArray(values, axes))),
        Plot(
            "trajectories_by_class",
            f"Each class's mean curve and its persons. These are up to {PERSONS}, chosen at random "
            "from those who have it as their most likely class.",
            partial(_persons, fit=fit, labels=labels),
        ),
        Table("class_means", f"Estimated and observed means. {observed}", by_class(means), "page"),
        Table("times", "The time of measurement at each wave.", when, "page"),
    ]


def curves_by_model(fits: Mapping[int, GmmFit], labels: Labels) -> Plot:
    caption = "The mean curves for each number of classes. Each is marked with its share."
    return Plot("trajectories_by_model", caption, partial(_models, fits=fits, labels=labels))


def checklist(sections: list[Section]) -> Table:
    """Say where each item is met, or how to have it met."""
    present = {getattr(item, "name", "methods") for each in sections for item in each.items}
    lacking = {
        "versus": "Not done: use --versus",
        "dropout": "Too few dropped out",
        "trajectories_by_model": "Not done: compare several numbers of classes",
    }
    rows = [
        (
            what,
            ", ".join(found) if found else lacking.get(names[0], lacking["trajectories_by_model"]),
        )
        for _, what, names in GROLTS
        for found in [[name for name in names if name in present or "." in name]]
    ]
    index = pd.Index([number for number, *_ in GROLTS], name="item")
    caption = "The GRoLTS checklist. Each item is followed by the tables or figures that meet it."
    return Table("checklist", caption, pd.DataFrame(rows, index, ["asks for", "see"]), "page")


def _grid(fit: GmmFit) -> Floats:
    return np.union1d(_wave_times(fit), np.linspace(np.nanmin(fit.times), np.nanmax(fit.times), 40))


def _wave_times(fit: GmmFit) -> Floats:
    return np.nanmean(np.atleast_2d(fit.times), axis=0)


def _expected(fit: GmmFit, times: Floats | None) -> Floats:
    return fit.trajectories(_wave_times(fit) if times is None else times)


def _observed(fit: GmmFit) -> Floats:
    """Return (class, wave)."""
    values, weights = fit.model.panel.values[..., 0], fit.survey.weighted(fit.posterior.to_numpy())
    with np.errstate(invalid="ignore"):
        return weights.T @ np.nan_to_num(values) / (weights.T @ ~np.isnan(values))


def _errors(fit: GmmFit, times: Floats) -> Floats:
    """Return the (class, time) robust standard errors of the mean curves, by the delta method."""
    try:
        inference = fit.inference
    except LimitError:
        return np.full((fit.n_classes, len(times)), np.nan)
    covariance = inference.covariance
    if not fit.few_series:
        covariance = sandwich(covariance, inference.scores, fit.survey)
    curves, steps = _expected(fit, times), np.eye(len(fit.theta))[inference.free] * STEP
    slopes = [(_expected(replace(fit, theta=fit.theta + s), times) - curves) / STEP for s in steps]
    return np.sqrt(np.einsum("ikt,ij,jkt->kt", slopes, covariance, slopes, optimize=True).clip(0))


def _label(axes: Any, fit: GmmFit, labels: Labels, ticks: int) -> None:
    panel, times = fit.model.panel, _wave_times(fit)
    if np.ndim(fit.times) == 1:
        step = -(-len(times) // ticks)
        axes.set_xticks(times[::step], [wrapped(wave, 12) for wave in panel.waves[::step]])
    name = panel.indicators[0]
    outcome = labelled(name, labels) if isinstance(name, str) else "Outcome"
    axes.figure.supxlabel("Wave" if np.ndim(fit.times) == 1 else "Time", size="medium")
    axes.figure.supylabel(wrapped(outcome, 40), size="medium")


def _curves(axes: Any, fit: GmmFit, only: int | None = None, **style: Any) -> list[Any]:
    times = _grid(fit)
    marked = times.searchsorted(_wave_times(fit)).tolist()[:: -(-np.shape(fit.times)[-1] // 12)]
    return [
        axes.plot(times, curve, markevery=marked, **class_line(k) | style)[0]
        for k, curve in enumerate(_expected(fit, times))
        if only in (None, k)
    ]


def _means(figure: Any, fit: GmmFit, labels: Labels) -> None:
    axes, times = figure.subplots(), _grid(fit)
    lines = _curves(axes, fit, markersize=3)
    for line, error, seen in zip(lines, _errors(fit, times), _observed(fit), strict=True):
        curve, colour = line.get_ydata(), line.get_color()
        axes.fill_between(times, curve - Z * error, curve + Z * error, fc=colour, alpha=0.2)
        axes.scatter(_wave_times(fit), seen, 40, marker=line.get_marker(), fc="none", ec=colour)
    _label(axes, fit, labels, 10)
    axes.set_xlabel(figure.get_supxlabel())  # The key takes the figure's own place for it.
    figure.supxlabel("")
    figures.legend(figure, lines, titles_with_shares(fit))


def _persons(figure: Any, fit: GmmFit, labels: Labels) -> None:
    values, modal = fit.model.panel.values[..., 0], fit.casewise.posterior[:, 0].argmax(axis=1)
    times, rng = np.broadcast_to(fit.times, values.shape), np.random.default_rng(0)
    grid = figures.panels(figure, fit.n_classes, 2.3, 3)
    for k, (axes, title) in enumerate(zip(grid, titles_with_shares(fit), strict=True)):
        for person in rng.permutation(np.flatnonzero(modal == k))[:PERSONS]:
            seen = ~np.isnan(values[person])
            axes.plot(
                times[person, seen], values[person, seen], ".-", c=GREY, lw=0.4, ms=1.5, alpha=0.6
            )
        _curves(axes, fit, k, lw=2.2)
        axes.set_title(wrapped(title, 28))
    _label(grid[0], fit, labels, 6)


def _models(figure: Any, fits: Mapping[int, GmmFit], labels: Labels) -> None:
    grid = figures.panels(figure, len(fits), 2.3, 3)
    for axes, (k, fit) in zip(grid, fits.items(), strict=True):
        lines = _curves(axes, fit, markersize=3)
        shares = [f"{share:.0%}" for share in fit.proportions.to_numpy()]
        axes.legend(
            lines, shares, fontsize=6.5, ncols=-(-k // 3), columnspacing=0.8, labelspacing=0.2
        )
        axes.set_title(count(k, "class", "classes"))
    _label(grid[0], fit, labels, 6)
