"""The tables of a study file, and errors that name the key at fault."""

import difflib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, TypeAdapter, ValidationError

from ..errors import InputError


class Table(BaseModel):
    """A validated table. A study kind subclasses it for its population and its analysis."""

    # Strict, so that `n = true` or `n = "1.000"` is an error and not a number.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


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
