"""What a cube holds apart from its cells, and the rules by which two such descriptions join."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from ... import __version__
from ...conditions.design import Condition, Design, Tables
from ...errors import InputError
from ..kind import CELL, FILLS, JUDGING, OFFERED, SELECTION, STANDARD, Variable
from ..procedure import Procedure
from ..study import Labels, Study, check_size
from .integrity import Arrays, Damage, dims_of
from .reader import FORMAT_VERSION, procedures_of

LIBRARIES = ("numpy", "scipy", "numba", "dask", "distributed", "xarray", "zarr")


class DifferentStudy(Exception):
    """A cube was asked to hold a study other than its own."""

    def told(self, subject: str, remedy: str) -> InputError:
        return InputError(f"{subject}: {self}.", f"{remedy}.")


class DifferentCode(DifferentStudy):
    """It is the cube's study, but other code would compute it."""

    def told(self, subject: str, remedy: str) -> InputError:
        remedy += ", or pass $mix_code, and the cube records which code made each cell."
        return InputError(f"{subject}: {self}.", remedy, mix_code=True)


@dataclass(frozen=True)
class Schema:
    design: Design
    conditions: list[Condition]  # with their factors alone
    replications: int
    labels: Labels
    variables: dict[str, Variable]
    procedures: list[Procedure]
    versions: list[dict[str, str]]
    rounds: tuple[int, float] | None  # by which conditions stopped short of `replications`

    @classmethod
    def of(cls, study: Study) -> Self:
        labelled = study.labels.keys()
        own = {k: v for k, v in study.kind.variables.items() if set(v.dims) <= labelled}
        return cls(
            study.design,
            [Condition(each.factors, None, None) for each in study.conditions],
            study.replications,
            study.labels,
            _with_standard(own),
            [study.procedure],
            [{"latentcube": __version__} | {name: version(name) for name in LIBRARIES}],
            study.rounds,
        )

    @classmethod
    def read(cls, attrs: Mapping[str, Any], arrays: Arrays, damage: Damage) -> Self:
        conditions = [Condition(each, None, None) for each in json.loads(attrs["conditions"])]
        spare, labels, variables = json.loads(attrs.get("labels", "{}")), {}, {}
        # What a user has added to the store is no part of the study.
        declared = json.loads(attrs["declared"]) if "declared" in attrs else arrays
        for name, array in arrays.items():
            if name in CELL or name in conditions[0].factors or "/" in name:
                continue
            if (dims := dims_of(array)) == (name,):
                if damage.concerns(name) and name not in spare:
                    raise InputError(f"The labels in {array.store.root / name} are lost for good.")
                labels[name] = spare[name] if damage.concerns(name) else array[...].tolist()
            elif name in declared and dims[:1] == CELL[:1] and array.dtype.kind in FILLS:
                variables[name] = _declaration(array)
        return cls(
            Design.model_validate_json(attrs["study"]),
            conditions,
            arrays["done"].shape[1],
            labels,
            _with_standard(variables),
            procedures_of(attrs),
            json.loads(attrs["versions"]),
            json.loads(attrs.get("rounds", "null")),
        )

    def attrs(self) -> dict[str, Any]:
        declared = {
            name: {"truth": self.truth_of(name), "missing": each.fill if each.is_integer else None}
            for name, each in self.variables.items()
        }
        labels = {dim: np.asarray(each).tolist() for dim, each in self.labels.items()}
        return {
            "format_version": FORMAT_VERSION,
            "seed": self.design.seed,
            "study": self.design.model_dump_json(),
            "conditions": json.dumps([each.factors for each in self.conditions]),
            "labels": json.dumps(labels, sort_keys=True),
            "declared": json.dumps(declared, sort_keys=True),
            "code": next((each.code for each in self.procedures[::-1] if each.code), ""),
            "procedures": json.dumps([each.model_dump() for each in self.procedures]),
            "versions": json.dumps(self.versions),
            "rounds": json.dumps(self.rounds),
            "coordinates": " ".join(self.conditions[0].factors),
        }

    def truth_of(self, name: str) -> str | None:
        truth = self.variables[name].truth
        return truth if truth in self.variables else None

    def places(self, conditions: list[Condition]) -> list[int]:
        known = {condition.key: place for place, condition in enumerate(self.conditions)}
        return [known[each.key] for each in conditions]

    def number(self, procedure: Procedure) -> int | None:
        """Return the value of `made_by` for a procedure, or None if the cube has no such one."""
        same = (n for n, each in enumerate(self.procedures) if not each.difference(procedure))
        return next(same, None)

    def joined(self, other: Self, tables: Tables, mix_code: bool) -> Self:
        """Add another's conditions, labels and variables, unless it would fill cells otherwise."""
        design = self._joined_design(other, tables)
        for name in self.variables.keys() & other.variables.keys():
            _same(f"variable {name}", *(_form(each.variables[name]) for each in (self, other)))
        new = [each for each in other.procedures if self.number(each) is None]
        if new and not mix_code:
            raise DifferentCode(self.procedures[-1].difference(new[0]))
        held = {condition.key for condition in self.conditions}
        conditions = self.conditions + [each for each in other.conditions if each.key not in held]
        replications = max(self.replications, other.replications)
        check_size(len(conditions) * replications)
        return replace(
            self,
            design=design,
            conditions=conditions,
            replications=replications,
            labels=joined_labels(self.labels, other.labels),
            variables=self.variables | other.variables,
            procedures=self.procedures + new,
            versions=self.versions + [each for each in other.versions if each not in self.versions],
            rounds=other.rounds or (self.rounds if other.replications < replications else None),
        )

    def _joined_design(self, other: Self, tables: Tables) -> Design:
        before, design = self.design, other.design
        _same("kind", before.kind, design.kind)
        _same("seed", before.seed, design.seed)
        _same("list of factors", *(sorted(each.conditions[0].factors) for each in (self, other)))
        named = (sorted(each.named_levels) for each in (before, design))
        _same("list of factors with named levels", *named)
        # A level that has left the file stays described in the cube.
        levels = {k: before.factors[k] | new for k, new in design.named_levels.items()}
        design = design.model_copy(update={"factors": design.factors | levels})
        for condition in self.conditions:
            was, now = (each.resolve(condition.factors, tables) for each in (before, design))
            for table in tables:
                a, b = (getattr(each, table).model_dump(mode="json") for each in (was, now))
                for key in a | b:
                    _same(f"{table}.{key}", a.get(key), b.get(key))
        return design


def joined_labels(first: Mapping[str, Any], second: Mapping[str, Any]) -> Labels:
    """Append new labels, so that the old ones keep their places."""
    dims = {**first, **second}
    return {dim: list(dict.fromkeys([*first.get(dim, ()), *second.get(dim, ())])) for dim in dims}


def _with_standard(variables: dict[str, Variable]) -> dict[str, Variable]:
    added = dict(STANDARD)
    if SELECTION.keys() <= variables.keys():
        added |= JUDGING
        if variables["selected"].dims != JUDGING[OFFERED].dims:
            del added[OFFERED]
    return variables | added


def _declaration(array: Any) -> Variable:
    dims, attrs = dims_of(array), array.attrs
    return Variable(
        attrs.get("long_name", ""),
        tuple(dim for dim in dims if dim not in CELL),
        array.dtype.name,
        mean=attrs.get("summary") == "mean",
        truth=attrs.get("truth"),
        per_condition="replication" not in dims,
        missing=int(array.fill_value) if array.dtype.kind == "i" else None,
    )


def _form(variable: Variable) -> str:
    dims = CELL[: 1 if variable.per_condition else 2] + variable.dims
    return f"{np.dtype(variable.dtype).name} by {', '.join(dims)}, with {variable.fill} for none"


def _same(what: str, theirs: Any, ours: Any) -> None:
    if theirs != ours:
        raise DifferentStudy(f"its {what} is {theirs!r:.200}, not {ours!r:.200}")
