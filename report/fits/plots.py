"""The figures of a user's fit. Each fills the matplotlib Figure that it is given."""

from typing import Any

import numpy as np
import pandas as pd

from ...kernels.arrays import Floats
from ...models.growth.curve import Curve
from ...models.growth.fit import GrowthFit
from ...models.indices import INDICES
from ...models.lta.fit import LtaFit
from ...panels.panel import Panel
from ..style import GREY, WIDTH, series, wrapped

MAX_WAVES = 6  # that a figure shows side by side
SPAGHETTI = 50


def correlations(figure: Any, matrix: pd.DataFrame) -> None:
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


def indices(figure: Any, table: pd.DataFrame) -> None:
    axes = figure.subplots()
    for place, name in enumerate(INDICES):
        line, style = table[name], series(place)
        axes.plot(line.index, line, label=name, **style)
        axes.plot(line.idxmin(), line.min(), "o", ms=11, mfc="none", color=style["color"])
    axes.set(xlabel="Number of classes", ylabel="Index (lower is better)", xticks=table.index)
    figure.legend(loc="outside right upper")


def means(figure: Any, fit: LtaFit) -> None:
    scores, values, label = fit.model.scores, fit.means.to_numpy(), "Mean"
    # On one axis, an indicator in large units would flatten the others.
    if (
        np.ptp(scores.centre) > 3 * scores.scale.min()
        or scores.scale.max() > 3 * scores.scale.min()
    ):
        values, label = (values - scores.centre) / scores.scale, "Standardised mean"
    _profiles(figure, fit, values, list(fit.means["indicator"].to_numpy()), label)


def probabilities(figure: Any, fit: LtaFit) -> None:
    """Show every category, but of two only the second."""
    items = {
        name: each[..., 1:] if each.sizes["category"] == 2 else each
        for name, each in fit.probabilities.items()
    }
    names = [f"{name} = {c}" for name, each in items.items() for c in each["category"].to_numpy()]
    values = np.concatenate([each.to_numpy() for each in items.values()], axis=-1)
    _profiles(figure, fit, values, names, "Probability", (-0.03, 1.03))


def _profiles(
    figure: Any, fit: LtaFit, values: Floats, names: list[Any], label: str, limits: Any = None
) -> None:
    """Draw `values`, ([wave,] class, name). Many or long names go down the side."""
    values = values.reshape(-1, *values.shape[-2:])[:MAX_WAVES]
    places, longest = np.arange(len(names)), max(len(str(name)) for name in names)
    across = len(values) * len(names) * (min(longest, 24) + 2) <= 80
    if not across:
        height = 1.2 + len(names) * (0.5 if longest > 30 else 0.24)
        figure.set_size_inches(max(WIDTH, 3.5 + 1.2 * len(values)), max(3.2, height))
    panels = figure.subplots(1, len(values), sharex=True, sharey=True, squeeze=False)[0]
    shares = fit.casewise.posterior.mean(axis=(0, 1))
    for wave, axes, profiles in zip(fit.model.panel.waves, panels, values, strict=False):
        for k, profile in enumerate(profiles):
            points = (places, profile) if across else (profile, places)
            axes.plot(*points, label=f"Class {k + 1} ({shares[k]:.0%})", **series(k))
        if len(values) > 1:
            axes.set_title("Wave " + wrapped(wave, 12))
        if across:
            axes.set(xlim=(-0.4, len(names) - 0.6), ylabel=label)
            axes.set_xticks(places, [wrapped(name, 22, 4) for name in names])
        else:
            axes.set(ylim=(len(names) - 0.6, -0.4), xlabel=wrapped(label, 14))
            axes.set_yticks(places, [wrapped(name, 30) for name in names])
        axes.label_outer()
    if limits:  # Setting even None would freeze the shared axis.
        panels[0].set(**{"ylim" if across else "xlim": limits})
    figure.legend(handles=panels[0].lines, loc="outside right upper")


def flows(figure: Any, fit: LtaFit) -> None:
    """An alluvial diagram of the shares that the model implies."""
    axes, gap, half = figure.subplots(), 0.025, 0.09
    waves, matrices = fit.model.panel.waves[:MAX_WAVES], fit.transitions.to_numpy()
    shares = [fit.initial.to_numpy()]
    for matrix in matrices[: len(waves) - 1]:
        shares.append(shares[-1] @ matrix)
    tops = [np.cumsum(each + gap) - each for each in shares]
    along = np.linspace(0, 1, 24)
    ease = along**2 * (3 - 2 * along)
    for wave, matrix in enumerate(matrices[: len(waves) - 1]):
        moving = shares[wave][:, None] * matrix
        leave = tops[wave][:, None] + moving.cumsum(axis=1) - moving
        arrive = tops[wave + 1] + moving.cumsum(axis=0) - moving
        x = wave + half + along * (1 - 2 * half)
        for origin, target in np.argwhere(moving > 5e-4):
            top = leave[origin, target] + ease * (arrive[origin, target] - leave[origin, target])
            outline = np.r_[x, x[::-1]], np.r_[top, top[::-1] + moving[origin, target]]
            axes.fill(*outline, color=series(origin)["color"], alpha=0.4, lw=0)
    for k in range(fit.n_classes):
        heights, starts = np.array(shares)[:, k], np.array(tops)[:, k]
        colour = series(k)["color"]
        axes.bar(range(len(waves)), heights, 2 * half, starts, color=colour, label=f"Class {k + 1}")
        for wave in range(len(waves)):
            middle, box = starts[wave] + heights[wave] / 2, {"fc": "white", "lw": 0, "pad": 0.8}
            text = f"{k + 1}: {heights[wave]:.0%}"
            axes.text(wave, middle, text, ha="center", va="center", size=6.5, bbox=box)
    axes.set_xticks(range(len(waves)), [wrapped(wave, 14) for wave in waves])
    axes.set(xlabel="Wave", yticks=[], ylim=(1 + gap * (fit.n_classes + 1), 0))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    figure.set_size_inches(WIDTH, max(3.6, 2.4 + 0.3 * fit.n_classes))
    figure.legend(loc="outside right upper")


def spaghetti(figure: Any, fit: GrowthFit) -> None:
    axes, values = _over_time(figure, fit.panel, fit.times), fit.data.to_numpy()
    for person in np.random.default_rng(0).permutation(len(values))[:SPAGHETTI]:
        seen = ~np.isnan(values[person])
        axes.plot(fit.times[seen], values[person, seen], ".-", c=GREY, lw=0.6, ms=2, alpha=0.6)
    _curve(axes, fit.curve, fit.theta, lw=2.5, **series(0))


def trajectories(figure: Any, panel: Panel, curve: Curve, groups: dict[str, Floats]) -> None:
    """Draw the mean curves of named working parameters; the legend follows their last values."""
    axes = _over_time(figure, panel, curve.times)
    lines = [
        _curve(axes, curve, theta, label=name, **series(place))
        for place, (name, theta) in enumerate(groups.items())
    ]
    if len(lines) > 1:
        columns = -(-len(lines) // 24)
        rows = -(-len(lines) // columns)
        figure.set_size_inches(WIDTH + 1.7 * (columns - 1), max(3.6, 0.4 + 0.2 * rows))
        lines.sort(key=lambda line: -line.get_ydata()[-1])
        figure.legend(handles=lines, loc="outside right upper", ncols=columns)


def _over_time(figure: Any, panel: Panel, times: Floats) -> Any:
    axes, step = figure.subplots(), -(-len(times) // 10)
    axes.set_xticks(times[::step], [wrapped(wave, 12) for wave in panel.waves[::step]])
    name = panel.indicators[0]
    axes.set(xlabel="Wave", ylabel=wrapped(name, 50) if isinstance(name, str) else "Outcome")
    return axes


def _curve(axes: Any, curve: Curve, theta: Floats, **style: Any) -> Any:
    times = np.union1d(curve.times, np.linspace(curve.times.min(), curve.times.max(), 40))
    marked = times.searchsorted(curve.times).tolist()
    return axes.plot(times, curve.trajectory(theta, times), markevery=marked, **style)[0]
