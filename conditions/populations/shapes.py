"""Transforms that give standard normal draws another shape, with mean 0 and SD 1."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...kernels.arrays import Floats


class Lognormal(NamedTuple):
    skew: float

    def __call__(self, z: Floats) -> Floats:
        if not self.skew:
            return z
        variance = np.log1p(self._variation**2)
        return np.expm1(np.sign(self.skew) * np.sqrt(variance) * z - variance / 2) / self._variation

    def before(self, correlation: Any) -> Any:
        """Return the normal draws' correlation that becomes this one; NaN if none does."""
        if not self.skew:
            return correlation
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log1p(correlation * self._variation**2) / np.log1p(self._variation**2)

    @property
    def _variation(self) -> float:
        """The coefficient of variation c, which solves c^3 + 3c = skew."""
        return float(2 * np.sinh(np.arcsinh(self.skew / 2) / 3))


class Cubic(NamedTuple):
    """Fleishman's polynomial, with Vale and Maurelli's correlations."""

    b: float
    c: float
    d: float

    def __call__(self, z: Floats) -> Floats:
        return -self.c + z * (self.b + z * (self.c + z * self.d))

    def before(self, correlation: Any) -> Any:
        """Return the normal draws' correlation that becomes this one; NaN if none does."""
        b, c, d = self
        r = np.linspace(-1, 1, 4001)
        after = r * (b + 3 * d) ** 2 + 2 * c**2 * r**2 + 6 * d**2 * r**3
        rising = slice(after.argmin(), None)
        return np.interp(correlation, after[rising] / after[-1], r[rising], left=np.nan)


@cache
def cubic(skew: float, kurtosis: float) -> Cubic:
    """Solve for the polynomial that has this skewness and excess kurtosis."""
    from scipy.optimize import root  # Slow to import.

    z, weights = np.polynomial.hermite_e.hermegauss(8)  # exact for the twelfth power

    def misses(coefficients: Floats) -> Floats:
        moments = Cubic(*coefficients)(z) ** np.array([[2], [3], [4]]) @ weights / weights.sum()
        return moments - [1, skew, 3 + kurtosis]

    found = root(misses, [1.0, 0.0, 0.0], method="lm").x
    if np.abs(misses(found)).max() > 1e-8:
        raise InputError(
            f"No distribution of Fleishman's has a skew of {skew:g} and a kurtosis of "
            f"{kurtosis:g}; the kurtosis must be at least about {1.65 * skew**2 - 1.15:.1f}."
        )
    return Cubic(*found.round(8))  # A last bit differs between processors.
