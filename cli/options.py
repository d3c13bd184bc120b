"""Options that several commands share."""

from typing import Annotated

from cyclopts import Parameter

Where = Annotated[
    list[str] | None,
    Parameter(help="Only these levels of a factor, as in n=200,500. May be repeated."),
]


def parse_where(terms: list[str] | None) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for term in terms or []:
        name, _, levels = term.partition("=")
        if not name or not levels:
            raise ValueError(f"--where is {term!r}, but it must look like n=200,500.")
        whole = levels.startswith(("[", "{"))  # a level that is itself a list or a table
        where.setdefault(name.strip(), []).extend([levels] if whole else levels.split(","))
    return where
