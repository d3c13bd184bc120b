"""Out-of-bag permutation importance.

A person whom a tree has not seen gets another's value of one covariate, and so another leaf. The
loss is the person's score, at everyone's curve, times the change in the leaf's parameters. Over
persons this is the lost log-likelihood, to second order. The exact loss would be ruled by a few
small leaves with a near-singular covariance, and could not be divided among parameters.

A covariate that is independent of the rest has the same distribution before and after, so its
importance is zero on average, however many values it has and however often it is split on.
"""

from typing import NamedTuple

import numpy as np

from ...kernels.arrays import Floats
from ...kernels.trees.branches import Branches, Codes
from ..trees.covariates import leaves_of
from ..trees.groups import Groups


class Permutations(NamedTuple):
    """Means over the persons out of bag, in working units."""

    moved: Floats  # (covariate, parameter, parameter): of the score times the change
    information: Floats  # of one person

    def importance(self, chosen: Floats) -> Floats:
        """Return each covariate's loss in some (parameter, chosen) combinations.

        The likelihood is the profile one, in which the other parameters follow freely.
        """
        influence = np.linalg.solve(self.information, chosen)
        projection = influence @ np.linalg.solve(chosen.T @ influence, chosen.T)
        return np.einsum("jst,st->j", self.moved, projection)


def bounded(shifts: Floats, shares: Floats, information: Floats) -> Floats:
    """Shorten the (node, parameter) departures from everyone's curve that cannot be real.

    The mean of a share p of the persons lies within 1 / sqrt(p) SD of everyone's. A leaf beyond
    that has a parameter that it hardly identifies, such as a free loading where nothing changes.
    """
    excess = np.sum(shifts @ information * shifts, axis=1) * shares
    return shifts / np.sqrt(np.maximum(excess, 1.0))[:, None]


def permute(
    branches: Branches,
    thetas: Floats,
    codes: Codes,
    outside: Groups,
    scores: Floats,
    weights: Floats | None,
    rng: np.random.Generator,
) -> Floats:
    """Return `Permutations.moved` as a sum; `scores` are (person, parameter) and weighted."""
    rows, roots, donors = outside.rows, outside.owner, np.empty_like(outside.rows)
    for tree in range(len(outside)):
        persons = outside[tree]
        if weights is None:
            donors[outside.span(tree)] = rng.permutation(persons)
        else:  # The values must be as frequent as in the population.
            chances = weights[persons] / weights[persons].sum()
            donors[outside.span(tree)] = rng.choice(persons, len(persons), p=chances)
    own = leaves_of(branches, codes, rows, roots)
    moved = np.zeros((len(codes), thetas.shape[1], thetas.shape[1]))
    for j in np.unique(branches.covariate[branches.covariate >= 0]).tolist():
        other = leaves_of(branches, codes, rows, roots, (j, codes[j].take(donors)))
        (places,) = np.nonzero(other != own)
        change = thetas.take(own[places], 0) - thetas.take(other[places], 0)
        moved[j] = scores.take(rows[places], 0).T @ change
    return moved
