"""Entries of theta that are fixed or tied together, and the constraints that a user names."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import combinations, pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from ...cautions import Caution
from ...errors import InputError
from ...kernels.arrays import Bools, Floats, Ints
from .parameters import DERIVED, POSITIVE, PROBABILITIES, Scales

CLOSE = 1e-9
CLASS_ORDER = Caution(
    "class_order",
    "The constraints fit best with the classes out of their usual order, so see that they bind the "
    "classes you meant. The option keep_order holds that order.",
    serious=True,
)


@dataclass(frozen=True, eq=False)
class Constraints:
    """Each entry is `offset + factor * theta[leader]`. A factor of 0 fixes it."""

    bounds: Ints  # of the sets of probabilities
    leader: Ints
    factor: Floats
    offset: Floats
    pinned: Bools  # (root,): see `simplex.py`
    redundant: Bools  # A reference class's slopes move in the search, but only differences count.

    @classmethod
    def none(cls, bounds: Ints, size: int) -> Self:
        nothing = np.zeros(size, dtype=bool)
        pinned = nothing[: bounds[-1]]
        return cls(bounds, np.arange(size), np.ones(size), np.zeros(size), pinned, nothing)

    @classmethod
    def of(
        cls, bounds: Ints, scales: Scales, values: Floats, ties: Iterable[Any], redundant: Bools
    ) -> Self:
        """Fix the entries whose `values` are not NaN, and tie each list of entries together."""
        leader = np.arange(len(values))
        for tie in ties:
            _join(leader, tie)
        values = _spread(values, leader)
        pinned = _pin(bounds, leader, values)
        fixed = ~np.isnan(values)
        factor = np.where(fixed, 0.0, scales.unit[leader] / scales.unit)
        offset = (scales.origin[leader] - scales.origin) / scales.unit
        offset[fixed] = scales.working(values)[fixed]
        return cls(bounds, leader, factor, offset, pinned, redundant & ~fixed)

    @cached_property
    def movable(self) -> Bools:
        """The leaders that are not fixed."""
        return (self.leader == np.arange(len(self.leader))) & (self.factor != 0)

    @property
    def zero(self) -> Bools:
        return (self.factor == 0) & (self.offset == 0)

    @cached_property
    def dependent(self) -> list[Ints]:
        """For each distinct set of probabilities, the entries, of which one is determined."""
        loose = ~self.pinned & (self.factor[: self.bounds[-1]] != 0)
        sets = (low + np.flatnonzero(loose[low:high]) for low, high in pairwise(self.bounds))
        return list({self.leader[each].min(): each for each in sets if len(each)}.values())

    @cached_property
    def n_parameters(self) -> int:
        sums = len(self.bounds) - 1 if self.movable.all() else len(self.dependent)
        return int(np.sum(self.movable & ~self.redundant)) - sums

    def directions(self, leaders: Any) -> Floats:
        """Return (leader, entry): how theta moves with each."""
        return (self.leader == np.asarray(leaders)[..., None]) * self.factor

    def pooled(self, gradient: Floats) -> Floats:
        """Return the derivatives by the leaders."""
        return np.bincount(self.leader, self.factor * gradient, len(gradient)).astype(float)

    def project(self, thetas: Floats) -> Floats:
        """Return nearby parameters that obey the constraints; axes may lead."""
        if self.movable.all():
            return thetas
        n_roots, sizes = self.bounds[-1], np.bincount(self.leader, minlength=len(self.leader))
        thetas, roots = thetas.copy(), abs(thetas[..., :n_roots]) * ~self.zero[:n_roots]
        thetas[..., :n_roots] = roots / np.sqrt(self._in_sets(roots**2)).clip(1e-100)
        means = np.zeros_like(thetas)
        own = (thetas - self.offset) / np.where(self.factor == 0, 1, self.factor)
        np.add.at(means.T, self.leader, (own / sizes[self.leader]).T)
        thetas = self.offset + self.factor * means.take(self.leader, axis=-1)
        roots, tied = thetas[..., :n_roots], self.pinned & (self.factor[:n_roots] != 0)
        while (full := self._in_sets(roots**2 * self.pinned) >= 1).any():
            roots *= np.where(full.any(axis=-1, keepdims=True) & tied, 0.9, 1)
        return self.canonical(thetas)

    def complete(self, theta: Floats, known: Bools) -> Floats:
        """Fill in what is fixed or tied to the `known` entries; anything else becomes 0."""
        known, leaders = known & (self.factor != 0), np.zeros(len(theta))
        leaders[self.leader[known]] = (theta - self.offset)[known] / self.factor[known]
        return self.offset + self.factor * leaders[self.leader]

    def hold(self, theta: Floats) -> bool:
        """Return whether parameters with roots of unit length obey the constraints."""
        gaps, n_roots = self.project(theta) - theta, self.bounds[-1]
        gaps[:n_roots] *= gaps[:n_roots] + 2 * theta[:n_roots]  # as probabilities
        return bool(abs(gaps).max() < 1e-7)

    def canonical(self, thetas: Floats) -> Floats:
        """Scale the roots beside pinned ones, so that `normalised` gives the probabilities."""
        if not self.pinned.any():
            return thetas
        thetas = thetas.copy()
        roots = thetas[..., : self.bounds[-1]]
        taken, rest = (self._in_sets(roots**2 * mask) for mask in (self.pinned, ~self.pinned))
        roots *= np.where(self.pinned, 1, np.sqrt((1 - taken).clip(0) / rest.clip(1e-300)))
        return thetas

    def _in_sets(self, values: Floats) -> Floats:
        """Give each root the total of its set."""
        totals = np.add.reduceat(values, self.bounds[:-1], axis=-1)
        return totals.repeat(np.diff(self.bounds), axis=-1)


def _join(leader: Ints, entries: Any) -> None:
    leaders = leader[list(entries)]
    leader[np.isin(leader, leaders)] = leaders.min()


def _spread(values: Floats, leader: Ints) -> Floats:
    """Fix everything that is tied to a fixed entry."""
    by_leader, fixed = np.full(len(values), np.nan), ~np.isnan(values)
    by_leader[leader[fixed]] = values[fixed]
    if (abs(by_leader[leader] - values) > CLOSE).any():
        raise InputError(
            "Parameters that are held equal are fixed at different values.", option="fixed"
        )
    return by_leader[leader]


def _pin(bounds: Ints, leader: Ints, values: Floats) -> Bools:
    """Mark the probabilities whose constraints do not hold their whole set alike.

    Sets that are tied in all but one entry are tied in that one too, and `leader` learns of it.
    """
    n_roots = bounds[-1]
    free, set_of = np.isnan(values[:n_roots]), np.arange(len(bounds) - 1).repeat(np.diff(bounds))
    taken = np.bincount(set_of, np.nan_to_num(values[:n_roots])).round(9)
    has_free = np.bincount(set_of, free) > 0
    if np.where(has_free, taken >= 1, abs(taken - 1) > 1e-6).any():
        raise InputError(
            "The fixed probabilities of one set leave nothing for the others, or do not sum to 1.",
            "To make an outcome certain, fix the others at 0.",
            option="fixed",
        )

    def contents(which: int) -> tuple[Any, ...]:
        own = slice(*bounds[which : which + 2])
        return taken[which], *sorted(leader[own][free[own]].tolist())

    def sets_with(entry: int) -> set[tuple[Any, ...]]:
        return {contents(which) for which in set_of[leader[:n_roots] == leader[entry]]}

    tied = np.unique(leader[:n_roots][free & (leader[:n_roots] != np.arange(n_roots))])
    for entry in tied:
        for a, b in combinations(sets_with(entry), 2):
            ours, theirs = Counter(a[1:]) - Counter(b[1:]), Counter(b[1:]) - Counter(a[1:])
            if a[0] == b[0] and ours.total() == theirs.total() == 1:
                _join(leader, [*ours, *theirs])
    apart = [leader[entry] for entry in tied if len(sets_with(entry)) > 1]
    pinned = np.isin(leader[:n_roots], apart) | (has_free[set_of] & (values[:n_roots] > 0))
    if (has_free & (np.bincount(set_of, free & ~pinned) == 0)).any():
        raise InputError(
            "Every probability of one set is fixed, or tied to a part of another set.",
            "Leave one of them out of $equal, since they sum to 1.",
            equal=...,
        )
    return pinned


def named(table: pd.DataFrame, fixed: Any, equal: Any) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """Return the rows of `table` that a user fixes, with a `value`, and those of each tie."""
    if not isinstance(fixed := {} if fixed is None else fixed, Mapping):
        remedy = 'Give a value for each name, as in {"mean(a) class 1": 0}.'
        raise InputError(f"fixed is {fixed!r:.60}.", remedy, option="fixed")
    rows = _rows(table, fixed, "fixed")
    for (name, value), kind in zip(fixed.items(), rows["kind"], strict=True):
        low, high = (0, 1) if kind in PROBABILITIES else (-np.inf, np.inf)
        number = isinstance(value, Real) and np.isfinite(float(value))
        if not (number and low <= value <= high and (value > 0 or kind not in POSITIVE)):
            raise InputError(f"{name} cannot be fixed at {value!r}.", option="fixed")
    ties = []
    for names in [] if equal is None else equal:
        if isinstance(names, str) or not np.iterable(names) or len(set(names)) < 2:
            remedy = (
                'Give lists of two or more names, as in [["var(a) class 1", "var(a) class 2"]].'
            )
            raise InputError(f"equal holds {names!r:.60}.", remedy, option="equal")
        ties.append(tie := _rows(table, names, "equal"))
        kinds = {"probability" if k in PROBABILITIES else k.split()[-1] for k in tie["kind"]}
        if len(kinds) > 1:
            cause = f"A {' and a '.join(sorted(kinds)[:2])} cannot be held equal: {list(names)}."
            raise InputError(cause, option="equal")
    return rows.assign(value=np.array(list(fixed.values()), float)), ties


def _rows(table: pd.DataFrame, names: Iterable[str], option: str) -> pd.DataFrame:
    direct = table.index[(table["slot"] != DERIVED) & (table["kind"] != "intercept")]
    for name in names:
        if name not in direct:
            fault = "follows from other parameters" if name in table.index else "is no parameter"
            nearest = get_close_matches(str(name), direct, cutoff=0)
            raise InputError(
                f"{name!r} in {option} {fault} of this model.",
                f"The nearest names are {', '.join(map(repr, nearest))}.",
                option=option,
            )
    return table.loc[list(names)]
