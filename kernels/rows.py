"""Arithmetic on short rows of doubles, padded with zeros to whole chunks.

The compiler's own vector loops pay only from some dozens of values on.
"""

from .jit import Floats, tiny
from .lanes import CHUNK, aligned_zeros, blank, chunk, put_chunk, short_loops, total


def padded(*shape: int) -> Floats:
    """Return zeros of this shape, with the last axis padded."""
    return aligned_zeros((*shape[:-1], -(-shape[-1] // CHUNK) * CHUNK), float)


@tiny
def clear(out: Floats) -> None:
    short_loops()
    for i in range(0, len(out), CHUNK):
        put_chunk(out, i, blank())


@tiny
def dot(a: Floats, b: Floats) -> float:
    short_loops()
    result = blank()
    for i in range(0, len(a), CHUNK):
        result += chunk(a, i) * chunk(b, i)
    return total(result)


@tiny
def add_scaled(out: Floats, a: Floats, factor: float, b: Floats) -> None:
    short_loops()
    for i in range(0, len(out), CHUNK):
        put_chunk(out, i, chunk(a, i) + factor * chunk(b, i))


@tiny
def scale(out: Floats, factor: float, a: Floats) -> None:
    short_loops()
    for i in range(0, len(out), CHUNK):
        put_chunk(out, i, factor * chunk(a, i))


@tiny
def add_rows(out: Floats, a: Floats, factors: Floats, rows: Floats, count: int) -> None:
    """Set `out` to `a` plus the first rows, each times its factor."""
    short_loops()
    for i in range(0, len(out), CHUNK):
        result = chunk(a, i)
        for row in range(count):
            result += factors[row] * chunk(rows[row], i)
        put_chunk(out, i, result)
