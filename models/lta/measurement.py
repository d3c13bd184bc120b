"""An LTA's data as families of indicators, tiled once for every number of classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ...errors import InputError, LimitError, check_choice, check_count
from ...kernels.arrays import Floats, Ints
from ...kernels.simd.lanes import LANES
from ...panels.panel import Panel
from ..mixture.tiles import MAX_FEATURES, NO_GROUP, Packed, distinct_rows, pack
from ..options import LtaOptions
from ..ties import find_grid
from ..wild import wild_cells
from .family import Family, Place
from .items import Items
from .scores import CovaryingScores, IndependentScores

MAX_WAVES = 100_000
MAX_INDICATORS = 200
MAX_CORRELATED = 40
MAX_CATEGORIES = 20


class Tiled(NamedTuple):
    packed: Packed
    places: list[Place]  # of each family


@dataclass(frozen=True, eq=False)
class Measurement:
    panel: Panel
    n_stages: int
    items: Items
    scores: IndependentScores | CovaryingScores
    undeclared: list[Any]  # the items that are categorical only because they have two values

    @classmethod
    def of(cls, panel: Panel, options: LtaOptions) -> Self:
        """Check the data, and decide from them how each indicator is modelled."""
        check_count("The number of waves", len(panel.waves), high=MAX_WAVES)
        check_count("The number of indicators", len(panel.indicators), high=MAX_INDICATORS)
        names = panel.indicators.tolist()
        categorical = [*_chosen("categorical", options.categorical, names), *panel.categories]
        rounded = _chosen("rounded", options.rounded, names)
        _check_observed(panel, options, categorical)
        levels, continuous, grids = {}, list[int](), {}
        for d, name in enumerate(names):
            column, grid = panel.values[..., d], None
            if name not in categorical and (options.rounded is None or name in rounded):
                grid = find_grid(column, name, force=name in rounded)
            # Two levels cannot identify a mean and a variance.
            if name in categorical or (grid and grid.whole and len(grid.values) == 2):
                levels[d] = _categories(column, name)
                continue
            if grid:
                grids[len(continuous)] = grid
            continuous.append(d)
        correlated = options.covariances and len(continuous) > 1
        if correlated:
            _check_covarying(panel, continuous)
        scores = (CovaryingScores if correlated else IndependentScores)(panel, continuous, grids)
        by_wave = options.variances == "wave" or not options.invariant
        items = Items(panel, list(levels), list(levels.values()))
        undeclared = [name for name in items.names.tolist() if name not in categorical]
        return cls(panel, len(panel.waves) if by_wave else 1, items, scores, undeclared)

    def on(self, panel: Panel) -> Self:
        """Return the same families, with the same levels, on other data."""
        items, scores = replace(self.items, panel=panel), replace(self.scores, panel=panel)
        return replace(self, panel=panel, items=items, scores=scores)

    @property
    def families(self) -> list[Family]:
        return [self.items, self.scores]

    @property
    def correlated(self) -> bool:
        return isinstance(self.scores, CovaryingScores)

    @property
    def discrete(self) -> bool:
        """Whether no score enters by its density."""
        return bool(self.scores.bounded.all()) and not self.correlated

    @cached_property
    def wild(self) -> Ints:
        return wild_cells(self.panel, self.scores.indicators)

    @cached_property
    def tiled(self) -> Tiled:
        """Make and tile the features. This is the step that takes memory."""
        values, row_of = self.panel.values, None
        width = 1 + sum(family.n_features for family in self.families)
        if (cells := max(len(values), LANES) * values.shape[1] * width) > MAX_FEATURES:
            raise LimitError(
                f"The data are too large: persons x waves x {width} terms of the density make "
                f"{cells:,}, and the limit is {MAX_FEATURES:,}."
            )
        if self.discrete:
            rows, row_of = distinct_rows(values)
            values = values[rows]
        present: Any = ~np.isnan(values).all(axis=2)
        blocks, codes, firsts, n_levels = [present[..., None]], [], [], 0
        for family in self.families:
            firsts.append((sum(block.shape[2] for block in blocks), n_levels))
            blocks += family.features(values)
            for own, count in family.levels(values):
                codes.append(np.where(own < 0, -1, own + n_levels))
                n_levels += count
        group = np.where(present, np.arange(values.shape[1]) % self.n_stages, NO_GROUP)
        stage_of, observed = np.arange(self.n_stages), None
        if self.correlated:
            seen = ~np.isnan(values[..., self.scores.indicators])[present]
            first, pattern = distinct_rows(seen)
            keys, group[present] = np.unique(
                group[present] * len(first) + pattern, return_inverse=True
            )
            stage_of, pattern = np.divmod(keys, len(first))
            observed = seen[first][pattern]
        features = np.concatenate(blocks, axis=2, dtype=float)
        levels = np.dstack(codes) if codes else None
        packed = pack(features, group, row_of, levels, n_levels, self.panel.survey.weights)
        return Tiled(
            packed, [Place(a, features.shape[2] + b, stage_of, observed) for a, b in firsts]
        )


def _chosen(option: str, value: Any, names: list[Any]) -> list[Any]:
    if value is None or isinstance(value, bool | np.bool_):
        return names if value else []
    chosen = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    if any(isinstance(name, bool | np.bool_) for name in chosen):
        raise InputError(f"{option} takes names or positions, not a mask.", option=option)
    for name in chosen:
        check_choice(f"A name in {option}", name, names)
    return chosen


def _categories(column: Floats, name: Any) -> Floats:
    levels = np.unique(column[~np.isnan(column)])
    if len(levels) > MAX_CATEGORIES:
        raise LimitError(
            f"Indicator {name!r} has {len(levels)} distinct values, but a categorical indicator "
            f"may have at most {MAX_CATEGORIES} categories.",
            "If it is a score, leave it out of $categorical.",
            categorical=...,
        )
    return levels


def _check_observed(panel: Panel, options: LtaOptions, categorical: list[Any]) -> None:
    counts = np.sum(~np.isnan(panel.values), axis=0)  # (wave, indicator)
    # fmin and fmax pass over NaN.
    low, high = np.fmin.reduce(panel.values), np.fmax.reduce(panel.values)
    for d, name in enumerate(panel.indicators.tolist()):
        if not counts[:, d].any():
            raise InputError(f"Indicator {name!r} has no values.")
        if (value := np.nanmin(low[:, d])) == np.nanmax(high[:, d]):
            raise InputError(f"Indicator {name!r} is constant: every value is {value:g}.")
        by_wave = not options.invariant or (options.variances == "wave" and name not in categorical)
        if by_wave and not counts[:, d].all():
            raise InputError(
                f"Indicator {name!r} has no values at wave {panel.waves[counts[:, d].argmin()]}, "
                "so its parameters cannot be free over waves."
            )
    if options.transitions == "free" and not counts.any(axis=1).all():
        raise InputError(
            f"Nobody has a value at wave {panel.waves[counts.sum(axis=1).argmin()]}, so its "
            "transitions cannot be estimated.",
            "Leave it out, or use $transitions.",
            transitions="stationary",
        )


def _check_covarying(panel: Panel, indicators: list[int]) -> None:
    check_count("The number of indicators with covariances", len(indicators), high=MAX_CORRELATED)
    scores, names = panel.values[..., indicators].reshape(-1, len(indicators)), panel.indicators
    seen, names = ~np.isnan(scores), names[indicators]
    if not (together := seen.T @ seen).all():
        apart = names[np.argwhere(~together)[0]].tolist()
        raise InputError(f"Indicators {apart} are never observed together: no covariance.")
    complete = scores[seen.all(axis=1)]
    if len(complete) > 2 * len(indicators) and np.ptp(complete, axis=0).all():
        values, vectors = np.linalg.eigh(np.corrcoef(complete.T))
        if values[0] < 1e-11:
            *parts, last = names[abs(vectors[:, 0]) > 1e-4].tolist()
            raise InputError(
                f"Indicator {last!r} is a weighted sum of {', '.join(map(repr, parts))}, so "
                "their covariance matrix is singular.",
                "Leave one of them out, or drop $covariances.",
                covariances=True,
            )
