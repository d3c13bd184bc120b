"""The one writer of a cube. It lives in the driver: workers that share a chunk lose cells."""

import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from filelock import FileLock, Timeout

from ...errors import InputError
from ..execution.block import Block
from ..kind import FAILED
from ..study import Study
from .journal import entry, read_journal
from .reader import REASONS, check_cube, open_cube, run_folder
from .store import DifferentStudy, DurableStore, Layout

FLUSH_SECONDS = 2.0, 60.0  # the least and the most between two flushes
FLUSH_SHARE = 0.01  # of the driver's time, so that a slow file system is written to less often
MAX_BUFFER_BYTES = 64_000_000


class Writer:
    """Journal each block at once, and move a batch into the cube now and then."""

    def __init__(self, path: Path) -> None:
        group = zarr.open_group(DurableStore(path), mode="r+", use_consolidated=True)
        self._arrays: dict[str, Any] = dict(group.members(max_depth=1))
        self._owner = zlib.crc32(f"{group.attrs['study']}{group.attrs['conditions']}".encode())
        self._journal = run_folder(path) / "journal"
        self._blocks = list(read_journal(self._journal, self._owner))
        self._bytes = 0
        self.flush()

    def done(self) -> Any:
        return self._arrays["done"][...]

    def undo_failed(self, places: list[int], replications: int) -> None:
        done, asked = self.done(), np.s_[places, :replications]
        done[asked] &= self._arrays["status"][...][asked] != FAILED
        self._arrays["done"][...] = done

    def add(self, blocks: list[Block]) -> None:
        if blocks:
            self._blocks += blocks
            with self._journal.open("ab") as file:
                self._bytes += file.write(b"".join(entry(each, self._owner) for each in blocks))
        if time.monotonic() > self._due or self._bytes > MAX_BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        began = time.monotonic()
        if blocks := self._blocks:
            records = np.concatenate([block.records for block in blocks])
            counts = [len(block.records) for block in blocks]
            rows = np.repeat([block.condition for block in blocks], counts)
            columns = np.concatenate([b.start + np.arange(len(b.records)) for b in blocks])
            failures = np.full(len(records), "", dtype=object)
            for block, offset in zip(blocks, np.cumsum([0, *counts]), strict=False):
                for place, reason in block.failures.items():
                    failures[offset + place] = reason
            values = {name: records[name] for name in records.dtype.names or ()}
            for name, cells in (values | {REASONS: failures, "done": rows >= 0}).items():
                _scatter(self._arrays[name], rows, columns, cells)
        self._journal.unlink(missing_ok=True)
        self._blocks, self._bytes = [], 0
        ended = time.monotonic()
        self._due = ended + np.clip((ended - began) / FLUSH_SHARE, *FLUSH_SECONDS)


def _scatter(array: Any, rows: Any, columns: Any, cells: Any) -> None:
    """Write cells to their conditions and replications, rewriting each chunk once."""
    height, width = array.chunks[:2]
    chunk = rows // height * array.shape[1] + columns // width
    order = np.argsort(chunk, kind="stable")
    for inside in np.split(order, np.flatnonzero(np.diff(chunk[order])) + 1):
        index = rows[inside[0]] // height, columns[inside[0]] // width
        values = np.array(array.blocks[index])
        values[rows[inside] % height, columns[inside] % width] = cells[inside]
        array.blocks[index] = values


@contextmanager
def open_writer(
    path: Path, study: Study, *, retry_failed: bool = False, mix_code: bool = False
) -> Iterator[tuple[Layout, Writer]]:
    """Lock the cube, create or extend it for the study, and save what is finished on leaving.

    retry_failed: the failed cells among those that the study asks for count as not done.
    mix_code: the cube may be extended with other code than filled it so far.
    """
    if path.exists() and not _is_vacant(path):
        check_cube(path)  # before anything is put beside it
    folder = run_folder(path)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(timeout=1)  # `status` holds it for an instant
    except Timeout:
        raise RuntimeError(f"Another run is writing {path}. Wait for it, or stop it.") from None
    with lock:
        layout = _create(path, study) if _is_vacant(path) else _extend(path, study, mix_code)
        writer = Writer(path)
        if retry_failed:
            writer.undo_failed([recipe.place for recipe in layout.recipes], study.replications)
        try:
            yield layout, writer
        finally:
            writer.flush()


def done_cells(path: Path, study: Study) -> Any:
    """Return `Writer.done()` as a run of this study would find it, and write nothing.

    Its rows are the cube's conditions, then the new ones; `places` finds the study's among them.
    """
    old = None if _is_vacant(path) else open_cube(path)
    layout = _layout(path, study, old, mix_code=True)
    done = np.zeros((len(layout.conditions), layout.replications), bool)
    if old is not None:
        done[: old.sizes["condition"], : old.sizes["replication"]] = old["done"]
    return done


def places(path: Path, study: Study) -> list[int]:
    """Return the row of `done_cells` for each of the study's conditions."""
    old = None if _is_vacant(path) else open_cube(path)
    return [recipe.place for recipe in _layout(path, study, old, mix_code=True).recipes]


def is_being_written(path: Path) -> bool:
    """Whether a driver holds the cube's lock, which the system frees when a driver dies."""
    lock = run_folder(path) / "lock"
    try:
        if lock.exists():
            with FileLock(lock, timeout=0):
                pass
    except Timeout:
        return True
    except OSError:  # another user's cube
        pass
    return False


def _is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def _create(path: Path, study: Study) -> Layout:
    layout, folder = Layout(study), run_folder(path)
    (folder / "journal").unlink(missing_ok=True)  # left by a cube that was deleted
    # Built aside and renamed, so that a kill never leaves half a cube.
    shutil.rmtree(draft := folder / "draft", ignore_errors=True)
    layout.write(draft)
    if path.exists():
        path.rmdir()  # Windows renames nothing onto a folder, not even an empty one.
    draft.replace(path)
    return layout


def _layout(path: Path, study: Study, old: Any, mix_code: bool) -> Layout:
    try:
        return Layout(study, old, mix_code)
    except DifferentStudy as difference:
        raise InputError(
            f"{path} holds a different study: {difference}. Choose another path for the cube."
        ) from None


def _extend(path: Path, study: Study, mix_code: bool) -> Layout:
    layout = _layout(path, study, open_cube(path), mix_code)
    Writer(path)  # Saves a killed driver's journal while the cube still has its shape.
    for torn in path.glob("**/*.partial"):
        torn.unlink()
    layout.write(path)
    return layout
