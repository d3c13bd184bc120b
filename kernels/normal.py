"""The multivariate normal density as coefficients of features, for any pattern of missing values.

The features are 1 (always the first), then from `first` on the values, then their products in the
order of the lower triangle. The growth core does the algebra, and holds the mean and covariance.
"""

from .growth import Work
from .jit import Floats, inner
from .linalg import cholesky


@inner
def above_floor(work: Work, floor: Floats) -> bool:
    """Return whether the covariance exceeds `floor` in every direction."""
    for s in range(len(floor)):
        for t in range(s + 1):
            work.square[s, t] = work.covariance[s, t] - floor[s, t]
    return cholesky(work.square, len(floor), 0.0)


@inner
def linear_coefficients(work: Work, constant: float, out: Floats, first: int) -> None:
    """Write the part that depends on the mean; `constant` is what `invert_pattern` returned."""
    both, size = work.weights.shape
    for s in range(size):
        entry = 0.0
        for t in range(size):
            entry += work.weights[both - size + s, t] * work.mean[t]
        out[first + s] = entry
        constant += entry * work.mean[s]
    out[0] = -0.5 * constant


@inner
def quadratic_coefficients(work: Work, out: Floats, first: int) -> None:
    both, size = work.weights.shape
    for s in range(size):
        for t in range(s + 1):
            entry = work.weights[both - size + s, t]
            out[first + size + s * (s + 1) // 2 + t] = -0.5 * entry if s == t else -entry


@inner
def to_moments(stats: Floats, first: int, moments: Floats) -> None:
    """Arrange summed features as the growth core's moments."""
    size = len(moments) - 1
    moments[0, 0] = stats[0]
    for s in range(size):
        moments[1 + s, 0] = stats[first + s]
        for t in range(s + 1):
            moments[1 + s, 1 + t] = stats[first + size + s * (s + 1) // 2 + t]
