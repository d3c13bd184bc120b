"""The shape of growth: the factors, and their loadings as a function of time.

The kernels get orthonormal combinations of the loadings. The model is the same, but no fit then
depends on the unit or the origin of time.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import comb
from typing import Any, Self

import numpy as np

from ...errors import InputError, check_count
from ...kernels.arrays import Floats
from ..options import GrowthOptions

FACTORS = ("intercept", "slope", "quadratic", "cubic", "quartic", "quintic")
MAX_KNOTS = 10


@dataclass(frozen=True)
class Basis:
    degree: int = 1
    knots: tuple[float, ...] = ()
    latent: bool = False  # The slope's loadings are parameters.
    # `scaled_to` sets the rest.
    centre: float = 0.0
    span: float = 1.0
    rotation: Any = None  # (factor, factor), upper triangular

    @classmethod
    def of(cls, options: GrowthOptions) -> Self:
        knots, latent = _knots(options.knots), options.basis == "latent"
        if knots and latent:
            raise InputError("A curve has $knots or $basis, not both.", knots=..., basis="latent")
        if (knots or latent) and options.degree != 1:
            own = "straight pieces" if knots else "a latent basis"
            raise InputError(f"A curve of {own} cannot have $degree.", degree=options.degree)
        return cls(options.degree, knots, latent)

    @cached_property
    def factors(self) -> list[str]:
        if self.knots:
            return [FACTORS[0], *(f"slope{i + 1}" for i in range(len(self.knots) + 1))]
        return list(FACTORS[: self.degree + 1])

    def __str__(self) -> str:
        if self.knots:
            return f"straight pieces that join at {', '.join(f'{k:g}' for k in self.knots)}"
        return "a latent basis" if self.latent else f"degree {self.degree}"

    def scaled_to(self, times: Floats, waves: int) -> Self:
        """Return the basis whose loadings are orthonormal over so many of these times."""
        if len(times) == waves:
            return _scaled_to_waves(self, tuple(times))
        return self._scaled(times, waves)

    def _scaled(self, times: Floats, waves: int) -> Self:
        size, distinct = len(self.factors), len(np.unique(times))
        if distinct < size:
            raise InputError(
                f"A curve of {self} is not identified by {distinct} distinct time score(s); it "
                f"takes {size}."
            )
        if self.latent:
            return replace(self, rotation=np.eye(2))
        for knot in self.knots:
            if not times.min() < knot < times.max():
                raise InputError(
                    f"The knot at {knot:g} does not lie between the first time, {times.min():g}, "
                    f"and the last, {times.max():g}.",
                    option="knots",
                )
        basis = replace(self, centre=float(times.mean()), span=float(np.ptp(times)) or 1.0)
        triangle: Any = np.linalg.qr(basis._centred(times), mode="r") * np.sqrt(waves / len(times))
        if self.knots and abs(np.diag(triangle)).min() < 1e-9:
            cause = "The knots lie so close together that the times cannot tell the slopes apart."
            raise InputError(cause, option="knots")
        return replace(basis, rotation=np.linalg.inv(triangle))

    def loadings(self, times: Floats) -> Floats:
        """Return the working loadings, (..., factor). A latent basis takes its own as times."""
        return self._centred(times) @ self.rotation

    @cached_property
    def transform(self) -> Floats:
        """(factor, factor): from working factors to the user's."""
        powers = range(len(self.factors))
        if self.knots:
            shift = np.eye(len(powers)) / self.span
            shift[0] = [1, *-self._pieces(np.array(self.centre)) / self.span]
            return shift @ self.rotation
        centre, span = self.centre, self.span
        rows = [[comb(j, i) * (-centre) ** abs(j - i) / span**j for j in powers] for i in powers]
        return rows @ self.rotation

    def _centred(self, times: Floats) -> Floats:
        if not self.knots:
            return ((times - self.centre) / self.span)[..., None] ** np.arange(self.degree + 1)
        slopes = (self._pieces(times) - self._pieces(np.array(self.centre))) / self.span
        return np.concatenate([np.ones_like(times)[..., None], slopes], axis=-1)

    def _pieces(self, times: Floats) -> Floats:
        """Return (..., piece): the time spent in each; in the first, since time 0."""
        ends = np.r_[-np.inf, self.knots], np.r_[self.knots, np.inf]
        return np.clip(times[..., None], *ends) - np.r_[0, self.knots]


@lru_cache(64)  # A study asks for the same one in every replication.
def _scaled_to_waves(basis: Any, times: tuple[float, ...]) -> Any:
    return basis._scaled(np.array(times), len(times))


def _knots(knots: Any) -> tuple[float, ...]:
    if knots is None:
        return ()
    try:
        values = np.atleast_1d(np.array(knots, dtype=float))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim > 1 or not np.isfinite(values).all() or len(set(values)) < len(values):
        remedy = "Give the different times at which the pieces join, as in [3.5]."
        raise InputError(f"knots is {knots!r:.60}.", remedy, option="knots")
    check_count("The number of knots", len(values), 0, MAX_KNOTS)
    return tuple(sorted(values.tolist()))
