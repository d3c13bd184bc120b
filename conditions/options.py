"""The models' option classes as tables of a study file."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from pydantic import create_model

from ..models.options import base
from ..models.options.base import Options
from .tables import Table

# How a study file writes each type of option. Indicators go by position or by name.
WRITTEN: dict[Any, Any] = {
    base.Names: bool | str | list[int] | list[str],
    base.Column: str,
    base.Columns: str | list[str],
    base.Numbers: list[float],
    base.Matrix: list[list[bool | int | float]],
    base.Values: dict[str, float],
    base.Sets: list[list[str]],
}


def table_of(options: type[Options], base: type[Table] = Table, omit: tuple[str, ...] = ()) -> Any:
    """Return `base` with a key for each option."""
    keys: dict[str, Any] = {
        each.name: (
            WRITTEN[each.type] | None if each.type in WRITTEN else each.type,
            list(each.default) if isinstance(each.default, tuple) else each.default,
        )
        for each in fields(options)
        if each.name not in omit
    }
    return create_model(options.__name__, __base__=base, **keys)


def keywords(
    table: Table, options: type[Options], indicators: Sequence[Any] = ()
) -> dict[str, Any]:
    """Return those of a table's values that are these options, unless they are the defaults.

    Positions become the names in `indicators`.
    """
    given = table.model_dump(include={each.name for each in fields(options)}, exclude_defaults=True)
    for each in fields(options):
        if each.type == base.Names and isinstance(chosen := given.get(each.name), list):
            given[each.name] = [dict(enumerate(indicators)).get(place, place) for place in chosen]
    return given
