"""Passes over a tree node's rows in the order of a covariate.

A *key* holds a covariate's code in its upper half and a row of the node in its lower half. Keys
are sorted once and then divided at each split, so no node sorts. Rows whose covariate is missing
have no key. `ends` divides the keys into runs: it lists where each run stops.
"""

import math

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from ..arrays import Bools, Floats, Ints
from ..growth.core import Model, Work, maximise
from ..jit import kernel, lean_kernel
from ..linalg import add_moments

SHIFT = 32
ROW = (1 << SHIFT) - 1


@lean_kernel
def divide_keys(keys: Ints, new_row: NDArray[np.int32], spare: Ints) -> int:
    """Put the left child's keys first and the right child's after, both still sorted.

    `new_row` numbers each row within its child, as i on the left and ~i on the right.
    Return the number of keys on the left.
    """
    count = 0
    for i in range(len(keys)):  # Writing to both sides is quicker than a random branch.
        row = new_row[keys[i] & ROW]
        keys[uint64(count)] = spare[uint64(i - count)] = keys[i] & ~ROW | max(row, ~row)
        count += row >= 0
    right = keys[count:]
    for i in range(len(right)):
        right[i] = spare[i]
    return count


@lean_kernel
def number_sides(goes_left: Bools, new_row: NDArray[np.int32]) -> None:
    """Fill `new_row` for `divide_keys`."""
    count = 0
    for row in range(len(goes_left)):
        new_row[row] = count + (goes_left[row] - 1) * (row + 1)
        count += goes_left[row]


@kernel
def run_ends(keys: Ints) -> Ints:
    """List where each run of equal codes stops."""
    ends = np.empty(min(len(keys), (keys[-1] >> SHIFT) + 1), dtype=np.int64)
    count = 0
    for low in range(1, len(keys), 32):
        high = min(low + 32, len(keys))
        if (keys[high - 1] ^ keys[low - 1]) >> SHIFT:
            for cut in range(low, high):
                ends[uint64(count)] = cut
                count += (keys[uint64(cut)] ^ keys[uint64(cut - 1)]) >> SHIFT != 0
    ends[count] = len(keys)
    return ends[: count + 1]


@lean_kernel
def run_moments(y: Floats, patterns: Ints, low: int, ends: Ints, out: Floats) -> None:
    """Add each run's moments, from `low` on, to `out` (run, pattern, 1 + wave, 1 + wave).

    `y` (wave, key) and `patterns` (key,) are in the order of the keys.
    """
    for run in range(len(ends)):
        while low < ends[run]:
            high = low + 1 if out.shape[1] > 1 else ends[run]
            while high < ends[run] and patterns[high] == patterns[low]:
                high += 1
            add_moments(y, low, high, out[run, patterns[low]])
            low = high


@lean_kernel
def fit_sides(model: Model, moments: Floats, thetas: Floats, logliks: Floats, work: Work) -> None:
    """Fit a series of like subsets. `thetas[0]` is the start; each later fit starts warm."""
    for i in range(len(logliks)):
        source = i if i and not math.isnan(logliks[i - 1]) else 0
        for j in range(thetas.shape[1]):
            thetas[i + 1, j] = thetas[source, j]
        logliks[i] = maximise(model, moments[i], thetas[i + 1], 1e-5, work)
