"""The two models that a growth curve is judged between: free covariances, and none."""

from typing import Any

import numpy as np

from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.growth.core import FLOOR, LOG_2PI
from ...kernels.mixture import normal
from ..sandwich import inverse_information

MAX_PASSES = 5000


def saturated(moments: Floats, observed: Bools) -> tuple[Floats, Floats, float]:
    """Fit free means and covariances by EM; all NaN if the likelihood has no maximum."""
    counts, waves, work = moments[:, 0, 0], observed.shape[1], normal.workspace(observed, 1)
    n, form, completed = counts.sum(), work.form[:, : 1 + waves], work.moments[:, : 1 + waves]
    mean, covariance, previous = np.zeros(waves), np.eye(waves), -np.inf
    for _ in range(MAX_PASSES):
        variances, axes = np.linalg.eigh(covariance)
        if variances[0] < FLOOR:
            break
        whitening = (axes / np.sqrt(variances)).T @ np.column_stack([-mean, np.eye(waves)])
        form[:], completed[:] = whitening.T @ whitening, 0
        constant = n * (waves * LOG_2PI + np.log(variances).sum())
        constant += normal.complete_all(work, moments)
        # The variance of each missing value adds 1 to the distance.
        loglik = -0.5 * (constant + np.vdot(form, completed) - counts @ work.n_missing)
        if np.isnan(loglik):
            break
        if loglik - previous < 1e-13 * n:
            return mean, covariance, loglik
        mean, previous = completed[0, 1:] / n, loglik
        covariance = completed[1:, 1:] / n - np.outer(mean, mean)
    return mean * np.nan, covariance * np.nan, np.nan


def independent(y: Floats, seen: Bools, weights: Floats) -> tuple[float, Floats]:
    """Fit each wave of (person, wave) scores alone.

    Return the log-likelihood, and casewise scores in units that make the information 1.
    """
    counts = weights @ seen
    errors = (y - weights @ y / counts) * seen
    variances = np.maximum(weights @ errors**2 / counts, FLOOR)
    z = errors / np.sqrt(variances)
    scores = np.hstack([z / np.sqrt(counts), (z**2 - seen) / np.sqrt(2 * counts)])
    return float(-0.5 * counts @ (LOG_2PI + 1 + np.log(variances))), scores


def saturated_derivatives(
    errors: Floats, x: Floats, covariance: Floats, observed: Bools, starts: Ints, weights: Floats
) -> tuple[Floats, Floats]:
    """Return the casewise scores and the inverse observed information of the saturated model.

    `errors` (person, wave) are what its regressions on `x` (person, term) leave. Its parameters
    are those slopes, and the covariances of waves that someone has together.
    """
    (n, waves), terms = errors.shape, x.shape[1]
    a, b = np.nonzero(np.tril(observed.T @ observed))
    half, both = np.where(a == b, 0.5, 1.0), observed[:, :, None] & observed[:, None]
    inverses = np.linalg.inv(np.where(both, covariance, np.eye(waves))) * both
    u, products = np.empty_like(errors), np.empty((len(observed), waves + terms, waves + terms))
    for pattern, inverse in enumerate(inverses):
        own = slice(*starts[pattern : pattern + 2])
        u[own] = errors[own] @ inverse
        z = np.hstack([x[own], u[own]])
        products[pattern] = z.T * weights[own] @ z
    expected = inverses[:, a, b].repeat(np.diff(starts), axis=0)
    slopes = (u[:, :, None] * x[:, None]).reshape(n, -1)
    scores = np.hstack([slopes, half * (u[:, a] * u[:, b] - expected)])

    def summed(second: Floats) -> Any:
        return np.tensordot(inverses, second, (0, 0))

    counts = np.add.reduceat(weights, starts[:-1])[:, None, None]
    means = summed(products[:, :terms, :terms]).swapaxes(1, 2).reshape(waves * terms, -1)
    g = summed(products[:, :terms, terms:]).swapaxes(1, 2)
    cross = half * (g[..., a, b] + g[..., b, a]).reshape(waves * terms, -1)
    g = summed(products[:, terms:, terms:] - 0.5 * counts * inverses)
    c, d = a[:, None], b[:, None]
    spread = (g[a, c, b, d] + g[a, d, b, c] + g[b, c, a, d] + g[b, d, a, c]) * np.outer(half, half)
    return scores, inverse_information(np.block([[means, cross], [cross.T, spread]]))
