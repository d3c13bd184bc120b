"""Running one cell of a cube again, alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..conditions.design import Condition, select
from ..conditions.seeds import generators
from ..errors import InputError, check_count
from .cube.reader import CubePath, design_of, open_cube, procedures_of, stored_factors
from .cube.schema import joined_labels
from .execution.block import Recipe
from .kind import Kind, find_kind
from .procedure import Procedure


@dataclass(frozen=True, eq=False)
class Replay:
    condition: str
    data: pd.DataFrame
    result: xr.Dataset  # as computed now
    stored: xr.Dataset  # the cube's cell
    other_code: str  # how the code that made the cell differs from this; "" if it does not

    def differences(self) -> list[str]:
        """Name the variables, times aside, that are not as the cube holds them."""
        names = [str(name) for name in self.result if name in self.stored and name != "seconds"]
        return [name for name in names if not _close(self.result[name], self.stored[name])]


def replay(
    cube: CubePath | xr.Dataset,
    replication: int,
    where: Mapping[str, Any] | None = None,
    *,
    kind: Kind | None = None,
) -> Replay:
    """Draw and analyse one replication of the one condition that `where` picks."""
    cube = open_cube(cube)
    design = design_of(cube)
    if kind is None and cube.attrs["code"]:
        raise InputError(
            f"{design.name} ran your own functions, and a cube holds no code.",
            "Name them with $kind.",
            kind=...,
        )
    kind = kind or find_kind(design.kind)
    conditions = [Condition(factors, None, None) for factors in stored_factors(cube)]
    condition, *others = select(conditions, where)
    if others:
        free = [name for name, _ in condition.key - others[0].key]
        raise InputError(f"{len(others) + 1} conditions match; also give a level of {min(free)}.")
    check_count("replication", replication, low=0, high=int(cube["replication"].max()))
    cell = cube.isel(condition=conditions.index(condition)).sel(replication=replication)
    condition = design.resolve(condition.factors, kind.tables)
    # The kind may have gained labels and variables since the cube was filled.
    own = kind.labels(condition.population, condition.analysis)
    held = {str(dim): cell[dim].to_numpy().tolist() for dim in cell.dims}
    labels = joined_labels(held, {dim: each for dim, each in own.items() if len(each)})
    recipe = Recipe(kind, condition, 0, design.seed, labels)
    block = recipe.run(replication, replication + 1)
    values = {
        name: (kind.variables[name].dims if name != "status" else (), block.records[name][0])
        for name in block.records.dtype.names or ()
    }
    result = xr.Dataset(values | {"failure": ((), block.failures.get(0, ""))}, labels)
    rng = generators(design.seed, condition.stream, replication)[0]
    data = kind.table(kind.generate(condition.population, rng))
    made_by = procedures_of(cube.attrs)[int(cell.get("made_by", 0))]
    other_code = made_by.difference(Procedure.of(kind))
    return Replay(str(condition), data, result, cell.compute(), other_code)


def _close(now: xr.DataArray, stored: xr.DataArray) -> bool:
    return np.allclose(*xr.align(now, stored), rtol=1e-6, equal_nan=True)
