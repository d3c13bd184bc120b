"""Guesses at missing predictors, taken from similar persons who have them all."""

import numpy as np
from scipy.spatial import KDTree

from ...kernels.arrays import Bools, Floats
from ..terms import Terms
from .regression import Cases, Regression, climb

DONORS = 25


def guesses(terms: Terms, values: Floats, posterior: Floats, weights: Floats) -> Cases:
    """Return cases for the persons who lack some of `values` (term, person), one for each donor.

    The donors are the complete persons who are nearest in what the known terms predict of the
    missing ones. Together they stand for the distribution of those, given the known ones. The
    classes do not choose them: the likelihood weighs each guess by how well it suits the classes.
    """
    missing = np.isnan(values)
    complete = np.asarray(~missing.any(axis=0))
    pool, persons = values[:, complete], np.flatnonzero(~complete)
    count, rng = min(DONORS, pool.shape[1]), np.random.default_rng(0)
    scaled = (values.T - pool.mean(axis=1)) / np.r_[1, pool[1:].std(axis=1)]
    donors = np.empty((len(persons), count), int)
    patterns, pattern_of = np.unique(missing[:, persons], axis=1, return_inverse=True)
    for place, lacks in enumerate(patterns.T):
        known, rows = scaled[:, ~lacks], pattern_of == place
        slopes = np.linalg.lstsq(known[complete], scaled[complete][:, lacks])[0]
        # Noise breaks ties, so that persons who look alike do not all have the same donors.
        predicted = known @ slopes + rng.normal(0, 1e-6, (len(known), lacks.sum()))
        nearest = KDTree(predicted[complete]).query(predicted[persons[rows]], range(1, count + 1))
        donors[rows] = nearest[1]
    filled = np.where(missing[:, persons, None], pool[:, donors], values[:, persons, None])
    signs = np.vstack([*posterior, scaled.T[~missing.any(axis=1)]])
    chances = (weights / _chance(complete, signs, weights))[complete][donors]
    x = np.tensordot(terms.basis, terms.multiplied(filled), 1)
    return Cases(persons, x, chances / chances.mean(1, keepdims=True))


def _chance(complete: Bools, signs: Floats, weights: Floats) -> Floats:
    """Return each person's chance of being complete, by a logit on `signs` (term, person).

    Donors count by its inverse, as a class that often lacks a predictor has too few of them.
    """
    x = np.vstack([np.ones(len(complete)), signs])
    size, evidence = len(x), 1.0 * np.array([[~complete, complete]])
    axes, blocks = np.eye(size)[None, None], Cases.known(np.arange(len(complete)), x).blocks()
    start, precision, barred = np.zeros(size), np.full(size, 0.1), np.zeros((1, 2), bool)
    logit = climb(Regression(start, axes, precision, blocks, evidence, weights, barred))[0]
    return np.concatenate([part.prior[0, 1] for part in logit.parts])
