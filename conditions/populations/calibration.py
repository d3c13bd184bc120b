"""Solving for the scale at which a population has a wanted entropy."""

import json
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import softmax, xlogy

from ...errors import InputError
from ...models.lta.estimator import entropy_at
from ...models.mixture.prior import draw_categories

PERSONS = 50_000  # The entropy then has a standard error under .001.


@cache
def scale_of_sds(entropy: float, model: str) -> float:
    """Return the factor on an LTA's SDs. `model` is JSON, so that conditions share the answer."""
    means, sds, initial, transitions = map(np.array, json.loads(model))
    transitions = transitions.reshape(-1, len(means), len(means))
    spread = np.ptp(means, axis=0).max()
    if spread == 0:
        raise InputError("population.entropy needs at least two classes with different means.")
    rng = np.random.default_rng(0)  # One sample for every trial makes the curve smooth.
    paths = np.zeros((PERSONS, len(transitions) + 1), dtype=np.int64)
    for wave, matrix in enumerate([initial[None], *transitions]):
        chances = matrix / matrix.sum(axis=1, keepdims=True)
        paths[:, wave] = draw_categories(chances[paths[:, max(0, wave - 1)]], rng)
    centres = means[paths]
    noise = sds[paths] * rng.standard_normal(centres.shape)

    def at(scale: float) -> float:
        return entropy_at(centres + scale * noise, means, (scale * sds) ** 2, initial, transitions)

    return _solve(at, entropy, spread / sds.mean() / 3, "means, shares and transitions")


@cache
def scale_of_gaps(entropy: float, model: str) -> float:
    """Return the factor on the gaps between the classes' mean curves, (class, wave)."""
    curves, covariances, shares = map(np.array, json.loads(model))
    if len(np.unique(curves, axis=0)) < max(2, len(curves)):
        raise InputError(
            "population.entropy needs two or more subgroups, all with their own means."
        )
    rng, roots = np.random.default_rng(0), np.linalg.cholesky(covariances)
    classes = np.searchsorted(shares.cumsum()[:-1], (np.arange(PERSONS) + 0.5) / PERSONS)
    noise = rng.standard_normal((PERSONS, curves.shape[1]))
    for k, root in enumerate(roots):
        noise[classes == k] = noise[classes == k] @ root.T
    whiteners = np.linalg.inv(roots).swapaxes(1, 2)
    priors = np.log(shares) + np.linalg.slogdet(whiteners)[1]

    def at(closeness: float) -> float:
        z = (noise + (curves[classes] - curves[:, None]) / closeness) @ whiteners
        posterior = softmax(priors[:, None] - np.vecdot(z, z) / 2, axis=0)
        return 1 + xlogy(posterior, posterior).sum() / (PERSONS * np.log(len(shares)))

    first = np.linalg.norm((curves - shares @ curves) @ whiteners[0], axis=1).max()
    return 1 / _solve(at, entropy, first, "subgroups")


def _solve(at: Callable[[float], float], entropy: float, first: float, given: str) -> float:
    """Entropy falls as the scale grows, so step from a plausible one until the target is passed."""
    from scipy.optimize import brentq  # Slow to import, and workers never need it.

    excess = cache(lambda log_scale: at(np.exp(log_scale)) - entropy)
    near = float(np.log(first))
    step = 0.5 if excess(near) > 0 else -0.5
    for _ in range(12):
        if excess(near) * excess(far := near + step) <= 0:
            break
        near = far
    else:
        raise InputError(
            f"population.entropy is {entropy}, but these {given} come no closer to it than "
            f"{entropy + excess(near):.3f}."
        )
    # Rounded, so that a last bit that differs between processors does not reach the data.
    return float(f"{np.exp(brentq(excess, near, far, xtol=1e-3)):.4g}")
