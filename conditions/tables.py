"""The tables of a study file, and errors that name the key at fault."""

import difflib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, TypeAdapter, ValidationError

from ..errors import InputError


class Table(BaseModel):
    """A validated table. A study kind subclasses it for its population and its analysis."""

    # Strict, so that `n = true` or `n = "1.000"` is an error and not a number.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @classmethod
    def written_as(cls, values: Mapping[str, Any]) -> type["Table"]:
        """Return the class that reads these values, where a table can be written in two ways."""
        return cls


class OpenTable(Table):
    """A table that takes any key, for a kind that declares none."""

    model_config = ConfigDict(extra="allow")


def depth(value: Any) -> int:
    """Count the lists around the first number."""
    count = 0
    while isinstance(value, list):
        value, count = value[0] if value else None, count + 1
    return count


@cache
def _nested(levels: int) -> TypeAdapter[Any]:
    kind: Any = float
    for _ in range(levels):
        kind = list[kind]
    return TypeAdapter(kind, config=Table.model_config)


# A number, or lists of numbers up to four deep. A union would report a fault once for each depth.
Numbers = Annotated[Any, AfterValidator(lambda x: _nested(min(depth(x), 4)).validate_python(x))]
AnyTable = TypeVar("AnyTable", bound=BaseModel)


def validate(table: type[AnyTable], values: Mapping[str, Any], prefix: str = "") -> AnyTable:
    """Return the validated table, or raise an InputError that names each key at fault."""
    try:
        return table.model_validate(values)
    except ValidationError as error:
        faults = [_describe(fault, prefix, table) for fault in error.errors()]
        raise InputError(" ".join(faults[:4])) from None


def suggest(name: object, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(str(name).strip().lower(), known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."


def _describe(fault: Any, prefix: str, table: type[BaseModel]) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    key = (prefix + path).lstrip(".")
    match fault["type"]:
        case "missing":
            return f"{key} is missing."
        case "extra_forbidden":
            hint = suggest(fault["loc"][0], table.model_fields) if len(fault["loc"]) == 1 else ""
            return f"{key} is not a known key. {hint}".strip()
        case "value_error":
            return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
    return f"{key} is {fault['input']!r:.80}: {fault['msg'][0].lower()}{fault['msg'][1:]}."


def width(table: Any) -> int:
    """Return the length of the first row of numbers."""
    return width(table[0]) if depth(table) > 1 else np.size(table)


def check_shape(name: str, table: Any, shape: tuple[int, ...], need: str) -> None:
    """Check rows of numbers, which may stand once for each entry of the leading axes."""
    if 2 < depth(table) <= len(shape):
        if len(table) != (count := shape[-depth(table)]):
            each = "wave" if depth(table) == len(shape) else "class"
            raise InputError(f"{name} has {len(table)} tables, but needs {count}, one a {each}.")
        for place, inner in enumerate(table):
            check_shape(f"{name}[{place}]", inner, shape[1 - depth(table) :], need)
    elif depth(table) != 2 or [len(row) for row in table] != [shape[-1]] * shape[-2]:
        raise InputError(f"{name} must have {shape[-2]} rows of {shape[-1]}: {need}.")


def check_shares(name: str, shares: Any) -> None:
    if depth(shares) > 1:
        for place, inner in enumerate(shares):
            check_shares(f"{name}[{place}]", inner)
    elif min(shares, default=0) < 0:
        raise InputError(f"{name} is {shares}, but a share cannot be negative.")
    elif abs(sum(shares) - 1) > 1e-6:
        hint = " Rows are the class a person leaves." if name.startswith("transitions") else ""
        raise InputError(f"{name} sums to {sum(shares):g}, but it must sum to 1.{hint}")
