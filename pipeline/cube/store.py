"""Creating a cube's arrays, and extending them to more conditions or replications."""

import json
import math
import os
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.storage import LocalStore

from ... import __version__
from ...conditions.design import Condition, Design
from ..execution.block import Recipe
from ..kind import CELL, STANDARD
from ..study import Labels, Study, check_size
from .reader import FORMAT_VERSION, REASONS, design_of, stored_factors

CHUNK_CELLS, CHUNK_BYTES = 16_384, 4_000_000
LIBRARIES = ("numpy", "scipy", "numba", "dask", "distributed", "xarray", "zarr")
FLAGS = {"flag_values": [0, 1, 2], "flag_meanings": "ok candidate_failed replication_failed"}


class DurableStore(LocalStore):
    """A store whose writes reach the disk in order, so that `done` holds after a node crashes."""

    async def set(self, key: str, value: Any) -> None:
        await super().set(key, value)
        with (self.root / key).open("rb+") as file:
            os.fsync(file)


class Layout:
    """The cube that holds a study, together with whatever an existing cube holds."""

    def __init__(self, study: Study, old: xr.Dataset | None = None, mix_code: bool = False) -> None:
        self.study, self.design, self.replications = study, study.design, study.replications
        self.conditions: list[Condition] = []
        self.labels: Labels = dict(study.labels)
        self.versions = [{"latentcube": __version__} | {name: version(name) for name in LIBRARIES}]
        if old is not None:
            self._inherit(old, mix_code)
        places = {condition.key: place for place, condition in enumerate(self.conditions)}
        self.conditions += [each for each in study.conditions if each.key not in places]
        places = {condition.key: place for place, condition in enumerate(self.conditions)}
        self.recipes = [
            Recipe(study.kind, each, places[each.key], self.design.seed, self.labels)
            for each in study.conditions
        ]
        check_size(len(self.conditions) * self.replications)

    def _inherit(self, old: xr.Dataset, mix_code: bool) -> None:
        """Take over a cube's conditions, or refuse if this study would fill them otherwise."""
        before, tables = design_of(old), self.study.kind.tables
        stored = stored_factors(old)
        _same("kind", before.kind, self.design.kind)
        _same("seed", before.seed, self.design.seed)
        _same("list of factors", sorted(stored[0]), sorted(self.study.conditions[0].factors))
        _same("list of factors with named levels", *map(_named, (before, self.design)))
        if not mix_code:
            _same("hash of generate and analyse", old.attrs["code"], self.study.code)
        # A level that has left the file stays described in the cube.
        levels = {k: before.factors[k] | new for k, new in self.design.named_levels.items()}
        self.design = self.design.model_copy(update={"factors": self.design.factors | levels})
        for factors in stored:
            was, now = (design.resolve(factors, tables) for design in (before, self.design))
            for table in tables:
                a, b = (getattr(each, table).model_dump(mode="json") for each in (was, now))
                for key in a | b:
                    _same(f"{table}.{key}", a.get(key), b.get(key))
            self.conditions.append(now)
        for dim in old.sizes.keys() - set(CELL):
            labels = old[dim].to_numpy().tolist() + self.labels.get(str(dim), [])
            self.labels[str(dim)] = list(dict.fromkeys(labels))
        for name, variable in self.study.kind.variables.items():
            if name in old:
                held = [dim for dim in old[name].dims if dim not in CELL], old[name].dtype.name
                _same(name, held, (list(variable.dims), np.dtype(variable.dtype).name))
        self.replications = max(self.replications, old.sizes["replication"])
        earlier = json.loads(old.attrs["versions"])
        self.versions = earlier + [each for each in self.versions if each not in earlier]

    def write(self, path: Path) -> None:
        """Create or grow the arrays. Readers see the old cube until the last step."""
        group = zarr.open_group(DurableStore(path), zarr_format=3, use_consolidated=False)
        self._write_coordinates(group)
        variables = STANDARD | self.recipes[0].variables
        for name, variable in variables.items():
            dims = (*CELL[: 1 if variable.per_condition else 2], *variable.dims)
            attrs = {"long_name": variable.meaning} | (FLAGS if name == "status" else {})
            if variable.truth in variables:
                attrs |= {"summary": "error", "truth": variable.truth}
            elif variable.mean:
                attrs |= {"summary": "mean"}
            self._array(group, name, dims, variable.dtype, variable.fill, attrs)
        reasons = self._array(group, REASONS, CELL, str, "", {"long_name": "Why status is not 0"})
        for array in [reasons, *group.array_values()]:  # also any that the kind has since dropped
            shape = self._shape(array.metadata.dimension_names)  # type: ignore[union-attr]
            if array.shape != shape:
                array.resize(shape)
        self._write_truths(group, [name for name in variables if variables[name].per_condition])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            # Through this group, the attributes are written with the consolidated copy intact.
            zarr.consolidate_metadata(DurableStore(path)).attrs.update(self._attrs())

    def _attrs(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "seed": self.design.seed,
            "study": self.design.model_dump_json(),
            "conditions": json.dumps([each.factors for each in self.conditions]),
            "code": self.study.code,
            "versions": json.dumps(self.versions),
            "coordinates": " ".join(self.conditions[0].factors),
        }

    def _write_coordinates(self, group: zarr.Group) -> None:
        axes = {dim: np.arange(size) for dim, size in zip(CELL, self._shape(CELL), strict=True)}
        coordinates = {dim: (dim, values) for dim, values in (axes | self.labels).items()}
        for name in self.conditions[0].factors:
            coordinates[name] = "condition", [each.coordinates[name] for each in self.conditions]
        for name, (dim, labels) in coordinates.items():
            values = np.asarray(labels)
            dtype: Any = str if values.dtype.kind == "U" else values.dtype
            if name in group and _get(group, name).dtype.kind != values.dtype.kind.replace(
                "U", "T"
            ):
                del group[name]  # as when 0.5 joins the levels 1 and 2
            array = self._array(group, name, (dim,), dtype, None, {})
            array.resize(values.shape)
            array[:] = values

    def _write_truths(self, group: zarr.Group, names: list[str]) -> None:
        records = self.recipes[0].blank(len(self.recipes), per_condition=True)
        for row, (recipe, truth) in enumerate(zip(self.recipes, self.study.truths, strict=True)):
            recipe.put(records, row, truth)
        streams = [recipe.condition.stream for recipe in self.recipes]
        for name in names:
            array = _get(group, name)
            values = np.array(array[...])
            values[[each.place for each in self.recipes]] = (
                streams if name == "stream" else records[name]
            )
            array[...] = values

    def _shape(self, dims: Any) -> tuple[int, ...]:
        sizes = {"condition": len(self.conditions), "replication": self.replications}
        return tuple(sizes.get(dim) or len(self.labels[dim]) for dim in dims)

    def _array(
        self, group: zarr.Group, name: str, dims: Any, dtype: Any, fill: Any, attrs: Any
    ) -> zarr.Array:
        if name in group:
            return _get(group, name)
        shape = self._shape(dims)
        chunks = (CHUNK_CELLS * 16 if dims == ("replication",) else 1024, *shape[1:])
        if dims[:2] == CELL:
            # Few files, and room for a trial run to grow into a full study.
            size = np.dtype(dtype).itemsize * math.prod(shape[2:])
            cells = max(1, min(CHUNK_CELLS, CHUNK_BYTES // max(1, size)))
            across = min(cells, max(512, self.replications))
            chunks = (cells // across, across, *shape[2:])
        return group.create_array(
            name,
            shape=shape,
            chunks=chunks,
            dtype=dtype,
            fill_value=fill,
            dimension_names=dims,
            attributes=attrs,
            chunk_key_encoding={"name": "default", "separator": "."},  # no folder for each row
        )


def _get(group: zarr.Group, name: str) -> zarr.Array:
    return group[name]  # type: ignore[return-value]


def _named(design: Design) -> list[str]:
    return sorted(design.named_levels)


class DifferentStudy(ValueError):
    """A cube was asked to hold a study other than its own."""


def _same(what: str, theirs: Any, ours: Any) -> None:
    if theirs != ours:
        raise DifferentStudy(f"its {what} is {theirs!r:.200}, and this study's is {ours!r:.200}")
