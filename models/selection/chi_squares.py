"""The upper tail of a weighted sum of independent chi-squares with one degree of freedom each."""

import numpy as np
from scipy.optimize import brentq

from ...kernels.arrays import Floats

# Along this ray the integrand falls from the saddle point on, and soon stops oscillating.
RAY = np.exp(3j * np.pi / 8)
LOG_STEP = 0.05


def weighted_tail(x: float, weights: Floats) -> float:
    """Return P(sum of weights * chi-squares > x), for x >= 0 and weights of either sign.

    This is Imhof's inversion of the characteristic function, moved to a contour through the
    saddle point, where small tails keep their relative accuracy.
    """
    largest = weights.max(initial=0.0)
    if largest <= 0:
        return 0.0
    x, weights = x / (2 * largest), weights / largest
    saddle = brentq(lambda z: np.sum(weights / (1 - weights * z)) / 2 - x - 1 / z, 1e-12, 1 - 1e-15)
    offsets = RAY * np.exp(np.arange(-45, 60, LOG_STEP))
    z = saddle + offsets
    real, imaginary = 1 - np.outer(z.real, weights), -np.outer(z.imag, weights)
    # By its parts, since numpy's complex logarithm is several times as slow.
    logs = np.log(real**2 + imaginary**2).sum(1) / 2 + 1j * np.arctan2(imaginary, real).sum(1)
    exponent = -0.5 * logs - z * x
    return float(np.clip(np.sum(np.exp(exponent) * offsets / z).imag * LOG_STEP / np.pi, 0, 1))
