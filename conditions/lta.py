"""The population of a latent transition study, and its calibration to an entropy."""

import json
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from ..kernels.jit import Floats, Ints
from ..models.lta import entropy_at
from .tables import Table

CALIBRATION_PERSONS = 50_000  # The entropy then has a standard error under .001.
MAX_VALUES = 100_000_000


class LtaPopulation(Table):
    """Normal profiles that are the same at every wave, and a Markov chain between them."""

    n: int = Field(ge=2)
    means: list[list[float]] = Field(min_length=1)  # (class, indicator)
    initial: list[float]  # (class,)
    transitions: list[list[list[float]]] = Field(default=[])  # (wave - 1, origin, target)
    sd: float | list[list[float]] = 1.0
    sd_slope: float = 0.0  # Each SD is sd - sd_slope * |mean - sd_centre|.
    sd_centre: float = 0.0
    entropy: float | None = Field(default=None, gt=0, lt=1)  # If set, the SDs are scaled to it.
    attrition: float = Field(default=0.0, ge=0, lt=1)  # share of n that leaves at each later wave

    @model_validator(mode="after")
    def _check(self) -> Self:
        classes, indicators = len(self.means), max(1, len(self.means[0]))
        _check_shape("means", self.means, (classes, indicators), "a value for each indicator")
        if isinstance(self.sd, list):
            _check_shape("sd", self.sd, (classes, indicators), "a value for each mean")
        _check_shares("initial", self.initial, classes)
        for wave, matrix in enumerate(self.transitions):
            name = f"transitions[{wave}]"
            _check_shape(name, matrix, (classes, classes), "a row and a column for each class")
            for origin, row in enumerate(matrix):
                _check_shares(f"{name}[{origin}]", row, classes)
        if self._unscaled_sds().min() <= 0:
            raise ValueError("sd, less sd_slope * |mean - sd_centre|, must be positive throughout.")
        if round(self.attrition * self.n * len(self.transitions)) >= self.n:
            raise ValueError(
                f"attrition is {self.attrition}, which leaves nobody at the last wave."
            )
        if self.n * self.waves * indicators > MAX_VALUES:
            raise ValueError(f"n is {self.n:,}, but a data set may hold {MAX_VALUES:,} values.")
        return self

    @property
    def waves(self) -> int:
        return len(self.transitions) + 1

    @cached_property
    def sds(self) -> Floats:
        """The SDs in force, (class, indicator). Once computed, they travel to the workers."""
        sds = self._unscaled_sds()
        if self.entropy is None:
            return sds
        model = json.dumps([self.means, sds.tolist(), self.initial, self.transitions])
        return sds * _scale_for(self.entropy, model)

    def draw(self, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Return the scores (person, wave, indicator), NaN after dropout, and the true classes."""
        paths = _draw_paths(self.n, self.initial, self.transitions, rng)
        means = np.array(self.means)[paths]
        y = means + self.sds[paths] * rng.standard_normal(means.shape)
        for wave in range(1, self.waves):
            # Persons are exchangeable, so the last rows are a random sample.
            y[self.n - round(self.attrition * self.n * wave) :, wave] = np.nan
        return y, paths

    def _unscaled_sds(self) -> Floats:
        return np.array(self.sd) - self.sd_slope * np.abs(np.array(self.means) - self.sd_centre)


def _draw_paths(n: int, initial: Any, transitions: Any, rng: np.random.Generator) -> Ints:
    paths = np.zeros((n, len(transitions) + 1), dtype=np.int64)
    for wave, matrix in enumerate([[initial], *transitions]):
        bounds = np.cumsum(matrix, axis=1)
        bounds /= bounds[:, -1:]
        origin = paths[:, max(0, wave - 1)]
        paths[:, wave] = (rng.random((n, 1)) >= bounds[origin]).sum(axis=1)
    return paths


@cache
def _scale_for(entropy: float, model: str) -> float:
    """Solve for the factor on the SDs at which complete data have this entropy."""
    from scipy.optimize import brentq  # Slow to import, and workers never need it.

    means, sds, initial, transitions = map(np.array, json.loads(model))
    transitions = transitions.reshape(-1, len(means), len(means))
    spread = np.ptp(means, axis=0).max()
    if spread == 0:
        raise ValueError("population.entropy needs at least two classes with different means.")
    rng = np.random.default_rng(0)  # One sample for every trial makes the curve smooth.
    paths = _draw_paths(CALIBRATION_PERSONS, initial, transitions, rng)
    centres = means[paths]
    noise = sds[paths] * rng.standard_normal(centres.shape)

    @cache
    def excess(log_scale: float) -> float:
        scale = np.exp(log_scale)
        y = centres + scale * noise
        return entropy_at(y, means, (scale * sds) ** 2, initial, transitions) - entropy

    # Entropy falls as the SDs grow, so step from a plausible scale until the target is passed.
    near = float(np.log(spread / sds.mean() / 3))
    step = 0.5 if excess(near) > 0 else -0.5
    for _ in range(12):
        if excess(near) * excess(far := near + step) <= 0:
            break
        near = far
    else:
        raise ValueError(
            f"population.entropy is {entropy}, but these means, shares and transitions "
            f"come no closer to it than {entropy + excess(near):.3f}."
        )
    # Rounded, so that a last bit that differs between processors does not reach the data.
    return float(f"{np.exp(brentq(excess, near, far, xtol=1e-3)):.4g}")


def _check_shape(name: str, rows: list[list[float]], shape: tuple[int, int], need: str) -> None:
    if len(rows) != shape[0] or any(len(row) != shape[1] for row in rows):
        raise ValueError(f"{name} must have {shape[0]} rows of {shape[1]}: {need}.")


def _check_shares(name: str, shares: list[float], classes: int) -> None:
    if len(shares) != classes or min(shares) < 0:
        raise ValueError(f"{name} is {shares}, but it must hold {classes} shares, one a class.")
    if abs(sum(shares) - 1) > 1e-6:
        hint = " Rows are the class a person leaves." if name != "initial" else ""
        raise ValueError(f"{name} sums to {sum(shares):g}, but it must sum to 1.{hint}")
