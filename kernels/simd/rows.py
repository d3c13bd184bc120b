"""Arithmetic on short rows of doubles, padded with zeros to whole chunks.

The compiler's own vector loops pay only from some dozens of values on.
"""

from typing import Any

from llvmlite import ir
from numba import types

from ..arrays import Floats
from ..jit import primitive, short_loops, tiny
from .lanes import Lanes, aligned_zeros, total

CHUNK = 8
VECTOR = ir.VectorType(ir.DoubleType(), CHUNK)


def padded(*shape: int) -> Floats:
    """Return zeros of this shape, with the last axis padded."""
    return aligned_zeros((*shape[:-1], -(-shape[-1] // CHUNK) * CHUNK), float)


def _chunk(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), VECTOR.as_pointer())


@primitive
def chunk(_: Any, row: Any, start: Any) -> Any:
    """Return the CHUNK values of a contiguous row from `start` on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_chunk(context, builder, signature, args), align=8)

    return Lanes(row.dtype, CHUNK)(row, start), build


@primitive
def blank(_: Any) -> Any:
    """Return a chunk of zeros."""
    return Lanes(types.float64, CHUNK)(), lambda context, builder, signature, args: VECTOR(None)


@primitive
def put_chunk(_: Any, row: Any, start: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _chunk(context, builder, signature, args), align=8)

    return types.none(row, start, value), build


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
