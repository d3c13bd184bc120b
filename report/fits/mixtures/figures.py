"""The figures of a mixture's classes, drawn from tables. Each fills the Figure that it is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ....kernels.arrays import Floats
from ....models.indices import INDICES
from ...style import WIDTH, class_fill, class_line, wrapped

MAX_WAVES = 6  # that a figure shows side by side
MAX_COLUMNS = 4
DODGE = 0.05  # between the classes' points, so that their error bars do not hide each other


def legend(figure: Any, handles: Sequence[Any], names: Sequence[str]) -> None:
    """Put the key under the figure, where long names take no width from it."""
    names = [wrapped(name, 36, 2) for name in names]
    longest = max(len(line) for name in names for line in name.split("\n"))
    most = max(1, int(figure.get_figwidth() / (0.75 + 0.068 * longest)))
    n_rows = -(-len(names) // most)
    figure.set_figheight(figure.get_figheight() + 0.2 * n_rows)
    columns = -(-len(names) // n_rows)
    figure.legend(handles, names, loc="outside lower center", ncols=columns, handlelength=3)


def panels(figure: Any, count: int, height: float, most: int = MAX_COLUMNS) -> list[Any]:
    """Return axes with the same scales, in rows as even as can be."""
    n_rows = -(-count // most)
    figure.set_size_inches(WIDTH, 0.5 + height * n_rows)
    grid = figure.subplots(n_rows, -(-count // n_rows), sharex=True, sharey=True, squeeze=False)
    for place in range(count, grid.size):
        grid.flat[place].remove()
        grid.flat[place - grid.shape[1]].tick_params(labelbottom=True)
    return list(grid.flat[:count])


def indices(figure: Any, table: pd.DataFrame) -> None:
    axes = figure.subplots()
    for place, name in enumerate(INDICES):
        line, style = table[name], class_line(place)
        axes.plot(line.index, line, label=name, **style)
        axes.plot(line.idxmin(), line.min(), "o", ms=11, mfc="none", color=style["color"])
    axes.set(xlabel="Number of classes", ylabel="Index (lower is better)", xticks=table.index)
    figure.legend(loc="outside right upper", handlelength=3)


def profiles(
    figure: Any,
    values: Floats,
    names: Sequence[str],
    classes: Sequence[str],
    titles: Sequence[str],
    scale: str,
    limits: Any = None,
) -> None:
    """Draw `values`: (estimate, low and high; panel; class; name). Long names go down the side."""
    values = values[:, :MAX_WAVES]
    n_panels, n_classes = values.shape[1:3]
    places, longest = np.arange(len(names)), max(map(len, names))
    word = max(len(each) for name in names for each in name.split() or [""])
    room = 92 // (n_panels * len(names)) - 2  # characters, for a line of a name
    across = room >= min(word, 22) and 3 * room >= min(longest, 66)
    if not across:
        height = 1.2 + len(names) * max(0.5 if longest > 30 else 0.24, 0.08 * n_classes)
        figure.set_size_inches(max(WIDTH, 2.3 + 1.05 * n_panels), max(3.2, height))
    grid = figure.subplots(1, n_panels, sharex=True, sharey=True, squeeze=False)[0]
    dodge = min(DODGE if across else 2 * DODGE, 0.6 / n_classes)
    for title, axes, panel in zip(titles, grid, values.swapaxes(0, 1), strict=False):
        for k, (estimate, low, high) in enumerate(panel.swapaxes(0, 1)):
            at, style = places + dodge * (k - (n_classes - 1) / 2), class_line(k)
            axes.plot(*((at, estimate) if across else (estimate, at)), **style)
            (axes.vlines if across else axes.hlines)(at, low, high, style["color"], lw=1)
        if n_panels > 1:
            axes.set_title(wrapped(title, 18))
        if across:
            axes.set(xlim=(-0.5, len(names) - 0.5), ylabel=scale)
            axes.set_xticks(places, [wrapped(name, min(room, 22), 4) for name in names])
        else:
            axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=wrapped(scale, 14))
            axes.set_yticks(places, [wrapped(name, 30) for name in names])
        axes.label_outer()
    if limits:  # Setting even None would freeze the shared axis.
        grid[0].set(**{"ylim" if across else "xlim": limits})
    legend(figure, grid[0].lines, classes)


def responses(figure: Any, items: dict[str, pd.DataFrame], classes: Sequence[str]) -> None:
    """Stack each item's (class, category) probabilities. Like items share a key."""
    from matplotlib import colormaps

    scales: dict[tuple[Any, ...], list[str]] = {}
    for name, table in items.items():
        scales.setdefault(tuple(table.columns), []).append(name)
    n_rows = -(-len(classes) // MAX_COLUMNS)
    heights = [
        0.4 + n_rows * (0.65 + sum(0.36 if len(name) > 26 else 0.22 for name in names))
        for names in scales.values()
    ]
    figure.set_size_inches(WIDTH, sum(heights))
    parts = figure.subfigures(len(scales), height_ratios=heights, squeeze=False)[:, 0]
    for part, (categories, names) in zip(parts, scales.items(), strict=True):
        grid = part.subplots(n_rows, -(-len(classes) // n_rows), sharey=True, squeeze=False).ravel()
        shades = colormaps["YlGnBu"](np.linspace(0.08, 0.95, len(categories)))  # light to dark
        for k, axes in enumerate(grid[: len(classes)]):
            chances = np.array([items[name].iloc[k] for name in names])
            for widths, ends, shade in zip(chances.T, chances.cumsum(1).T, shades, strict=True):
                axes.barh(range(len(names)), widths, left=ends - widths, fc=shade, ec="k", lw=0.3)
            axes.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5), title=wrapped(classes[k], 18))
            axes.set_xticks([0, 0.5, 1], ["0", ".5", "1"])
            axes.set_yticks(range(len(names)), [wrapped(name, 26, 2) for name in names])
        for axes in grid[len(classes) :]:
            axes.remove()
        words = [wrapped(category, 14, 2) for category in categories]
        columns = min(len(words), 10 if max(map(len, words)) < 4 else 5)
        part.legend(grid[0].containers, words, loc="outside lower center", ncols=columns)


def flows(
    figure: Any, moves: Sequence[Floats], waves: Any, classes: Sequence[Sequence[str]]
) -> None:
    """An alluvial diagram. `moves` are the (origin, target) shares, and `classes` go by wave."""
    moves = moves[: MAX_WAVES - 1]
    shares = [moves[0].sum(axis=1), *(each.sum(axis=0) for each in moves)]
    axes, gap, half, most = figure.subplots(), 0.03, 0.02 * len(shares), max(map(len, shares))
    tops = [np.cumsum(each + gap) - each for each in shares]
    along = np.linspace(0, 1, 24)
    ease = along**2 * (3 - 2 * along)
    for wave, moving in enumerate(moves):
        leave = tops[wave][:, None] + moving.cumsum(axis=1) - moving
        arrive = tops[wave + 1] + moving.cumsum(axis=0) - moving
        x = wave + half + along * (1 - 2 * half)
        for origin, target in np.argwhere(moving > 5e-4):
            top = leave[origin, target] + ease * (arrive[origin, target] - leave[origin, target])
            outline = np.r_[x, x[::-1]], np.r_[top, top[::-1] + moving[origin, target]]
            axes.fill(*outline, fc=class_line(origin)["color"], ec="k", alpha=0.35, lw=0.3)
    same = all(list(each) == list(classes[0]) for each in classes)
    for wave, (heights, starts) in enumerate(zip(shares, tops, strict=True)):
        for k, (height, start) in enumerate(zip(heights, starts, strict=True)):
            axes.bar(wave, height, 2 * half, start, **class_fill(k))
            text = f"{height:.0%}" if same else f"{wrapped(classes[wave][k], 14, 2)}\n{height:.0%}"
            box = {"fc": "white", "lw": 0, "pad": 1}
            axes.text(wave, start + height / 2, text, ha="center", va="center", size=7.5, bbox=box)
    axes.set_xticks(range(len(shares)), [wrapped(wave, 14) for wave in waves[: len(shares)]])
    axes.set(xlabel="Wave", yticks=[], ylim=(1 + gap * (most + 1), 0))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    figure.set_size_inches(WIDTH, max(3.6, 2.4 + 0.3 * most))
    if same:
        legend(figure, axes.containers[:most], classes[0])
