"""A cube as summaries, reports and exports read it, whatever its format and whoever edited it."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ...conditions.design import Condition, select
from ...conditions.tables import suggest
from ...errors import InputError
from ...models.display import label
from ..kind import ANSWERABLE, CELL, FAILED, OFFERED, SELECTION, STANDARD
from .reader import CubePath, factors_of, open_cube

SLAB_VALUES = 4_000_000
NO_VALUE = "no_value"  # the attribute with an integer variable's code for none


def view(source: CubePath | xr.Dataset, where: Mapping[str, Any] | None = None) -> xr.Dataset:
    """Open a cube, settle what its variables mean, and keep the wanted levels."""
    cube = open_cube(source).copy()
    if "condition" not in cube.dims:  # One condition was selected.
        levels = {name: cube[name].to_numpy().item() for name in cube.coords if not cube[name].dims}
        cube = cube.expand_dims("condition").assign_coords(
            {name: ("condition", [level]) for name, level in levels.items()}
        )
    _settle_declarations(cube)
    for name in {*STANDARD, ANSWERABLE, "true_classes"} & {*cube}:
        if "fit_index" in cube[name].dims:  # `xr.concat` spreads them along its dimension.
            cube[name] = cube[name].isel(fit_index=0, drop=True)
    if chooses(cube) and cube.attrs.get("format_version") == 1:
        if OFFERED not in cube and "fit_index" in cube["selected"].dims:
            cube[OFFERED] = offered_in_first_format(cube)
        if ANSWERABLE not in cube and "n_classes" in cube.dims:
            cube[ANSWERABLE] = _answerable_in_first_format(cube)
    cube.encoding.pop("source", None)  # Its files have been checked.
    return narrow(cube, where or {})


def chooses(cube: xr.Dataset) -> bool:
    """Whether the cube's study chooses a number, of classes or leaves."""
    return SELECTION.keys() <= {*cube}


def only_estimates(cube: xr.Dataset) -> bool:
    """Whether the study fits the true number of classes alone, for the sake of its parameters."""
    return "parameter_estimate" in cube and ANSWERABLE in cube and not cube[ANSWERABLE].any()


def declared(cube: xr.Dataset) -> list[str]:
    """Name the variables that their kind declared with `mean` or `truth`."""
    return [str(name) for name, each in cube.data_vars.items() if "summary" in each.attrs]


def has_value(values: Any, attrs: Mapping[str, Any]) -> Any:
    """Tell a variable's values from its fill. In a bool, False is a value."""
    return values.notnull() & (values != attrs[NO_VALUE]) if NO_VALUE in attrs else values.notnull()


def values_of(cube: xr.Dataset, name: str) -> xr.DataArray:
    """Return a variable with NaN where it has no value."""
    return cube[name].where((cube["status"] != FAILED) & has_value(cube[name], cube[name].attrs))


def asked(cells: Any) -> Any:
    """Find the done cells in which each index was computed. One that a user added counts too."""
    return cells["done"] & ((cells["selected"] >= 0) | (cells.get(OFFERED, True) != 0))


def judged(cells: Any) -> Any:
    """Find those among them in which an index could be right, and could be wrong."""
    return asked(cells) & (cells.get(ANSWERABLE, True) != 0)


def correct(cells: Any) -> Any:
    return (cells["selected"] >= 0) & (cells["selected"] == cells["true_classes"])


def narrow(cube: xr.Dataset, where: Mapping[str, Any]) -> xr.Dataset:
    """Keep some levels of the factors, or of `fit_index`."""
    factors = dict(where)
    if "fit_index" in cube.dims and "fit_index" in factors:
        held = list(map(label, cube.indexes["fit_index"]))
        cube = cube.isel(fit_index=np.isin(held, index_names(factors.pop("fit_index"), held)))
    if not factors:
        return cube
    levels = {name: cube[name].to_numpy().tolist() for name in factors_of(cube)}
    conditions = [
        Condition({name: own[place] for name, own in levels.items()}, None, None)
        for place in range(cube.sizes["condition"])
    ]
    kept = {each.key for each in select(conditions, factors)}
    return cube.isel(condition=np.flatnonzero([each.key in kept for each in conditions]))


def index_names(wanted: Any, known: list[str]) -> list[str]:
    names = [label(each).strip() for each in np.atleast_1d(wanted).tolist()]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no fit_index {unknown[0]}.", suggest(unknown[0], known))
    return names


def slabs(cube: xr.Dataset, per_cell: int | None = None) -> Iterator[xr.Dataset]:
    """Load a cube in parts of bounded size, in the order of its cells."""
    if per_cell is None:
        sizes = (
            [size for dim, size in each.sizes.items() if dim not in CELL]
            for each in cube.data_vars.values()
        )
        per_cell = sum(map(math.prod, sizes))
    width = max(1, SLAB_VALUES // per_cell)
    height = max(1, width // cube.sizes["replication"])
    for row in range(0, cube.sizes["condition"], height):
        for column in range(0, cube.sizes["replication"], width):
            cut = slice(row, row + height), slice(column, column + width)
            yield cube.isel(dict(zip(CELL, cut, strict=True))).compute()


def _settle_declarations(cube: xr.Dataset) -> None:
    """Keep a variable that a user derived from taking over the truth and meaning of its source."""
    stored = json.loads(cube.attrs.pop("declared", "{}"))
    meanings: dict[str, str] = {}
    for name in map(str, cube.data_vars):
        variable = cube.variables[name]
        attrs = variable.attrs
        if stored:
            own = stored.get(name)
        elif variable.encoding or not cube.variables["done"].encoding:  # Arithmetic drops it.
            is_integer = np.dtype(variable.encoding.get("dtype", variable.dtype)).kind == "i"
            own = {"truth": attrs.get("truth"), "missing": -1 if is_integer else None}
        else:
            own = None
        if own is None:
            if origin := meanings.get(attrs.get("long_name", "")):
                attrs["long_name"] = f"Derived from {origin}"
        elif "long_name" in attrs:
            meanings.setdefault(attrs["long_name"], name)
        attrs.pop("truth", None)
        if own and own["truth"] in cube:
            attrs["truth"] = own["truth"]
        if own and own["missing"] is not None:
            attrs.setdefault(NO_VALUE, own["missing"])


def offered_in_first_format(cube: xr.Dataset) -> xr.Variable:
    """In a built-in kind, an index that never chose where others did was not computed."""
    selected = cube["selected"].variable
    chose = ((selected >= 0) & cube["done"].variable).any("replication")
    offered = chose | ~chose.any("fit_index") | bool(cube.attrs["code"])
    return offered.set_dims(selected.sizes)


def _answerable_in_first_format(cube: xr.Dataset) -> xr.Variable:
    """A condition's candidates are those of any replication that lacked none."""
    classes = cube["n_classes"].variable
    candidates = xr.ones_like(cube["true_classes"].variable * classes, bool)
    if "loglik" in cube and not cube.attrs["code"]:
        whole = cube["done"].variable & (cube["status"].variable == 0)
        fitted = (whole & cube["loglik"].variable.notnull()).any("replication")
        candidates = fitted | ~whole.any("replication")
    holds_truth = (candidates & (classes == cube["true_classes"].variable)).any("n_classes")
    return holds_truth & (candidates.sum("n_classes") > 1)
