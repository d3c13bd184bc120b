"""Decorrelating the casewise scores of many nodes.

Scores are (parameter, row), and node i has the rows from `bounds[i]` to `bounds[i + 1]`. Whitened
scores `u` are (plane, row, WIDTH): the components, padded with zeros to whole planes.
"""

from numba import uint64

from ..arrays import Floats, Ints
from ..jit import lean_kernel
from ..simd.components import load_row, store_row, zero_row
from ..simd.lanes import LANES, accumulate, drain, load


@lean_kernel
def cross_products(scores: Floats, bounds: Ints, sums: Floats, out: Floats) -> None:
    """Fill `out` (node, parameter, parameter). `sums` is (parameter, parameter, FOLDED) zeros."""
    size = len(scores)
    for node in range(len(out)):
        high = bounds[node + 1]
        rest = high - (high - bounds[node]) % LANES
        for low in range(bounds[node], rest, LANES):
            for s in range(size):
                first = load(scores[s, low:], (0,))
                for t in range(s + 1):
                    accumulate(sums, (s, t), first, load(scores[t, low:], (0,)))
        for s in range(size):
            for t in range(s + 1):
                total, a, b = drain(sums, (s, t)), scores[s, rest:high], scores[t, rest:high]
                for i in range(len(a)):
                    total += a[i] * b[i]
                out[node, s, t] = out[node, t, s] = total


@lean_kernel
def rotate(scores: Floats, bounds: Ints, roots: Floats, u: Floats) -> None:
    """Fill `u` with the scores times `roots` (node, plane, parameter, WIDTH).

    Rows come in fours, whose sums do not wait for one another.
    """
    for node in range(len(roots)):
        last = bounds[node + 1] - 1
        for i in range(bounds[node], last + 1, 4):
            rows = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
            for plane in range(len(u)):
                a = b = c = d = zero_row()
                for j in range(len(scores)):
                    weights, values = load_row(roots[node, plane], j), scores[j]
                    a += weights * values[uint64(rows[0])]
                    b += weights * values[uint64(rows[1])]
                    c += weights * values[uint64(rows[2])]
                    d += weights * values[uint64(rows[3])]
                for offset, row in enumerate((a, b, c, d)):
                    store_row(u[plane], rows[offset], row)
