"""The figures of a growth curve, and of what covariates do to any growth model's curves."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ...kernels.arrays import Floats
from ...models.display import label
from ...models.growth.curve import Curve
from ...models.growth.fit import GrowthFit
from ...panels.panel import Panel
from ..page import Plot
from ..style import GREY, WIDTH, class_line, series, wrapped
from .plots import draw_curve, label_time, time_grid

PERSONS = 50
SPANS = 10  # of time, in which scores at personal times are averaged
MAX_COVARIATES, MAX_CURVES, MAX_VALUES = 6, 5, 8
Z = 1.959964


def spaghetti(figure: Any, fit: GrowthFit) -> None:
    axes, sample = figure.subplots(), fit.sample
    values, times = fit.panel.values[np.sort(sample.rows), :, 0], sample.person_times
    for person in np.random.default_rng(0).permutation(len(values))[:PERSONS]:
        seen = ~np.isnan(values[person])
        axes.plot(times[person, seen], values[person, seen], ".-", c=GREY, lw=0.6, ms=2, alpha=0.6)
    draw_curve(axes, fit.curve, fit.theta, lw=2.5, **series(0))
    label_time(axes, fit.panel, fit.curve)


def mean_curve(figure: Any, fit: GrowthFit) -> None:
    axes, curve, times = figure.subplots(), fit.curve, time_grid(fit.curve)
    line = draw_curve(axes, curve, fit.theta, markersize=3, **series(0))
    means, step = line.get_ydata(), 1e-6
    slopes = (curve.trajectory(fit.theta + step * np.eye(len(fit.theta)), times) - means) / step
    errors = np.sqrt(np.sum(fit.working_covariance @ slopes * slopes, axis=0).clip(0))
    axes.fill_between(times, means - Z * errors, means + Z * errors, fc=line.get_color(), alpha=0.2)
    size = 40 if len(curve.times) < 30 else 8
    axes.scatter(*_observed(fit), size, marker=line.get_marker(), fc="none", ec=line.get_color())
    for knot in curve.basis.knots:
        axes.axvline(knot, c=GREY, lw=0.6, ls=":")
    label_time(axes, fit.panel, curve)


def _observed(fit: GrowthFit) -> Floats:
    """Return the mean time and the mean score of each wave, or of each span of personal times."""
    values = fit.panel.values[np.sort(fit.sample.rows), :, 0]
    person, step = np.nonzero(~np.isnan(values))
    at, scores = fit.sample.person_times[person, step], values[person, step]
    if fit.curve.personal:
        step = np.digitize(at, np.quantile(at, np.linspace(0, 1, SPANS + 1)[1:-1]))
    weights = fit.survey.weighted(np.ones(len(values)))[person]
    sums = np.array([np.bincount(step, weights * each) for each in (1, at, scores)])
    return sums[1:, sums[0] > 0] / sums[0, sums[0] > 0]


def effect_plots(panel: Panel, curve: Curve, groups: Mapping[str, Floats]) -> list[Plot]:
    """Show the covariates of the factors, if there are any, for named working parameters."""
    if (terms := curve.inputs.factor_terms) is None:
        return []
    caption = (
        "The mean curve by covariate. A number stands at its mean and one SD either side, and the "
        "other covariates at their means."
    )
    if len(terms.predictors) > MAX_COVARIATES or len(groups) > MAX_CURVES:
        caption += f" At most {MAX_COVARIATES} covariates and {MAX_CURVES} classes are shown."
    groups = dict(list(groups.items())[:MAX_CURVES])
    draw = partial(_effects, panel=panel, curve=curve, terms=terms, groups=groups)
    return [Plot("curves_by_covariate", caption, draw)]


def _effects(
    figure: Any, panel: Panel, curve: Curve, terms: Any, groups: Mapping[str, Floats]
) -> None:
    names = list(terms.predictors)[:MAX_COVARIATES]
    figure.set_size_inches(WIDTH, 0.6 + 2.2 * len(names))
    grid = figure.subplots(len(names), len(groups), sharex=True, sharey=True, squeeze=False)
    for row, name in zip(grid, names, strict=True):
        for axes, (title, theta) in zip(row, groups.items(), strict=True):
            for place, value in enumerate(terms.predictors[name].typical[:MAX_VALUES]):
                text = f"{value:.3g}" if isinstance(value, float) else wrapped(label(value), 16, 2)
                own, style = curve.holding(theta, name, value), class_line(place)
                draw_curve(axes, curve.unconstrained, own, label=text, markersize=3, **style)
            label_time(axes, panel, curve, max(3, 10 // len(groups)))
            axes.label_outer()
            axes.set_title(wrapped(title, 60 // len(groups)) if row[0] is grid[0, 0] else "")
        key = wrapped(panel.labels.get(name, name), 16, 2)
        row[-1].legend(title=key, loc="upper left", bbox_to_anchor=(1, 1))
