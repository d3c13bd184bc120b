"""A numba type for many persons' values at once, so that vector code reads like scalar code.

LLVM splits each operation over the registers of whatever processor it compiles for. Unlike an
inner loop over persons, this keeps a running sum in registers while sizes known only at run time
(classes, features) are looped over, and it cannot silently fail to vectorise.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray
from scipy.special import exprel

from ..jit import primitive, processor

# A running sum keeps one register of partial sums, added up once at the end.
FOLDED = 16 if "+avx512f" in processor()[1] else 8
LANES = 4 * FOLDED  # Fewer registers would wait for results, and more would not fit.
FLAGS = ("contract",)  # Named, or numba would add `reassoc` and undo the rounding in `exp2`.


class Lanes(types.Type):
    def __init__(self, dtype: types.Float, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that start on a cache line: a load across two lines costs twice as much."""
    raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)


def _row(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    """Point at `array[index]`, the first two arguments, as one vector."""
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, args[0])
    shape = cgutils.unpack_tuple(builder, array.shape)
    offset = context.get_constant(types.intp, 0)
    for axis, index in enumerate(cgutils.unpack_tuple(builder, args[1])):
        index = context.cast(builder, index, index_kinds[axis], types.intp)
        offset = builder.add(builder.mul(offset, shape[axis]), index)
    vector = ir.VectorType(context.get_value_type(kind.dtype), width)
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [offset])


def pick(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    """Select lanes; those past the end are zero."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector.type(None), mask)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    scalar = context.cast(builder, value, kind, lanes.dtype)
    empty = ir.Constant(context.get_value_type(lanes), None)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return pick(builder, first, [0] * lanes.count)


def _same(vector: ir.VectorType, value: float) -> Any:
    return ir.Constant(vector, [ir.Constant(vector.element, value)] * vector.count)


def polynomial(builder: Any, x: Any, coefficients: Any) -> Any:
    total = _same(x.type, float(coefficients[-1]))
    for coefficient in coefficients[-2::-1]:
        product = builder.fmul(total, x, flags=FLAGS)
        total = builder.fadd(product, _same(x.type, float(coefficient)), flags=FLAGS)
    return total


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b, flags=FLAGS), a, b)


def _sum(builder: Any, vector: Any) -> Any:
    """Add the lanes pairwise, in double precision."""
    width = vector.type.count
    if vector.type.element != ir.DoubleType():
        vector = builder.fpext(vector, ir.VectorType(ir.DoubleType(), width))
    while width := width // 2:
        halves = (pick(builder, vector, range(start, start + width)) for start in (0, width))
        vector = builder.fadd(*halves, flags=FLAGS)
    return builder.extract_element(vector, ir.IntType(32)(0))


@primitive
def load(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]`, a row of LANES values in a C-ordered array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row(context, builder, signature, args, LANES), align=4)

    return Lanes(array.dtype)(array, index), build


@primitive
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row(context, builder, signature, args, LANES), align=4)

    return types.none(array, index, value), build


@primitive
def spread(_: Any, array: Any, index: Any) -> Any:
    """Return the one number `array[index]` in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = builder.load(_row(context, builder, signature, args, 1), align=4)
        return pick(builder, number, [0] * LANES)

    return Lanes(array.dtype)(array, index), build


@primitive
def full(_: Any, array: Any, value: Any) -> Any:
    """Return `value` in every lane, at the precision of `array`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[1], value, signature.return_type)

    return Lanes(array.dtype)(array, value), build


@primitive
def accumulate(_: Any, sums: Any, index: Any, a: Any, b: Any) -> Any:
    """Add the products of a and b to `sums[index]`, a row of FOLDED partial sums."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row = _row(context, builder, signature, args, FOLDED)
        partial = builder.load(row, align=4)
        for start in range(0, LANES, FOLDED):
            parts = (pick(builder, arg, range(start, start + FOLDED)) for arg in args[2:])
            partial = builder.fadd(builder.fmul(*parts, flags=FLAGS), partial, flags=FLAGS)
        builder.store(partial, row, align=4)

    return types.none(sums, index, a, b), build


@primitive
def drain(_: Any, sums: Any, index: Any) -> Any:
    """Return the total of the partial sums in `sums[index]`, and set them to zero."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = _row(context, builder, signature, args, FOLDED)
        partial = builder.load(row, align=4)
        builder.store(_same(partial.type, 0.0), row, align=4)
        return _sum(builder, partial)

    return types.float64(sums, index), build


@primitive
def total(_: Any, x: Any) -> Any:
    return types.float64(x), lambda context, builder, signature, args: _sum(builder, args[0])


@primitive
def maximum(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda context, builder, signature, args: _larger(builder, *args)


@primitive
def where_positive(_: Any, x: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where x > 0, and `b` in the others."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        positive = builder.fcmp_ordered(">", args[0], _same(args[0].type, 0.0), flags=FLAGS)
        return builder.select(positive, *args[1:])

    return a(x, a, b), build


@primitive
def exp2(_: Any, x: Any) -> Any:
    """Return 2 ** x for x <= 0, to the last digit or two.

    The result stays above 2 ** -60 (2 ** -480 in double precision), so that products of it
    avoid subnormal numbers, which are very slow on some processors.
    """
    single = x.dtype == types.float32
    digits, degree, lowest = (23, 5, -60.0) if single else (52, 11, -480.0)
    # Exactly 1 at 0: every observation meets that value, so its error would add up.
    fit = np.polynomial.Chebyshev.interpolate(
        lambda x: math.log(2) * exprel(math.log(2) * x), degree - 1, domain=[-0.5, 0.5]
    )
    coefficients = [1.0, *fit.convert(kind=np.polynomial.Polynomial).coef]

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        reals = args[0].type
        bits = ir.VectorType(ir.IntType(x.dtype.bitwidth), LANES)
        value = _larger(builder, args[0], _same(reals, lowest))
        # Adding this rounds to a whole number, which lands in the lowest bits.
        rounder = _same(reals, 1.5 * 2.0**digits)
        rounded = builder.fadd(value, rounder, flags=FLAGS)
        fraction = builder.fsub(value, builder.fsub(rounded, rounder, flags=FLAGS), flags=FLAGS)
        power = builder.bitcast(polynomial(builder, fraction, coefficients), bits)
        exponent = builder.shl(builder.bitcast(rounded, bits), _same(bits, digits))
        return builder.bitcast(builder.add(power, exponent), reals)

    return x(x), build


@primitive
def log2(_: Any, x: Any) -> Any:
    """Return the logarithm to base 2 of positive, normal numbers."""
    digits, terms = (23, 4) if x.dtype == types.float32 else (52, 10)
    series = [2 / math.log(2) / (2 * term + 1) for term in range(terms)]

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        reals = args[0].type
        bits = ir.VectorType(ir.IntType(x.dtype.bitwidth), LANES)
        # Split x into 2 ** exponent and a mantissa within a factor sqrt(2) of 1.
        value = builder.bitcast(args[0], bits)
        offset = builder.sub(value, builder.bitcast(_same(reals, 0.5**0.5), bits))
        exponent = builder.ashr(offset, _same(bits, digits))
        mantissa = builder.sub(value, builder.shl(exponent, _same(bits, digits)))
        sides = builder.bitcast(mantissa, reals), _same(reals, 1.0)
        z = builder.fdiv(
            builder.fsub(*sides, flags=FLAGS), builder.fadd(*sides, flags=FLAGS), flags=FLAGS
        )
        odd = polynomial(builder, builder.fmul(z, z, flags=FLAGS), series)
        whole = builder.sitofp(builder.trunc(exponent, ir.VectorType(ir.IntType(32), LANES)), reals)
        return builder.fadd(builder.fmul(z, odd, flags=FLAGS), whole, flags=FLAGS)

    return x(x), build


def _binary(function: Any, instruction: Callable[..., Any]) -> None:
    """Extend an operator to lanes, and to a number on either side of them."""

    @type_callable(function)
    def result(_: Any) -> Any:
        return lambda a, b: next((kind for kind in (a, b) if isinstance(kind, Lanes)), None)

    @lower_builtin(function, Lanes, Lanes)
    @lower_builtin(function, Lanes, types.Number)
    @lower_builtin(function, types.Number, Lanes)
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = (
            _broadcast(context, builder, value, kind, signature.return_type)
            for value, kind in zip(args, signature.args, strict=True)
        )
        return instruction(builder, *sides, flags=FLAGS)


_binary(operator.add, ir.IRBuilder.fadd)
_binary(operator.iadd, ir.IRBuilder.fadd)
_binary(operator.sub, ir.IRBuilder.fsub)
_binary(operator.mul, ir.IRBuilder.fmul)
_binary(operator.imul, ir.IRBuilder.fmul)
_binary(operator.truediv, ir.IRBuilder.fdiv)
