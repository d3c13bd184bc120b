"""The section on the transitions between classes."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...models.diagnostics import labels_by_wave, patterns
from ...models.display import PROBABILITY, label, rounded
from ...models.lta.fit import LtaFit
from ..page import Note, Plot, Section, Table
from . import figures
from .classes import by_class, title
from .data import MAX_LISTED

SHOWN_PATTERNS = 30


def transitions_section(fit: LtaFit) -> Section:
    flows = "How the classes flow into each other. Each band's height is its share of persons."
    if len(fit.model.panel.waves) > figures.MAX_WAVES:
        flows += f" These are the first {figures.MAX_WAVES} waves."
    items: list[Any] = [
        Plot("transitions", flows, partial(_flows, fit=fit)),
        _matrices(fit),
        *_patterns(fit),
    ]
    return Section("Transitions", items)


def _flows(figure: Any, fit: LtaFit) -> None:
    shares, moves = fit.initial.to_numpy(), []
    for matrix in fit.transitions.to_numpy()[: figures.MAX_WAVES]:
        moves.append(shares[:, None] * matrix)
        shares = shares @ matrix
    titles = [list(map(title, each)) for each in labels_by_wave(fit)]
    figures.flows(figure, moves, fit.model.panel.waves, titles)


def _matrices(fit: LtaFit) -> Table:
    moves, when = fit.model.parameters["kind"] == "transition", "that wave"
    vacant = fit.vacant[moves].reshape(-1, fit.n_classes, fit.n_classes)
    matrices = fit.transitions[: len(vacant)].rename(origin="from", target="class")
    matrices = matrices.copy(data=np.where(vacant, np.nan, matrices))
    if fit.model.options.transitions == "stationary":
        matrices, when = matrices.isel(wave=0, drop=True), "the next wave"
    table = by_class(matrices).set_axis([f"to {k}" for k in matrices["class"].to_numpy()], axis=1)
    caption = (
        f"Transition probabilities. Each is the chance of a class at {when}, given the class at "
        "the wave before."
    )
    caption += " A row is blank where nobody was in that class." * bool(vacant.any())
    return Table("transitions", caption, table, every=PROBABILITY)


def _patterns(fit: LtaFit) -> list[Any]:
    waves = fit.model.panel.waves
    if len(waves) > MAX_LISTED:
        return []
    table = patterns(fit).rename_axis([f"wave {label(wave)}" for wave in waves])
    stayers = table["share"][table["pattern"] == "stayer"].sum()
    caption = (
        "Transition patterns, commonest first. The count and the share are estimated. The "
        "assigned persons have the pattern as their most likely one, which favours common patterns."
    )
    if len(table) > SHOWN_PATTERNS:
        caption += f" These {SHOWN_PATTERNS} hold {table['share'][:SHOWN_PATTERNS].sum():.1%}."
    text = f"{stayers:.1%} of the persons stay in one class throughout, and {1 - stayers:.1%} move."
    return [Note(text), Table("patterns", caption, table, "page", show=_commonest)]


def _commonest(table: pd.DataFrame) -> pd.DataFrame:
    head = table.head(SHOWN_PATTERNS)
    return rounded(head).assign(count=head["count"].map("{:.1f}".format))
