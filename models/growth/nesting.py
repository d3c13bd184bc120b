"""Whether one growth model is a special case of another, whatever options led to each."""

import numpy as np

from ...kernels.arrays import Floats
from .sample import Sample

MAX_PERSONS = 500


def nested(inner: tuple[Sample, Floats], outer: tuple[Sample, Floats]) -> bool:
    """Return whether the outer model can give the means and covariances that the inner one does.

    Each is a sample and its estimates. The inner ones are moved at random first, so that they meet
    no constraint by chance.
    """
    moved = inner[1] + 0.02 * np.random.default_rng(1).standard_normal(len(inner[1]))
    return imitate((inner[0], moved), outer)[1]


def imitate(inner: tuple[Sample, Floats], outer: tuple[Sample, Floats]) -> tuple[Floats, bool]:
    """Move the outer parameters to match the inner model; say too whether they do so exactly."""
    rng, n = np.random.default_rng(0), len(inner[0])
    chosen = np.unique(np.linspace(0, n - 1, MAX_PERSONS).astype(np.int64))
    first, second = (sample.take(chosen) for sample, _ in (inner, outer))
    probe = first.seen * rng.standard_normal(first.seen.shape)
    scale = first.curve.scale

    def describe(sample: Sample, theta: Floats) -> Floats:
        curve, terms = sample.curve, sample.curve.terms(theta)
        means, loadings = sample.implied(terms)
        shared = (probe[:, None] @ loadings @ curve.spread(terms) @ loadings.swapaxes(1, 2))[:, 0]
        spread = (shared + probe * curve.residual_variances(terms)) * (curve.scale / scale) ** 2
        return np.ravel(np.array([sample.in_user_units(means) / scale, spread])[:, first.seen])

    target = describe(first, inner[1])
    theta, steps = outer[1].copy(), 1e-3 * np.eye(len(outer[1]))
    for _ in range(30 if second.curve.basis.latent else 2):  # Gauss-Newton; the others are linear.
        here = describe(second, theta)
        if abs(target - here).max() < 1e-6:
            break
        slopes = np.array([describe(second, theta + step) - here for step in steps]).T / 1e-3
        theta += np.linalg.lstsq(slopes.T @ slopes, slopes.T @ (target - here))[0]
    return theta, bool(abs(target - describe(second, theta)).max() < 1e-6)
