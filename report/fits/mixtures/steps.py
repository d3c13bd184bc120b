"""The sections on what predicts the classes, and on what follows from them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from ....models.display import CLASSES
from ....models.stepwise.distal import DistalFit
from ....models.stepwise.steps import Step
from ...journal import labelled
from ...page import Note, Plot, Section, Table
from ...style import WIDTH, class_fill, series, wrapped
from ..data import Labels
from .classes import title
from .figures import legend

MAX_PANELS = 12
COLUMNS = 3
PRINTED = ("predictor_tests", "distal_means", "distal_tests")  # in a terminal


def step_section(step: Step, labels: Labels) -> Section:
    items: list[Any] = [Note(step.description), *(Note(flag, caution=True) for flag in step.flags)]
    tables, classes = step.tables, [title(k) for k in step.fit.labels_by_wave[-1]]
    if isinstance(step, DistalFit):
        heading = "Distal outcomes"
        caption = f"The classes' means on the outcomes. Bars are {100 * step.level:g}% intervals."
        items.append(
            Plot("distal_means", caption, partial(_means, means=step.means, labels=labels))
        )
    else:
        shares = tables["predicted_shares"].frame
        heading, caption = "Predictors", "The classes' predicted shares, by each predictor."
        if "wave" in shares.index.names:
            last = shares.index.get_level_values("wave")[-1]
            shares = shares.xs(last, level="wave")
            caption = f"The classes' predicted shares at wave {last}, by each predictor."
        draw = partial(_shares, shares=shares, classes=classes, labels=labels)
        items.append(Plot("predicted_shares", caption, draw))
    level = f" CI is the {100 * step.level:g}% interval."
    items += [
        Table(
            name,
            text + level * ("high" in frame and frame.columns.name != CLASSES),
            frame,
            "text" if name in PRINTED else "page",
            every,
        )
        for name, (text, frame, every) in tables.items()
    ]
    return Section(heading, items)


def _panels(figure: Any, table: pd.DataFrame, labels: Labels) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Yield titled axes for each label of the table's first level, with its rows."""
    groups = list(table.groupby(level=0, sort=False))[:MAX_PANELS]
    n_rows, n_columns = -(-len(groups) // COLUMNS), min(len(groups), COLUMNS)
    figure.set_size_inches(WIDTH * (1 + n_columns) / (1 + COLUMNS), 2.2 * n_rows)
    for place, (name, rows) in enumerate(groups, 1):
        name = wrapped(labelled(name, labels), 28, 2)
        yield figure.add_subplot(n_rows, n_columns, place, title=name), rows.droplevel(0)


def _shares(figure: Any, shares: pd.DataFrame, classes: list[str], labels: Labels) -> None:
    for axes, rows in _panels(figure, shares, labels):
        places, left = range(len(rows)), rows.cumsum(axis=1) - rows
        for k, name in enumerate(rows.columns[: len(classes)]):
            axes.barh(places, rows[name], left=left[name], **class_fill(k))
        axes.set(yticks=places, yticklabels=[wrapped(group, 16, 2) for group in rows.index])
        axes.set(xlim=(0, 1), xlabel="Share")
        axes.invert_yaxis()
    legend(figure, axes.containers, classes)


def _means(figure: Any, means: pd.DataFrame, labels: Labels) -> None:
    for axes, rows in _panels(figure, means, labels):
        for k, row in enumerate(rows.itertuples()):
            style = series(k) | {"linestyle": "none"}
            axes.errorbar(row.estimate, k, xerr=row.high - row.estimate, **style)
        axes.set_yticks(range(len(rows)), [wrapped(title(k), 16, 2) for k in rows.index])
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="Mean")
