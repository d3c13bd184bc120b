"""A grown forest: importance, predictions and partial dependence."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ...cautions import Caution
from ...errors import InputError, check_choice
from ...kernels.arrays import Floats, Ints
from ...kernels.trees.branches import Branches, Codes
from ...panels.persons import as_table
from ..display import notebook, rounded
from ..growth.fit import GrowthFit, describe
from ..options.trees import ForestOptions
from ..trees.covariates import Covariate, Covariates, leaves_of
from ..trees.node_model import NodeModel, doubts
from ..trees.setup import free_positions
from .curves import coefficients, new_curves, own_curves
from .importance import Permutations

BLOCK = 2**16  # persons x trees that descend at once
GRID = 15  # values of a covariate at which its dependence is shown by default
DEPENDENCE_PERSONS = 1000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forest:
    """Trees that were grown on subsamples. Tables are worked out when first read."""

    model: NodeModel
    covariates: Covariates
    branches: Branches
    thetas: Floats  # (node, working parameter)
    roots: Ints  # (tree,)
    members: Any  # (tree, person), as bits: whom each tree was grown on
    permutations: Permutations
    options: ForestOptions

    @property
    def root(self) -> GrowthFit:
        """Everyone's growth curve."""
        return self.model.root

    @property
    def n_trees(self) -> int:
        return len(self.roots)

    @property
    def mean_leaves(self) -> float:
        return float(np.sum(self.branches.covariate < 0) / self.n_trees)

    @property
    def flags(self) -> list[Caution]:
        """Reasons to doubt the results."""
        return doubts(self.root)

    @cached_property
    def importance(self) -> pd.Series:
        """The log-likelihood that a person out of bag loses when a covariate is permuted."""
        return self.importance_for(self.options.focus)

    def importance_for(self, parameters: str | Sequence[str] | None) -> pd.Series:
        """Return the importance for some parameters, named as in `focus`, or for all."""
        chosen = free_positions(parameters, self.root.curve)
        values = self.permutations.importance(self.model.basis(chosen)[0])
        return pd.Series(values, self.covariates.names, name="importance")

    @cached_property
    def importance_by_parameter(self) -> pd.DataFrame:
        """The importance for each parameter alone."""
        curve = self.root.curve
        table = {
            curve.names[i]: self.permutations.importance(curve.jacobian[i, :, None])
            for i in curve.free
        }
        return pd.DataFrame(table, self.covariates.names).rename_axis(columns="parameter")

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The importance, highest first, with that for each mean growth factor."""
        means = self.importance_by_parameter.filter(regex=r"^mean\(\w+\)$")
        table = pd.concat([self.importance, means], axis=1)
        return table.sort_values("importance", ascending=False, kind="stable")

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """Each person's parameters: the mean over the trees that did not see the person."""
        values = self._out_of_bag(self._reported)
        return self._by_person(values, self.root.curve.names)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Each person's predicted outcomes, from the trees that did not see the person."""
        values = self._out_of_bag(self._coefficients)
        return self._by_person(own_curves(self.root, values), self.root.panel.waves)

    def predict(self, covariates: Any, times: Any = None) -> pd.DataFrame:
        """Return the curve of each row of covariates, at the waves or at other time scores."""
        table = as_table(covariates, "covariates")
        codes = self.covariates.read(table, self.branches.covariate, "forest")
        return new_curves(self.root.curve, self._average(self._coefficients, codes), table, times)

    def partial_dependence(self, *covariates: Any, values: Any = None) -> pd.DataFrame:
        """Return the mean parameters if everyone had the same value of one or two covariates.

        `values` lists those to try, or has such a list for each of two covariates.
        """
        if len(covariates) == 1 and isinstance(covariates[0], list):
            covariates = tuple(covariates[0])
        if not 1 <= len(covariates) <= 2 or covariates[0] in covariates[1:]:
            raise InputError(f"Name one covariate or two, not {list(covariates)}.")
        for name in covariates:
            check_choice("covariate", name, self.covariates.names)
        places = [self.covariates.names.tolist().index(name) for name in covariates]
        lists: Any = (
            [None] * len(places) if values is None else [values] if len(places) == 1 else values
        )
        if not isinstance(lists, Collection) or len(lists) != len(places):
            raise InputError("values must hold a list for each of the two covariates.")
        grids = [_grid(self.covariates[j], each) for j, each in zip(places, lists, strict=True)]
        rng = np.random.default_rng(self.options.seed)
        persons = rng.permutation(self.root.n)[:DEPENDENCE_PERSONS]
        codes, weights = self.covariates.codes.take(persons, 1), self.model.survey.weights
        mass = np.ones(len(persons)) if weights is None else weights[persons]
        rows = []
        for setting in product(*(codes for _, codes in grids)):
            codes[places] = np.array(setting)[:, None]
            visits = sum(
                np.bincount(leaves.ravel(), np.tile(mass, len(leaves)), len(self.thetas))
                for _, leaves in self._leaves(codes)
            )
            rows.append(visits @ self._reported / (mass.sum() * self.n_trees))
        index = pd.MultiIndex.from_product([labels for labels, _ in grids], names=covariates)
        labels = index if len(places) == 2 else index.get_level_values(0)
        return pd.DataFrame(rows, labels, self.root.curve.names)

    @cached_property
    def _reported(self) -> Floats:
        return self.root.curve.reported(self.thetas)

    @cached_property
    def _coefficients(self) -> Floats:
        return coefficients(self.root.curve, self.thetas)

    def _leaves(self, codes: Codes) -> Iterator[tuple[slice, Ints]]:
        """Yield some of the trees at a time, and the (tree, person) leaves in them."""
        n = codes.shape[1]
        step = max(BLOCK // max(n, 1), 1)
        for trees in (slice(low, low + step) for low in range(0, self.n_trees, step)):
            roots = self.roots[trees]
            rows = np.tile(np.arange(n), len(roots))
            yield (
                trees,
                leaves_of(self.branches, codes, rows, roots.repeat(n)).reshape(len(roots), n),
            )

    def _average(self, values: Floats, codes: Codes, out_of_bag: bool = False) -> Floats:
        """Average each person's leaves over trees; NaN for a person whom every tree saw."""
        n = codes.shape[1]
        total, count = np.zeros((n, values.shape[1])), np.zeros((n, 1))
        for trees, leaves in self._leaves(codes):
            counts = np.ones(leaves.shape)
            if out_of_bag:
                counts -= np.unpackbits(self.members[trees], axis=1, count=n)
            total += np.einsum("tp,tpv->pv", counts, values.take(leaves, 0))
            count += counts.sum(axis=0)[:, None]
        return total / np.where(count, count, np.nan)

    def _out_of_bag(self, values: Floats) -> Floats:
        """Return averages for the fitted persons, in the panel's order."""
        means = self._average(values, self.covariates.codes, out_of_bag=True)
        return means[self.root.sample.rows.argsort()]

    def _by_person(self, values: Floats, columns: Any) -> pd.DataFrame:
        """A row of the data that counts several persons gets their mean."""
        table = pd.DataFrame(values, pd.Index(self.root.panel.persons, name="person"), columns)
        return table.groupby(level=0, sort=False).mean() if table.index.has_duplicates else table

    def _repr_html_(self) -> str:
        return notebook(self._head(), rounded(self.ranking))

    def __repr__(self) -> str:
        table = self.ranking.to_string(float_format="{:z.4f}".format, index_names=False)
        return f"{self._head()}\n\n{table}"

    def _head(self) -> str:
        return (
            f"Growth-curve forest of {describe(self.root)}\n{self.n_trees:,} trees with "
            f"{self.mean_leaves:.1f} leaves on average (minimum size {self.options.min_size})"
        ) + "".join(f"\nCaution: {flag}" for flag in self.flags)


def _grid(covariate: Covariate, values: Any) -> tuple[list[Any], Ints]:
    """Return values to try, and their codes: by default all levels, or evenly spaced quantiles."""
    if values is not None:
        column = pd.Series(list(np.ravel(np.array(values, dtype=object))))
        if column.empty or column.isna().any():
            raise InputError(f"values is {values!r:.60}; list values of {covariate.name!r}.")
        return column.tolist(), covariate.read(column)
    seen = covariate.codes[covariate.codes >= 0]
    if not len(codes := np.unique(seen)):
        raise InputError(f"Covariate {covariate.name!r} is missing for everyone.")
    if covariate.kind == "numeric" and len(codes) > GRID:
        codes = np.unique(np.quantile(seen, np.linspace(0.02, 0.98, GRID), method="nearest"))
    return covariate.levels[codes].tolist(), codes
