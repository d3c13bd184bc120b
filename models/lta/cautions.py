"""Reasons to doubt a fitted latent transition model."""

from typing import TYPE_CHECKING

import numpy as np

from ...cautions import Caution
from ..mixture.constraints import CLASS_ORDER
from ..mixture.parameters import SHARED
from ..ties import HEAPED_LEVELS
from .model import FINEST
from .order import standard_order

if TYPE_CHECKING:
    from .fit import LtaFit

SMALL_CLASS = 0.1
ONE_ANSWER = 0.97  # of a class's scores


def of_model(fit: "LtaFit") -> list[Caution]:
    flags, model = [], fit.model
    if model.names_classes and not model.keeps_order:
        order = standard_order(model, fit.theta)
        if (order != np.arange(fit.n_classes)).any():
            flags.append(CLASS_ORDER)
    if model.fineness == FINEST:
        text = (
            "The random intercept all but decides some indicator, so its integral, and with it "
            "the log-likelihood, may be inexact."
        )
        flags.append(Caution("inexact_integral", text, serious=True))
    return flags


def vacant_classes(fit: "LtaFit") -> list[Caution]:
    flags, waves, prior = [], fit.model.panel.waves, fit.model.prior
    vacant = fit.model.parameters[fit.vacant][["wave", "k", "group", "chain"]]
    for wave, k, group, chain in vacant.drop_duplicates().to_numpy().tolist():
        when = "before the last wave" if wave == SHARED else f"at wave {waves[wave]}"
        when += f" in group {prior.conditions.group_labels[group]}" * (group != SHARED)
        when += f" of chain {prior.chain_labels[chain]}" * (chain != SHARED)
        text = (
            f"Nobody is in class {fit.class_labels[k]} {when}, so the transitions out of it are "
            "arbitrary."
        )
        flags.append(Caution("vacant_class", text))
    return flags


def one_answer(fit: "LtaFit") -> list[Caution]:
    """Point out a class that sits on one level. A large one at a floor or ceiling is usual."""
    flags, scores, posterior = [], fit.model.scores, fit.casewise.posterior
    small = fit.class_shares.mean(axis=0) < SMALL_CLASS
    for d in np.flatnonzero(scores.bounded).tolist():
        grid = scores.grids[d]
        codes = grid.codes(fit.model.panel.values[..., scores.indicators[d]])
        inner, fine = np.isfinite(grid.high - grid.low), grid.used[0].sum() >= HEAPED_LEVELS
        for k in range(fit.n_classes):
            counts = np.bincount(codes[codes >= 0], posterior[codes >= 0, k])
            level = counts.argmax()
            if counts[level] > ONE_ANSWER * counts.sum() and (inner[level] or small[k]):
                text = (
                    f"Nearly all of class {fit.class_labels[k]} answer {grid.values[level]:g} on "
                    f"{scores.names[d]}, which may be a way of answering and no subgroup."
                )
                # Among few levels, a real class can do so.
                flags.append(Caution("one_answer", text, serious=bool(fine)))
    return flags
