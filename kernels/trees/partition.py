"""A node's rows in the order of a covariate.

A *key* holds a covariate's code in its upper half and a row in its lower half. `ends` divides
sorted keys into *runs* of one code: it lists where each run stops.
"""

from numba import uint64

from ..arrays import Ints
from ..jit import lean_kernel
from .branches import Codes
from .ranks import DIGIT, sort_by_bits

SHIFT = 32
ROW = (1 << SHIFT) - 1


@lean_kernel
def sort_runs(
    codes: Codes, n_levels: int, persons: Ints, first: int, keys: Ints, ends: Ints, place: Ints
) -> int:
    """Fill `keys` and `ends` for rows that are numbered from `first`, and count the runs.

    Both are as long as `persons`, none of whom lacks the covariate. `place` has 2**DIGIT entries.
    """
    bits, widest = 1, 4  # A digit with more values than there are rows costs more than a pass.
    while 1 << bits < n_levels:
        bits += 1
    while 1 << widest < len(persons) and widest < DIGIT:
        widest += 1
    passes = -(-bits // widest)
    digit = -(-bits // passes)
    source, target = (ends, keys) if passes % 2 else (keys, ends)
    for i in range(len(persons)):
        source[i] = codes[uint64(persons[i])] << SHIFT | first + i
    for step in range(passes):
        sort_by_bits(source, SHIFT + step * digit, place[: 1 << digit], target)
        source, target = target, source
    count = 0
    for i in range(1, len(keys)):
        ends[uint64(count)] = i
        count += (keys[uint64(i)] ^ keys[uint64(i - 1)]) >> SHIFT != 0
    ends[count] = len(keys)
    return count + 1
