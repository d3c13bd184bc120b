"""Small populations, and slow, obvious likelihoods for the fast ones to answer to."""

from itertools import product

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def draw_lta(n, waves=3, classes=2, continuous=2, items=0, missing=0.0, gap=3.0, seed=0):
    """Return sticky classes with correlated normal indicators, then three-category items."""
    rng = np.random.default_rng(seed)
    states = np.empty((n, waves), int)
    states[:, 0] = rng.integers(classes, size=n)
    for wave in range(1, waves):
        stays = rng.random(n) < 0.6
        states[:, wave] = np.where(stays, states[:, wave - 1], rng.integers(classes, size=n))
    noise = rng.normal(size=(n, waves, continuous + items))
    y = gap * states[..., None] + noise * (1 + 0.2 * states[..., None])
    y[..., continuous:] = np.digitize(y[..., continuous:], [0.5, gap - 0.5])
    y[rng.random(y.shape) < missing] = np.nan
    return y


def draw_gmm(n, classes=2, times=(0, 1, 2, 3), missing=0.0, gap=4.0, seed=0):
    rng = np.random.default_rng(seed)
    states = rng.integers(classes, size=n)
    factors = rng.normal(size=(n, 2)) * [1, 0.3] + states[:, None] * [gap, 0.5]
    y = factors[:, :1] + factors[:, 1:] * times + 0.7 * rng.normal(size=(n, len(times)))
    y[rng.random(y.shape) < missing] = np.nan
    return y


def draw_likert(n, waves=3, centres=(2, 3, 4), items=1, indicators=4, seed=0):
    """Return sticky classes whose indicators are means of so many answers from 1 to 5."""
    rng = np.random.default_rng(seed)
    states = rng.integers(len(centres), size=(n, waves))
    for wave in range(1, waves):
        states[:, wave] = np.where(rng.random(n) < 0.7, states[:, wave - 1], states[:, wave])
    traits = np.take(centres, states)[..., None] + rng.normal(0, 0.55, (n, waves, indicators))
    answers = traits[..., None] + rng.normal(0, 0.5, (*traits.shape, items))
    return answers.round().clip(1, 5).mean(axis=-1)


def normal_density(y, mean, covariance):
    """Return the log density of each row's observed values."""
    result = np.zeros(len(y))
    for seen in np.unique(~np.isnan(y), axis=0):
        rows = (~np.isnan(y) == seen).all(axis=1)
        if seen.any():
            law = multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
            result[rows] = law.logpdf(y[rows][:, seen])
    return result


def path_densities(y, fit):
    """Return every path, and its log joint density with each person's data, (person, path)."""
    n, waves, _ = y.shape
    k, continuous = fit.n_classes, fit.means["indicator"].to_numpy().astype(int)
    size = len(continuous)
    means = np.broadcast_to(fit.means, (waves, k, size))
    covariances = np.broadcast_to(fit.covariances, (waves, k, size, size))
    emission = np.zeros((n, waves, k))
    for t, c in product(range(waves), range(k)):
        if size:
            emission[:, t, c] = normal_density(y[:, t, continuous], means[t, c], covariances[t, c])
        for d, table in fit.probabilities.items():
            p = np.broadcast_to(table, (waves, *table.shape[-2:]))[t, c]
            emission[:, t, c] += (y[:, t, [d]] == table["category"].to_numpy()) @ np.log(p)
    paths = np.array(list(product(range(k), repeat=waves)))
    steps = fit.transitions.to_numpy()[np.arange(waves - 1), paths[:, :-1], paths[:, 1:]]
    prior = np.log(fit.initial.to_numpy()[paths[:, 0]]) + np.log(steps).sum(axis=1)
    return paths, prior + emission[:, np.arange(waves), paths].sum(axis=2)


def gmm_densities(y, fit):
    """Return each class's log joint density with each person's data, (person, class)."""
    loadings = np.vander(fit.times, fit.means.shape[1], increasing=True)
    tables = fit.proportions, fit.means, fit.factor_covariance, fit.residual_variances
    return np.column_stack(
        [
            np.log(share) + normal_density(y, loadings @ a, loadings @ p @ loadings.T + np.diag(r))
            for share, a, p, r in zip(*(table.to_numpy() for table in tables), strict=True)
        ]
    )


def best_nudge(fit, densities, seed=0):
    """Return the most that small random moves add to an independently computed likelihood."""
    rng = np.random.default_rng(seed)
    moves = 1e-4 * rng.normal(size=(3, len(fit.theta)))
    nudged = (type(fit)(fit.model, fit.theta + move, fit.starts) for move in [*moves, *-moves])
    return max(logsumexp(densities(each), axis=1).sum() for each in nudged) - fit.loglik
