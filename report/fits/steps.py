"""The sections on what predicts the classes, and on what follows from them."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ...models.stepwise.distal import DistalFit
from ...models.stepwise.steps import Step
from ..page import Note, Plot, Section, Table
from ..style import WIDTH, series, wrapped

MAX_PANELS = 12
COLUMNS = 3


def step_section(step: Step) -> Section:
    items: list[Any] = [Note(step.description), *(Note(flag, caution=True) for flag in step.flags)]
    tables = step.tables
    if isinstance(step, DistalFit):
        title, caption = "Distal outcomes", "The classes' means, with their intervals."
        items.append(Plot("distal_means", caption, lambda figure: _means(figure, step.means)))
    else:
        shares = tables["predicted_shares"].frame
        title, caption = "Predictors", "The classes' predicted shares, by each predictor."
        if "wave" in shares.index.names:
            last = shares.index.get_level_values("wave")[-1]
            shares = shares.xs(last, level="wave")
            caption = f"The classes' predicted shares at wave {last}, by each predictor."
        items.append(Plot("predicted_shares", caption, lambda figure: _shares(figure, shares)))
    items += [
        Table(name, text, frame, every=every) for name, (text, frame, every) in tables.items()
    ]
    return Section(title, items)


def _panels(figure: Any, table: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Yield titled axes for each label of the table's first level, with its rows."""
    groups = list(table.groupby(level=0, sort=False))[:MAX_PANELS]
    n_rows, n_columns = -(-len(groups) // COLUMNS), min(len(groups), COLUMNS)
    figure.set_size_inches(WIDTH * (1 + n_columns) / (1 + COLUMNS), 2.4 * n_rows)
    for place, (name, rows) in enumerate(groups, 1):
        axes = figure.add_subplot(n_rows, n_columns, place, title=wrapped(name, 24, 2))
        yield axes, rows.droplevel(0)


def _shares(figure: Any, shares: pd.DataFrame) -> None:
    for axes, rows in _panels(figure, shares):
        places, left = range(len(rows)), rows.cumsum(axis=1) - rows
        for k, name in enumerate(rows):
            colour = series(k)["color"]
            axes.barh(places, rows[name], left=left[name], color=colour, edgecolor="white")
        axes.set(yticks=places, yticklabels=[wrapped(group, 16, 2) for group in rows.index])
        axes.set(xlim=(0, 1), xlabel="Share")
        axes.invert_yaxis()
    figure.legend(axes.containers, shares.columns.str.capitalize(), loc="outside right upper")


def _means(figure: Any, means: pd.DataFrame) -> None:
    for axes, rows in _panels(figure, means):
        for k, row in rows.iterrows():
            axes.errorbar(k, row["estimate"], row["high"] - row["estimate"], **series(k - 1))
        axes.set(xticks=rows.index, xlim=(0.5, len(rows) + 0.5), xlabel="Class", ylabel="Mean")
