"""The population of a latent transition study, and its calibration to an entropy."""

import json
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import ndtri

from ...errors import InputError
from ...kernels.arrays import Floats, Ints
from ...models.lta.estimator import entropy_at
from ...models.lta.measurement import MAX_CATEGORIES
from ...models.mixture.model import draw_categories
from ..tables import Numbers, depth
from .base import Population

CALIBRATION_PERSONS = 50_000  # The entropy then has a standard error under .001.
OF_SCORES = {"sd", "entropy", "correlation", "drift", "categories", "skew", "levels", "limits"}


class LtaPopulation(Population):
    """Profiles of scores and of categorical items, and a Markov chain between them."""

    initial: list[float] = Field(min_length=1)  # (class,)
    transitions: list[list[list[float]]] = Field(default=[])  # (wave - 1, origin, target)
    means: Numbers = Field(default=[])  # ([wave,] class, indicator)
    sd: Numbers = 1.0  # or ([wave,] class, indicator)
    sd_slope: float = 0.0  # Each SD is sd - sd_slope * |mean - sd_centre|.
    sd_centre: float = 0.0
    entropy: float | None = Field(default=None, gt=0, lt=1)  # If set, the SDs are scaled to it.
    correlation: Numbers = 0.0  # or ([[wave,] class,] indicator, indicator)
    drift: float = 0.0  # Every mean rises by this many SDs at each later wave.
    categories: int = Field(default=0, ge=0, le=MAX_CATEGORIES)  # to cut each score into
    items: list[Numbers] = Field(default=[])  # each ([wave,] class, category)

    @model_validator(mode="after")
    def _check(self) -> Self:
        classes = self.n_profiles
        if not self.n_scores and not self.items:
            raise InputError("means is missing; give means, items or both.")
        _check_shares("initial", self.initial)
        for wave, matrix in enumerate(self.transitions):
            need = "a row and a column for each class"
            _check_shape(name := f"transitions[{wave}]", matrix, (classes, classes), need)
            _check_shares(name, matrix)
        for number, item in enumerate(self.items):
            shape = self.waves, classes, _width(item)
            _check_shape(name := f"items[{number}]", item, shape, "a chance for each category")
            _check_shares(name, item)
        if round(self.attrition * self.n * len(self.transitions)) >= self.n:
            raise InputError(
                f"attrition is {self.attrition}, which leaves nobody at the last wave."
            )
        indicators = self.n_scores + len(self.items)
        self.check_size(self.waves * indicators)
        self.check_missing(classes, self.waves, indicators)
        if self.n_scores:
            self._check_scores()
        elif moot := self.model_dump(exclude_defaults=True).keys() & OF_SCORES:
            raise InputError(f"{min(moot)} acts on means, and there are none.")
        return self

    def _check_scores(self) -> None:
        shape = self.waves, self.n_profiles, self.n_scores
        need = "a row for each share in initial, a value for each indicator"
        _check_shape("means", self.means, shape, need)
        if depth(self.sd):
            _check_shape("sd", self.sd, shape, "a value for each mean")
        if self._unscaled_sds().min() <= 0:
            raise InputError("sd, less sd_slope * |mean - sd_centre|, must be positive throughout.")
        if self.entropy and (self.items or self._unscaled_sds().ndim > 2):
            raise InputError("entropy needs the same means and sd at every wave, and no items.")
        self.check_scale(self.n_scores)
        if self.categories and (self.levels or self.limits):
            raise InputError("categories cuts the scores its own way, so drop levels and limits.")
        if self.categories == 1:
            raise InputError("categories is 1, but it must be 2 or more, or 0 for no cut.")
        if depth(self.correlation):
            need = "a row and a column for each indicator"
            _check_shape("correlation", self.correlation, (*shape, shape[2]), need)
        matrices = self._correlations()
        if not np.allclose(matrices, np.where(np.eye(shape[2]), 1, matrices.swapaxes(-1, -2))):
            raise InputError("correlation must be symmetric, with 1 on the diagonal.")
        normal = self.before_skewing(matrices)
        if not np.isfinite(normal).all() or np.linalg.eigvalsh(normal).min() <= 0:
            skew = f" with a skew of {self.skew:g}" if self.skew else ""
            raise InputError(f"correlation is not possible{skew}: it is not positive definite.")

    @property
    def n_profiles(self) -> int:
        return len(self.initial)

    @property
    def true_classes(self) -> int:
        return self.count_classes(self.waves)

    def count_classes(self, waves: int) -> int:
        """Count the profiles that somebody is in over the first waves; identical ones are one."""
        shape, size = (self.waves, self.n_profiles), self.n_scores
        tables = [np.broadcast_to(each, (*shape, _width(each))) for each in self.items]
        if size:
            correlations = np.broadcast_to(self._correlations(), (*shape, size, size))
            scores = (
                np.broadcast_to(each, (*shape, size)) for each in (self.means, self._unscaled_sds())
            )
            tables += [*scores, correlations.reshape(*shape, -1)]
        profiles = np.dstack(tables)[:waves].swapaxes(0, 1).reshape(self.n_profiles, -1)
        return len(np.unique(profiles[self._shares[:waves].any(axis=0)], axis=0))

    @cached_property
    def _shares(self) -> Floats:
        """(wave, class)."""
        return np.array([*accumulate(self.transitions, np.dot, initial=self.initial)])

    @property
    def waves(self) -> int:
        return len(self.transitions) + 1

    @property
    def n_scores(self) -> int:
        """The indicators that `means` describes. The items follow them."""
        return _width(self.means)

    @property
    def n_continuous(self) -> int:
        return 0 if self.categories else self.n_scores

    @cached_property
    def sds(self) -> Floats:
        """The SDs in force, ([wave,] class, indicator). Once computed, they travel to workers."""
        sds = self._unscaled_sds()
        if self.entropy is None:
            return sds
        model = json.dumps([self.means, sds.tolist(), self.initial, self.transitions])
        return sds * _scale_for(self.entropy, model)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The scores' means and SDs before any cut, both (wave, class, indicator)."""
        sds = np.broadcast_to(self.sds, (self.waves, self.n_profiles, self.n_scores))
        return self.means + self.drift * np.arange(self.waves)[:, None, None] * sds, sds

    def draw(self, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Return the values (person, wave, indicator), NaN where missing, and the true classes."""
        paths = _draw_paths(self.n, self.initial, self.transitions, rng)
        cells, (means, sds) = (np.arange(self.waves), paths), self.moments
        z = rng.standard_normal((*paths.shape, self.n_scores))
        if self.correlation:
            roots = np.linalg.cholesky(self.before_skewing(self._correlations()))
            roots = np.broadcast_to(roots, (*means.shape, self.n_scores))
            for wave, k in np.ndindex(roots.shape[:2]):
                members = paths[:, wave] == k
                z[members, wave] = z[members, wave] @ roots[wave, k].T
        y = means[cells] + sds[cells] * self.skewed(z)
        self.record(y)
        if self.categories:
            y[:] = np.searchsorted(*self._cuts(y)) + 1
        items = [np.broadcast_to(each, (*means.shape[:2], _width(each))) for each in self.items]
        y = np.dstack([y, *(draw_categories(each[cells], rng) + 1 for each in items)])
        for wave in range(1, self.waves):
            # Persons are exchangeable, so the last rows are a random sample.
            y[self.n - round(self.attrition * self.n * wave) :, wave] = np.nan
        self.blank(y, paths, rng)
        return y, paths

    def _cuts(self, y: Floats) -> tuple[Floats, Floats]:
        """Return normal quantiles, and the scores standardised over all profiles and waves."""
        (means, sds), weights = self.moments, self._shares[..., None] / self.waves
        centre = np.sum(weights * means, axis=(0, 1))
        spread = np.sqrt(np.sum(weights * (sds**2 + (means - centre) ** 2), axis=(0, 1)))
        return ndtri(np.arange(1, self.categories) / self.categories), (y - centre) / spread

    def _correlations(self) -> Floats:
        if depth(self.correlation):
            return np.array(self.correlation)
        return np.where(np.eye(self.n_scores), 1.0, self.correlation)

    def _unscaled_sds(self) -> Floats:
        return np.array(self.sd) - self.sd_slope * np.abs(np.array(self.means) - self.sd_centre)


def _draw_paths(n: int, initial: Any, transitions: Any, rng: np.random.Generator) -> Ints:
    paths = np.zeros((n, len(transitions) + 1), dtype=np.int64)
    for wave, matrix in enumerate([[initial], *transitions]):
        # Shares sum to 1 only as closely as they were typed.
        chances = matrix / np.sum(matrix, axis=1, keepdims=True)
        paths[:, wave] = draw_categories(chances[paths[:, max(0, wave - 1)]], rng)
    return paths


@cache
def _scale_for(entropy: float, model: str) -> float:
    """Solve for the factor on the SDs at which complete data have this entropy."""
    from scipy.optimize import brentq  # Slow to import, and workers never need it.

    means, sds, initial, transitions = map(np.array, json.loads(model))
    transitions = transitions.reshape(-1, len(means), len(means))
    spread = np.ptp(means, axis=0).max()
    if spread == 0:
        raise InputError("population.entropy needs at least two classes with different means.")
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
        raise InputError(
            f"population.entropy is {entropy}, but these means, shares and transitions "
            f"come no closer to it than {entropy + excess(near):.3f}."
        )
    # Rounded, so that a last bit that differs between processors does not reach the data.
    return float(f"{np.exp(brentq(excess, near, far, xtol=1e-3)):.4g}")


def _width(table: Any) -> int:
    """Return the length of the first row of numbers."""
    return _width(table[0]) if depth(table) > 1 else np.size(table)


def _check_shape(name: str, table: Any, shape: tuple[int, ...], need: str) -> None:
    """Check rows of numbers, which may stand once for each entry of the leading axes."""
    if 2 < depth(table) <= len(shape):
        if len(table) != (count := shape[-depth(table)]):
            each = "wave" if depth(table) == len(shape) else "class"
            raise InputError(f"{name} has {len(table)} tables, but needs {count}, one a {each}.")
        for place, inner in enumerate(table):
            _check_shape(f"{name}[{place}]", inner, shape[1 - depth(table) :], need)
    elif depth(table) != 2 or [len(row) for row in table] != [shape[-1]] * shape[-2]:
        raise InputError(f"{name} must have {shape[-2]} rows of {shape[-1]}: {need}.")


def _check_shares(name: str, shares: Any) -> None:
    if depth(shares) > 1:
        for place, inner in enumerate(shares):
            _check_shares(f"{name}[{place}]", inner)
    elif min(shares, default=0) < 0:
        raise InputError(f"{name} is {shares}, but a share cannot be negative.")
    elif abs(sum(shares) - 1) > 1e-6:
        hint = " Rows are the class a person leaves." if name.startswith("transitions") else ""
        raise InputError(f"{name} sums to {sum(shares):g}, but it must sum to 1.{hint}")
