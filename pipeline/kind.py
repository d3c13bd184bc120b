"""What the pipeline knows of a study: a generator, an analysis and the variables they store."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..conditions.tables import OpenTable, Table, suggest
from ..errors import InputError, check_count
from . import kinds

CELL = ("condition", "replication")
CANDIDATE_FAILED, FAILED = 1, 2  # values of `status`, which is 0 if all went well
FILLS = {"f": np.nan, "i": -1, "b": False}


@dataclass(frozen=True)
class Variable:
    """One stored variable. The writer and the summary both work from this declaration."""

    meaning: str
    dims: tuple[str, ...] = ()  # those after condition and replication
    dtype: str = "float64"  # a float, a signed integer or bool
    _: KW_ONLY
    mean: bool = False  # The summary gives its mean over the cells that hold a value.
    truth: str | None = None  # The summary gives its mean, and bias and RMSE against this variable.
    per_condition: bool = False  # It has no replication axis, and comes from `Kind.truth`.
    missing: int | None = None  # the integer that stands for no value

    def __post_init__(self) -> None:
        if np.dtype(self.dtype).kind not in FILLS:
            raise InputError(f"dtype is {self.dtype!r}; choose a float, a signed integer or bool.")
        if isinstance(self.dims, str):
            raise InputError(f"dims is {self.dims!r}, but it must be a tuple: ({self.dims!r},).")
        if self.missing is not None:
            if not self.is_integer:
                raise InputError(f"missing is for integers, but dtype is {self.dtype!r}.")
            limits = np.iinfo(self.dtype)
            check_count("missing", self.missing, low=limits.min, high=limits.max)

    @property
    def is_integer(self) -> bool:
        return np.dtype(self.dtype).kind == "i"

    @property
    def fill(self) -> Any:
        """What stands where there is no value: NaN, False, or -1 unless `missing` is given."""
        return FILLS[np.dtype(self.dtype).kind] if self.missing is None else self.missing


# Every cube has these.
STANDARD = {
    "status": Variable("How the replication ended; -1 until it is done", dtype="int8"),
    "stream": Variable("Equal where conditions share data sets", dtype="int64", per_condition=True),
    "made_by": Variable("The code that made it: a place in `procedures`", dtype="int16"),
    "done": Variable("Set last; nothing else in the cell counts until it is true", dtype="bool"),
}
# A kind that stores these two gets accuracy, underfit and overfit in its summary.
SELECTION = {
    "true_classes": Variable(
        "Profiles or subgroups in the population", dtype="int32", per_condition=True
    ),
    "selected": Variable(
        "Number of classes or leaves that the index chose; -1 for none", ("fit_index",), "int32"
    ),
}
# The pipeline adds these to such a kind's cube.
OFFERED, ANSWERABLE = "index_offered", "answerable"
JUDGING = {
    OFFERED: Variable("Whether the index was computed at all", ("fit_index",), "bool"),
    ANSWERABLE: Variable(
        "Whether the candidates hold the truth and a rival", dtype="bool", per_condition=True
    ),
}


def _nothing(population: Any, analysis: Any) -> dict[str, Any]:
    return {}


@dataclass(frozen=True)
class Kind:
    """A kind of study.

    Args:
        generate: `(population, rng)` to one data set, in any form.
        analyse: `(data, population, analysis, rng)` to the variables by name, each shaped by this
            condition's own labels. One that is left out keeps its fill. A text under "failure"
            marks the cell as one where a candidate failed; an exception fails the replication.
        labels: `(population, analysis)` to the labels along each further dimension. They may differ
            by condition: the cube holds their union, and omits a variable whose dimension has none.
        truth: `(population, analysis)` to the per-condition variables. Like `labels` it runs before
            any work, so a ValueError from it refuses the study.
        table: A data set to a table, for `replay`.
    """

    name: str
    generate: Callable[[Any, np.random.Generator], Any]
    analyse: Callable[[Any, Any, Any, np.random.Generator], Mapping[str, Any]]
    variables: Mapping[str, Variable]
    _: KW_ONLY
    population: type[Table] = OpenTable
    analysis: type[Table] = OpenTable
    labels: Callable[[Any, Any], Mapping[str, Sequence[Any]]] = _nothing
    truth: Callable[[Any, Any], Mapping[str, Any]] = _nothing
    table: Callable[[Any], pd.DataFrame] = pd.DataFrame

    @property
    def tables(self) -> dict[str, type[Table]]:
        return {"population": self.population, "analysis": self.analysis}


def find_kind(name: str) -> Kind:
    """Return the `KIND` of the module of that name in `kinds`. It never loads a user's code."""
    if name not in kinds.NAMES:
        raise InputError(f"kind is {name!r}, which is not built in.", suggest(name, kinds.NAMES))
    return importlib.import_module(f"{kinds.__name__}.{name}").KIND


def is_built_in(kind: Kind) -> bool:
    return kind.name in kinds.NAMES and kind == find_kind(kind.name)


def undeclared_integers(kind: Kind) -> list[str]:
    """Name a user's integer variables in which -1 could be a value or stand for none."""
    names = [
        name
        for name, variable in kind.variables.items()
        if variable.is_integer and variable.missing is None and name not in SELECTION
    ]
    if not names or is_built_in(kind):
        return []
    borrowed = [find_kind(each).variables for each in kinds.NAMES]
    return [n for n in names if all(ours.get(n) != kind.variables[n] for ours in borrowed)]


def unclear_minus_one(name: str) -> InputError:
    return InputError(
        f"The integer variable {name} is -1, which could be a value or stand for none.",
        "If it stands for none, declare it with Variable(..., missing=-1). If it is a value, "
        "declare a float or another code, as in missing=-99, and run into a new cube.",
    )
