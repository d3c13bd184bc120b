"""The cube as a report sees it: its conditions, a few derived variables, and the part wanted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ...conditions.design import Condition, select
from ...conditions.tables import suggest
from ...errors import InputError
from ...models.display import label
from ...pipeline.cube.reader import CubePath, design_of, open_cube, stored_factors
from ...pipeline.cube.summary import CHOICES, DECIDED
from ...pipeline.kind import CELL, find_kind
from .estimates import OFFERED, derived, values_of
from .populations import POPULATIONS


def prepared(source: CubePath | xr.Dataset) -> xr.Dataset:
    """Open a cube, and add the variables that only a report derives."""
    cube = open_cube(source)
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
    if "fit_index" in cube.dims and (conditions := resolved(cube)):
        labels = find_kind(design_of(cube).kind).labels
        own = [labels(each.population, each.analysis)["fit_index"] for each in conditions]
        offered = [[index in each for index in cube.indexes["fit_index"]] for each in own]
        cube[OFFERED] = ("condition", "fit_index"), offered
    return cube


def resolved(cube: xr.Dataset) -> list[Condition]:
    """Return the conditions of a built-in kind, and none for a user's own."""
    design = design_of(cube)
    if cube.attrs["code"] or design.kind not in POPULATIONS:
        return []
    tables = find_kind(design.kind).tables
    try:
        return [design.resolve(factors, tables) for factors in stored_factors(cube)]
    except ValueError:  # The user has given the built-in functions other tables.
        return []


def narrowed(
    cube: xr.Dataset, other: xr.Dataset | None, where: Mapping[str, Any]
) -> tuple[xr.Dataset, xr.Dataset | None]:
    """Keep the wanted levels of the first cube's factors, and of both cubes' `fit_index`."""
    factors = dict(where)
    if "fit_index" in cube.dims and (wanted := factors.pop("fit_index", None)) is not None:
        wanted = [label(each).strip() for each in np.atleast_1d(wanted).tolist()]
        cubes = [each for each in (cube, other) if each is not None and "fit_index" in each.dims]
        held = [list(map(label, each.indexes["fit_index"])) for each in cubes]
        known = [index for own in held for index in own]
        if unknown := [name for name in wanted if name not in known]:
            raise InputError(f"There is no fit_index {unknown[0]}. {suggest(unknown[0], known)}")
        # A cube that has none of them keeps its own.
        masks = [np.isin(own, wanted) | {*own}.isdisjoint(wanted) for own in held]
        cube, *rest = (each.isel(fit_index=mask) for each, mask in zip(cubes, masks, strict=True))
        other = rest[0] if rest else other
    conditions = [Condition(each, None, None) for each in stored_factors(cube)]
    kept = {each.key for each in select(conditions, factors)}
    return cube.isel(condition=np.flatnonzero([each.key in kept for each in conditions])), other
