"""The models' option classes as tables of a study file."""

from dataclasses import fields
from typing import Any

from pydantic import create_model

from ...conditions.tables import Table
from ...models.options.base import Names, Options


def table_of(options: type[Options], base: type[Table] = Table, omit: tuple[str, ...] = ()) -> Any:
    """Return `base` with a key for each option. A study's indicators are named by position."""
    keys: dict[str, Any] = {
        each.name: (bool | list[int] | None if each.type == Names else each.type, each.default)
        for each in fields(options)
        if each.name not in omit
    }
    return create_model(options.__name__, __base__=base, **keys)


def keywords(analysis: Table, options: type[Options]) -> dict[str, Any]:
    """Return those of a table's values that are these options."""
    return analysis.model_dump(include={each.name for each in fields(options)})
