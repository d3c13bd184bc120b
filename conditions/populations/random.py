"""A random population: each replication draws a setting from ranges, and its classes from that."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, create_model, model_validator
from scipy.spatial.distance import pdist

from ...errors import InputError
from ...kernels.arrays import Floats
from ...models.options import MAX_CLASSES
from ..tables import Table, validate
from .growth import GrowthPopulation
from .lta import LtaPopulation
from .persons import Icc
from .ranges import Among, Drawn, Range

LIKERT = (1.0, 5.0)
LIKERT_SD = 1.0  # of the scores before they are rounded, over all classes
LAYOUTS = 10  # The classes' means are the most even of up to so many random layouts.


class Setting(Table):
    """What one replication's population is like, and the model that suits it."""

    model: Literal["lta", "gmm"] = "lta"
    n: int = Field(default=300, ge=1, le=1_000_000)
    profiles: int = Field(default=3, ge=1, le=MAX_CLASSES - 2)  # the true number of classes
    waves: int = Field(default=1, ge=1, le=5000)
    indicators: int = Field(default=4, ge=1, le=40)
    separation: float = Field(default=2.5, gt=0)  # between the nearest classes at a wave, in SDs
    evenness: float = Field(default=4.0, gt=0)  # of the shares: a Dirichlet's concentration
    smallest: float = Field(default=0.05, ge=0, le=1)  # share, at the least
    stay: float = Field(default=0.7, ge=0, le=1)  # the chance of keeping one's class outright
    variances: Literal["class", "equal", "wave"] = "class"
    spread: float = Field(default=0.0, ge=0, le=2)  # the SD of the log SDs, where those may differ
    covariances: bool = False  # The model has covariances, or growth factors that vary.
    transitions: Literal["free", "stationary"] = "free"
    items: int = Field(default=0, ge=0, le=20)  # Scores are means of so many items from 1 to 5.
    shift: float = 0.0  # of their mean from 3, which makes a floor or a ceiling
    categories: int = Field(default=0, ge=0, le=20)  # Scores are cut, and fitted as categorical.
    skew: float = Field(default=0.0, ge=-20, le=20)
    correlation: float = Field(default=0.0, ge=0, lt=0.9)
    missing: float = Field(default=0.0, ge=0, lt=1)  # the share of values, at random
    dropout: float = Field(default=0.0, ge=0, lt=1)  # the chance of leaving before each later wave
    cluster_size: int = Field(default=1, ge=1)
    class_icc: Icc = 0.0
    score_icc: Icc = 0.0
    trait: float = Field(default=0.0, ge=0)  # an LTA's loadings on a stable trait, in SDs

    @property
    def options(self) -> dict[str, Any]:
        """The options of the estimator whose model holds, apart from skew and correlation."""
        if self.model == "gmm":
            varying = "class" if self.variances == "class" else "equal"
            return {
                "residuals": "wave" if self.variances == "wave" else "equal",
                "factor_covariance": varying if self.covariances else "none",
            }
        options = self.model_dump(include={"variances", "covariances", "transitions"})
        return options | {"categorical": self.categories > 0}

    def draw(self, rng: np.random.Generator) -> Floats:
        """Draw the classes, and then (person, wave, indicator) values from them."""
        least = min(self.smallest, 1 / self.profiles)
        shares = rng.dirichlet([self.evenness] * self.profiles)
        shares = least + (1 - least * self.profiles) * shares
        if self.model == "gmm":
            y = self._curves(shares, rng).draw(rng).y[: self.n, :, None]
        else:
            y = self._profiles(shares, rng).draw(rng)[0][: self.n]
        if self.items:
            y = (
                np.mean(LIKERT)
                + self.shift
                + LIKERT_SD * (y - np.nanmean(y, (0, 1))) / np.nanstd(y, (0, 1))
            )
            y = np.clip(np.round(y * self.items) / self.items, *LIKERT)
        y[rng.random(y.shape) < self.missing] = np.nan
        return y

    def _profiles(self, shares: Floats, rng: np.random.Generator) -> LtaPopulation:
        k, size = self.profiles, self.indicators
        shape = {"class": (k, size), "equal": (1, size), "wave": (self.waves, 1, size)}
        sds = np.exp(self.spread * rng.standard_normal(shape[self.variances])) * np.ones((k, 1))
        # Movers go to the classes about in proportion to their shares, which so persist.
        n_matrices = 1 if self.transitions == "stationary" else self.waves - 1
        moves = rng.dirichlet(3 * k * shares, (n_matrices, k))
        matrices = self.stay * np.eye(k) + (1 - self.stay) * moves
        within = np.where(np.eye(size), 1, self.correlation * self.covariances)
        scale = np.sqrt(np.mean(sds.reshape(-1, size) ** 2, axis=0))
        return LtaPopulation(
            **self._departures,
            means=(self._layout(size, rng) @ np.linalg.cholesky(within).T * scale).tolist(),
            sd=sds.tolist(),
            initial=shares.tolist(),
            transitions=np.resize(matrices, (self.waves - 1, k, k)).tolist(),
            correlation=self.correlation,
            categories=self.categories,
            loadings=(self.trait * scale).tolist() if self.trait else 0.0,
        )

    def _curves(self, shares: Floats, rng: np.random.Generator) -> GrowthPopulation:
        loadings = np.vander(np.arange(self.waves), 2, increasing=True)
        slope, link = rng.uniform(0.6, 1.2) / max(1, self.waves - 1), rng.uniform(-0.3, 0.3)
        covariance = np.array([[1, link * slope], [link * slope, slope**2]])
        # Without factor variances in the model, `correlation` is what they leave between waves.
        covariance *= 1.0 if self.covariances else self.correlation / 2
        by_wave = self.spread * rng.standard_normal(self.waves) * (self.variances == "wave")
        residual = rng.uniform(0.3, 0.8) * np.exp(2 * by_wave)
        within = loadings @ covariance @ loadings.T + np.diag(residual)
        root = np.linalg.cholesky(np.linalg.inv(loadings.T @ np.linalg.solve(within, loadings)))
        by_class = self.spread * (self.variances == "class" and self.covariances)
        subgroups: Any = [
            {
                "weight": float(share),
                "means": means.tolist(),
                "covariance": (covariance * np.exp(2 * by_class * rng.standard_normal())).tolist(),
            }
            for share, means in zip(shares, self._layout(2, rng) @ root.T, strict=True)
        ]
        return GrowthPopulation(
            **self._departures,
            times=list(map(float, range(self.waves))),
            means=[0.0, 0.0],
            covariance=covariance.tolist(),
            residual=residual.tolist(),
            subgroups=subgroups,
            random_sizes=True,
        )

    @property
    def _departures(self) -> dict[str, Any]:
        # A population has at least two persons, and `draw` keeps those that are asked for.
        shared = self.model_dump(include={"skew", "cluster_size", "class_icc", "score_icc"})
        return shared | {"n": max(2, self.n), "dropout": [self.dropout] * self.profiles}

    def _layout(self, size: int, rng: np.random.Generator) -> Floats:
        """Return (class, size) points whose nearest two lie `separation` apart."""
        layouts = rng.standard_normal((rng.integers(1, LAYOUTS + 1), self.profiles, size))
        if self.profiles == 1:
            return layouts[0]
        best = max(layouts, key=lambda points: pdist(points).min() / pdist(points).mean())
        return best * self.separation / pdist(best).min()


class Sample(NamedTuple):
    y: Floats  # (person, wave, indicator)
    setting: Setting


_KEYS: dict[str, Any] = {name: (Drawn, key.default) for name, key in Setting.model_fields.items()}


class RandomPopulation(create_model("Ranges", __base__=Table, **_KEYS)):  # type: ignore[misc]
    """The keys of a Setting, each a value, a Range or an Among."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, value in self:
            for extreme in _extremes(value):
                validate(Setting, {name: extreme})
        if (self.most("class_icc") or self.most("score_icc")) and self.least("cluster_size") == 1:
            raise InputError("An intraclass correlation needs clusters; give cluster_size.")
        if self.least("cluster_size") > 1 and self.most("cluster_size") >= self.least("n"):
            raise InputError("cluster_size must be less than n.")
        if self.most("trait") and self.least("model") == "gmm":
            raise InputError("trait is for the model lta; a growth mixture has its intercept.")
        return self

    def most(self, name: str) -> Any:
        return max(_extremes(dict(self)[name]))

    def least(self, name: str) -> Any:
        return min(_extremes(dict(self)[name]))

    def draw(self, rng: np.random.Generator) -> Sample:
        values = {
            name: value.draw(rng, whole=Setting.model_fields[name].annotation is int)
            if isinstance(value, Range | Among)
            else value
            for name, value in self
        }
        setting = Setting(**values)
        return Sample(setting.draw(rng), setting)


def _extremes(value: Any) -> list[Any]:
    return value.extremes if isinstance(value, Range | Among) else [value]
