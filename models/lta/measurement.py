"""An LTA's data as families of indicators, tiled once for every number of classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ...errors import InputError, LimitError, as_list, check_choice, check_count
from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.mixture.scattered import arrange
from ...kernels.simd.lanes import LANES
from ...panels.panel import Panel
from ..mixture.conditions import Conditions, Covariates
from ..mixture.tiles import MAX_FEATURES, NO_GROUP, Packed, distinct_rows, pack
from ..options import LtaOptions
from ..ties import find_grid
from ..wild import wild_cells
from .checks import check_combination, check_covarying, check_observed
from .counts import Counts
from .covarying import CovaryingScores
from .family import Family, Place
from .items import Items
from .scores import IndependentScores

MAX_WAVES = 100_000
MAX_INDICATORS = 200
MAX_CATEGORIES = 20


class Tiled(NamedTuple):
    packed: Packed
    places: list[Place]  # of each family


@dataclass(frozen=True, eq=False)
class Measurement:
    conditions: Conditions
    n_groups: int  # with parameters of their own, or 1
    n_sets: int
    n_stages: int
    items: Items
    scores: IndependentScores | CovaryingScores
    counts: Counts
    undeclared: list[Any]  # the items that are categorical only because they have two values
    invariant: Bools  # (indicator,): over waves
    group_invariant: Bools

    @classmethod
    def of(cls, panel: Panel, options: LtaOptions) -> Self:
        """Check the data, and decide from them how each indicator is modelled."""
        check_count("The number of waves", len(panel.waves), high=MAX_WAVES)
        check_count("The number of indicators", len(panel.indicators), high=MAX_INDICATORS)
        check_combination(panel, options)
        conditions = Conditions(
            panel,
            len(panel.waves),
            Covariates("initial_on", options.initial_on),
            Covariates("transitions_on", options.transitions_on, later=True),
            options.groups,
        ).resolved()
        panel, names = conditions.panel, panel.indicators.tolist()
        categorical = [*_chosen("categorical", options.categorical, names), *panel.categories]
        rounded = _chosen("rounded", options.rounded, names)
        counted = _chosen("counts", options.counts, names)
        for name in set(counted) & set(categorical):
            raise InputError(f"{name!r} cannot be both categorical and a count.", option="counts")
        invariant, group_invariant = (
            np.array([name in _chosen(option, value, names) for name in names])
            for option, value in (
                ("invariant", options.invariant),
                ("group_invariant", options.group_invariant),
            )
        )
        by_wave = np.array([name not in categorical + counted for name in names])
        check_observed(
            conditions,
            options,
            ~invariant | (by_wave & (options.variances == "wave")),
            ~group_invariant,
        )
        levels, continuous, grids = {}, list[int](), {}
        for d, name in enumerate(names):
            column, grid = panel.values[..., d], None
            if name in counted:
                continue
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
            check_covarying(panel, continuous)
        n_groups = 1 if group_invariant.all() else len(conditions.group_labels)
        n_sets = n_groups * (1 if invariant.all() else len(panel.waves))
        n_stages = n_groups * len(panel.waves) if options.variances == "wave" else n_sets
        items = Items(panel, list(levels), n_groups, list(levels.values()))
        scores = (CovaryingScores if correlated else IndependentScores)(
            panel, continuous, n_groups, grids
        )
        counts = Counts(panel, [d for d, name in enumerate(names) if name in counted], n_groups)
        undeclared = [name for name in items.names.tolist() if name not in categorical]
        sizes, sharing = (n_groups, n_sets, n_stages), (invariant, group_invariant)
        return cls(conditions, *sizes, items, scores, counts, undeclared, *sharing)

    def on(self, panel: Panel) -> Self:
        """Return the same families, with the same levels and units, on other data."""
        return replace(
            self,
            conditions=self.conditions.on(panel),
            items=self.items.on(panel),
            scores=self.scores.on(panel),
            counts=self.counts.on(panel),
        )

    @property
    def panel(self) -> Panel:
        return self.conditions.panel

    @property
    def families(self) -> list[Family]:
        return [self.items, self.scores, *[self.counts] * bool(self.counts.indicators)]

    @property
    def stages(self) -> Ints:
        """(person, wave)."""
        waves, group = np.arange(len(self.panel.waves)), self.conditions.group[:, None]
        return (waves * self.n_groups + group % self.n_groups) % self.n_stages

    @cached_property
    def shared_direction(self) -> Floats:
        """(indicator,): 1 or -1, as each goes with what the persons' means have in common."""
        z = self.panel.values - np.nanmean(self.panel.values, axis=(0, 1))
        means = np.nan_to_num(z / np.nanstd(z, axis=(0, 1))).mean(axis=1)
        return np.where(np.linalg.eigh(means.T @ means)[1][:, -1] < 0, -1.0, 1.0)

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
        values, row_of, conditions = self.panel.values, None, self.conditions
        rows: Any = slice(None)
        width = 1 + sum(family.n_features for family in self.families)
        if (cells := max(len(values), LANES) * values.shape[1] * width) > MAX_FEATURES:
            raise LimitError(
                f"The data are too large: persons x waves x {width} terms of the density make "
                f"{cells:,}, and the limit is {MAX_FEATURES:,}."
            )
        if self.discrete:
            rows, row_of = distinct_rows(np.c_[values.reshape(len(values), -1), conditions.key])
            values = values[rows]
        present: Any = ~np.isnan(values).all(axis=2)
        blocks, codes, firsts, n_levels = [present[..., None]], [], [], 0
        for family in self.families:
            firsts.append((sum(block.shape[2] for block in blocks), n_levels))
            blocks += family.features(values)
            for own, count in family.levels(values):
                codes.append(np.where(own < 0, -1, own + n_levels))
                n_levels += count
        group = np.where(present, self.stages[rows], NO_GROUP)
        stage_of, observed = np.arange(self.n_stages), None
        if self.correlated and not self.scores.scattered:
            seen = ~np.isnan(values[..., self.scores.indicators])[present]
            first, pattern = distinct_rows(seen)
            keys, group[present] = np.unique(
                group[present] * len(first) + pattern, return_inverse=True
            )
            stage_of, pattern = np.divmod(keys, len(first))
            observed = seen[first][pattern]
        features = np.concatenate(blocks, axis=2, dtype=float)
        levels = np.dstack(codes) if codes else None
        packed = pack(
            features,
            group,
            row_of,
            levels,
            n_levels,
            self.panel.survey.weights,
            conditions.group[rows],
        )
        if self.scores.scattered:
            scores, n_cells = self.scores.numbers(values), packed.exact.slot.size
            observed = arrange(scores, self.stages, packed.position, self.n_stages, n_cells)
        return Tiled(
            packed, [Place(a, features.shape[2] + b, stage_of, observed) for a, b in firsts]
        )


def _chosen(option: str, value: Any, names: list[Any]) -> list[Any]:
    if value is None or isinstance(value, bool | np.bool_):
        return names if value else []
    chosen = as_list(value)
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
