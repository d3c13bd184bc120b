"""A tree's covariates as integer codes, and the splits that are made on them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..kernels.jit import Bools, Ints

MAX_CATEGORIES = 1000


@dataclass(frozen=True, eq=False)
class Covariate:
    name: Any
    kind: Literal["numeric", "ordered", "unordered"]
    levels: Any  # the distinct values, in order
    codes: Ints  # (person,): positions in `levels`; -1 where missing

    def read(self, column: pd.Series) -> Ints:
        """Code new values; a number between two levels takes the code of the higher."""
        if self.kind == "numeric":
            try:
                values = column.to_numpy(dtype=float, na_value=np.nan)
            except (TypeError, ValueError):
                raise ValueError(f"Covariate {self.name!r} must hold numbers.") from None
            return np.where(np.isnan(values), -1, self.levels.searchsorted(values))
        codes = pd.Index(self.levels, dtype=object).get_indexer(column.astype(object))
        if (unknown := (codes < 0) & column.notna().to_numpy()).any():
            raise ValueError(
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
        codes, levels = pd.factorize(column.to_numpy(dtype=float, na_value=np.nan), sort=True)
    elif column.dtype.kind in "bOU":
        codes, levels = pd.factorize(column, sort=True)
    else:
        raise ValueError(
            f"Covariate {name!r} holds {column.dtype} values; convert it to numbers or categories."
        )
    if kind == "unordered" and len(levels) > MAX_CATEGORIES:
        raise ValueError(
            f"Covariate {name!r} has {len(levels):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Leave it out if it is an id, or convert it if it holds numbers."
        )
    return Covariate(name, kind, levels, codes.astype(np.int64, copy=False))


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
            return np.where(codes < 0, self.left_is_larger, codes <= self.left[0])
        table = np.full(len(self.covariate.levels) + 1, self.left_is_larger)
        table[self.left], table[self.right] = True, False
        return table[codes]

    def condition(self, left: bool) -> str:
        """Put one side into words."""
        if self.covariate.kind == "unordered":
            text = "in {" + ", ".join(map(str, self.levels[not left])) + "}"
        else:
            bound = self.threshold
            shown = f"{bound:.10g}" if self.covariate.kind == "numeric" else bound
            text = f"{'<=' if left else '>'} {shown}"
        missing = left == self.left_is_larger and self.covariate.codes.min() < 0
        return f"{self.covariate.name} {text}" + (" (or missing)" if missing else "")
