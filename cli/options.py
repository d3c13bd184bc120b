"""Kinds of option that several commands share, and their translation from typed text."""

import csv
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import EllipsisType
from typing import Annotated, Any

from cyclopts import Parameter

from ..errors import InputError

Where = Annotated[
    list[str] | None,
    Parameter(help="Only these levels of a factor, as in n=200,500. May be repeated."),
]
Switch = Annotated[bool, Parameter(show_default=False)]
# Lists are typed with commas, and may start with a minus sign.
Listed = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True, show_default=False)]


def split(texts: Iterable[str]) -> list[str]:
    """Split at commas; double quotes protect a name that holds one."""
    return [word.strip() for row in csv.reader(texts, skipinitialspace=True) for word in row]


def assignment(text: str) -> tuple[str, str] | None:
    """Part COLUMN=a,b. A label such as <=9 is no assignment."""
    found = re.fullmatch(r"([^,]*[^,<>=])=(.+)", text)
    return (found[1].strip(), found[2]) if found else None


def numbers(option: str, texts: Iterable[str]) -> list[Any]:
    values = [typed(word) for word in split(texts)]
    for value in values:
        if isinstance(value, str):
            raise InputError(f"--{option} takes numbers with commas between them, not {value!r}.")
    return values


def counts(text: str, option: str = "classes") -> Iterator[int]:
    """Expand 1-3,5."""
    for word in split([text]):
        span = re.fullmatch(r"(\d{1,4})(?:\s*[-:\u2013]\s*(\d{1,4}))?", word)
        if not span or int(span[1]) > int(span[2] or span[1]):
            raise InputError(f"--{option} is {text!r}; write it as 4, 1-6 or 2,3,5.")
        yield from range(int(span[1]), int(span[2] or span[1]) + 1)


def typed(word: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word.replace("\u2212", "-"))
    return word


def parse_where(terms: list[str] | None) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for term in terms or []:
        name, _, levels = term.partition("=")
        if not name or not levels:
            raise InputError(f"--where is {term!r}, but it must look like n=200,500.")
        whole = levels.startswith(("[", "{"))  # a level that is itself a list or a table
        where.setdefault(name.strip(), []).extend([levels] if whole else levels.split(","))
    return where


def as_flag(option: str, value: Any) -> str:
    """Spell a setting as it is typed on the command line: `missing=[-99]` is `--missing -99`."""
    name = option.replace("_", "-")
    match value:
        case True | EllipsisType():
            return f"--{name}"
        case False:
            return f"--no-{name}"
        case dict():
            return " ".join(as_flag(option, f"{key}={_joined(v)}") for key, v in value.items())
        case [[*_], *_] if option == "equal":
            return " ".join(as_flag(option, " == ".join(each)) for each in value)
        case [[*_], *_]:
            return " ".join(as_flag(option, each) for each in value)
    return f"--{name} {shlex.quote(_joined(value))}"


def _joined(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
