"""Whitened scores, and the instability statistics that sum them along a covariate.

Whitened scores `u` are (plane, row, WIDTH): the components, padded with zeros to whole planes.
Keys and ends are as in partition.py. A row may hold the sum of several persons' scores, so
`counts` says how many persons come before each end. `weights` (plane, run or cut, WIDTH) multiply
the squared sums, or are empty for ones.
"""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from ..arrays import Floats, Ints
from ..jit import kernel, lean_kernel, tiny
from ..linalg import cholesky, invert_factor
from ..simd.components import fetch_row, load_row, row_max, row_sum, store_row, zero_row
from ..simd.lanes import FOLDED, LANES, accumulate, drain, load
from .partition import ROW

AHEAD = 32  # keys between asking for a row and reading it


@kernel
def cross_products(scores: Floats, out: Floats) -> None:
    """Fill the lower triangle of `out` from (parameter, row) scores in whole tiles of LANES."""
    sums = np.zeros((len(scores), len(scores), FOLDED))
    for tile in range(scores.shape[1] // LANES):
        for s in range(len(scores)):
            first = load(scores[s], (tile,))
            for t in range(s + 1):
                accumulate(sums, (s, t), first, load(scores[t], (tile,)))
    for s in range(len(scores)):
        for t in range(s + 1):
            out[s, t] = drain(sums, (s, t))


@lean_kernel
def inverse_root(a: Floats) -> bool:
    """Overwrite a lower triangle with its inverse Cholesky factor, if it is well conditioned."""
    trace = inverse_trace = 0.0
    for i in range(len(a)):
        trace += a[i, i]
    if not cholesky(a, len(a), 0.0):
        return False
    invert_factor(a, len(a))
    for i in range(len(a)):
        for j in range(i + 1):
            inverse_trace += a[i, j] ** 2
    return trace * inverse_trace < 1e8


@lean_kernel
def rotate(scores: Floats, root: Floats, u: Floats) -> None:
    """Fill `u` with `scores` (parameter, row) times `root` (plane, parameter, WIDTH).

    Rows come in fours, whose sums do not wait for one another.
    """
    for i in range(0, scores.shape[1], 4):
        for plane in range(len(u)):
            a = b = c = d = zero_row()
            for j in range(len(scores)):
                weights, values = load_row(root[plane], j), scores[j]
                a += weights * values[uint64(i)]
                b += weights * values[uint64(i + 1)]
                c += weights * values[uint64(i + 2)]
                d += weights * values[uint64(i + 3)]
            for offset, row in enumerate((a, b, c, d)):
                store_row(u[plane], i + offset, row)


@lean_kernel
def tally(u: Floats, bins: NDArray[np.int32], persons: Ints, sums: Floats, sizes: Ints) -> None:
    """Add each row to `sums`, and count it, in all of its person's `bins` (covariate, person)."""
    for plane in range(len(u)):
        source, target = u[plane], sums[plane]
        for i in range(len(persons)):
            row, person = load_row(source, i), uint64(persons[i])
            for covariate in range(len(bins)):
                slot = uint64(bins[covariate, person])
                store_row(target, slot, load_row(target, slot) + row)
                sizes[slot] += plane == 0


@tiny
def next_row(plane: Floats, keys: Ints, i: int) -> Floats:
    fetch_row(plane, keys[uint64(min(i + AHEAD, len(keys) - 1))] & ROW)
    return load_row(plane, keys[uint64(i)] & ROW)


@lean_kernel
def run_sums(u: Floats, keys: Ints, ends: Ints, sums: Floats) -> None:
    """Fill `sums` (plane, run, WIDTH)."""
    for plane in range(len(u)):
        for run in range(len(ends)):
            total = zero_row()
            for i in range(ends[run - 1] if run else 0, ends[run]):
                total += next_row(u[plane], keys, i)
            store_row(sums[plane], run, total)


@lean_kernel
def between_runs(
    u: Floats, keys: Ints, ends: Ints, counts: Ints, weights: Floats, df: int, rare: int
) -> float:
    """Return the sum of the runs' standardised squared sums.

    In a run of fewer than `rare` persons, one outlier would pass for a difference. There each
    row's own square is replaced by its expectation, so only agreement between rows counts.
    """
    n, statistic = counts[-1], 0.0
    for plane in range(len(u)):
        for run in range(len(ends)):
            low, size = (ends[run - 1], counts[run] - counts[run - 1]) if run else (0, counts[0])
            total = own = zero_row()
            for i in range(low, ends[run]):
                row = next_row(u[plane], keys, i)
                total += row
                own += row * row
            square = total * total - own if size < rare else total * total
            expected = float(df) if plane == 0 else 0.0
            if weights.size:
                square *= load_row(weights[plane], run)
                expected = row_sum(load_row(weights[plane], run))
            statistic += row_sum(square) * n / size + (expected if size < rare else 0.0)
    return max(statistic, 0.0)


@kernel
def largest_departure(
    u: Floats, keys: Ints, cuts: Ints, counts: Ints, n: int, weights: Floats, joint: bool
) -> float:
    """Return the largest standardised square of the cumulative scores at any of some ends.

    The squares of the components are summed if `joint`, and otherwise compete.
    """
    best, earlier = 0.0, np.zeros(len(cuts) if len(u) > 1 else 0)  # of the planes before
    for plane in range(len(u)):
        source, total, i = u[plane], zero_row(), 0
        for cut in range(len(cuts)):
            while True:  # Most runs have one key, so they should not pay to set up a loop.
                total += next_row(source, keys, i)
                i += 1
                if i == cuts[cut]:
                    break
            square = total * total
            if weights.size:
                square *= load_row(weights[plane], cut)
            size = row_sum(square) if joint else row_max(square)
            if joint and len(earlier):
                size = earlier[cut] = earlier[cut] + size
            spread = counts[cut] * (n - counts[cut])
            if size > best * spread:
                best = size / spread
    return best * n * n
