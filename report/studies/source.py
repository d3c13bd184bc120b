"""The cube as a report sees it: its conditions, a few derived variables, and the part wanted."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from ...conditions.design import Condition
from ...errors import InputError
from ...models.display import label
from ...pipeline.cube.reader import CubePath, design_of, stored_factors
from ...pipeline.cube.summary import CHOICES, DECIDED
from ...pipeline.cube.view import index_names, narrow, values_of, view
from ...pipeline.kind import CELL, Kind, find_kind
from ...pipeline.kinds import NAMES
from .estimates import derived


def prepared(source: CubePath | xr.Dataset) -> xr.Dataset:
    """Open a cube, and add the variables that only a report derives."""
    cube = view(source)
    if "study" not in cube.attrs or cube["done"].dims != CELL:
        raise InputError(
            "A report needs a cube with its attributes and both its dimensions condition and "
            "replication. Select with lists, as in cube.sel(condition=[3]), or pass where=."
        )
    cube = cube.assign({name: cube[name].compute() for name in ("status", "stream")})
    if "selected" in cube:  # The standard measures keep their names.
        cube = cube.rename({name: f"own_{name}" for name in CHOICES + DECIDED if name in cube})
    if "starts_at_best" in cube:
        # One class has one optimum, so it needs only one start.
        starts = values_of(cube, "starts_at_best").where(cube.get("n_classes", 0) != 1)
        meaning = "1 if no second start reached the best fit, which may then be a local optimum"
        cube["unreplicated"] = derived((starts <= 1).where(starts.notnull()), meaning)
    return cube


def built_in_kind(cube: xr.Dataset) -> Kind | None:
    """A user's own kind is never loaded: a cube is data, whoever sent it."""
    name = design_of(cube).kind
    return find_kind(name) if name in NAMES and not cube.attrs["code"] else None


def resolved(cube: xr.Dataset, kind: Kind) -> list[Condition]:
    """Return the conditions with their populations; none if today's kind would refuse them."""
    design = design_of(cube)
    try:
        return [design.resolve(each, kind.tables) for each in stored_factors(cube)]
    except InputError:
        return []


def narrowed(
    cube: xr.Dataset, other: xr.Dataset | None, where: Mapping[str, Any]
) -> tuple[xr.Dataset, xr.Dataset | None]:
    """Keep the wanted levels of the first cube's factors, and of both cubes' `fit_index`."""
    if other is None or "fit_index" not in {*where} & {*cube.dims} & {*other.dims}:
        return narrow(cube, where), other
    held = [list(map(label, each.indexes["fit_index"])) for each in (cube, other)]
    wanted = index_names(where["fit_index"], held[0] + held[1])
    # A cube that has none of them keeps its own.
    first, second = ([name for name in own if name in wanted] or own for own in held)
    return narrow(cube, {**where, "fit_index": first}), narrow(other, {"fit_index": second})
