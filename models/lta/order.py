"""The numbering of a latent transition model's classes, which the likelihood leaves open."""

from itertools import islice, permutations
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...kernels.arrays import Floats, Ints
from .family import over_trait

if TYPE_CHECKING:
    from .model import LtaModel

MOST_TRIED = 720


def in_order(model: "LtaModel", theta: Floats) -> Floats:
    """Sort the classes and the chains, and turn the trait upward, as far as constraints allow."""
    theta = model.constraints.project(model.constraints.canonical(theta))
    if not model.keeps_order:
        order = standard_order(model, theta)
        # Permutations come with the last classes changing first.
        for shuffle in islice(permutations(range(model.n_classes)), MOST_TRIED):
            if _obeys(model, relabelled := model.adopt(model, theta, order[..., shuffle])):
                theta = model.constraints.project(relabelled)
                break
    if model.prior.n_movers > 1 and _obeys(model, other := model.prior.sort_chains(theta)):
        theta = other
    for groups in [slice(None), *range(model.sharing.n_traits)] if model.sharing.n_traits else ():
        other = theta.copy()
        loadings = [model.tables(other, family)[-1][groups] for family in model.blocks]
        if sum(each.sum() for each in loadings) < 0:
            for each in loadings:
                each *= -1
            theta = other if _obeys(model, other) else theta
    return theta


def standard_order(model: "LtaModel", theta: Floats) -> Ints:
    """Return (group, wave, class), by the first indicator's mean; ties go to the next indicator.

    Where a wave or a group shares no measurement with others, its labels are arbitrary. They are
    matched to the most similar classes of the wave before, or of the first group. Waves that differ
    in their numbers of classes are each sorted afresh.
    """
    measurement, prior = model.measurement, model.prior
    n_waves, n_groups = len(prior.sizes), measurement.n_groups
    centres = over_trait(model.expected(theta))
    profiles = np.concatenate([centres[..., model.scores.indicators], *model.responses(theta)], -1)
    linked = measurement.invariant.any() or prior.n_matrices < n_waves - 1 or prior.stayers
    apart = n_groups > 1 and not (measurement.group_invariant.any() or prior.n_slopes)
    order = np.tile(np.arange(model.n_classes), (n_groups if apart else 1, n_waves, 1))

    def match(size: int, stage: int, other: int, classes: Ints) -> Ints:
        gaps = profiles[other, classes[:size], None] - profiles[stage, :size]
        return linear_sum_assignment((gaps**2).sum(axis=-1))[1]

    for group, wave in np.ndindex(len(order), 1 if linked else n_waves):
        size, stage = prior.sizes[wave], wave * n_groups + group
        if group:
            found = match(size, stage, stage - group, order[0, wave])
        elif wave and not prior.unequal:
            found = match(size, stage, stage - n_groups, order[0, wave - 1])
        else:
            found = np.lexsort(centres[stage, :size].round(4).T[::-1])
        order[group, slice(None) if linked else wave, :size] = found
    return order


def _obeys(model: "LtaModel", theta: Floats) -> bool:
    constraints = model.constraints
    return bool(constraints.movable.all()) or constraints.hold(theta)
