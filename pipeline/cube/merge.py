"""Joining cubes of one study, as several machines have filled them. It runs none of their code."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...conditions.design import TABLES, Condition, Design
from ...conditions.tables import OpenTable
from ...errors import InputError
from ..kind import ANSWERABLE, CELL, FAILED
from .integrity import Arrays, Damage, open_arrays
from .lease import Lease
from .reader import REASONS, CubePath, open_cube, read_reasons
from .schema import DifferentStudy, Schema
from .store import write_schema
from .view import slabs, view
from .writer import create, is_vacant, put_cells

AS_WRITTEN = dict.fromkeys(TABLES, OpenTable)


def merge(cubes: Iterable[CubePath], path: CubePath, *, mix_code: bool = False) -> xr.Dataset:
    """Copy the done cells of several cubes into a new one, and return it.

    A cell that several have done is taken once, from the first in which it did not fail.
    """
    listed = [cubes] if isinstance(cubes, str | os.PathLike) else cubes
    sources, path = [Path(each).expanduser() for each in listed], Path(path).expanduser().resolve()
    if not sources:
        raise InputError("Name the cubes to merge.")
    _check_vacant(path)
    views = [view(source) for source in sources]
    schemas = [Schema.read(*open_arrays(source), Damage()) for source in sources]
    schema = schemas[0]
    for source, other in zip(sources[1:], schemas[1:], strict=True):
        try:
            schema = schema.joined(other, AS_WRITTEN, mix_code)
        except DifferentStudy as error:
            subject = f"{sources[0]} holds a different study than {source}"
            raise error.told(subject, "Keep them apart") from None
    in_order = sorted(schema.conditions, key=lambda each: _rank(schema.design, each))
    schema = replace(schema, conditions=in_order)

    def write(draft: Path) -> None:
        write_schema(draft, schema, _per_condition(schema, schemas, views))
        arrays = open_arrays(draft, writable=True)[1]
        for source, own, cube in zip(sources, schemas, views, strict=True):
            _copy_cells(source, cube, own, schema, arrays)

    with Lease(path):
        _check_vacant(path)
        create(path, write)
    return open_cube(path)


def _check_vacant(path: Path) -> None:
    if not is_vacant(path):
        raise InputError(f"{path} exists already.", "Name a new cube for the result.")


def _rank(design: Design, condition: Condition) -> list[int]:
    """Where a whole run would put a condition. A level that has left the file comes last."""
    own = condition.factors
    listed = {name: level for name, level in own.items() if name not in design.factors}
    pairs = [(own[name], list(levels)) for name, levels in design.factors.items()]
    return [
        [*levels, level].index(level) for level, levels in [*pairs, (listed, design.conditions)]
    ]


def _aligned(values: xr.DataArray, schema: Schema) -> Any:
    """Put a variable's values under the merged cube's labels."""
    variable = schema.variables[str(values.name)]
    labels = {dim: schema.labels[dim] for dim in variable.dims}
    aligned = values.reindex(labels, fill_value=variable.fill)
    return aligned.transpose(..., *variable.dims).to_numpy()


def _per_condition(
    merged: Schema, schemas: list[Schema], views: list[xr.Dataset]
) -> dict[str, Any]:
    found = {}
    for name, variable in merged.variables.items():
        if variable.per_condition:
            shape = len(merged.conditions), *(len(merged.labels[dim]) for dim in variable.dims)
            # A cube of format 1 that has no candidates does not say that it is answerable.
            found[name] = np.full(shape, name == ANSWERABLE or variable.fill, variable.dtype)
            for schema, cube in list(zip(schemas, views, strict=True))[::-1]:  # The first wins.
                if name in cube:
                    places = merged.places(schema.conditions)[: cube.sizes["condition"]]
                    found[name][places] = _aligned(cube[name], merged)
    return found


def _copy_cells(
    source: Path, cube: xr.Dataset, own: Schema, merged: Schema, arrays: Arrays
) -> None:
    names = [name for name, each in merged.variables.items() if not each.per_condition]
    places = np.array(merged.places(own.conditions))
    numbers = np.array([merged.number(each) for each in own.procedures])
    done, status = arrays["done"][...], arrays["status"][...]
    for slab in slabs(cube[[name for name in names if name in cube]]):
        stored = np.meshgrid(*(slab[dim].to_numpy() for dim in CELL), indexing="ij")
        cells = places[stored[0]], stored[1]
        better = (status[cells] == FAILED) & (slab["status"].to_numpy() != FAILED)
        if not (taken := slab["done"].to_numpy() & (~done[cells] | better)).any():
            continue
        values = {str(name): _aligned(slab[name], merged)[taken] for name in slab if name != "done"}
        values["made_by"] = numbers[values.get("made_by", 0 * values["status"])]
        failed = values["status"] != 0
        values[REASONS] = np.full(len(failed), "", object)
        values[REASONS][failed] = read_reasons(source, *(each[taken][failed] for each in stored))
        put_cells(arrays, cells[0][taken], cells[1][taken], values)
