"""Finished blocks that are not yet in the cube, kept so that a killed driver loses none."""

import io
import json
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

HEADER = struct.Struct("<QI")  # an entry's length and checksum


class Entry(NamedTuple):
    """A block, with what the cube records of the code that made it."""

    records: NDArray[np.void]
    condition: int
    start: int
    failures: list[tuple[int, str]]  # the reasons, by place in `records`
    made_by: int = 0
    offered: list[bool] | None = None  # by fit_index

    @property
    def cells(self) -> tuple[int, slice]:
        return self.condition, slice(self.start, self.start + len(self.records))

    def encode(self, owner: int) -> bytes:
        """`owner` seeds the checksum, so that no other cube accepts the entry."""
        body = io.BytesIO()
        body.write(json.dumps(self[1:]).encode() + b"\n")
        np.save(body, self.records, allow_pickle=False)
        content = body.getvalue()
        return HEADER.pack(len(content), zlib.crc32(content, owner)) + content


def read_journal(path: Path, owner: int) -> Iterator[Entry]:
    """Yield the entries up to the first that is torn or foreign."""
    try:
        file = path.open("rb")
    except (FileNotFoundError, PermissionError):
        return
    with file:
        size = os.fstat(file.fileno()).st_size
        while len(header := file.read(HEADER.size)) == HEADER.size:
            length, checksum = HEADER.unpack(header)
            content = file.read(min(length, size))
            if not length or len(content) < length or zlib.crc32(content, owner) != checksum:
                return
            body = io.BytesIO(content)
            head = json.loads(body.readline())
            yield Entry(np.load(body, max_header_size=length), *head)
