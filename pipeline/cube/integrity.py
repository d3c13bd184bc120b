"""Seeing that a cube's files are lost, torn or older than its mask `done`, and mending that.

A chunk's checksum shows that it is torn. Zarr reads a lost chunk as fills, and an old one is sound
in itself, so a ledger notes for each done cell its status and which variables hold a value.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from ...errors import InputError
from ..kind import CELL
from .disk import PARTIAL, DurableStore, write_file

# (condition, replication, byte): the status plus 1, then a bit for each of attrs["variables"].
# attrs["counts"] says how many values each array without replications holds.
LEDGER = "_checks/ledger"
METADATA = "zarr.json"
Arrays = dict[str, Any]


def open_arrays(path: Path, writable: bool = False) -> tuple[dict[str, Any], Arrays]:
    """Return a cube's attributes and its arrays, as its readers see them."""
    store = DurableStore(path, read_only=not writable)
    group = zarr.open_group(store, mode="r+" if writable else "r", use_consolidated=True)
    members = group.members(max_depth=1)
    return dict(group.attrs), {name: each for name, each in members if isinstance(each, zarr.Array)}


def dims_of(array: Any) -> tuple[str, ...]:
    return tuple(array.metadata.dimension_names or ())


def by_cell(arrays: Arrays) -> Arrays:
    """The arrays whose values the ledger vouches for with a bit."""
    others = ("done", "status", LEDGER)
    return {k: each for k, each in arrays.items() if dims_of(each)[:2] == CELL and k not in others}


def has_values(values: Any, fill: Any, axes: int) -> Any:
    """Whether anything but the fill lies behind each place along the first axes."""
    held = ~np.isnan(values) if fill != fill else values != fill
    return held.any(axis=tuple(range(axes, held.ndim)))


def ledger_rows(ledger: Any, status: Any, held: Mapping[str, Any]) -> NDArray[np.uint8]:
    """Return the ledger's bytes for some cells, given which of them each variable has filled."""
    rows = np.zeros((*status.shape, ledger.shape[2]), np.uint8)
    rows[..., 0] = status + 1
    for bit, name in enumerate(ledger.attrs["variables"]):
        if name in held:
            rows[..., 1 + bit // 8] |= held[name].astype(np.uint8) << bit % 8
    return rows


def seal(ledger: Any, arrays: Arrays) -> None:
    """Fill the ledger from the values that the arrays hold now."""
    held = {name: Damage().held(array) for name, array in by_cell(arrays).items()}
    ledger[...] = ledger_rows(ledger, arrays["status"][...], held)


@dataclass
class Damage:
    done: Any = None  # the done cells that are whole
    files: list[str] = field(default_factory=list)  # all that are at fault
    torn: list[str] = field(default_factory=list)  # the chunks among them that cannot be read

    def chunk(self, array: Any, index: tuple[int, ...]) -> Any:
        """Read a chunk; None if it is torn."""
        try:
            return array.blocks[index]
        except (ValueError, RuntimeError):  # from the checksum or the decompressor
            self.torn.append(key := _key(array, index))
            self.files.append(key)
            return None

    def whole(self, array: Any) -> Any:
        """Read an array, with fills for its torn chunks."""
        values = np.full(array.shape, array.fill_value, array.dtype)
        for index in np.ndindex(array.cdata_shape):
            if (chunk := self.chunk(array, index)) is not None:
                values[_region(array, index)] = chunk
        return values

    def held(self, array: Any) -> NDArray[np.bool_]:
        """Find the cells in which an array has a value, reading a chunk at a time."""
        held = np.zeros(array.shape[:2], bool)
        for index in np.ndindex(array.cdata_shape):
            if _exists(array, index) and (chunk := self.chunk(array, index)) is not None:
                held[_region(array, index)[:2]] |= has_values(chunk, array.fill_value, 2)
        return held

    def lose(self, array: Any, cells: NDArray[np.bool_]) -> None:
        """Note that these cells, as far as they are done, lack their values in an array."""
        if (cells := cells & self.done).any():
            for index in np.ndindex(array.cdata_shape[:2]):
                if cells[_region(array, index)].any():
                    self.files.append(_key(array, index + (0,) * (array.ndim - 2)))
            self.done &= ~cells

    def concerns(self, name: str) -> bool:
        return any(file.startswith(f"{name}/") for file in self.files)


def find_damage(path: Path) -> Damage:
    """Read the whole cube, in the reverse of the order in which a run writes it."""
    attrs, arrays = open_arrays(path)
    damage = Damage()
    damage.done = damage.whole(arrays["done"]).astype(bool)
    ledger = arrays.get(LEDGER)
    rows = None if ledger is None else damage.whole(ledger)
    status = damage.whole(arrays["status"])
    if ledger is not None and rows is not None:
        damage.lose(ledger, rows[..., 0] == 0)
        damage.lose(arrays["status"], rows[..., 0] != status + 1)
        bits = {name: bit for bit, name in enumerate(ledger.attrs["variables"])}
        counts = ledger.attrs["counts"]
    else:  # Without a ledger, we know only what every run stores.
        damage.lose(arrays["status"], status < 0)
        names = ["stream"] if attrs["code"] else ["stream", "true_classes"]
        bits, counts = {}, dict.fromkeys(names, len(status))
    for name, array in by_cell(arrays).items():
        lacking = ~damage.held(array)
        if rows is not None and name in bits:
            damage.lose(array, lacking & (rows[..., 1 + bits[name] // 8] >> bits[name] % 8 & 1 > 0))
        elif name == "selected" and not attrs["code"]:
            damage.lose(array, lacking & (status == 0))
    for name, array in arrays.items():
        if dims_of(array)[:2] != CELL and count(array, damage.whole(array)) < counts.get(name, 0):
            chunks = list(np.ndindex(array.cdata_shape))
            damage.files.append(_key(array, min(chunks, key=lambda index: _exists(array, index))))
        if not _is_described(path, array):
            damage.files.append(f"{name}/{METADATA}")
    return damage


def count(array: Any, values: Any) -> int:
    return int(has_values(values, array.fill_value, values.ndim).sum())


def check_whole(path: Path) -> None:
    """Refuse a damaged cube. One whose files have not changed is read only once."""
    states = []
    for file in path.rglob("*"):
        try:
            state = file.stat()
        except FileNotFoundError:  # A run has just renamed it.
            continue
        states.append((file.name, state.st_ino, state.st_size, state.st_mtime_ns))
    _check_whole(path.resolve(), hash(tuple(states)))


@lru_cache(16)
def _check_whole(path: Path, state: int) -> None:
    # A run that starts may take cells back while we read, so damage must show twice.
    if find_damage(path).files and (files := list(dict.fromkeys(find_damage(path).files))):
        more = f", as are {len(files) - 1:,} more" if len(files) > 1 else ""
        raise InputError(
            f"The cube is damaged: {path / files[0]} is missing, torn or out of date{more}.",
            "Copy the cube again, or run its study again, which computes what was lost.",
        )


def repair(path: Path, damage: Damage) -> None:
    """Take back the damaged cells, and remove what cannot be read."""
    for draft in path.rglob(f"*{PARTIAL}"):
        draft.unlink()
    if not damage.files:
        return
    described = json.loads((path / METADATA).read_bytes())["consolidated_metadata"]["metadata"]
    for name, metadata in described.items():
        metadata.pop("consolidated_metadata", None)  # A group's would hide its arrays.
        write_file(path, f"{name}/{METADATA}", json.dumps(metadata).encode())
    # The mask comes first, so that a kill leaves no done cell without its values.
    of_mask = {file for file in damage.torn if file.startswith("done/")}
    for file in of_mask:
        (path / file).unlink()
    open_arrays(path, writable=True)[1]["done"][...] = damage.done
    for file in set(damage.torn) - of_mask:
        (path / file).unlink()


def _is_described(path: Path, array: Any) -> bool:
    """Whether an array's own metadata agree with the consolidated copy that readers use."""
    try:
        own = json.loads((path / array.path / METADATA).read_bytes())
        return bool(own["data_type"] == array.metadata.to_dict()["data_type"])
    except (FileNotFoundError, ValueError, KeyError):
        return False


def _key(array: Any, index: tuple[int, ...]) -> str:
    return f"{array.path}/{array.metadata.encode_chunk_key(index)}"


def _exists(array: Any, index: tuple[int, ...]) -> bool:
    return bool((array.store.root / _key(array, index)).exists())


def _region(array: Any, index: tuple[int, ...]) -> tuple[slice, ...]:
    sizes = zip(index, array.chunks, strict=False)
    return tuple(slice(place * size, (place + 1) * size) for place, size in sizes)
