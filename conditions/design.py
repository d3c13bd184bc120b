"""Study files: reading them, and crossing their factors into conditions."""

import copy
import itertools
import json
import math
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from ..errors import InputError, LimitError, as_list
from .seeds import stream_of
from .tables import Table, suggest, validate

BUILT_IN = Path(__file__).parent / "studies"
MAX_CONDITIONS = 100_000
MAX_FILE_BYTES = 10_000_000
TABLES = ("population", "analysis")

Source = str | os.PathLike[str] | Mapping[str, Any]
Tables = Mapping[str, type[Table]]  # the classes that validate "population" and "analysis"


@dataclass(frozen=True)
class Condition:
    factors: dict[str, Any]  # each factor's value, or the name of its level
    population: Any
    analysis: Any

    @cached_property
    def stream(self) -> int:
        return stream_of(self.population)

    @cached_property
    def coordinates(self) -> dict[str, Any]:
        """The factors as the cube holds them: a list or a table becomes JSON text."""
        return {
            name: value if isinstance(value, str | int | float) else json.dumps(value)
            for name, value in self.factors.items()
        }

    @cached_property
    def key(self) -> frozenset[tuple[str, Any]]:
        return frozenset(self.coordinates.items())

    def __str__(self) -> str:
        return label(self.coordinates)


class Design(Table):
    """A study file as written."""

    kind: str
    name: str = Field(default="study", min_length=1)
    description: str = ""
    seed: int = Field(default=0, ge=0, lt=2**63)
    replications: int = Field(default=100, ge=1)
    population: dict[str, Any] = Field(default_factory=dict)
    analysis: dict[str, Any] = Field(default_factory=dict)
    factors: dict[str, Any] = Field(default_factory=dict)
    conditions: list[dict[str, Any]] = Field(default_factory=list)

    @field_validator("factors")
    @classmethod
    def _read_dotted_factors(cls, factors: dict[str, Any]) -> dict[str, Any]:
        found = {}
        for name, levels in factors.items():
            if _has_named_levels(levels):
                found[name] = {level: _dotted(keys) for level, keys in levels.items()}
            else:
                found |= _dotted({name: levels})
        return found

    @field_validator("conditions")
    @classmethod
    def _read_dotted_conditions(cls, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return list(map(_dotted, rows))

    @model_validator(mode="after")
    def _check_factors(self) -> Self:
        for name, levels in self.factors.items():
            if not levels or not (_has_named_levels(levels) or isinstance(levels, list)):
                raise InputError(
                    f"factors.{name} is {levels!r:.80}, but it must be a list of values, as in "
                    "n = [100, 200], or a table of named levels, as in small = { n = 100 }."
                )
        for number, row in enumerate(self.conditions):
            if odd := row.keys() ^ self.conditions[0].keys():
                raise InputError(
                    f"conditions[{number}] and conditions[0] must set the same keys, "
                    f"but only one sets {min(odd)}."
                )
        count = math.prod(map(len, self.factors.values())) * max(1, len(self.conditions))
        if count > MAX_CONDITIONS:
            raise LimitError(f"factors give {count:,} conditions; the limit is {MAX_CONDITIONS:,}.")
        return self

    @property
    def named_levels(self) -> dict[str, dict[str, Any]]:
        return {name: each for name, each in self.factors.items() if isinstance(each, dict)}

    def cross(self, tables: Tables) -> list[Condition]:
        """Return every combination of the factors' levels with each listed condition."""
        found: dict[Any, Condition] = {}
        for *levels, row in itertools.product(*self.factors.values(), self.conditions or [{}]):
            if both := row.keys() & self.factors.keys():
                raise InputError(f"{min(both)} stands in both factors and conditions; keep one.")
            condition = self.resolve(dict(zip(self.factors, levels, strict=True)) | row, tables)
            if found.setdefault(condition.key, condition) is not condition:
                raise InputError(f"The condition {condition} occurs twice.")
        return list(found.values())

    def resolve(self, factors: Mapping[str, Any], tables: Tables) -> Condition:
        """Return the population and analysis that hold where the factors take these values."""
        values = {name: copy.deepcopy(getattr(self, name)) for name in tables}
        set_by: dict[tuple[str, ...], str] = {}
        for factor, level in factors.items():
            named = self.named_levels.get(factor)
            for key, value in (named[level] if named else {factor: level}).items():
                path = self._path(key, tables)
                if set_by.setdefault(path, factor) != factor:
                    raise InputError(f"The factors {set_by[path]} and {factor} both set {key}.")
                _assign(values, path, copy.deepcopy(value))
        try:
            checked = {
                name: validate(table.written_as(values[name]), values[name], name)
                for name, table in tables.items()
            }
        except InputError as error:
            place = f" (In the condition {label(factors):.200}.)" if factors else ""
            raise InputError(f"{error}{place}") from None
        return Condition(dict(factors), **checked)

    def _path(self, key: str, tables: Tables) -> tuple[str, ...]:
        """Find the table that owns a factor's key; dots lead into inner tables."""
        path = tuple(key.split("."))
        if path[0] in tables and len(path) > 1:
            return path
        known = {name: [*tables[name].model_fields, *getattr(self, name)] for name in tables}
        owners = [name for name in tables if path[0] in known[name]]
        if len(owners) > 1:
            raise InputError(
                f"The factor {key} is a key of both tables; write population.{key} "
                f"or analysis.{key}."
            )
        if not owners and tables["population"].model_config.get("extra") != "allow":
            hint = suggest(key, dict.fromkeys(itertools.chain(*known.values())))
            raise InputError(f"The factor {key} is no key of population or analysis. {hint}")
        return (owners[0] if owners else "population", *path)


def _has_named_levels(levels: Any) -> bool:
    return isinstance(levels, dict) and all(isinstance(each, dict) for each in levels.values())


def _dotted(keys: dict[str, Any]) -> dict[str, Any]:
    """TOML reads analysis.starts without quotes as a table; make it the key that was meant."""
    found: dict[str, Any] = {}
    for key, value in keys.items():
        if key in TABLES and isinstance(value, dict):
            found |= {f"{key}.{inner}": each for inner, each in value.items()}
        else:
            found[key] = value
    return found


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def read_design(source: Source) -> Design:
    """Read a built-in study by name, a study file by path, or the same content as a mapping."""
    if isinstance(source, Mapping):
        return validate(Design, json.loads(json.dumps(dict(source), default=_as_list)))
    path = BUILT_IN / f"{source}.toml" if source in built_in_names() else Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"It is neither a study file nor a built-in study ({', '.join(built_in_names())})."
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise LimitError(f"A study file may hold at most {MAX_FILE_BYTES:,} bytes.")
    try:
        content = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("It is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        # Escapes show what the eye misses, such as a curly quote or a no-break space.
        at = re.search(r"line (\d+)", str(error))
        line = ": " + ascii(text.split("\n")[int(at[1]) - 1])[:120] if at else ""
        raise InputError(f"It is not valid TOML: {error}{line}.") from None
    design = validate(Design, {"name": path.stem} | content)
    # A kind that takes any key would accept these, and the study would run without them.
    for key, table in itertools.product(("seed", "replications", "conditions"), TABLES):
        if key in content.get(table, {}) and key not in content:
            raise InputError(f"{key} stands under [{table}].", "Move it above the first table.")
    return design


def select(conditions: list[Condition], where: Mapping[str, Any] | None) -> list[Condition]:
    """Keep the conditions whose factors take the wanted values, which may be given as text."""
    kept = conditions
    for name, wanted in (where or {}).items():
        if name not in conditions[0].factors:
            raise InputError(f"The study has no factor {name}. {suggest(name, kept[0].factors)}")
        levels = list(dict.fromkeys(condition.coordinates[name] for condition in conditions))
        chosen = {_level(name, value, levels) for value in as_list(wanted)}
        kept = [condition for condition in kept if condition.coordinates[name] in chosen]
        if not kept:
            raise InputError(f"No condition of the study matches {dict(where or {})}.")
    return kept


def label(factors: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in factors.items())


def _level(name: str, value: Any, levels: list[Any]) -> Any:
    for level in levels:
        if level == value or str(level).lower() == str(value).strip().lower():
            return level
    try:
        return levels[levels.index(float(value))]
    except (ValueError, TypeError):
        raise InputError(
            f"The factor {name} has no level {value}. Its levels are {', '.join(map(str, levels))}."
        ) from None


def _assign(values: Any, path: tuple[str, ...], value: Any) -> None:
    try:
        for part in path[:-1]:
            values = values[int(part)] if isinstance(values, list) else values.setdefault(part, {})
        values[int(path[-1]) if isinstance(values, list) else path[-1]] = value
    except (AttributeError, IndexError, TypeError, ValueError):
        raise InputError(f"A factor sets {'.'.join(path)}, but there is no such place.") from None


def _as_list(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | range):
        return np.asarray(value).tolist()
    raise InputError(f"A study holds numbers, text, lists and tables, but not {value!r:.80}.")
