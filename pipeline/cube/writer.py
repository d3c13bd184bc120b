"""The one writer of a cube. It lives in the driver: workers that share a chunk lose cells."""

import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import RunError
from ..execution.block import Block
from ..kind import FAILED, OFFERED, unclear_minus_one
from ..study import Study
from .disk import append, sync_folder
from .integrity import (
    LEDGER,
    Arrays,
    Damage,
    find_damage,
    has_values,
    ledger_rows,
    open_arrays,
    repair,
)
from .journal import Entry, read_journal
from .lease import Lease
from .reader import REASONS, check_cube, run_folder
from .schema import DifferentStudy, Schema
from .store import Layout

FLUSH_SECONDS = 2.0, 60.0  # the least and the most between two flushes
FLUSH_SHARE = 0.01  # of the driver's time, so that a slow file system is written to less often
MAX_BUFFER_BYTES = 64_000_000


class Writer:
    """Journal each block at once, and move a batch into the cube now and then."""

    def __init__(self, path: Path, layout: Layout, lease: Lease) -> None:
        attrs, self._arrays = open_arrays(path, writable=True)
        self._path, self._place, self._lease = path, path.stat(), lease
        self._owner, self._journal = _owner(attrs, self._arrays), run_folder(path) / "journal"
        self._made_by = layout.schema.number(layout.study.procedure) or 0
        self._offered, self._unclear = layout.offered(), layout.unclear
        self._entries: list[Entry] = []
        self._bytes, self._due = 0, time.monotonic() + FLUSH_SECONDS[0]

    def done(self) -> Any:
        return self._arrays["done"][...]

    def undo_failed(self, places: list[int], replications: int) -> None:
        done, asked = self.done(), np.s_[places, :replications]
        done[asked] &= self._arrays["status"][...][asked] != FAILED
        self._arrays["done"][...] = done

    def add(self, blocks: list[Block]) -> None:
        with self._in_place():
            if entries := [self._entry(block) for block in blocks]:
                self._lease.check()
                self._entries += entries
                content = b"".join(each.encode(self._owner) for each in entries)
                append(self._journal, content)
                self._bytes += len(content)
        if time.monotonic() > self._due or self._bytes > MAX_BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        began = time.monotonic()
        if self._entries:
            self._check_place()
            self._lease.check()
            with self._in_place():
                _put_entries(self._arrays, self._entries)
            self._journal.unlink(missing_ok=True)
        self._entries, self._bytes = [], 0
        ended = time.monotonic()
        self._due = ended + np.clip((ended - began) / FLUSH_SHARE, *FLUSH_SECONDS)

    def _entry(self, block: Block) -> Entry:
        records = block.records.copy()
        for name in self._unclear.keys() & set(records.dtype.names or ()):
            if (records[name] == -1).any():
                raise unclear_minus_one(name)
            records[name][records[name] == self._unclear[name].fill] = -1
        failures, offered = list(block.failures.items()), self._offered.get(block.condition)
        return Entry(records, block.condition, block.start, failures, self._made_by, offered)

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        """A move is the true cause of whatever else goes wrong here."""
        try:
            yield
        finally:
            self._check_place()

    def _check_place(self) -> None:
        with suppress(FileNotFoundError):
            if os.path.samestat(self._path.stat(), self._place):
                return
        raise RunError(
            f"{self._path} was moved or deleted during the run.",
            f"Run again on its new path to resume. The latest results wait in "
            f"{self._journal.parent}, and are taken up if that folder lies beside the cube.",
        )


def put_cells(arrays: Arrays, rows: Any, columns: Any, values: Mapping[str, Any]) -> None:
    """Write the values of some cells, then the ledger that vouches for them, then `done`."""
    values = {name: cells for name, cells in values.items() if name in arrays}
    if LEDGER in arrays:
        held = {name: has_values(values[name], arrays[name].fill_value, 1) for name in values}
        values[LEDGER] = ledger_rows(arrays[LEDGER], values["status"], held)
    for name, cells in (values | {"done": rows >= 0}).items():
        _scatter(arrays[name], rows, columns, cells)


def _put_entries(arrays: Arrays, entries: list[Entry]) -> None:
    records = np.concatenate([entry.records for entry in entries])
    counts = [len(entry.records) for entry in entries]
    rows = np.repeat([entry.condition for entry in entries], counts)
    columns = np.concatenate([each.start + np.arange(len(each.records)) for each in entries])
    reasons = np.full(len(records), "", dtype=object)
    for entry, offset in zip(entries, np.cumsum([0, *counts]), strict=False):
        for place, reason in entry.failures:
            reasons[offset + place] = reason
    values = {name: records[name] for name in records.dtype.names or ()}
    values |= {REASONS: reasons, "made_by": np.repeat([each.made_by for each in entries], counts)}
    if OFFERED in arrays:
        values[OFFERED] = np.repeat(np.array([each.offered for each in entries]), counts, axis=0)
    put_cells(arrays, rows, columns, values)


def _scatter(array: Any, rows: Any, columns: Any, cells: Any) -> None:
    """Write cells to their conditions and replications, rewriting each chunk at most once."""
    height, width = array.chunks[:2]
    chunk = rows // height * array.shape[1] + columns // width
    order = np.argsort(chunk, kind="stable")
    for inside in np.split(order, np.flatnonzero(np.diff(chunk[order])) + 1):
        index = rows[inside[0]] // height, columns[inside[0]] // width
        values = np.array(array.blocks[index])
        places = rows[inside] % height, columns[inside] % width
        if not np.array_equal(values[places], cells[inside]):
            values[places] = cells[inside]
            array.blocks[index] = values


@contextmanager
def open_writer(
    path: Path, study: Study, *, retry_failed: bool = False, mix_code: bool = False
) -> Iterator[tuple[Layout, Writer]]:
    """Hold the cube, create, mend or extend it for the study, and save what is finished on leaving.

    retry_failed: the failed cells among those that the study asks for count as not done.
    mix_code: the cube may be extended with other code than filled it so far.
    """
    if not is_vacant(path):
        check_cube(path)  # before anything is put beside it
    with Lease(path) as lease:
        if is_vacant(path):
            create(path, (layout := Layout(study)).write)
        else:
            layout = _extend(path, study, mix_code)
        writer = Writer(path, layout, lease)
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
    if is_vacant(path):
        return np.zeros((len(study.conditions), study.replications), bool)
    check_cube(path)
    layout, damage = _survey(path, study, mix_code=True)
    done = np.zeros((len(layout.schema.conditions), layout.replications), bool)
    done[tuple(map(slice, damage.done.shape))] = damage.done
    for entry in _left_over(path, *open_arrays(path), damage.done):
        done[entry.cells] = True
    return done


def places(path: Path, study: Study) -> list[int]:
    """Return the row of `done_cells` for each of the study's conditions."""
    layout = Layout(study) if is_vacant(path) else _survey(path, study, mix_code=True)[0]
    return [recipe.place for recipe in layout.recipes]


def is_being_written(path: Path) -> bool:
    return Lease(path).is_held()


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def create(path: Path, write: Callable[[Path], None]) -> None:
    """Build a cube aside and rename it, so that a kill never leaves half of one."""
    folder = run_folder(path)
    with suppress(FileNotFoundError):  # The cube that was here may live on under another name.
        (folder / "journal").replace(folder / "journal-of-an-earlier-cube")
    shutil.rmtree(draft := folder / "draft", ignore_errors=True)
    write(draft)
    if path.exists():
        path.rmdir()  # Windows renames nothing onto a folder, not even an empty one.
    draft.replace(path)
    sync_folder(path.parent)


def _survey(path: Path, study: Study, mix_code: bool) -> tuple[Layout, Damage]:
    damage = find_damage(path)
    try:
        return Layout(study, Schema.read(*open_arrays(path), damage), mix_code), damage
    except DifferentStudy as error:
        raise error.told(
            f"{path} holds a different study", "Choose another path for the cube"
        ) from None


def _extend(path: Path, study: Study, mix_code: bool) -> Layout:
    layout, damage = _survey(path, study, mix_code)
    repair(path, damage)
    attrs, arrays = open_arrays(path, writable=True)
    # A killed driver's journal is saved while the cube still has its shape.
    if entries := _left_over(path, attrs, arrays, damage.done):
        _put_entries(arrays, entries)
    (run_folder(path) / "journal").unlink(missing_ok=True)
    is_current = LEDGER in arrays and layout.schema.attrs().items() <= attrs.items()
    if damage.files or not is_current or layout.replications > damage.done.shape[1]:
        layout.write(path)
    return layout


def _left_over(path: Path, attrs: Mapping[str, Any], arrays: Arrays, done: Any) -> list[Entry]:
    """Find the journalled blocks that the cube lacks, also under a name that it had before."""
    folder = run_folder(path)
    journals = folder.parent.glob("*.run/journal*") if LEDGER in arrays else [folder / "journal"]
    owner = _owner(attrs, arrays)
    return [
        entry
        for journal in sorted(journals)
        for entry in read_journal(journal, owner)
        if entry.cells[1].stop <= done.shape[1] and not done[entry.cells].all()
    ]


def _owner(attrs: Mapping[str, Any], arrays: Arrays) -> int:
    """Identify a cube in one state of its growth."""
    texts = [attrs["study"], attrs["conditions"]]
    if LEDGER in arrays:
        texts += [arrays[LEDGER].attrs["identity"], attrs["procedures"], attrs["labels"]]
    return zlib.crc32("".join(texts).encode())
