"""A design joined to its kind: the conditions, and the shape of what they store."""

import ast
import inspect
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..conditions.design import Condition, Design, Source, read_design, select
from ..conditions.seeds import digest
from ..errors import InputError, check_count
from .cube.summary import CHOICES, DECIDED, FAILURES
from .kind import CELL, STANDARD, Kind, find_kind

RESERVED = (*CELL, *STANDARD, *FAILURES, "failure", "failures", "replications")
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

    @property
    def code(self) -> str:
        """Identify a user's own functions, less comments, so that edits do not mix in one cube."""
        functions = (self.kind.generate, self.kind.analyse)
        own = [f for f in functions if not getattr(f, "__module__", "").startswith("latentcube.")]
        return f"{digest([_syntax(function) for function in own]):x}" if own else ""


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
        if kind and isinstance(source, Mapping):
            source = {"kind": kind.name, "name": kind.name, **source}
        design = read_design(source)
        kind = kind or find_kind(design.kind)
        everything = design.cross(kind.tables)
        labels = _union([kind.labels(each.population, each.analysis) for each in everything])
        _check_names(kind, everything[0], labels)
        conditions = select(everything, where)
        truths = [kind.truth(each.population, each.analysis) for each in conditions]
    except ValueError as error:
        if isinstance(source, Mapping):
            raise
        raise InputError(f"{source}: {error}") from None
    replications = int(replications or design.replications)
    check_size(len(conditions) * replications)
    return Study(design, kind, conditions, replications, labels, truths)


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"The cube would have {cells:,} cells; the limit is {MAX_CELLS:,}.")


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


def _syntax(function: Any) -> str:
    try:
        return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    except (OSError, TypeError, SyntaxError):  # typed at a prompt, or not a plain function
        return ""
