"""Predictors as the terms of a regression: numbers as they are, categories as dummies."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..kernels.arrays import Floats

INTERCEPT = "(intercept)"
MAX_TERMS = 200
COLLINEAR = 1e-6  # of a term's SD, left once the terms before it are regressed out


@dataclass(frozen=True, eq=False)
class Variable:
    """A number, or a set of categories that each have an indicator."""

    name: Any
    role: str  # for messages, as "Predictor"
    levels: list[Any] | None  # None for a number
    typical: list[Any]  # its values if they are few, or else its mean and one SD either side

    @classmethod
    def of(
        cls, name: Any, column: pd.Series, role: str, weights: Floats | None = None
    ) -> "Variable":
        """Take the kind from a column that has no missing values, and check that it varies."""
        column = column.infer_objects()
        numeric = column.dtype.kind in "iuf"
        if numeric:
            values = cls(name, role, None, []).read(column)[0]
            distinct = np.unique(values).tolist()
        elif column.dtype.kind in "bOU":
            distinct = pd.Categorical(column).remove_unused_categories().categories.tolist()
        else:
            raise InputError(
                f"{role} {name!r} holds {column.dtype} values; convert it to numbers or categories."
            )
        if len(distinct) == 1:
            raise InputError(
                f"{role} {name!r} is constant: it is {distinct[0]!r} for each of the "
                f"{len(column):,} persons who can be used."
            )
        if numeric:
            sd = np.sqrt(np.cov(values, aweights=weights))
            spread = np.average(values, weights=weights) + sd * np.array([-1, 0, 1])
            return cls(name, role, None, distinct if len(distinct) <= 3 else spread.tolist())
        if len(distinct) > min(MAX_TERMS, max(2, len(column) / 2)):
            raise InputError(
                f"{role} {name!r} has {len(distinct):,} categories among {len(column):,} persons. "
                "Leave it out if it is an id, or convert it if it holds numbers."
            )
        return cls(name, role, distinct, distinct)

    @property
    def labels(self) -> list[str]:
        if self.levels is None:
            return [str(self.name)]
        return [f"{self.name} = {level}" for level in self.levels]

    @property
    def baseline(self) -> int:
        """How many of the first labels get no term: the first category, if there are categories."""
        return 0 if self.levels is None else 1

    def read(self, column: pd.Series) -> Floats:
        """Return (label, row): the numbers, or an indicator of each category; NaN if missing."""
        if self.levels is None:
            try:
                values = column.to_numpy(dtype=float, na_value=np.nan)
            except (TypeError, ValueError):
                raise InputError(f"{self.role} {self.name!r} must hold numbers.") from None
            if np.isinf(values).any():
                cause = f"{self.role} {self.name!r} has an infinite value."
                raise InputError(cause, "Mark a missing value with NaN.")
            return values[None]
        codes = pd.Index(self.levels, dtype=object).get_indexer(column.astype(object))
        for level in column[(codes < 0) & column.notna().to_numpy()][:1]:
            raise InputError(
                f"Nobody with {self.name} = {level} has every other {self.role.lower()} in the "
                f"data that were fitted, whose categories are {self.levels!r:.200}.",
                "Merge that category with another.",
            )
        return np.where(codes < 0, np.nan, codes == np.arange(len(self.levels))[:, None])


@dataclass(frozen=True, eq=False)
class Terms:
    """The intercept, the main effects, then interactions. A first category is the baseline."""

    predictors: dict[Any, Variable]
    names: list[str]
    owners: list[Any]  # each term's predictor, or its interaction as "age:sex"
    products: dict[int, tuple[int, ...]]  # for an interaction's term, the terms that it multiplies
    values: Floats  # (term, row)
    basis: Floats  # `basis @ values` is orthonormal

    @classmethod
    def of(
        cls, table: pd.DataFrame, role: str = "Predictor", weights: Floats | None = None
    ) -> "Terms":
        """Code the complete rows of a table, such as one from `panels.covariates.align_terms`.

        With `weights` for its rows, means and the basis are those of the weighted sample.
        """
        if table.shape[1] == 0:
            raise InputError(f"{role.lower()}s has no columns.")
        interactions = table.attrs.get("interactions", ())
        if weights is not None:
            weights = weights[table.notna().all(axis=1).to_numpy()]
        scarcest, table = table.count().idxmin(), table.dropna()
        if table.empty:
            raise InputError(
                f"Nobody has every {role.lower()}; {scarcest!r} lacks the most values."
            )
        predictors = {
            name: Variable.of(name, column, role, weights) for name, column in table.items()
        }
        names, owners, products = [INTERCEPT], list[Any]([INTERCEPT]), dict[int, Any]()

        def add(owner: Any, term: str) -> None:
            names.append(term)
            owners.append(owner)
            if len(names) > (limit := min(MAX_TERMS, len(table) - 1)):
                raise InputError(
                    f"The {role.lower()}s up to {owner!r} make more than {limit} terms with the "
                    f"intercept; with {len(table):,} persons who have them all, the limit is "
                    f"{limit}."
                )

        for name, variable in predictors.items():
            for label in variable.labels[variable.baseline :]:
                add(name, label)
        for factors in interactions:
            own = [[i for i, owner in enumerate(owners) if owner == name] for name in factors]
            for terms in product(*own):
                products[len(names)] = terms
                add(":".join(factors), ":".join(names[i] for i in terms))
        values = _read(table, predictors, products)
        return cls(
            predictors, names, owners, products, values, _basis(values, names, role, weights)
        )

    @property
    def effects(self) -> list[Any]:
        """The predictors and the interactions."""
        return list(dict.fromkeys(self.owners[1:]))

    def of_predictor(self, name: Any) -> list[int]:
        return [i for i, owner in enumerate(self.owners) if i and owner == name]

    def read(self, table: pd.DataFrame) -> Floats:
        """Return (term, row) for a whole table, also of new persons; NaN for what they lack."""
        return _read(table, self.predictors, self.products)

    def multiplied(self, values: Floats) -> Floats:
        """Return (term, ...) values, with the interactions made afresh from their main effects."""
        return _multiplied(values[: len(values) - len(self.products)], self.products)

    def span(self, terms: list[int]) -> Floats:
        """Return (orthonormal term, any): unit axes for what these terms vary in."""
        loadings = np.linalg.inv(self.basis)[terms].T
        loadings[0] = 0
        return np.linalg.qr(loadings)[0]

    @cached_property
    def units(self) -> Floats:
        """Each term's coefficient for one logit per SD, less what other terms explain of it.

        A term with two values is taken as evenly split, however rare one of them is.
        """
        binary = np.array([len(np.unique(values)) == 2 for values in self.values])
        units = np.linalg.norm(self.basis, axis=0)
        units[binary] = 2 / np.ptp(self.values[binary], axis=1)
        return units

    def holding(self, name: Any, value: Any, x: Floats) -> Floats:
        """Return orthonormal terms `x` (term, case) as they would be if everyone had this value."""
        variable, values = self.predictors[name], np.linalg.solve(self.basis, x).astype(float)
        values[self.of_predictor(name)] = variable.read(pd.Series([value]))[variable.baseline :]
        return self.basis @ self.multiplied(values)


def _read(table: pd.DataFrame, predictors: dict[Any, Variable], products: Any) -> Floats:
    rows = [each.read(table[name])[each.baseline :] for name, each in predictors.items()]
    return _multiplied(np.vstack([np.ones(len(table)), *rows]), products)


def _multiplied(main: Floats, products: dict[int, tuple[int, ...]]) -> Floats:
    return np.concatenate([main, *(main[list(each)].prod(0)[None] for each in products.values())])


def _basis(values: Floats, names: list[str], role: str, weights: Floats | None) -> Floats:
    """Return the matrix that makes `values` orthonormal, so that no result rests on units."""
    shares = np.ones(values.shape[1]) if weights is None else weights
    shares = shares / shares.sum()
    centre, scale = values @ shares, values.std(axis=1)
    centre[0], scale[0] = 0, 1
    scale[scale == 0] = 1  # An interaction's cell may be empty, which the next test names.
    z = (values.T - centre) / scale
    r: Any = np.linalg.qr(z * np.sqrt(shares)[:, None], mode="r")
    for j in np.flatnonzero(np.abs(np.diag(r)) < COLLINEAR)[:1]:
        slopes = np.linalg.solve(r[:j, :j], r[:j, j])
        others = [names[i] for i in np.flatnonzero(np.abs(slopes) > 100 * COLLINEAR)]
        if not others:
            raise InputError(f"{role} {names[j]!r} is 0 for everyone.", "Leave it out.")
        raise InputError(
            f"{role} {names[j]!r} is collinear with {', '.join(map(repr, others))}: "
            "their effects cannot be told apart. Leave one of them out."
        )
    standardise = np.diag(1 / scale)
    standardise[:, 0] -= centre / scale
    return np.linalg.solve(r.T * np.sign(np.diag(r)), standardise)
