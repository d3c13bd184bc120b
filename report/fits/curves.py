"""Figures of mean curves, for every growth model."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ...kernels.arrays import Floats
from ...models.display import label
from ...models.growth.curve import Curve
from ...models.growth.fit import GrowthFit
from ...panels.panel import Panel
from ..journal import labelled
from ..page import Plot
from ..style import GREY, WIDTH, class_line, series, wrapped
from .data import Labels

PERSONS = 50
SPANS = 8  # of time, in which scores at personal times are averaged
MAX_COVARIATES, MAX_CURVES, MAX_VALUES = 6, 5, 8
Z = 1.959964


def spaghetti(figure: Any, fit: GrowthFit, labels: Labels) -> None:
    axes, sample = figure.subplots(), fit.sample
    values, times = fit.panel.values[np.sort(sample.rows), :, 0], sample.person_times
    for person in np.random.default_rng(0).permutation(len(values))[:PERSONS]:
        seen = ~np.isnan(values[person])
        axes.plot(times[person, seen], values[person, seen], ".-", c=GREY, lw=0.6, ms=2, alpha=0.6)
    draw_curve(axes, fit.curve, fit.theta, lw=2.5, **series(0))
    label_axes(axes, fit.panel, fit.curve, labels)


def mean_curve(figure: Any, fit: GrowthFit, labels: Labels) -> None:
    axes, curve, times = figure.subplots(), fit.curve, time_grid(fit.curve)
    line = draw_curve(axes, curve, fit.theta, markersize=3, **series(0))
    means, step = line.get_ydata(), 1e-6
    slopes = (curve.trajectory(fit.theta + step * np.eye(len(fit.theta)), times) - means) / step
    errors = np.sqrt(np.sum(fit.working_covariance @ slopes * slopes, axis=0).clip(0))
    values = fit.panel.values[np.sort(fit.sample.rows), :, 0]
    weights = fit.survey.weighted(np.ones((len(values), 1)))
    at, _, observed = averages(values, fit.sample.person_times, weights, curve, fit.theta[None])
    draw_band(axes, line, errors, (at[0], observed[0]), 40 if len(curve.times) < 30 else 8)
    for knot in curve.basis.knots:
        axes.axvline(knot, c=GREY, lw=0.6, ls=":")
    label_axes(axes, fit.panel, curve, labels)


def averages(
    values: Floats, times: Floats, weights: Floats, curve: Curve, thetas: Floats
) -> Floats:
    """Return (time, estimated and observed mean; class; wave or span of personal times).

    `values` and `times` are (person, wave), `weights` (person, class), and `thetas` go by class.
    """
    person, step = np.nonzero(~np.isnan(values + times))
    at, scores, n_steps = times[person, step], values[person, step], len(curve.times)
    if curve.personal:
        edges = np.quantile(at, np.linspace(0, 1, SPANS + 1)[1:-1])
        step = np.unique(np.digitize(at, edges), return_inverse=True)[1]
        n_steps = step.max() + 1
    distinct, which = np.unique(at, return_inverse=True)
    sums = np.array(
        [
            [np.bincount(step, own * each, n_steps) for each in (1, at, means[which], scores)]
            for own, means in zip(
                weights[person].T, curve.trajectory(thetas, distinct), strict=True
            )
        ]
    ).swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        return sums[1:] / sums[0]


def effect_plots(
    panel: Panel, curve: Curve, groups: Mapping[str, Floats], labels: Labels
) -> list[Plot]:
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
    draw = partial(_effects, panel=panel, curve=curve, terms=terms, groups=groups, labels=labels)
    return [Plot("curves_by_covariate", caption, draw)]


def _effects(
    figure: Any,
    panel: Panel,
    curve: Curve,
    terms: Any,
    groups: Mapping[str, Floats],
    labels: Labels,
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
            label_axes(axes, panel, curve, labels, max(3, 10 // len(groups)))
            axes.label_outer()
            axes.set_title(wrapped(title, 60 // len(groups)) if row[0] is grid[0, 0] else "")
        key = wrapped(labelled(name, labels), 16, 2)
        row[-1].legend(title=key, loc="upper left", bbox_to_anchor=(1, 1))


def trajectories(
    figure: Any, panel: Panel, curve: Curve, groups: dict[str, Floats], labels: Labels
) -> None:
    """Draw the mean curves of named working parameters; the legend follows their last values."""
    axes = figure.subplots()
    label_axes(axes, panel, curve, labels)
    lines = [
        draw_curve(axes, curve, theta, label=name, **series(place))
        for place, (name, theta) in enumerate(groups.items())
    ]
    if len(lines) > 1:
        columns = -(-len(lines) // 24)
        rows = -(-len(lines) // columns)
        figure.set_size_inches(WIDTH + 1.7 * (columns - 1), max(3.6, 0.4 + 0.2 * rows))
        lines.sort(key=lambda line: -line.get_ydata()[-1])
        figure.legend(handles=lines, loc="outside right upper", ncols=columns)


def axis_names(panel: Panel, curve: Curve, labels: Labels) -> tuple[str, str]:
    name, time = panel.indicators[0], f"Time ({curve.unit})" if curve.unit else "Time"
    outcome = wrapped(labelled(name, labels), 40) if isinstance(name, str) else "Outcome"
    return time if curve.personal else "Wave", outcome


def tick_waves(axes: Any, panel: Panel, curve: Curve, ticks: int) -> None:
    if not curve.personal:
        step = -(-len(curve.times) // ticks)
        axes.set_xticks(curve.times[::step], [wrapped(wave, 12) for wave in panel.waves[::step]])


def label_axes(axes: Any, panel: Panel, curve: Curve, labels: Labels, ticks: int = 10) -> None:
    tick_waves(axes, panel, curve, ticks)
    time, outcome = axis_names(panel, curve, labels)
    axes.set(xlabel=time, ylabel=outcome)


def time_grid(curve: Curve) -> Floats:
    return np.unique([*curve.times, *np.linspace(*curve.span, 40), *curve.basis.knots])


def draw_curve(axes: Any, curve: Curve, theta: Floats, **style: Any) -> Any:
    times = time_grid(curve)
    marked = times.searchsorted(curve.times).tolist()[:: -(-len(curve.times) // 12)]
    return axes.plot(times, curve.trajectory(theta, times), markevery=marked, **style)[0]


def draw_band(axes: Any, line: Any, errors: Floats, observed: Any, size: float = 40) -> None:
    """Add to a curve its 95% interval, and the observed (time and mean, step) as open symbols."""
    (times, means), colour = line.get_data(), line.get_color()
    axes.fill_between(times, means - Z * errors, means + Z * errors, fc=colour, alpha=0.2)
    axes.scatter(*observed, size, marker=line.get_marker(), fc="none", ec=colour)
