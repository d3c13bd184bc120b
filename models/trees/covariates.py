"""A tree's covariates as integer codes, and the splits that are made on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from ...errors import InputError, LimitError
from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.trees.partition import ROW, SHIFT
from ...kernels.trees.ranks import number_few, sort_by_bits

MAX_CATEGORIES = 1000
DIGIT = 11  # bits that one pass of the radix sort orders


@dataclass(frozen=True, eq=False)
class Covariate:
    name: Any
    kind: Literal["numeric", "ordered", "unordered"]
    levels: Any  # the distinct values, in order
    codes: Ints  # (person,): positions in `levels`; -1 where missing

    @cached_property
    def complete(self) -> bool:
        return bool(self.codes.min() >= 0)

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
                f"tree was grown on {self.levels.tolist()!r:.200}."
            )
        return codes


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
    if len(levels := number_few(np.require(values, requirements=["C", "W"]), codes)):
        order = levels.argsort()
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
        sort_by_bits(keys, shift, 2**DIGIT - 1, np.zeros(2**DIGIT, dtype=np.int64), spare)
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

    def sends_left(self, codes: Ints) -> Bools:
        if self.covariate.kind != "unordered":
            return (codes <= self.left[0]) & (self.left_is_larger or codes >= 0)
        table = np.full(len(self.covariate.levels) + 1, self.left_is_larger)
        table[self.left], table[self.right] = True, False
        return table.take(codes)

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
