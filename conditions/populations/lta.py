"""The population of a latent transition study."""

import json
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.spatial.distance import pdist
from scipy.special import ndtri

from ...errors import InputError
from ...kernels.arrays import Floats, Ints
from ...models.lta.measurement import MAX_CATEGORIES, MAX_INDICATORS
from ...models.mixture.prior import draw_categories
from ..tables import Numbers, check_shape, check_shares, depth, width
from .base import Population
from .by_name import LtaByName
from .calibration import scale_of_sds
from .lta_truth import true_values
from .persons import tilted
from .sample import Sample

SCALES = ("entropy", "separation", "cohens_d")  # Each sets a factor on all the SDs.
OF_SCORES = {"sd", "correlation", "drift", "categories", "loadings", "skew", "kurtosis", *SCALES}
OF_SCORES |= {"levels", "limits", "floor", "ceiling"}


class LtaPopulation(Population):
    """Profiles of scores and of categorical items, and a Markov chain between them."""

    initial: list[float] = Field(min_length=1)  # (class,)
    transitions: list[list[list[float]]] = Field(default=[])  # (wave - 1, origin, target)
    means: Numbers = Field(default=[])  # ([wave,] class, indicator)
    sd: Numbers = 1.0  # or ([wave,] class, indicator)
    sd_slope: float = 0.0  # Each SD is sd - sd_slope * |mean - sd_centre|.
    sd_centre: float = 0.0
    entropy: float | None = Field(default=None, gt=0, lt=1)  # If set, the SDs are scaled to it.
    separation: float | None = Field(default=None, gt=0)  # Or to this nearest distance, in SDs.
    cohens_d: float | None = Field(default=None, gt=0)  # Or to this one for each indicator.
    indicators: int | None = Field(default=None, ge=1, le=MAX_INDICATORS)  # See `_spell_out`.
    loadings: float | list[float] = 0.0  # of each score on a stable, standard normal trait
    # On the logit of entering each class: (target,), or (origin, target).
    transition_effects: dict[str, Numbers] = Field(default={})
    correlation: Numbers = 0.0  # or ([[wave,] class,] indicator, indicator)
    drift: float = 0.0  # Every mean rises by this many SDs at each later wave.
    categories: int = Field(default=0, ge=0, le=MAX_CATEGORIES)  # to cut each score into
    items: list[Numbers] = Field(default=[])  # each ([wave,] class, category)

    @classmethod
    def written_as(cls, values: Mapping[str, Any]) -> type[Population]:
        return LtaByName if "model" in values else cls

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, given: Any) -> Any:
        """Write out binary items that have one chance a class, and repeat up to `indicators`."""
        given, count = dict(given), given.get("indicators")
        if isinstance(items := given.get("items"), list):
            given["items"] = [
                [[round(1 - p, 12), p] for p in item] if _is_chances(item) else item
                for item in items
            ]
        if type(count) is not int or not 0 < count <= MAX_INDICATORS:
            return given
        if items and given.get("means"):
            raise InputError("indicators repeats either means or items, and both are given.")
        if isinstance(items, list) and items:
            return given | {"items": (given["items"] * count)[:count]}
        return given | {
            k: _recycled(given[k], count) for k in {"means", "sd", "loadings"} & {*given}
        }

    @model_validator(mode="after")
    def _check(self) -> Self:
        classes = self.n_profiles
        if not self.n_scores and not self.items:
            raise InputError("means is missing; give means, items or both.")
        check_shares("initial", self.initial)
        for wave, matrix in enumerate(self.transitions):
            need = "a row and a column for each class"
            check_shape(name := f"transitions[{wave}]", matrix, (classes, classes), need)
            check_shares(name, matrix)
        for number, item in enumerate(self.items):
            shape = self.waves, classes, width(item)
            check_shape(name := f"items[{number}]", item, shape, "a chance for each category")
            check_shares(name, item)
        self.check_attrition(self.waves)
        indicators = self.n_scores + len(self.items)
        self.check_size(self.waves * indicators + len(self.covariates) + len(self.outcomes))
        self.check_persons(classes, self.waves, ["wave", *self.names])
        self._check_transition_effects()
        self.check_missing(classes, self.waves, indicators)
        if self.n_scores:
            self._check_scores()
        elif moot := self.model_dump(exclude_defaults=True).keys() & OF_SCORES:
            raise InputError(f"{min(moot)} acts on means, and there are none.")
        return self

    def _check_transition_effects(self) -> None:
        self.check_effects("transition_effects", self.transition_effects)
        for name, effects in self.transition_effects.items():
            if not self.transitions:
                raise InputError("transition_effects needs transitions.")
            rows = [effects] * self.n_profiles if depth(effects) == 1 else effects
            need = "a value for each class that is entered"
            check_shape(f"transition_effects.{name}", rows, (self.n_profiles,) * 2, need)

    def _check_scores(self) -> None:
        shape = self.waves, self.n_profiles, self.n_scores
        need = "a row for each share in initial, a value for each indicator"
        check_shape("means", self.means, shape, need)
        if depth(self.sd):
            check_shape("sd", self.sd, shape, "a value for each mean")
        if self._unscaled_sds().min() <= 0:
            raise InputError("sd, less sd_slope * |mean - sd_centre|, must be positive throughout.")
        scales = [name for name in SCALES if getattr(self, name)]
        if len(scales) > 1:
            raise InputError(f"{' and '.join(scales)} each scale the SDs; keep one.")
        if scales and (self.items or self._unscaled_sds().ndim > 2):
            raise InputError(
                f"{scales[0]} needs the same means and sd at every wave, and no items."
            )
        if scales and not self.entropy and not self._nearest > 0:
            raise InputError(f"{scales[0]} needs two or more classes, all with their own means.")
        if np.shape(self.loadings) not in ((), (self.n_scores,)):
            raise InputError(f"loadings must be one number, or {self.n_scores} as means has.")
        self.check_scale(self.n_scores)
        if self.categories and (self.levels or self.limits or self.floor or self.ceiling):
            raise InputError("categories cuts the scores its own way, so drop levels and limits.")
        if self.categories == 1:
            raise InputError("categories is 1, but it must be 2 or more, or 0 for no cut.")
        if depth(self.correlation):
            need = "a row and a column for each indicator"
            check_shape("correlation", self.correlation, (*shape, shape[2]), need)
        matrices = self.correlation_matrices()
        if not np.allclose(matrices, np.where(np.eye(shape[2]), 1, matrices.swapaxes(-1, -2))):
            raise InputError("correlation must be symmetric, with 1 on the diagonal.")
        normal = self.shape.before(matrices)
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
        tables = self.item_tables
        if size:
            correlations = np.broadcast_to(self.correlation_matrices(), (*shape, size, size))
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
        return width(self.means)

    @property
    def n_continuous(self) -> int:
        return 0 if self.categories else self.n_scores

    @property
    def data_options(self) -> dict[str, Any]:
        return {"categorical": self.names[self.n_continuous :]}

    @property
    def names(self) -> list[str]:
        return [f"y{j + 1}" for j in range(self.n_scores + len(self.items))]

    @property
    def _nearest(self) -> float:
        """The distance between the two nearest profiles, in their root mean squared SDs."""
        spread = np.sqrt(np.mean(self._unscaled_sds() ** 2, axis=0))
        return float(min(pdist(self.means / spread), default=0))

    @cached_property
    def sds(self) -> Floats:
        """The SDs in force, ([wave,] class, indicator). Once computed, they travel to workers."""
        sds = self._unscaled_sds()
        if distance := self.separation or (self.cohens_d or 0) * self.n_scores**0.5:
            return sds * float(f"{self._nearest / distance:.10g}")
        if self.entropy is None:
            return sds
        model = json.dumps([self.means, sds.tolist(), self.initial, self.transitions])
        return sds * scale_of_sds(self.entropy, model)

    def take_sds(self, stored: Floats) -> None:
        """Adopt the SDs that a cube holds, which spares the calibration to an entropy."""
        if self.entropy and self.n_continuous:
            vars(self)["sds"] = stored[: self.n_profiles, : self.n_scores]

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The scores' means and SDs before any cut, both (wave, class, indicator)."""
        sds = np.broadcast_to(self.sds, (self.waves, self.n_profiles, self.n_scores))
        return self.means + self.drift * np.arange(self.waves)[:, None, None] * sds, sds

    def draw(self, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Return the values (person, wave, indicator), NaN where missing, and the true classes."""
        sample = self.sample(rng)
        return sample.y, sample.classes

    def sample(self, rng: np.random.Generator) -> Sample:
        columns = self.draw_covariates(rng, self.waves)
        paths = self._draw_paths(columns, rng)
        alike, cells = self.clusters.alike(self.score_icc, rng), (np.arange(self.waves), paths)
        y = self._draw_scores(paths, alike.standard_normal((*paths.shape, self.n_scores)), rng)
        y = np.dstack([y, *(draw_categories(each[cells], alike) + 1 for each in self.item_tables)])
        self.leave(y)
        self.blank(y, paths, rng)
        columns |= self.draw_outcomes(paths, columns, rng)
        return Sample(y, paths, range(1, self.waves + 1), self.names, columns)

    def _draw_paths(self, columns: dict[str, Any], rng: np.random.Generator) -> Ints:
        paths = [self.draw_first(self.initial, columns, rng)]
        alike, persons = self.clusters.alike(self.class_icc, rng), np.arange(self.n)
        for matrix in self.transitions:
            chances = tilted(np.array([matrix]), self.transition_effects, columns)
            paths.append(draw_categories(chances[persons % len(chances), paths[-1]], alike))
        return np.column_stack(paths)

    def _draw_scores(self, paths: Ints, z: Floats, rng: np.random.Generator) -> Floats:
        cells, (means, sds) = (np.arange(self.waves), paths), self.moments
        if self.correlation:
            roots = np.linalg.cholesky(self.shape.before(self.correlation_matrices()))
            roots = np.broadcast_to(roots, (*means.shape, self.n_scores))
            for wave, k in np.ndindex(roots.shape[:2]):
                members = paths[:, wave] == k
                z[members, wave] = z[members, wave] @ roots[wave, k].T
        y = means[cells] + sds[cells] * self.shape(z)
        if self.loadings:
            y += rng.standard_normal((self.n, 1, 1)) * self.loadings
        self.record(y)
        if self.categories:
            cuts, centre, spread = self.cuts
            y[:] = np.searchsorted(cuts, (y - centre) / spread) + 1
        return y

    @property
    def item_tables(self) -> list[Floats]:
        """Each (wave, class, category)."""
        shape = self.waves, self.n_profiles
        return [np.broadcast_to(each, (*shape, width(each))) for each in self.items]

    @property
    def cuts(self) -> tuple[Floats, Floats, Floats]:
        """Normal quantiles, and the scores' means and SDs over all profiles and waves."""
        (means, sds), weights = self.moments, self._shares[..., None] / self.waves
        centre = np.sum(weights * means, axis=(0, 1))
        spread = np.sqrt(np.sum(weights * (sds**2 + (means - centre) ** 2), axis=(0, 1)))
        return ndtri(np.arange(1, self.categories) / self.categories), centre, spread

    @cached_property
    def chain(self) -> tuple[Floats, Floats]:
        """The classes' chances, (census person or 1, wave, class), and the mean transitions."""
        x = self.census if self.class_effects or self.transition_effects else {}
        chances, means = [tilted(np.array([self.initial]), self.class_effects, x)], []
        for matrix in self.transitions:
            flows = chances[-1][..., None] * tilted(np.array([matrix]), self.transition_effects, x)
            chances.append(flows.sum(axis=1))
            total = flows.sum(axis=0)
            origins = total.sum(axis=1, keepdims=True)
            moved = (origins > 0) & bool(self.transition_effects)
            means.append(np.divide(total, origins, out=np.array(matrix, float), where=moved))
        shape = -1, self.n_profiles, self.n_profiles
        return np.stack(np.broadcast_arrays(*chances), axis=1), np.reshape(means, shape)

    def true_values(self, options: Mapping[str, Any]) -> dict[str, float]:
        return true_values(self, options)

    def correlation_matrices(self) -> Floats:
        if depth(self.correlation):
            return np.array(self.correlation)
        return np.where(np.eye(self.n_scores), 1.0, self.correlation)

    def _unscaled_sds(self) -> Floats:
        return np.array(self.sd) - self.sd_slope * np.abs(np.array(self.means) - self.sd_centre)


def _recycled(table: Any, count: int) -> Any:
    """Repeat the entries of the innermost lists until each has so many."""
    if depth(table) > 1:
        return [_recycled(inner, count) for inner in table]
    return (table * count)[:count] if depth(table) else table


def _is_chances(item: Any) -> bool:
    return depth(item) == 1 and all(type(each) in (int, float) for each in item)
