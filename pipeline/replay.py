"""Running one cell of a cube again, alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..conditions.design import select
from ..conditions.seeds import generators
from ..errors import InputError, check_count
from .cube.reader import CubePath, design_of, open_cube, stored_factors
from .execution.block import Recipe
from .kind import Kind, find_kind


@dataclass(frozen=True, eq=False)
class Replay:
    condition: str
    data: pd.DataFrame
    result: xr.Dataset  # as computed now
    stored: xr.Dataset  # the cube's cell

    def differences(self) -> list[str]:
        """Name the variables, times aside, that are not as the cube holds them."""
        names = [str(name) for name in self.result if name not in ("seconds", "failure")]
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
    kind = kind or find_kind(design.kind)
    conditions = [design.resolve(factors, kind.tables) for factors in stored_factors(cube)]
    condition, *others = select(conditions, where)
    if others:
        free = [name for name, _ in condition.key - others[0].key]
        raise InputError(f"{len(others) + 1} conditions match; also give a level of {min(free)}.")
    check_count("replication", replication, low=0, high=int(cube["replication"].max()))
    cell = cube.isel(condition=conditions.index(condition)).sel(replication=replication)
    labels = {str(dim): cell[dim].to_numpy().tolist() for dim in cell.dims}
    recipe = Recipe(kind, condition, 0, design.seed, labels)
    block = recipe.run(replication, replication + 1)
    values = {
        name: (cell[name].dims, block.records[name][0])
        for name in block.records.dtype.names or ()
        if name in cell
    }
    result = xr.Dataset(values | {"failure": ((), block.failures.get(0, ""))}, labels)
    rng = generators(design.seed, condition.stream, replication)[0]
    data = kind.table(kind.generate(condition.population, rng))
    return Replay(str(condition), data, result, cell.compute())


def _close(a: xr.DataArray, b: xr.DataArray) -> bool:
    return np.allclose(a, b, rtol=1e-6, equal_nan=True)
