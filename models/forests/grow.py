"""Growth-curve forests: from the user's arguments to the nodes of all trees."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...cautions import warn
from ...errors import FitError, InputError, LimitError, check_count
from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.trees.branches import Branches
from ..options.base import Sampling, takes
from ..options.trees import ForestOptions
from ..trees.groups import Groups, bounds_of
from ..trees.grower import Grower, joined
from ..trees.resampling import on_subsamples
from ..trees.setup import tester_of
from ..trees.tester import Tester
from .fit import Forest
from .importance import Permutations, bounded, permute

LEAST_LEAF, LEAST_SCORES = 30, 20  # by default: persons in a leaf, and those seen at each wave
TOLERANCE = 1e-4  # of a node's log-likelihood; the step that follows leaves far less
MAX_BYTES = 2 * 10**9  # of the nodes of all trees


class Batch(NamedTuple):
    """Some trees. Their roots are their first nodes."""

    branches: Branches
    thetas: Floats  # (node, parameter)
    members: Any  # (tree, person), as bits
    moved: Floats  # see `Permutations`
    mass: float  # the weight of those out of bag


@takes(ForestOptions, Sampling)
def fit_forest(
    y: Any,
    covariates: Any,
    times: Any = None,
    degree: int = ForestOptions.degree,
    residuals: Any = ForestOptions.residuals,
    **options: Any,
) -> Forest:
    """Grow many trees on subsamples, to rank the covariates and to predict each person's curve.

    Args:
        y, covariates, times: As in `fit_tree`.
    """
    sampling = Sampling.take(options)
    how = ForestOptions(degree=degree, residuals=residuals, **options)
    tester = tester_of(y, covariates, times, sampling, how)
    tester = replace(tester, min_size=how.min_size or _usual_size(tester, how), ranking=True)
    model, count = tester.model, len(tester.covariates)
    candidates = math.ceil(math.sqrt(count)) if how.candidates is None else how.candidates
    check_count("candidates", candidates, high=count)
    _check_size(tester, how)
    everyone, theta = Groups.of([np.arange(model.root.n)]), model.root.theta[None]
    scores = model.survey.weighted(model.scores(everyone, theta).T[: model.root.n]).copy()
    information = model.information(everyone, theta)[0] / model.root.n
    grower = Grower(tester, 1.0, how.max_depth, candidates=candidates, tolerance=TOLERANCE)
    job = partial(_grow, grower, scores, information)
    batches = on_subsamples(job, model, how, how.subsample, how.n_trees)
    firsts = bounds_of([len(each.thetas) for each in batches])[:-1]
    for each, first in zip(batches, firsts, strict=True):
        each.branches.left[each.branches.left >= 0] += first
    roots: Ints = np.concatenate(
        [first + np.arange(len(each.members)) for each, first in zip(batches, firsts, strict=True)]
    )
    branches = joined([each.branches for each in batches])
    if (branches.covariate < 0).all():
        raise FitError(
            f"No tree could be split: no covariate divides a subsample into two groups of "
            f"{tester.min_size} whose curves can be fitted.",
            "Try a smaller $min_size, a lower $degree or $residuals.",
            min_size=...,
            degree=...,
            residuals="equal",
        )
    moved = sum(each.moved for each in batches) / sum(each.mass for each in batches)
    forest = Forest(
        model=model,
        covariates=tester.covariates,
        branches=branches,
        thetas=np.concatenate([each.thetas for each in batches]),
        roots=roots,
        members=np.concatenate([each.members for each in batches]),
        permutations=Permutations(np.asarray(moved), information),
        options=replace(how, min_size=tester.min_size, candidates=candidates),
    )
    warn(forest.flags)
    return forest


def _grow(
    grower: Grower, scores: Floats, information: Floats, members: Bools, rng: np.random.Generator
) -> Batch:
    model, splits, estimates, masses = grower.tester.model, [], [], []
    for level in grower.grow(Groups.by(members), rng):
        level.thetas[np.isnan(level.logliks)] = model.root.theta  # Such a tree says nothing.
        splits.append(level.splits)
        estimates.append(level.thetas)
        masses.append(model.masses(level.groups))
    branches, thetas, outside = joined(splits), np.concatenate(estimates), Groups.by(~members)
    shifts = bounded(
        thetas - model.root.theta, np.concatenate(masses) / masses[0].mean(), information
    )
    codes, weights = grower.tester.covariates.codes, model.survey.weights
    moved = permute(branches, shifts, codes, outside, scores, weights, rng)
    return Batch(branches, thetas, np.packbits(members, axis=1), moved, model.masses(outside).sum())


def _usual_size(tester: Tester, how: ForestOptions) -> int:
    """A wave's own residual variance often has no maximum in a leaf with few scores there."""
    sample, sparse = tester.model.root.sample, 0.0
    if how.residuals == "wave":
        rarest = (np.diff(sample.starts) @ sample.curve.model.observed).min() / len(sample)
        sparse = min(LEAST_SCORES / rarest, how.subsample * len(sample) / 4)
    return max(tester.min_size, LEAST_LEAF, math.ceil(sparse))


def _check_size(tester: Tester, how: ForestOptions) -> None:
    root, least = tester.model.root, tester.min_size
    drawn = round(how.subsample * root.n)
    if drawn < 2 * least:
        raise InputError(
            f"Each tree gets {drawn} of the {root.n} persons, too few for two leaves of {least}.",
            "Try a smaller $min_size, or a single tree.",
            min_size=...,
        )
    if how.max_depth == 1:
        raise InputError("With $max_depth no tree has a split.", max_depth=1)
    nodes = min(2 * drawn // least, 2 ** min(how.max_depth or 60, 60))
    each = nodes * (8 * root.n_parameters + tester.covariates.width + 25) + root.n // 8
    if each * how.n_trees > MAX_BYTES:
        raise LimitError(
            f"These trees could take {each * how.n_trees / 1e9:.1f} GB, and the limit is "
            f"{MAX_BYTES / 1e9:.0f}.",
            "Try a larger $min_size or a smaller $n_trees.",
            min_size=...,
            n_trees=...,
        )
