"""Square blocks of persons and classes, for looking values up in a table and adding them to one.

Lanes run over persons, but a table is quickest to use a row at a time, with classes side by side.
So eight persons' rows make a block, which is turned on its side in registers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..jit import primitive
from .lanes import LANES, Lanes, pick

SIDE = 8
# Three rounds of shuffles that processors have as instructions: the distance between the two rows
# that each joins, and the lanes that go to the first row and to the second.
ROUNDS = (
    (1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
    (2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
    (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
)
SHUFFLED = (0, 2, 1, 3, 4, 6, 5, 7)  # the order in which those rounds leave the rows


def _join(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(a, b, mask)


def _rows(builder: Any, block: Any) -> list[Any]:
    return [pick(builder, block, range(i, i + SIDE)) for i in range(0, SIDE * SIDE, SIDE)]


def _block(builder: Any, rows: list[Any]) -> Any:
    while len(rows) > 1:
        lanes = range(2 * rows[0].type.count)
        rows = [_join(builder, rows[i], rows[i + 1], lanes) for i in range(0, len(rows), 2)]
    return rows[0]


def _turn(builder: Any, rows: list[Any]) -> list[Any]:
    for distance, *masks in ROUNDS:
        for i in (i for i in range(SIDE) if not i & distance):
            pair = rows[i], rows[i + distance]
            rows[i], rows[i + distance] = (_join(builder, *pair, mask) for mask in masks)
    return [rows[i] for i in SHUFFLED]


def _data(context: Any, builder: Any, signature: Any, args: Any, place: int) -> Any:
    return context.make_array(signature.args[place])(context, builder, args[place]).data


def _row_at(builder: Any, data: Any, offset: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(kind, SIDE).as_pointer())


def _table_rows(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Point at the rows of a flat table that begin at `codes[first : first + SIDE]`."""
    table, codes = (_data(context, builder, signature, args, place) for place in (0, 1))
    kind, first = context.get_value_type(signature.args[0].dtype), builder.gep(codes, [args[2]])
    starts = (builder.load(builder.gep(first, [cgutils.intp_t(i)])) for i in range(SIDE))
    return [_row_at(builder, table, builder.zext(each, cgutils.intp_t), kind) for each in starts]


def _lane_rows(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Point at `lanes[k, first : first + SIDE]` for each of SIDE classes."""
    data, kind = _data(context, builder, signature, args, 0), signature.args[0].dtype
    starts = (builder.add(args[1], cgutils.intp_t(k * LANES)) for k in range(SIDE))
    return [_row_at(builder, data, each, context.get_value_type(kind)) for each in starts]


@primitive
def look_up(_: Any, table: Any, codes: Any, first: Any) -> Any:
    """Return the block of the rows that eight persons' codes point at."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _table_rows(context, builder, signature, args)
        return _block(builder, [builder.load(row, align=4) for row in rows])

    return Lanes(table.dtype, SIDE * SIDE)(table, codes, first), build


@primitive
def tally(_: Any, table: Any, codes: Any, first: Any, block: Any) -> Any:
    """Add a block to the rows that eight persons' codes point at."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows = _table_rows(context, builder, signature, args)
        for row, values in zip(rows, _rows(builder, args[3]), strict=True):
            builder.store(builder.fadd(builder.load(row, align=4), values), row, align=4)

    return types.none(table, codes, first, block), build


@primitive
def load_block(_: Any, lanes: Any, first: Any) -> Any:
    """Return eight persons' values in `lanes` (class, lane), as a block."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _lane_rows(context, builder, signature, args)
        return _block(builder, _turn(builder, [builder.load(row, align=4) for row in rows]))

    return Lanes(lanes.dtype, SIDE * SIDE)(lanes, first), build


@primitive
def store_block(_: Any, lanes: Any, first: Any, block: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows = _lane_rows(context, builder, signature, args)
        for row, values in zip(rows, _turn(builder, _rows(builder, args[2])), strict=True):
            builder.store(values, row, align=4)

    return types.none(lanes, first, block), build
