"""What a mixture's classes are conditioned on: known groups, and covariates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ...errors import InputError, check_count
from ...kernels.arrays import Bools, Floats, Ints
from ...panels.covariates import align_terms
from ...panels.panel import Panel
from ...panels.persons import one_column
from ..terms import Terms
from .tiles import distinct_rows

MAX_GROUPS = 100


@dataclass(frozen=True, eq=False)
class Covariates:
    """Those of the first class or of the transitions, with the coding that the data decided."""

    option: str
    source: Any  # the option's value
    later: bool = False  # whether they act on the transitions
    terms: Terms | None = None

    def table(self, panel: Panel, n_waves: int) -> tuple[pd.DataFrame, Bools]:
        """Return a row for each person and wave, and (person, wave): whether it has any effect."""
        table = align_terms(self.source, panel, self.option, varying=n_waves > 1)
        seen: Any = ~np.isnan(panel.values).reshape(len(panel.values), n_waves, -1).all(axis=2)
        # After a person's last wave the transitions sum to 1, whatever the covariates are.
        ahead = np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
        return table, ahead & ((np.arange(n_waves) > 0) == self.later)

    def lacking(self, panel: Panel, n_waves: int) -> Any:
        table, needed = self.table(panel, n_waves)
        return (table.isna().any(axis=1).to_numpy().reshape(needed.shape) & needed).any(axis=1)

    def coded(self, panel: Panel, n_waves: int) -> Self:
        table, needed = self.table(panel, n_waves)
        return replace(self, terms=Terms.of(table[needed.ravel()], "Covariate"))

    @property
    def names(self) -> list[str]:
        return self.terms.names[1:] if self.terms else []

    @cached_property
    def values(self) -> Floats:
        return self.terms.values[1:] if self.terms else np.empty((0, 2))

    @cached_property
    def centre(self) -> Floats:
        return self.values.mean(axis=1)

    @cached_property
    def scale(self) -> Floats:
        return self.values.std(axis=1)

    @cached_property
    def redundancy(self) -> float:
        """The largest eigenvalue of the terms' correlations."""
        if len(self.values) < 2:
            return 1.0
        return float(np.linalg.eigvalsh(np.corrcoef(self.values))[-1])

    def read(self, panel: Panel, n_waves: int) -> Floats:
        """Return standardised (person, wave, term) values; one without effect may stand at 0."""
        if self.terms is None:
            return np.empty((len(panel.values), n_waves, 0))
        table, needed = self.table(panel, n_waves)
        acts = np.resize((np.arange(n_waves) > 0) == self.later, len(table))
        values = (self.terms.read(table[acts])[1:].T - self.centre) / self.scale
        result = np.zeros((len(table), len(self.names)))
        result[acts] = values
        result = result.reshape(*needed.shape, -1)
        for person in np.flatnonzero((np.isnan(result).any(axis=2) & needed).any(axis=1))[:1]:
            raise InputError(f"Person {panel.persons[person]} lacks a value of {self.option}.")
        return np.nan_to_num(result)


@dataclass(frozen=True, eq=False)
class Conditions:
    panel: Panel
    n_waves: int  # of the chain: 1 in a growth mixture
    initial: Covariates = Covariates("initial_on", None)
    moves: Covariates = Covariates("transitions_on", None, later=True)
    groups: Any = None  # the option's value
    group_labels: tuple[Any, ...] = (None,)

    def resolved(self) -> Self:
        """Leave out the persons who lack something, and code the groups and the covariates."""
        panel, n_waves = self.usable(self.panel), self.n_waves
        initial, moves = (
            each.coded(panel, n_waves) if _given(each.source) else each
            for each in (self.initial, self.moves)
        )
        labels = self.group_labels
        if self.groups is not None:
            column = pd.Categorical(one_column(self.groups, panel, "groups"))
            found = column.remove_unused_categories().categories.tolist()
            labels = tuple(int(g) if isinstance(g, float) and g.is_integer() else g for g in found)
            check_count("The number of groups", len(labels), 2, MAX_GROUPS)
        return replace(self, panel=panel, initial=initial, moves=moves, group_labels=labels)

    def usable(self, panel: Panel) -> Panel:
        """Return the persons who have a group and every covariate."""
        if self.groups is not None:
            lacking = one_column(self.groups, panel, "groups").isna().to_numpy()
            panel = panel.without(lacking, "lack a group")
        lacking = np.zeros(len(panel.values), dtype=bool)
        for each in self.initial, self.moves:
            if _given(each.source):
                lacking |= each.lacking(panel, self.n_waves)
        return panel.without(lacking, "lack a covariate")

    def on(self, panel: Panel) -> Self:
        return replace(self, panel=panel)

    @property
    def any_covariates(self) -> bool:
        return bool(self.initial.names or self.moves.names)

    @cached_property
    def group(self) -> Ints:
        """(person,)."""
        if self.groups is None:
            return np.zeros(len(self.panel.values), np.int64)
        column = one_column(self.groups, self.panel, "groups").astype(object)
        codes = pd.Index(self.group_labels, dtype=object).get_indexer(pd.Index(column))
        for label in column[codes < 0][:1]:
            raise InputError(f"The group {label!r} is none of {list(self.group_labels)}.")
        return codes.astype(np.int64)

    @cached_property
    def terms(self) -> Floats:
        """(person, wave, term): those that act on the way into each wave, padded with zeros."""
        initial, moves = (
            each.read(self.panel, self.n_waves) for each in (self.initial, self.moves)
        )
        terms = np.zeros((*initial.shape[:2], max(initial.shape[2], moves.shape[2])))
        terms[:, 0, : initial.shape[2]], terms[:, 1:, : moves.shape[2]] = (
            initial[:, 0],
            moves[:, 1:],
        )
        return terms

    @cached_property
    def key(self) -> Floats:
        """(person, any): equal for persons who have the same probabilities."""
        return np.column_stack([self.group, self.terms.reshape(len(self.group), -1)])

    @cached_property
    def cases(self) -> tuple[Ints, Floats]:
        """One person for each distinct key, and the weight of all who have it."""
        persons, case = distinct_rows(self.key)
        return persons, np.bincount(case, self.panel.survey.weights).astype(float)


def _given(source: Any) -> bool:
    return source is not None and not (isinstance(source, list | tuple) and not source)
