"""Writes that reach the disk in order, so that `done` holds after a node crashes."""

import asyncio
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from zarr.storage import LocalStore

PARTIAL = ".partial"


class DurableStore(LocalStore):
    """A store for one writer. It needs no hard links, and never makes a vanished cube anew."""

    async def _open(self, **_: Any) -> None:
        self._is_open = True

    async def set(self, key: str, value: Any) -> None:
        self._check_writable()
        await asyncio.to_thread(write_file, self.root, key, value.to_bytes())

    async def set_if_not_exists(self, key: str, value: Any) -> None:
        if not await self.exists(key):
            await self.set(key, value)


def write_file(root: Path, key: str, content: bytes) -> None:
    """Write, sync, rename and sync the folder: a crash leaves the old file or the new one."""
    path = root / key
    for parent in Path(key).parents[-2::-1]:
        with suppress(FileExistsError):
            (root / parent).mkdir()
            sync_folder((root / parent).parent)
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}{PARTIAL}")
    try:
        _write(draft, "wb", content)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def append(path: Path, content: bytes) -> None:
    is_new = not path.exists()
    _write(path, "ab", content)
    if is_new:
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write(path: Path, mode: str, content: bytes) -> None:
    with path.open(mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
