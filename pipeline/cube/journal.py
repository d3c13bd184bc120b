"""Finished blocks that are not yet in the cube, kept so that a killed driver loses none."""

import io
import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..execution.block import Block

HEADER = struct.Struct("<QI")  # an entry's length and checksum


def entry(block: Block, owner: int) -> bytes:
    """Encode a block. `owner` seeds the checksum, so that no other cube accepts the entry."""
    body = io.BytesIO()
    head = [block.condition, block.start, list(block.failures.items())]
    body.write(json.dumps(head).encode() + b"\n")
    np.save(body, block.records, allow_pickle=False)
    content = body.getvalue()
    return HEADER.pack(len(content), zlib.crc32(content, owner)) + content


def read_journal(path: Path, owner: int) -> Iterator[Block]:
    """Yield the blocks up to the first entry that is torn or foreign."""
    rest = memoryview(path.read_bytes() if path.exists() else b"")
    while len(rest) >= HEADER.size:
        length, checksum = HEADER.unpack_from(rest)
        content, rest = rest[HEADER.size :][:length], rest[HEADER.size :][length:]
        if not length or len(content) < length or zlib.crc32(content, owner) != checksum:
            return
        body = io.BytesIO(content)
        condition, start, failures = json.loads(body.readline())
        yield Block(condition, start, np.load(body, max_header_size=length), dict(failures))
