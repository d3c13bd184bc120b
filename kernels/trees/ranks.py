"""Numbering and sorting a covariate's values, in time that is linear in their count."""

import math

import numpy as np
from numba import uint64

from ..arrays import Floats, Ints
from ..jit import lean_kernel

DIGIT = 11  # bits that one pass of a radix sort orders
TABLE_BITS = 12  # Up to a quarter of the hash table is filled.
GOLDEN = 0x9E3779B97F4A7C15 - 2**64  # Multiplying by it spreads any bits over the highest ones.


@lean_kernel
def number_few(values: Floats, table: Ints, levels: Floats, codes: Ints) -> int:
    """List the distinct values as they occur, and fill `codes` with positions, -1 for NaN.

    Return their count, or 0 if `levels` is too short. `table` holds 2**TABLE_BITS zeros.
    """
    count = 0
    for i, value in enumerate(values):
        bits = np.float64(value).view(np.int64) if value else 0  # -0.0 is 0.0
        slot = (bits ^ bits >> 32) * GOLDEN >> 64 - TABLE_BITS & len(table) - 1
        if math.isnan(value):
            codes[i] = -1
            continue
        while table[uint64(slot)] and levels[uint64(table[uint64(slot)] - 1)] != value:
            slot = slot + 1 & len(table) - 1
        if not table[uint64(slot)]:
            if count == len(levels):
                return 0
            levels[count] = value
            count += 1
            table[slot] = count
        codes[i] = table[uint64(slot)] - 1
    return count


@lean_kernel
def sort_by_bits(keys: Ints, shift: int, place: Ints, out: Ints) -> None:
    """Sort by a digit of `key >> shift`, keeping ties in order. `place` has room for each value."""
    mask = len(place) - 1
    for value in range(len(place)):
        place[value] = 0
    for key in keys:
        place[uint64(key >> shift & mask)] += 1
    total = 0
    for value in range(len(place)):
        place[value], total = total, total + place[value]
    for key in keys:
        value = uint64(key >> shift & mask)
        out[uint64(place[value])] = key
        place[value] += 1
