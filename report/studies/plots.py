"""Figures of a study's estimates, with a panel for each combination of its factors."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ...models.display import label
from ...models.indices import INDICES
from ...pipeline.cube.summary import CHOICES
from ..page import Plot
from ..style import COLOURS, DASHES, GREY, WIDTH, series, wrapped
from .estimates import Estimates, described, position, spoken

MAX_LINES, MAX_BARS, MAX_TICKS = 16, 42, 8
SEGMENTS = {  # Each is a measure: its name in the legend, and a colour that also differs in grey.
    "underfit": ("Too few", "#F3CF80"),
    "accuracy": ("Right", COLOURS[0]),
    "undecided": ("Undecided", "#E4E4E4"),
    "overfit": ("Too many", "#D55E00"),
}


def lines(
    estimates: Estimates,
    measure: str,
    caption: str,
    axis: str,
    panels: int = 6,
    share: bool = False,
    mark: float | None = None,
) -> list[Plot]:
    """Draw a measure along `x`, with a line for each label of its dimensions, if they are few.

    A measure without dimensions has a line for each level of a factor, in fewer panels.
    """
    dims, kept = estimates.dims(measure), estimates.kept(panels)
    dims.sort(key=lambda dim: (dim == "fit_index", estimates.cube.sizes[dim]))  # Last is colour.
    labels = {dim: estimates.cube.indexes[dim] for dim in dims}
    if not dims and kept:
        labels = {kept[0]: pd.Index(estimates.levels(kept[:1])[kept[0]])}
    if math.prod(map(len, labels.values())) > MAX_LINES:
        return []
    frame, xs = estimates.tidy(measure, kept=kept), estimates.levels(estimates.x)
    if frame.empty:
        return []
    joined = bool(estimates.x) and estimates.is_numeric(estimates.x[0])
    to_scale = joined and len(xs) > MAX_TICKS
    at = xs.iloc[:, 0].to_numpy(float) if to_scale else np.arange(len(xs))
    line, looks = _looks(frame, labels)

    def draw(figure: Any) -> None:
        grid, panel = _panels(figure, estimates, [k for k in kept if k not in labels], frame)
        values, errors = np.full((2, len(grid), len(looks), len(xs)), np.nan)
        cells = panel, line, position(frame, xs)
        values[cells], errors[cells] = frame[measure], frame[f"{measure}_mcse"]
        low, high = values - errors, values + errors
        # Lines stand a little apart, so that ties stay visible.
        apart = 0 if to_scale else min(0.35, 0.025 * len(xs) * grid[0].get_gridspec().ncols)
        handles = []
        for j, (_, style) in enumerate(looks):
            x = at + ((j + 0.5) / len(looks) - 0.5) * apart
            for i, axes in enumerate(grid):
                # One broken line draws all the whiskers, many times faster than `errorbar`.
                whiskers = np.c_[low[i, j], high[i, j], np.full(len(x), np.nan)].ravel()
                axes.plot(x.repeat(3), whiskers, color=style["color"], lw=0.7)
                drawn = axes.plot(x, values[i, j], **style | ({} if joined else {"linestyle": ""}))
            handles += drawn
        for axes in grid if mark is not None else ():
            axes.axhline(mark, color=GREY, lw=0.6, zorder=0)
        if share:
            grid[0].set(ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])
        if not to_scale:
            _ticks(grid, xs)
        figure.supxlabel(wrapped(spoken(" / ".join(estimates.x)), 90, 2), size=9)
        figure.supylabel(wrapped(axis, 40, 2), size=9)
        if labels:
            legend(figure, handles, [name for name, _ in looks])

    whiskers = " Whiskers span one Monte Carlo standard error either side."
    return [Plot(measure, caption + _pooled(estimates, measure, kept) + whiskers, draw)]


def _looks(frame: pd.DataFrame, labels: dict[str, Any]) -> tuple[Any, list[tuple[str, Any]]]:
    """Return each row's line, and each line's name and style."""
    codes = [own.get_indexer(frame[name]) for name, own in labels.items()]
    keys, line = np.unique(np.c_[np.zeros(len(frame), int), *codes], axis=0, return_inverse=True)
    last = list([(), *labels.values()][-1])
    # An index looks the same in every study.
    order = list(dict.fromkeys([*INDICES, *last])) if {*INDICES} & {*last} else last
    looks = []
    for j, (_, *key) in enumerate(keys):
        style = series(order.index(last[key[-1]]) if 0 < len(key) < 3 else j)
        if len(key) == 2:  # The first dimension sets the dashes and the fill.
            style["linestyle"] = DASHES[key[0] % len(DASHES)]
            style["fillstyle"] = ("full", "none", "left", "top")[key[0] % 4]
        names = (_named(name, labels[name][code]) for name, code in zip(labels, key, strict=True))
        looks.append((", ".join(names), style | {"lw": 1.1, "ms": 3.5}))
    return line.ravel(), looks


def choices(estimates: Estimates) -> list[Plot]:
    """Draw each index's shares of too few, right and too many, with a bar for each condition."""
    n_x, indices = len(estimates.levels(estimates.x)), estimates.cube.indexes.get("fit_index", ())
    if n_x > MAX_BARS or estimates.dims("accuracy") != ["fit_index"] or len(indices) > MAX_LINES:
        return []
    kept = estimates.kept(MAX_BARS // n_x)
    frame, bars = estimates.tidy(*CHOICES, kept=kept), estimates.levels(kept + estimates.x)
    if frame.empty:
        return []
    shown = [name for name in SEGMENTS if name != "undecided" or frame[name].any()]

    def draw(figure: Any) -> None:
        figure.set_size_inches(max(WIDTH, 0.8 * len(indices)), 1.5 + 0.15 * len(bars))
        grid = figure.subplots(1, len(indices), squeeze=False)[0]
        for index, axes in zip(indices, grid, strict=True):
            own = frame[frame["fit_index"] == index]
            y, left, handles = position(own, bars), np.zeros(len(own)), []
            for name in shown:
                right = left + own[name].to_numpy()
                corners = np.c_[left, y - 0.4, right, y - 0.4, right, y + 0.4, left, y + 0.4]
                handles.append(_boxes(axes, corners.reshape(-1, 4, 2), SEGMENTS[name][1]))
                left = right
            for name, edge in ("underfit", own["underfit"]), ("overfit", 1 - own["overfit"]):
                error = own[f"{name}_mcse"]
                axes.hlines(y, edge - error, edge + error, color="black", lw=0.7)
            axes.set(xlim=(0, 1), ylim=(len(bars) - 0.5, -0.5), yticks=[], title=wrapped(index, 11))
            axes.set_xticks([0, 0.5, 1], ["0", ".5", "1"], size=7.5)
            axes.spines["left"].set_visible(False)
        grid[0].set_yticks(range(len(bars)), _joined(bars, " / ", 18, 1), size=7.5)
        grid[0].tick_params(axis="y", length=0)
        figure.supylabel(wrapped(spoken(" / ".join(bars)), max(24, 2 * len(bars)), 2), size=9)
        figure.supxlabel("Share of replications", size=9)
        legend(figure, handles, [SEGMENTS[name][0] for name in shown])

    caption = "How often each index chose too few, the right number or too many."
    whiskers = " Whiskers span one Monte Carlo standard error of too few and of too many."
    return [Plot("choices", caption + _pooled(estimates, "accuracy", kept) + whiskers, draw)]


def wrap_panels(figure: Any, titles: list[list[str]], most: int = 5, **share: bool) -> list[Any]:
    """Fill rows with titled panels; a title's lines are wrapped to fit."""
    columns = -(-len(titles) // -(-len(titles) // most))
    rows = -(-len(titles) // columns)
    figure.set_size_inches(WIDTH, max(3.2 if columns < 3 else 0, 1 + 1.9 * rows))
    grid = list(figure.subplots(rows, columns, squeeze=False, **share).flat)
    for place, axes in enumerate(grid):
        if place < len(titles):
            axes.set_title(_title(titles[place], 96 // columns), size=8, y=1)
        else:
            axes.remove()
            grid[place - columns].tick_params(labelbottom=True)
    return grid[: len(titles)]


def _panels(
    figure: Any, estimates: Estimates, kept: list[str], frame: pd.DataFrame
) -> tuple[list[Any], Any]:
    """Return the panels, and each row's place among them. Crossed factors make a grid."""
    levels, rows, columns = (estimates.levels(part) for part in (kept, kept[:1], kept[1:]))
    if len(kept) < 2 or len(levels) < len(rows) * len(columns) or len(columns) > 6:
        grid = wrap_panels(figure, described(levels), sharex=True, sharey=True)
        return grid, position(frame, levels)
    figure.set_size_inches(WIDTH, 1.4 + len(rows) * (1.7 if len(columns) < 4 else 1.2))
    panels = figure.subplots(len(rows), len(columns), sharex=True, sharey=True, squeeze=False)
    for axes, title in zip(panels[0], described(columns), strict=True):
        axes.set_title(_title(title, 120 // len(columns)), size=8 if len(columns) < 5 else 7, y=1)
    for axes, title in zip(panels[:, -1], described(rows), strict=True):
        place = {"transform": axes.transAxes, "rotation": -90, "va": "center"}
        axes.text(1.04, 0.5, _title(title, 20), size=8, **place)
    return list(panels.flat), position(frame, levels)


def _ticks(grid: list[Any], xs: pd.DataFrame) -> None:
    step = -(-len(xs) // 30)
    labels = _joined(xs, "\n", 14, 2)[::step]
    longest = max(len(part) for each in labels for part in each.split("\n"))
    crowded = (longest + 1) * len(labels) * grid[0].get_gridspec().ncols > 96
    if crowded:
        labels = _joined(xs, " / ", 18, 1)[::step]
    grid[0].set(xticks=range(0, len(xs), step), xticklabels=labels, xlim=(-0.5, len(xs) - 0.5))
    for axes in grid:
        axes.tick_params(labelsize=7.5)
        axes.tick_params(axis="x", labelrotation=90 * crowded)


def _boxes(axes: Any, corners: Any, colour: str) -> Any:
    from matplotlib.collections import PolyCollection  # `barh` makes an artist of each bar.

    return axes.add_collection(PolyCollection(corners, facecolors=colour, linewidths=0))


def legend(figure: Any, handles: list[Any], names: list[str]) -> None:
    names = [wrapped(name, 36, 2) for name in names]
    fitting = max(1, 104 // (min(36, max(map(len, names))) + 8))
    rows = -(-len(names) // fitting)
    figure.set_figheight(figure.get_figheight() + 0.2 * (rows - 1))
    columns = -(-len(names) // rows)
    figure.legend(handles, names, loc="outside upper center", ncols=columns, fontsize=8)


def _named(dim: str, value: Any) -> str:
    if dim == "n_classes":
        return f"{value} class{'es' * int(value != 1)}"
    return spoken(value if isinstance(value, str) else f"{dim} = {label(value)}")


def _joined(levels: pd.DataFrame, joint: str, width: int, lines: int) -> list[str]:
    rows = levels.astype(object).to_numpy()
    return [joint.join(wrapped(spoken(value), width, lines) for value in row) for row in rows]


def _title(title: list[str], width: int) -> str:
    return "\n".join(wrapped(spoken(part), width) for part in title)


def _pooled(estimates: Estimates, measure: str, kept: list[str]) -> str:
    pooled = [name for name in estimates.others if name not in kept]
    text = f" Pooled over {spoken(', '.join(pooled))}, with equal weights." if pooled else ""
    if estimates.is_uneven(measure, kept):
        text += " Caution: some points lack conditions that others have; compare the table's rows."
    return text
