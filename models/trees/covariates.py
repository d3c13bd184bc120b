"""A tree's covariates as integer codes, and the splits that are made on them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from ...errors import InputError, LimitError
from ...kernels.arrays import Floats, Ints
from ...kernels.trees.branches import LEFT, RIGHT, Branches, Codes, descend
from ...kernels.trees.partition import ROW, SHIFT
from ...kernels.trees.ranks import DIGIT, TABLE_BITS, number_few, sort_by_bits

MAX_CATEGORIES = 1000


@dataclass(frozen=True, eq=False)
class Covariate:
    name: Any
    kind: Literal["numeric", "ordered", "unordered"]
    levels: Any  # the distinct values, in order
    codes: Ints  # (person,), in the panel's order: positions in `levels`; -1 where missing

    @cached_property
    def complete(self) -> bool:
        return bool(self.codes.min() >= 0)

    def order(self) -> Ints:
        """The persons who have a value, from the lowest; tied ones keep their order."""
        keys = self.codes << SHIFT | np.arange(len(self.codes))
        return np.sort(keys[keys >= 0]) & ROW

    def read(self, column: pd.Series) -> Ints:
        """Code new values; a number between two levels takes the code of the higher."""
        if self.kind == "numeric":
            try:
                values = column.to_numpy(dtype=float, na_value=np.nan)
            except (TypeError, ValueError):
                raise InputError(f"Covariate {self.name!r} must hold numbers.") from None
            return np.where(np.isnan(values), -1, self.levels.searchsorted(values))
        codes = pd.Index(self.levels, dtype=object).get_indexer(column.astype(object))
        if (unknown := (codes < 0) & column.notna().to_numpy()).any():
            raise InputError(
                f"Covariate {self.name!r} has the value {column[unknown].tolist()[0]!r}, but the "
                f"data that were fitted have {self.levels.tolist()!r:.200}."
            )
        return codes


class Covariates(tuple[Covariate, ...]):
    """All that may be split on, and their codes as the kernels take them."""

    def __new__(cls, columns: Iterable[Covariate], rows: Ints) -> "Covariates":
        return super().__new__(cls, columns)

    def __init__(self, columns: Iterable[Covariate], rows: Ints) -> None:
        """`rows` lists the panel's persons in the order of the root's sample."""
        self.rows = rows
        self.codes: Codes = np.empty((len(self), len(rows)), dtype=np.int32)
        shuffled = bool((rows[1:] < rows[:-1]).any())
        for out, each in zip(self.codes, self, strict=True):
            out[:] = each.codes.take(rows) if shuffled else each.codes
        self.n_levels = np.array([len(each.levels) for each in self])
        self.unordered = np.array([each.kind == "unordered" for each in self])
        self.complete = np.array([each.complete for each in self])
        self.width = int(self.n_levels[self.unordered].max(initial=0))  # the most categories

    @cached_property
    def names(self) -> pd.Index:
        return pd.Index([each.name for each in self], name="covariate", tupleize_cols=False)

    def __getnewargs__(self) -> Any:
        return tuple(self), self.rows

    def leaves(self, count: int) -> Branches:
        """Return room for the splits of so many nodes."""
        covariate, cut, left = np.full((3, count), -1)
        sides = np.full((count, self.width), -1, dtype=np.int8)
        return Branches(covariate, cut, sides, np.zeros(count, dtype=bool), left)

    def read(self, table: pd.DataFrame, used: Ints, model: str) -> Codes:
        """Code new persons' values, of the covariates that are split on."""
        codes = np.zeros((len(self), len(table)), dtype=np.int32)
        for j in np.unique(used[used >= 0]):
            if self[j].name not in table.columns:
                raise InputError(f"The {model} splits on {self[j].name!r}, which covariates lacks.")
            codes[j] = self[j].read(table[self[j].name])
        return codes


def leaves_of(
    branches: Branches,
    codes: Codes,
    rows: Ints,
    roots: Ints,
    replaced: tuple[int, Codes] | None = None,
) -> Ints:
    """Return the leaf of each row, from its root; `replaced` gives one covariate other codes."""
    nodes = roots.copy()
    descend(branches, codes, rows, *replaced or (-1, codes[0, :0]), nodes)
    return nodes


def code(name: Any, column: pd.Series) -> Covariate:
    """Read a covariate's kind from its dtype: text and truth values are unordered."""
    if column.dtype == object:
        column = column.infer_objects()
    values: Any = column.array
    kind: Any = "unordered"
    if isinstance(values, pd.Categorical):
        kind, codes, levels = "ordered" if values.ordered else kind, values.codes, values.categories
    elif column.dtype.kind in "iuf":
        kind = "numeric"
        codes, levels = _rank(column.to_numpy(dtype=float, na_value=np.nan))
    elif column.dtype.kind in "bOU":
        codes, levels = pd.factorize(column, sort=True)
    else:
        raise InputError(
            f"Covariate {name!r} holds {column.dtype} values; convert it to numbers or categories."
        )
    if kind == "unordered" and len(levels) > MAX_CATEGORIES:
        raise LimitError(
            f"Covariate {name!r} has {len(levels):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}.",
            "Leave it out if it is an id, or convert it if it holds numbers.",
        )
    return Covariate(name, kind, levels, codes.astype(np.int64, copy=False))


def _rank(values: Floats) -> tuple[Ints, Floats]:
    """Return codes and levels. Hashing is quicker for few levels, and sorting for many."""
    codes = np.empty(len(values), dtype=np.int64)
    table, levels = np.zeros(2**TABLE_BITS, dtype=np.int64), np.empty(2**TABLE_BITS // 4)
    if count := number_few(np.require(values, requirements=["C", "W"]), table, levels, codes):
        order = levels[:count].argsort()
        return np.append(order.argsort(), -1).take(codes), levels[order]
    order, ranked = _sort(values)
    first = np.ones(len(ranked), dtype=bool)
    first[1:] = ranked[1:] != ranked[:-1]
    codes.fill(-1)
    codes[order] = np.cumsum(first) - 1
    return codes, ranked[first]


def _sort(values: Floats) -> tuple[Ints, Floats]:
    """Return the positions and the values that are not NaN, in rising order."""
    (order,) = np.nonzero(~np.isnan(values))
    with np.errstate(over="ignore"):
        bits = values[order].astype(np.float32).view(np.int32)
    bits ^= bits >> 31 | np.int32(-(2**31))  # As unsigned numbers, these rise with the values.
    keys, spare = bits.astype(np.int64) << SHIFT | order, order
    for shift in range(SHIFT, 64, DIGIT):
        sort_by_bits(keys, shift, np.empty(2**DIGIT, dtype=np.int64), spare)
        keys, spare = spare, keys
    order = keys & ROW
    ranked = values.take(order)
    exact = ranked.argsort(kind="stable")  # quick, since only the last digits are out of order
    return order[exact], ranked[exact]


@dataclass(frozen=True, eq=False)
class Split:
    """Which values go left. Missing ones, and categories that the node lacked, follow the crowd."""

    covariate: Covariate
    left: Ints  # the codes that go left; for an ordered or numeric covariate, only the last
    right: Ints  # the codes that go right, if the covariate is unordered
    left_is_larger: bool

    @staticmethod
    def at(branches: Branches, node: int, covariates: Covariates) -> "Split | None":
        if branches.covariate[node] < 0:
            return None
        (left,), (right,) = ((branches.sides[node] == side).nonzero() for side in (LEFT, RIGHT))
        if branches.cut[node] >= 0:
            left = branches.cut[node : node + 1]
        covariate = covariates[branches.covariate[node]]
        return Split(covariate, left, right, bool(branches.left_is_larger[node]))

    @property
    def threshold(self) -> Any:
        """The highest value that goes left; None for an unordered covariate."""
        unordered = self.covariate.kind == "unordered"
        return None if unordered else self.covariate.levels[self.left].tolist()[0]

    @property
    def levels(self) -> tuple[list[Any], list[Any]]:
        """The values that go left and those that go right."""
        levels = self.covariate.levels
        if self.covariate.kind == "unordered":
            return levels[self.left].tolist(), levels[self.right].tolist()
        return levels[: self.left[0] + 1].tolist(), levels[self.left[0] + 1 :].tolist()

    def condition(self, left: bool) -> str:
        """Put one side into words."""
        if self.covariate.kind == "unordered":
            text = "in {" + ", ".join(map(str, self.levels[not left])) + "}"
        else:
            bound = self.threshold
            shown = f"{bound:.10g}" if self.covariate.kind == "numeric" else bound
            text = f"{'<=' if left else '>'} {shown}"
        missing = left == self.left_is_larger and not self.covariate.complete
        return f"{self.covariate.name} {text}" + (" (or missing)" if missing else "")
