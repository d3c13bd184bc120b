"""The section on the transitions between classes."""

from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ....models.diagnostics import patterns
from ....models.display import CLASSES, PROBABILITY, label, rounded
from ....models.lta.fit import LtaFit
from ....models.mixture.inference import VACANT
from ...page import Note, Plot, Section, Table
from ..data import MAX_LISTED
from . import figures
from .classes import by_class, title, with_intervals

SHOWN_PATTERNS = 30


def transitions_section(fit: LtaFit) -> Section:
    prior = fit.model.prior
    flows = "How the classes flow into each other. Each band's height is its share of persons."
    if len(fit.model.panel.waves) > figures.MAX_WAVES:
        flows += f" These are the first {figures.MAX_WAVES} waves."
    items: list[Any] = [Plot("transitions", flows, partial(_flows, fit=fit))]
    if prior.n_chains > 1:
        caption = "The latent types of persons. These are their shares, with 95% intervals."
        shares = with_intervals(fit).query("kind == 'chain'").rename_axis("parameter")
        items.append(
            Table("chains", caption, shares[["estimate", "se", "low", "high"]], every=PROBABILITY)
        )
    caption = (
        "Transition probabilities. Each is the chance of a class at {when}, given the class at the "
        "wave before."
    )
    caption += " The class two waves back is averaged over." * prior.second_order
    items.append(_matrices(fit, "transitions", caption, fit.transitions))
    if prior.second_order:
        caption = (
            "Second-order transitions. Each is the chance of a class at {when}, given the classes "
            "at the two waves before."
        )
        items.append(_matrices(fit, "second_order", caption, fit.second_order))
    return Section("Transitions", [*items, *_patterns(fit)])


def _flows(figure: Any, fit: LtaFit) -> None:
    (shares, matrices), sizes, moves = fit.model.chain(fit.theta), fit.model.prior.sizes, []
    for wave, matrix in enumerate(matrices[: figures.MAX_WAVES]):
        moves.append((shares[:, None] * matrix)[: sizes[wave], : sizes[wave + 1]])
        shares = shares @ matrix
    titles = [list(map(title, each)) for each in fit.labels_by_wave]
    figures.flows(figure, moves, fit.model.panel.waves, titles)


def _matrices(fit: LtaFit, name: str, caption: str, matrices: xr.DataArray) -> Table:
    prior, when = fit.model.prior, "that wave"
    # The persons who are expected in each row, by (group, chain, wave, before, origin).
    flows = list(islice(prior.flows(fit.theta), 1 + ("before" in matrices.dims), None))
    behind = np.stack(
        [each.sum(axis=-1 if "before" in matrices.dims else (2, -1)) for each in flows], 2
    )
    varies = prior.n_slopes or (prior.second_order and "before" not in matrices.dims)
    if fit.model.options.transitions == "stationary" and not varies:
        matrices, behind = matrices.isel(wave=0, drop=True), behind.sum(axis=2)
        when = "the next wave"
    table = by_class(matrices.rename(origin="from", target="class"))
    table.columns = pd.Index([f"to {k}" for k in fit.class_labels], name=CLASSES)
    exists, vacant = table.notna().any(axis=1), behind.ravel() < VACANT
    if prior.stayers:
        exists &= table.index.get_level_values("chain") != "stayers"
        caption += " Stayers never move."
    table[vacant] = np.nan
    caption += " Covariates are averaged over." * bool(prior.conditions.moves.names)
    caption += " A row is blank where nobody was in that class." * bool(vacant[exists].any())
    return Table(name, caption.format(when=when), table[exists], every=PROBABILITY)


def _patterns(fit: LtaFit) -> list[Any]:
    waves = fit.model.panel.waves
    if len(waves) > MAX_LISTED:
        return []
    table = patterns(fit).rename_axis([f"wave {label(wave)}" for wave in waves])
    caption = (
        "Transition patterns, commonest first. The count and the share are the model's. The "
        "assigned persons have the pattern as their most likely one, which favours common patterns."
    )
    stayers = table["share"][table["pattern"] == "stayer"].sum()
    if len(table) > SHOWN_PATTERNS:
        caption += f" These {SHOWN_PATTERNS} hold {table['share'][:SHOWN_PATTERNS].sum():.1%}."
    text = f"{stayers:.1%} of the persons stay in one class throughout, and {1 - stayers:.1%} move."
    notes = [Note(text)]
    if not fit.model.measurement.invariant.any():  # The same number is then not the same class.
        notes, table = [], table.drop(columns="pattern")
    return [*notes, Table("patterns", caption, table, "page", show=_commonest)]


def _commonest(table: pd.DataFrame) -> pd.DataFrame:
    head = table.head(SHOWN_PATTERNS)
    return rounded(head).assign(count=head["count"].map("{:.1f}".format))
