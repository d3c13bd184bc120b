"""A design joined to its kind: the conditions, and the shape of what they store."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..conditions.design import Condition, Design, Source, read_design, select
from ..errors import InputError, LimitError, check_count
from .cube.summary import CHOICES, COUNTS, DECIDED, FAILURES
from .kind import (
    CELL,
    JUDGING,
    STANDARD,
    Kind,
    find_kind,
    is_built_in,
    unclear_minus_one,
    undeclared_integers,
)
from .own_kind import load_kind, names_a_file
from .procedure import Procedure

RESERVED = (*CELL, *STANDARD, *JUDGING, *FAILURES, *COUNTS, "failure", "failures")
MAX_CELLS = 100_000_000
Labels = dict[str, list[Any]]


@dataclass(frozen=True)
class Study:
    """The part of a design that one run is asked for."""

    design: Design
    kind: Kind
    conditions: list[Condition]
    replications: int
    labels: Labels  # over all the design's conditions, so that a filter does not change them
    truths: list[Mapping[str, Any]]  # the per-condition variables of each condition
    procedure: Procedure
    rounds: tuple[int, float] | None = None  # of a run to a precision: see `goal.Rounds`


def load_study(
    source: Source,
    *,
    kind: Kind | None = None,
    replications: int | None = None,
    where: Mapping[str, Any] | None = None,
) -> Study:
    """Read and check a study, so that bad input fails before anything is written or queued."""
    if replications is not None:
        check_count("replications", replications)
    try:
        design, kind = _design_and_kind(source, kind)
        everything = design.cross(kind.tables)
        labels = _union([kind.labels(each.population, each.analysis) for each in everything])
        _check_names(kind, everything[0], labels)
        _check_candidates(kind, labels)
        conditions = select(everything, where)
        truths = [kind.truth(each.population, each.analysis) for each in conditions]
        for name in undeclared_integers(kind):
            if any(np.any(np.equal(truth.get(name, 0), -1)) for truth in truths):
                raise unclear_minus_one(name)
    except ValueError as error:  # A user's `labels` and `truth` refuse a study with any.
        if isinstance(source, Mapping):
            raise
        ours = error if isinstance(error, InputError) else InputError(str(error))
        raise ours.about(source) from error.__cause__
    replications = int(replications or design.replications)
    check_size(len(conditions) * replications)
    return Study(design, kind, conditions, replications, labels, truths, Procedure.of(kind))


def _design_and_kind(source: Source, kind: Kind | None) -> tuple[Design, Kind]:
    if kind and isinstance(source, Mapping):
        source = {"kind": kind.name, "name": kind.name, **source}
    design = read_design(source)
    if not names_a_file(design.kind) or (kind and kind.name == design.kind):
        return design, kind or find_kind(design.kind)
    folder = Path() if isinstance(source, Mapping) else Path(source).expanduser().parent
    kind = kind or load_kind(design.kind, folder)
    # The cube keeps the kind's name, so it does not depend on where the file was.
    return design.model_copy(update={"kind": kind.name}), kind


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise LimitError(f"The cube would have {cells:,} cells; the limit is {MAX_CELLS:,}.")


def _union(by_condition: list[Mapping[str, Any]]) -> Labels:
    found: dict[str, dict[Any, None]] = {}
    for labels in by_condition:
        for dim, values in labels.items():
            found.setdefault(dim, {}).update(dict.fromkeys(values))
    return {
        dim: list(values) if isinstance(next(iter(values)), str) else sorted(values)
        for dim, values in found.items()
        if values
    }


def _check_candidates(kind: Kind, labels: Labels) -> None:
    if "n_classes" in labels and is_built_in(kind):
        from ..models.options import MAX_CLASSES  # A user's kind need not load numba.

        if (most := max(labels["n_classes"])) > MAX_CLASSES:
            raise LimitError(f"A candidate has {most} classes; the limit is {MAX_CLASSES}.")


def _check_names(kind: Kind, condition: Condition, labels: Labels) -> None:
    names = [*RESERVED, *kind.variables, *labels, *condition.factors]
    names += CHOICES + DECIDED if "selected" in kind.variables else ()
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"The cube or its summary already has a {name}; rename yours.")
        if not name.replace(".", "_").replace("-", "_").isidentifier() or name.startswith("_"):
            raise InputError(f"The name {name!r} must be a letter, then letters, digits or _.")
    for name, variable in kind.variables.items():
        if variable.truth and variable.truth not in kind.variables:
            raise InputError(f"The truth of {name}, {variable.truth}, is not a declared variable.")
        if variable.dims and not labels:
            raise InputError(f"{name} has dimensions {variable.dims}, so the kind needs labels.")
