"""Kinds of option that several commands share, and their translation from typed text."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

from cyclopts import Parameter

Where = Annotated[
    list[str] | None,
    Parameter(help="Only these levels of a factor, as in n=200,500. May be repeated."),
]
Switch = Annotated[bool, Parameter(show_default=False)]
# Lists are typed with commas, and may start with a minus sign.
Listed = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True, show_default=False)]
KEYWORD = re.compile(
    r"\b(categories|decimal|encoding|id|indicators|missing|names|numeric|ordered|overwrite|real"
    r"|residuals|sheet|times|transitions|unordered|waves?)=(\[\[.*?\]\]|\[.*?\]|\{.*?\}|'.*?'|\".*?\"|True)?"
)


def split(texts: Iterable[str]) -> list[str]:
    """Split at commas; double quotes protect a name that holds one."""
    return [word.strip() for row in csv.reader(texts, skipinitialspace=True) for word in row]


def numbers(option: str, texts: Iterable[str]) -> list[Any]:
    values = [typed(word) for word in split(texts)]
    for value in values:
        if isinstance(value, str):
            raise ValueError(f"--{option} takes numbers with commas between them, not {value!r}.")
    return values


def counts(text: str) -> Iterator[int]:
    """Expand 1-3,5."""
    for word in split([text]):
        span = re.fullmatch(r"(\d{1,4})(?:\s*[-:\u2013]\s*(\d{1,4}))?", word)
        if not span or int(span[1]) > int(span[2] or span[1]):
            raise ValueError(f"--classes is {text!r}; write it as 4, 1-6 or 2,3,5.")
        yield from range(int(span[1]), int(span[2] or span[1]) + 1)


def typed(word: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word.replace("\u2212", "-"))
    return word


@contextmanager
def in_flags() -> Iterator[None]:
    """Let a message that suggests `missing=[-99]` suggest `--missing -99`."""

    def flag(found: re.Match[str]) -> str:
        value = (found[2] or "").replace("], [", f" --{found[1]} ").replace("...", "a,b,c")
        value = re.sub(r"""[][{}'"]|True""", "", value)
        return f"--{found[1]} {value.replace(', ', ',').replace(': ', '=')}".rstrip()

    try:
        yield
    except (ValueError, RuntimeError, FileExistsError) as error:
        error.args = (KEYWORD.sub(flag, str(error)),)
        raise


def parse_where(terms: list[str] | None) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for term in terms or []:
        name, _, levels = term.partition("=")
        if not name or not levels:
            raise ValueError(f"--where is {term!r}, but it must look like n=200,500.")
        whole = levels.startswith(("[", "{"))  # a level that is itself a list or a table
        where.setdefault(name.strip(), []).extend([levels] if whole else levels.split(","))
    return where
