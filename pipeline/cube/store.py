"""Creating a cube's arrays, and extending them to more conditions or replications."""

import math
import uuid
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.core.buffer import default_buffer_prototype
from zarr.storage import MemoryStore

from ..execution.block import Recipe
from ..kind import ANSWERABLE, CELL, OFFERED, undeclared_integers
from ..study import Study
from .disk import DurableStore, write_file
from .integrity import LEDGER, METADATA, Arrays, by_cell, count, dims_of, open_arrays, seal
from .reader import REASONS, open_unchecked
from .schema import Schema
from .view import offered_in_first_format

CHUNK_CELLS, CHUNK_BYTES = 16_384, 4_000_000
FLAGS = {"flag_values": [0, 1, 2], "flag_meanings": "ok candidate_failed replication_failed"}


class Layout:
    """The cube that holds a study, together with whatever an existing cube holds."""

    def __init__(self, study: Study, old: Schema | None = None, mix_code: bool = False) -> None:
        self.study, self.schema, kind = study, Schema.of(study), study.kind
        if old is not None:
            self.schema = old.joined(self.schema, kind.tables, mix_code)
        # Workers mark no value in these with the least integer, so that the writer can see a -1.
        self.unclear = {
            name: replace(variable, missing=int(np.iinfo(variable.dtype).min))
            for name in undeclared_integers(kind)
            if not (variable := kind.variables[name]).per_condition
        }
        kind = replace(kind, variables={**kind.variables, **self.unclear})
        places = self.schema.places(study.conditions)
        self.recipes = [
            Recipe(kind, each, place, study.design.seed, self.schema.labels)
            for each, place in zip(study.conditions, places, strict=True)
        ]

    @property
    def replications(self) -> int:
        return self.schema.replications

    def offered(self) -> dict[int, list[bool]]:
        """Say, by a condition's place, which of the cube's indices this study computes there."""
        if OFFERED not in self.schema.variables:
            return {}
        indices = self.schema.labels["fit_index"]
        own = {each.place: self._labels(each).get("fit_index", ()) for each in self.recipes}
        return {place: [index in own[place] for index in indices] for place in own}

    def write(self, path: Path) -> None:
        write_schema(path, self.schema, self._per_condition())

    def _per_condition(self) -> dict[str, Any]:
        """Return the per-condition variables, also of the conditions that were not asked for."""
        kind, schema = self.study.kind, self.schema
        asked = {
            r.place: (r, truth) for r, truth in zip(self.recipes, self.study.truths, strict=True)
        }
        records = self.recipes[0].blank(len(schema.conditions), per_condition=True)
        streams, answerable = [], []
        for place, stored in enumerate(schema.conditions):
            if place not in asked:
                each = schema.design.resolve(stored.factors, kind.tables)
                recipe = replace(self.recipes[0], condition=each)
                asked[place] = recipe, kind.truth(each.population, each.analysis)
            recipe, truth = asked[place]
            recipe.put(records, place, truth)
            streams.append(recipe.condition.stream)
            answerable.append(ANSWERABLE in schema.variables and self._answerable(recipe, truth))
        values = {name: records[name] for name in records.dtype.names or ()}
        return values | {"stream": streams, ANSWERABLE: answerable}

    def _answerable(self, recipe: Recipe, truth: Mapping[str, Any]) -> bool:
        """Whether an index could be right here, and could be wrong."""
        candidates = self._labels(recipe).get("n_classes")
        if candidates is not None and len(candidates) < 2:
            return False
        if not self.schema.variables["true_classes"].per_condition:
            return True
        true = truth.get("true_classes")
        return true is not None and (candidates is None or bool(np.isin(true, candidates).all()))

    def _labels(self, recipe: Recipe) -> Mapping[str, Any]:
        return self.study.kind.labels(recipe.condition.population, recipe.condition.analysis)


def write_schema(path: Path, schema: Schema, per_condition: Mapping[str, Any]) -> None:
    """Create or grow a cube's arrays. Readers see the old cube until the last step."""
    path.mkdir(parents=True, exist_ok=True)
    before = open_arrays(path)[1] if (path / METADATA).exists() else {}
    draft = _Draft(path, schema)
    draft.write_coordinates()
    draft.create_variables()
    for name, values in per_condition.items():
        if name in schema.variables and schema.variables[name].per_condition:
            draft.fill(name, values)
    if before and "made_by" not in before:
        draft.upgrade()
    ledger = draft.create_ledger()
    if before and LEDGER not in before:
        seal(ledger, draft.arrays)
    draft.publish()


class _Draft:
    """A cube's arrays, as their own metadata describe them."""

    def __init__(self, path: Path, schema: Schema) -> None:
        self.path, self.schema = path, schema
        self.group = zarr.open_group(DurableStore(path), zarr_format=3, use_consolidated=False)
        members = self.group.members(max_depth=1)
        self.arrays: Arrays = {k: each for k, each in members if isinstance(each, zarr.Array)}
        self.sizes = {"condition": len(schema.conditions), "replication": schema.replications}
        self.sizes |= {dim: len(labels) for dim, labels in schema.labels.items()}
        self.counts: dict[str, int] = {}

    def write_coordinates(self) -> None:
        conditions = self.schema.conditions
        axes = {dim: np.arange(self.sizes[dim]) for dim in CELL}
        coordinates = {dim: (dim, values) for dim, values in (axes | self.schema.labels).items()}
        for name in conditions[0].factors:
            coordinates[name] = "condition", [each.coordinates[name] for each in conditions]
        for name, (dim, labels) in coordinates.items():
            values = np.asarray(labels)
            sort = values.dtype.kind.replace("U", "T")
            if name in self.arrays and self.arrays[name].dtype.kind != sort:
                del self.group[name], self.arrays[name]  # as when 0.5 joins the levels 1 and 2
            self._array(name, (dim,), str if sort == "T" else values.dtype, None, {})
            self.fill(name, values)

    def create_variables(self) -> None:
        for name, variable in self.schema.variables.items():
            dims = (*CELL[: 1 if variable.per_condition else 2], *variable.dims)
            attrs = {"long_name": variable.meaning} | (FLAGS if name == "status" else {})
            if truth := self.schema.truth_of(name):
                attrs |= {"summary": "error", "truth": truth}
            elif variable.mean:
                attrs |= {"summary": "mean"}
            self._array(name, dims, variable.dtype, variable.fill, attrs)
        self._array(REASONS, CELL, str, "", {"long_name": "Why status is not 0"})
        for array in self.arrays.values():  # also any that a user has added
            self._grow(array)

    def fill(self, name: str, values: Any) -> None:
        self.arrays[name][...] = values = np.asarray(values)
        self.counts[name] = count(self.arrays[name], values)

    def upgrade(self) -> None:
        """Give the cells of a cube of format 1 what later ones record."""
        old = open_unchecked(self.path)
        cells = tuple(slice(old.sizes[dim]) for dim in CELL)
        self.arrays["made_by"][cells] = np.where(old["done"], 0, -1)
        if OFFERED in self.arrays and "selected" in old:
            offered = offered_in_first_format(old) & old["done"].variable
            self.arrays[OFFERED][(*cells, slice(old.sizes["fit_index"]))] = offered.to_numpy()

    def create_ledger(self) -> Any:
        # The identity tells this cube's journal from that of another run of the same study.
        attrs: dict[str, Any] = {"identity": uuid.uuid4().hex, "variables": []}
        if LEDGER in self.arrays:
            attrs |= self.arrays[LEDGER].attrs
        names = list(dict.fromkeys([*attrs["variables"], *by_cell(self.arrays)]))
        self.sizes["_byte"] = 1 + math.ceil(len(names) / 8)
        attrs |= {"variables": names, "counts": self.counts}
        return self._array(LEDGER, (*CELL, "_byte"), "uint8", 0, attrs)

    def publish(self) -> None:
        """Replace the attributes and the consolidated metadata, which are one file, at once."""
        as_buffer = default_buffer_prototype().buffer.from_bytes
        files = {
            file.relative_to(self.path).as_posix(): as_buffer(file.read_bytes())
            for file in self.path.rglob(METADATA)
        }
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            zarr.consolidate_metadata(MemoryStore(files)).attrs.update(self.schema.attrs())
        write_file(self.path, METADATA, files[METADATA].to_bytes())

    def _grow(self, array: Any) -> None:
        shape = tuple(map(self.sizes.get, dims_of(array), array.shape))
        if len(shape) == array.ndim and shape != array.shape:
            array.resize(shape)

    def _array(self, name: str, dims: Any, dtype: Any, fill: Any, attrs: Any) -> Any:
        if (array := self.arrays.get(name)) is not None:
            self._grow(array)
            if attrs and array.attrs.asdict() != attrs:
                array.attrs.put(attrs)
            return array
        shape = tuple(self.sizes[dim] for dim in dims)
        chunks = (CHUNK_CELLS * 16 if dims == ("replication",) else 1024, *shape[1:])
        if dims[:2] == CELL:
            # Few files, and room for a trial run to grow into a full study.
            size = np.dtype(dtype).itemsize * math.prod(shape[2:])
            cells = max(1, min(CHUNK_CELLS, CHUNK_BYTES // max(1, size)))
            across = min(cells, max(512, self.schema.replications))
            chunks = (cells // across, across, *shape[2:])
        self.arrays[name] = self.group.create_array(
            name,
            shape=shape,
            chunks=chunks,
            dtype=dtype,
            fill_value=fill,
            compressors=(ZstdCodec(), Crc32cCodec()),
            dimension_names=dims,
            attributes=attrs,
            chunk_key_encoding={"name": "default", "separator": "."},  # no folder for each row
        )
        return self.arrays[name]
