"""The nested-loop plot, which sets every condition of a study along one axis."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...models.display import label
from ...models.indices import INDICES
from ..page import Plot
from ..style import GREY, WIDTH, series, wrapped
from .estimates import Estimates, position, spoken
from .plots import MAX_LINES, legend

MAX_STEPS = 400


def nested_loop(
    estimates: Estimates, frame: pd.DataFrame, marks: Mapping[str, Any], name: str, caption: str
) -> Iterator[Plot]:
    """Draw some columns of a tidy frame, each in a panel with a line at its mark, if it has one.

    There is a line for each fit index or, without those, for each way of analysing the data.
    """
    varying = estimates.others + estimates.x
    by = ["fit_index"] if "fit_index" in frame else [f for f in varying if f in estimates.options]
    loops = [factor for factor in varying if factor not in by]
    steps, lines = estimates.levels(loops), frame[by].drop_duplicates() if by else frame[by].head(1)
    if not 1 < len(steps) <= MAX_STEPS or not 0 < len(lines) <= MAX_LINES:
        return
    names = [", ".join(map(spoken, row)) for row in lines.astype(object).to_numpy()]
    if by != ["fit_index"]:
        names = [f"{spoken(', '.join(by))} = {each}" for each in names]
    order = list(dict.fromkeys([*INDICES, *names])) if by == ["fit_index"] else names

    def draw(figure: Any) -> None:
        heights = [1.7 if len(marks) > 1 else 2.6] * len(marks) + [0.42 * len(loops)]
        figure.set_size_inches(WIDTH, 0.6 + sum(heights))
        *grid, below = figure.subplots(len(heights), sharex=True, height_ratios=heights)
        edges, handles = np.arange(len(steps) + 1), list[Any]()
        for axes, (measure, mark) in zip(grid, marks.items(), strict=True):
            values = np.full((len(lines), len(steps)), np.nan)
            values[position(frame, lines), position(frame, steps)] = frame[measure]
            handles = []
            for own, title in zip(values, names, strict=True):
                style = series(order.index(title)) | {"marker": "", "lw": 1.1}
                handles += axes.step(edges, np.r_[own, own[-1]], where="post", **style)
            if mark is not None:
                axes.axhline(mark, color=GREY, lw=0.6, zorder=0)
            axes.set(ylabel=spoken(measure).capitalize(), xticks=[])
        for row, factor in enumerate(loops):
            levels = estimates.levels([factor])
            height = 0.45 * position(steps, levels) / max(1, len(levels) - 1) - row
            below.step(edges, np.r_[height, height[-1]], where="post", color=GREY, lw=0.9)
            title = f"{spoken(factor)}: {', '.join(map(label, levels[factor]))}"
            below.text(0, 0.55 - row, wrapped(title, 100, 1), size=7.5)
        below.set(ylim=(0.9 - len(loops), 0.9), xlim=(0, len(steps)))
        below.set_axis_off()
        if by:
            legend(figure, handles, names)

    reading = " In this nested-loop plot, the grey steps show the level of each factor."
    yield Plot(name, caption + reading, draw)
