"""A polynomial growth model and its data, in the working units that the kernels need.

Outcomes lose their mean curve and their scale, and powers of time become orthonormal
polynomials. The model is the same, but no fit then depends on the user's units or origins.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from math import comb, log
from typing import Any

import numpy as np

from ...errors import FitError, InputError, LimitError, check_choice, check_count
from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.growth import core as growth
from ...kernels.growth.scores import casewise_scores
from ...kernels.simd.lanes import LANES, aligned_zeros
from ...panels.panel import Panel
from ...panels.times import FEWER_WAVES, elapsed, given_dates, time_scores

FACTORS = ("intercept", "slope", "quadratic", "cubic", "quartic", "quintic")
RESIDUALS = ("wave", "equal")
MAX_WAVES = 100
MAX_MOMENTS = 10**8  # patterns of missing values x (1 + waves) squared; 800 MB


def score_width(n: int) -> int:
    """Return whole tiles of LANES, enough for one to start at any of `n` persons."""
    return n + -n % LANES + LANES


def parameter_names(degree: int, residuals: str, waves: Iterable[Any]) -> list[str]:
    factors = FACTORS[: degree + 1]
    return [
        *(f"{kind}({factor})" for kind in ("mean", "var") for factor in factors),
        *(f"cov({a}, {b})" for a, b in combinations(factors, 2)),
        *([f"residual({wave})" for wave in waves] if residuals == "wave" else ["residual"]),
    ]


@dataclass(frozen=True, eq=False)
class Curve:
    """The model, and the linear map from its working parameters to the reported ones."""

    waves: list[Any]
    times: Floats
    residuals: str
    model: growth.Model
    basis: Floats  # (power of time, factor): the coefficients of each working loading
    origin: Floats  # (factor,): the mean curve that was subtracted, in the outcome's units
    scale: float
    unit: str = ""  # of time, where the waves were dates

    @property
    def when(self) -> str:
        """The time scores in words, with their unit."""
        return f"{', '.join(f'{time:.6g}' for time in self.times)} {self.unit}".rstrip()

    @property
    def degree(self) -> int:
        return len(self.basis) - 1

    @property
    def n_parameters(self) -> int:
        return int(self.model.slots[0, -1]) + 1

    @property
    def factor_pairs(self) -> Ints:
        return self.model.pairs[: -len(self.times)]

    @cached_property
    def counts(self) -> Floats:
        """(pattern,): the number of waves observed."""
        return self.model.observed.sum(axis=1, dtype=float)

    @cached_property
    def names(self) -> list[str]:
        return parameter_names(self.degree, self.residuals, self.waves)

    @cached_property
    def jacobian(self) -> Floats:
        """(reported, working): the map is linear, so this holds at any estimates."""
        return self._map(self.basis, self.scale)

    @cached_property
    def inverse_jacobian(self) -> Floats:
        powers = np.vander(self.times, self.degree + 1, increasing=True)
        return self._map(np.triu(self.model.loadings.T @ powers), 1 / self.scale)

    def _map(self, basis: Floats, scale: float) -> Floats:
        a, b = self.factor_pairs.T
        low, high = len(basis), len(basis) + len(a)
        out = np.eye(self.n_parameters)
        out[:low, :low] = basis / scale
        out[low:high, low:high] = basis[a][:, a] * basis[b][:, b]
        out[low:high, low:high] += basis[a][:, b] * basis[b][:, a] * (a != b)
        return out * scale**2

    def reported(self, theta: Floats) -> Floats:
        """Return the parameters in the user's units, in the order of `names`."""
        estimates = theta @ self.jacobian.T
        estimates[..., : len(self.origin)] += self.basis @ self.origin
        return estimates

    def factor_covariance(self, theta: Floats) -> Floats:
        """Arrange the factors' variances and covariances, working or reported, as a matrix."""
        a, b = self.factor_pairs.T
        out = np.empty_like(self.basis)
        out[a, b] = out[b, a] = theta[len(out) : len(out) + len(a)]
        return out

    def implied(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the outcomes' mean and covariance, in working units."""
        loadings, residuals = self.model.loadings, theta[self.model.slots[0, -len(self.times) :]]
        covariance = loadings @ self.factor_covariance(theta) @ loadings.T + np.diag(residuals)
        return loadings @ theta[: self.degree + 1], covariance

    def trajectory(self, theta: Floats, times: Any = None) -> Floats:
        """Return the mean curve in the user's units, at the waves or at other time scores."""
        means = self.model.loadings @ (self.origin + self.scale * theta[: self.degree + 1])
        if times is None:
            return means
        return np.polynomial.Polynomial.fit(self.times, means, self.degree)(np.asarray(times))

    def improper(self, theta: Floats) -> list[str]:
        """Say what makes a solution improper; the list is empty for a proper one."""
        faults = [
            f"{name} is negative"
            for name, value in zip(self.names, self.reported(theta), strict=True)
            if value < 0 and name.startswith(("var", "residual"))
        ]
        named = any(fault.startswith("var") for fault in faults)
        if not named and np.linalg.eigvalsh(self.factor_covariance(theta))[0] < -growth.FLOOR:
            faults.append("the factors' covariance matrix is not positive semi-definite")
        return faults


@dataclass(frozen=True, eq=False)
class Sample:
    """Persons sorted by pattern of missing values, so that kernels run along each pattern."""

    curve: Curve
    y: Floats  # (wave, person), in working units; 0 where missing
    starts: Ints  # (pattern + 1,): where each pattern begins
    rows: Ints  # (person,): each one's row in the panel

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, persons: Ints) -> "Sample":
        """Keep the persons at these ascending positions."""
        starts = persons.searchsorted(self.starts)
        return Sample(self.curve, self.y.take(persons, 1), starts, self.rows.take(persons))

    @cached_property
    def moments(self) -> Floats:
        """The kernels' moments of everyone, as one group."""
        side = len(self.y) + 1
        out = np.zeros((1, len(self.starts) - 1, side, side))
        growth.pattern_moments(self.y, self.starts, out[0])
        return out

    @cached_property
    def loglik_shift(self) -> float:
        """What to add to a log-likelihood in working units to have it in the user's."""
        values = self.moments[0, :, 0, 0] @ self.curve.counts
        return -float(values) * log(self.curve.scale)

    def fit(self, work: growth.Work, start: Floats | None = None) -> tuple[Floats, float]:
        """Return the working estimates and the log-likelihood in the user's units."""
        theta = np.zeros(self.curve.n_parameters) if start is None else start.copy()
        loglik = growth.maximise(self.curve.model, self.moments, theta, 1e-12, work)
        if np.isnan(loglik):
            raise FitError(
                f"The growth model has no maximum for these {len(self):,} persons: the outcomes' "
                "covariance collapses. There may be too few persons, or a wave may be constant or "
                "an exact function of others.",
                "Try a lower $degree or $residuals.",
                degree=...,
                residuals="equal",
            )
        return theta, loglik + self.loglik_shift

    def scores(self, theta: Floats, work: growth.Work, memory: Floats | None = None) -> Floats:
        """Return (working parameter, person) gradients, in `memory` if that is given.

        Columns of zeros follow the persons, to make `score_width(len(self))`.
        """
        size = len(theta) * score_width(len(self))
        room = aligned_zeros((2 * len(self.y) + len(self.curve.basis), LANES), float)
        out = (np.empty(size) if memory is None else memory[:size]).reshape(len(theta), -1)
        casewise_scores(self.curve.model, theta, self.y, self.starts, work, room, out)
        out[:, len(self) :] = 0.0
        return out

    def information(self, theta: Floats, observed: bool) -> Floats:
        work = growth.workspace(self.curve.model)
        growth.evaluate(self.curve.model, self.moments, theta, observed, work)
        return work.information


def prepare(panel: Panel, times: Any, degree: int, residuals: str, random: bool = True) -> Sample:
    """Check that the waves identify the model, and put both into working units.

    Without `random` coefficients the factors have no variances to identify.
    """
    check_count("degree", degree, 0, len(FACTORS) - 1)
    check_choice("residuals", residuals, RESIDUALS)
    _check_shape(panel, degree, random)
    times, unit = _time_scores(panel, times, degree)
    y = np.array(panel.values[:, :, 0].T, order="C")
    missing = np.isnan(y)
    observed, starts, rows = _patterns(missing)
    counts = (starts[1:] - starts[:-1]) @ observed
    if not counts.all():
        raise InputError(f"Wave {panel.waves[counts.argmin()]} has no values; leave it out.")
    loadings, basis = _orthonormal(tuple(times), degree)
    if len(observed) > 1:
        y[missing] = 0.0
    origin = loadings.T @ (y.sum(axis=1) / counts)
    y -= (loadings @ origin)[:, None]
    if len(observed) > 1:
        y[missing] = 0.0
        y = y.take(rows, 1)
    scale = float(np.sqrt(np.vdot(y, y) / counts.sum()))
    if not 1e-14 * np.abs(origin).max() < scale < 1e150:
        raise InputError("The outcome does not vary between persons, or is too large to square.")
    y /= scale
    model = _model(loadings, observed, residuals)
    curve = Curve(panel.waves.tolist(), times, residuals, model, basis, origin, scale, unit)
    sample = Sample(curve, y, starts, rows)
    if random and not model.closed:
        _check_identified(sample)
    return sample


def _check_shape(panel: Panel, degree: int, random: bool) -> None:
    persons, waves, indicators = panel.values.shape
    if indicators > 1:
        raise InputError(
            f"A growth model has one outcome, but the data have {indicators} indicators.",
            f"Choose one, as in y.sel(indicator={panel.indicators.tolist()[0]!r}).",
        )
    if (name := panel.indicators.tolist()[0]) in panel.nominal:
        raise InputError(
            f"The answers in {name!r} are words, whose order is not known.",
            "List them from lowest to highest, as in $categories.",
            categories=panel.categories[name],
        )
    if waves > MAX_WAVES:
        remedy = FEWER_WAVES
        if not panel.labelled and persons < waves:
            remedy = f"Check that rows are persons and columns waves. {remedy}"
        raise LimitError(f"The data have {waves:,} waves, and the limit is {MAX_WAVES}.", remedy)
    if random and waves < degree + 2:
        raise InputError(
            f"A curve of degree {degree} is not identified by {waves} wave(s): it takes "
            f"{degree + 2} to tell residual variance from the variances of the growth factors."
        )


def _time_scores(panel: Panel, times: Any, degree: int) -> tuple[Floats, str]:
    unit = ""
    if times is None and degree == 0:  # A level does not depend on time.
        with suppress(InputError):
            return time_scores(panel)
        times = range(len(panel.waves))
    elif times is None or isinstance(times, str):
        times, unit = time_scores(panel, times)
    elif (dates := given_dates(times)) is not None:
        times, unit = elapsed(dates, "days"), "days"
    try:
        scores = np.array(times, dtype=float)
    except (TypeError, ValueError):
        scores = np.array(np.nan)
    if scores.shape != panel.waves.shape or not np.isfinite(scores).all():
        raise InputError(
            f"times is {times!r:.80}.",
            f"It must be one number for each of the {len(panel.waves)} waves.",
            option="times",
        )
    if len(set(scores)) <= degree:
        raise InputError(
            f"A curve of degree {degree} is not identified by {len(set(scores))} distinct "
            f"time score(s); it takes {degree + 1}."
        )
    return scores, unit


def _patterns(missing: Bools) -> tuple[Bools, Ints, Ints]:
    """Return each pattern's observed waves, where it starts, and the order that sorts by it."""
    waves, n = missing.shape
    if not missing.any():
        return np.ones((1, waves), dtype=bool), np.array([0, n]), np.arange(n)
    keys = np.packbits(missing, axis=0)
    rows = np.lexsort(keys)
    starts = np.flatnonzero(np.r_[True, np.diff(keys[:, rows]).any(axis=0), True])
    if (len(starts) - 1) * (waves + 1) ** 2 > MAX_MOMENTS:
        raise LimitError(
            f"The data have {len(starts) - 1:,} patterns of missing values; with {waves} waves "
            f"the limit is {MAX_MOMENTS // (waves + 1) ** 2:,}."
        )
    return np.ascontiguousarray(~missing[:, rows[starts[:-1]]].T), starts, rows


@lru_cache(64)  # A study asks for the same ones in every replication.
def _orthonormal(scores: tuple[float, ...], degree: int) -> tuple[Floats, Floats]:
    """Return orthonormal polynomials at time scores, and their coefficients on powers of time."""
    times = np.array(scores)
    centre, span = float(times.mean()), float(np.ptp(times)) or 1.0
    loadings, triangle = np.linalg.qr(np.vander((times - centre) / span, degree + 1, True))
    powers = range(degree + 1)
    binomial = [[comb(j, i) * (-centre) ** abs(j - i) / span**j for j in powers] for i in powers]
    return np.ascontiguousarray(loadings), binomial @ np.linalg.inv(triangle)


def _model(loadings: Floats, observed: Bools, residuals: str) -> growth.Model:
    waves, factors = loadings.shape
    diagonal = [(a, a) for a in range(factors + waves)]
    pairs = np.array([*diagonal[:factors], *combinations(range(factors), 2), *diagonal[factors:]])
    slots = np.arange(factors + len(pairs))
    if residuals == "equal":
        slots[-waves:] = slots[-waves]
    closed = residuals == "equal" and len(observed) == 1
    return growth.Model(loadings, observed, pairs, slots[None], closed)


def _check_identified(sample: Sample) -> None:
    """The model is linear in its parameters, so the information has one rank everywhere."""
    curve = sample.curve
    theta = np.zeros(curve.n_parameters)
    theta[curve.model.slots[0, -len(curve.times) :]] = 1.0
    values = np.linalg.eigvalsh(sample.information(theta, observed=False))
    if values[0] < 1e-12 * values[-1]:
        raise InputError(
            f"A curve of degree {curve.degree} with these residuals is not identified: too few "
            "distinct waves are observed together in the same persons.",
            "Try a lower $degree" + (" or $residuals." if curve.residuals == "wave" else "."),
            degree=...,
            residuals="equal",
        )
