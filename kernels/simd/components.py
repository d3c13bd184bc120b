"""Lanes that hold twelve of one person's scores at once.

Sums along a covariate visit persons one by one, so they vectorise across components, not across
persons. A row here is the first WIDTH numbers of one row of a C-ordered matrix.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..jit import primitive
from .lanes import Lanes, pick

WIDTH = 12  # holds the usual growth models, and a row of it never spans three cache lines
STORED = ir.VectorType(ir.DoubleType(), WIDTH)
VECTOR = ir.VectorType(ir.DoubleType(), 16)  # LLVM takes apart any size but a power of two.
ROW_TYPE = Lanes(types.float64, VECTOR.count)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    start = builder.gep(array.data, [builder.mul(row, builder.extract_value(array.shape, 1))])
    return builder.bitcast(start, STORED.as_pointer())


@primitive
def load_row(_: Any, array: Any, row: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = builder.load(_address(context, builder, signature, args), align=8)
        return pick(builder, stored, range(VECTOR.count))

    return ROW_TYPE(array, row), build


@primitive
def store_row(_: Any, array: Any, row: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = pick(builder, args[2], range(WIDTH))
        builder.store(stored, _address(context, builder, signature, args), align=8)

    return types.none(array, row, value), build


@primitive
def fetch_row(_: Any, array: Any, row: Any) -> Any:
    """Ask for a row that will soon be read, so that many cache misses overlap."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        options = [cgutils.int32_t(each) for each in (0, 3, 1)]  # read, every cache, data
        kind = ir.FunctionType(ir.VoidType(), [start.type, *(each.type for each in options)])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in (0, 64):
            builder.call(prefetch, [builder.gep(start, [cgutils.int32_t(offset)]), *options])

    return types.none(array, row), build


@primitive
def zero_row(_: Any) -> Any:
    return ROW_TYPE(), lambda context, builder, signature, args: VECTOR(None)


def _reduction(join: Any) -> Any:
    """Make a function that joins a row's numbers, four at a time for as long as it can."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        for whole, size in ((WIDTH, 4), (4, 2), (2, 1)):
            parts = (range(low, low + size) for low in range(0, whole, size))
            value, *others = [pick(builder, value, part) for part in parts]
            for other in others:
                value = join(builder, value, other)
        return builder.extract_element(value, cgutils.int32_t(0))

    return primitive(lambda _, row: (types.float64(row), build))


row_sum = _reduction(lambda builder, a, b: builder.fadd(a, b))
row_max = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
