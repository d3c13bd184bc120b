"""Growth data for the tests of trees and forests."""

import numpy as np


def outcomes(intercept, slope=0.0, missing=0.0, seed=0):
    rng, n = np.random.default_rng(seed + 1000), len(intercept)
    y = (intercept + rng.normal(size=n))[:, None] + rng.normal(0, 0.5, (n, 4))
    y += np.outer(slope + rng.normal(0, 0.3, n), np.arange(4))
    y[:, 1:][rng.random((n, 3)) < missing] = np.nan
    return y


def own_times(rng, cohort):
    """Cohorts enter at different ages, and visits are irregular."""
    return cohort[:, None] + np.arange(4) + rng.uniform(-0.3, 0.3, (len(cohort), 4))


def at_times(rng, times, intercept=0.0, slope=0.0):
    n = len(times)
    factors = intercept + rng.normal(size=n), slope + rng.normal(0, 0.3, n)
    return factors[0][:, None] + factors[1][:, None] * times + rng.normal(0, 0.5, times.shape)


def likert(y, rng, dropout=0.08):
    """Five answers with a ceiling, and dropouts who never return."""
    answers = np.clip(np.round(3.6 + 0.8 * y), 1, 5)
    answers[rng.random((len(y), 1)) < dropout * np.arange(y.shape[1])] = np.nan
    return answers
