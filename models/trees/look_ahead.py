"""The test for two covariates that matter together, though neither does alone.

A trial split on one covariate flips the sign of the scores on one side. The usual tests along
each other covariate then see an interaction as they would a main effect, with the whole node.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.arrays import Bools, Ints
from ...kernels.trees.branches import Branches
from .guided import split_by_scores
from .tester import Scored, Tester

QUARTILES = np.array([0.25, 0.5, 0.75])
# Divisions of categories: all of up to four, or else orthogonal halvings of eight sets of them.
FEW = np.arange(1, 8)[:, None] >> np.arange(4) & 1 == 1
MANY = np.bitwise_count(np.arange(1, 8)[:, None] & np.arange(8)) % 2 == 1


class Interaction(NamedTuple):
    """A node's strongest interaction. Covariates are given by their positions."""

    covariate: int  # the one to split on
    partner: int
    p_adjusted: float  # for all pairs and trial splits, by Bonferroni's rule
    split: Branches


def strongest_interaction(tester: Tester, scored: Scored, node: int) -> Interaction | None:
    covariates, span = tester.covariates, scored.groups.span(node)
    best, lowest, tested = None, math.inf, 0
    for partner, covariate in enumerate(covariates):
        codes = covariates.codes[partner, scored.groups[node]]
        (has,) = np.nonzero(codes >= 0)
        if not len(sides := _trials(codes[has], covariate.kind == "unordered", tester.min_size)):
            continue
        count = len(sides)
        places = np.tile(span.start + has, count)
        trials = scored.part(np.full(count, node), places, np.full(count, len(has)))
        wanted = np.tile(np.arange(len(covariates)) != partner, (count, 1))
        results, scores = tester.test(trials._replace(signs=2.0 * sides.ravel() - 1), wanted)
        tested += int(np.isfinite(results.log_p).sum())
        log_p = np.where(covariates.unordered | (results.cut >= 0), results.log_p, np.nan)
        if (log_p < lowest).any():
            trial, other = divmod(int(np.nanargmin(log_p)), len(covariates))
            chosen = np.where(np.arange(count) == trial, other, -1)
            splits = split_by_scores(covariates, scores, results, chosen, tester.min_size)
            if splits.covariate[trial] >= 0:
                split = Branches(*(each[trial] for each in splits))
                best, lowest = (other, partner, split), log_p[trial, other]
    if best is None:
        return None
    return Interaction(best[0], best[1], min(math.exp(lowest) * tested, 1.0), best[2])


def _trials(codes: Ints, unordered: bool, least: int) -> Bools:
    """Return (trial, row): who goes left. The outcomes play no part in the choice."""
    levels, counts = np.unique(codes, return_counts=True)
    if len(levels) < 2:
        return np.zeros((0, len(codes)), dtype=bool)
    if unordered:
        ranks = np.argsort(np.argsort(-counts, kind="stable"))[levels.searchsorted(codes)]
        sides = FEW[: 2 ** (len(levels) - 1) - 1, ranks] if len(levels) <= 4 else MANY[:, ranks % 8]
    else:
        nearest = abs(counts.cumsum()[:-1] - len(codes) * QUARTILES[:, None]).argmin(axis=1)
        sides = codes <= levels[np.unique(nearest), None]
    return sides[np.minimum(sides.sum(axis=1), (~sides).sum(axis=1)) >= least]
