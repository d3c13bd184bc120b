"""Predictors as the terms of a regression: numbers as they are, categories as dummies."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...kernels.arrays import Floats
from ..trees.covariates import Covariate, code

INTERCEPT = "(intercept)"
MAX_TERMS = 200
COLLINEAR = 1e-6  # of a term's SD, left once the terms before it are regressed out


def variable(name: Any, column: pd.Series, role: str) -> Covariate:
    """Code a column that has no missing values, and check that it varies."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.remove_unused_categories()
    coded = code(name, column)
    if coded.kind == "numeric" and np.isinf(coded.levels).any():
        raise InputError(f"{role} {name!r} has an infinite value. Mark a missing value with NaN.")
    if len(coded.levels) == 1:
        raise InputError(
            f"{role} {name!r} is constant: it is {coded.levels.tolist()[0]!r} for each of the "
            f"{len(column):,} persons who can be used."
        )
    if coded.kind != "numeric" and len(coded.levels) > min(MAX_TERMS, max(2, len(column) / 2)):
        raise InputError(
            f"{role} {name!r} has {len(coded.levels):,} categories among {len(column):,} persons. "
            "Leave it out if it is an id, or convert it if it holds numbers."
        )
    return coded


def columns(coded: Covariate) -> dict[str, Floats]:
    """Return the numbers, or an indicator of each category."""
    if coded.kind == "numeric":
        return {str(coded.name): coded.levels[coded.codes]}
    levels = enumerate(coded.levels.tolist())
    return {f"{coded.name} = {level}": 1.0 * (coded.codes == i) for i, level in levels}


@dataclass(frozen=True, eq=False)
class Terms:
    """The intercept, then each predictor's terms. A first category is the baseline."""

    predictors: dict[Any, Covariate]
    names: list[str]
    owners: list[Any]  # each term's predictor
    values: Floats  # (term, person)
    basis: Floats  # `basis @ values` is orthonormal

    @classmethod
    def of(cls, table: pd.DataFrame, role: str = "Predictor") -> "Terms":
        """Code the persons who have every predictor."""
        if table.shape[1] == 0:
            raise InputError(f"{role.lower()}s has no columns.")
        scarcest, table = table.count().idxmin(), table.dropna()
        if table.empty:
            raise InputError(
                f"Nobody has every {role.lower()}; {scarcest!r} lacks the most values."
            )
        predictors = {name: variable(name, column, role) for name, column in table.items()}
        terms: list[tuple[str, Any, Floats]] = [(INTERCEPT, INTERCEPT, np.ones(len(table)))]
        for name, coded in predictors.items():
            own = [(term, name, values) for term, values in columns(coded).items()]
            terms += own[coded.kind != "numeric" :]
            if len(terms) > (limit := min(MAX_TERMS, len(table) - 1)):
                raise InputError(
                    f"The {role.lower()}s up to {name!r} make {len(terms)} terms with the "
                    f"intercept; with {len(table):,} persons who have them all, the limit is "
                    f"{limit}."
                )
        names, owners, rows = map(list, zip(*terms, strict=True))
        values = np.array(rows)
        return cls(predictors, names, owners, values, _basis(values, names, role))

    def of_predictor(self, name: Any) -> list[int]:
        return [i for i, owner in enumerate(self.owners) if i and owner == name]

    def read(self, table: pd.DataFrame) -> Floats:
        """Return (term, person) for everyone in the table, with NaN for what they lack."""
        values = np.ones((len(self.names), len(table)))
        for name, coded in self.predictors.items():
            present = table[name].notna().to_numpy()
            own = columns(variable(name, table[name][present], "Predictor"))
            if coded.kind != "numeric" and (new := own.keys() - columns(coded).keys()):
                raise InputError(
                    f"Nobody with {min(new)} has every other predictor.",
                    "Merge that category with another.",
                )
            for i in self.of_predictor(name):
                values[i] = np.nan
                values[i, present] = own[self.names[i]]
        return values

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

    def typical(self, name: Any) -> list[Any]:
        """Return a predictor's groups or, for a number, its mean and one SD either side."""
        coded = self.predictors[name]
        if coded.kind != "numeric" or len(coded.levels) <= 3:
            return list(coded.levels.tolist())
        values = coded.levels[coded.codes]
        return list((values.mean() + values.std(ddof=1) * np.array([-1, 0, 1])).tolist())

    def holding(self, name: Any, value: Any, x: Floats) -> Floats:
        """Return orthonormal terms `x` (term, case) as they would be if everyone had this value."""
        coded, values = self.predictors[name], np.linalg.solve(self.basis, x)
        if coded.kind != "numeric":
            value = np.eye(len(coded.levels))[coded.levels.tolist().index(value), 1:, None]
        values[self.of_predictor(name)] = value
        return self.basis @ values


def _basis(values: Floats, names: list[str], role: str) -> Floats:
    """Return the matrix that makes `values` orthonormal, so that no result rests on units."""
    centre, scale = values.mean(axis=1), values.std(axis=1)
    centre[0], scale[0] = 0, 1
    z = (values.T - centre) / scale
    r: Any = np.linalg.qr(z / np.sqrt(len(z)), mode="r")
    for j in np.flatnonzero(np.abs(np.diag(r)) < COLLINEAR)[:1]:
        weights = np.linalg.solve(r[:j, :j], r[:j, j])
        others = [names[i] for i in np.flatnonzero(np.abs(weights) > 100 * COLLINEAR)]
        raise InputError(
            f"{role} {names[j]!r} is collinear with {', '.join(map(repr, others))}: "
            "their effects cannot be told apart. Leave one of them out."
        )
    standardise = np.diag(1 / scale)
    standardise[:, 0] -= centre / scale
    return np.linalg.solve(r.T * np.sign(np.diag(r)), standardise)
