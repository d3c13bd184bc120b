"""The figures of a user's fit. Each fills the matplotlib Figure that it is given."""

from typing import Any

import numpy as np
import pandas as pd

from ...kernels.arrays import Floats
from ...models.growth.curve import Curve
from ...panels.panel import Panel
from ..style import WIDTH, series, wrapped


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


def trajectories(figure: Any, panel: Panel, curve: Curve, groups: dict[str, Floats]) -> None:
    """Draw the mean curves of named working parameters; the legend follows their last values."""
    axes = figure.subplots()
    label_time(axes, panel, curve)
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


def label_time(axes: Any, panel: Panel, curve: Curve, ticks: int = 10) -> None:
    if not curve.personal:
        step = -(-len(curve.times) // ticks)
        axes.set_xticks(curve.times[::step], [wrapped(wave, 12) for wave in panel.waves[::step]])
    name, time = panel.indicators[0], f"Time ({curve.unit})" if curve.unit else "Time"
    outcome = wrapped(name, 50) if isinstance(name, str) else "Outcome"
    axes.set(xlabel=time if curve.personal else "Wave", ylabel=outcome)


def time_grid(curve: Curve) -> Floats:
    return np.unique([*curve.times, *np.linspace(*curve.span, 40), *curve.basis.knots])


def draw_curve(axes: Any, curve: Curve, theta: Floats, **style: Any) -> Any:
    times = time_grid(curve)
    marked = times.searchsorted(curve.times).tolist()[:: -(-len(curve.times) // 12)]
    return axes.plot(times, curve.trajectory(theta, times), markevery=marked, **style)[0]
