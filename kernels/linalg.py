"""Small symmetric matrices, and products of a few long rows, where BLAS and LAPACK are slow.

The matrices are changed in place. Each step works on the leading `size` rows and columns, so one
buffer serves every size.
"""

import math

from .arrays import Floats
from .jit import inner

SINGULAR = 1e-12  # a pivot this small, relative to its diagonal entry, is rounding error
BLOCK = 256  # persons whose intermediate results stay in the first-level cache


@inner
def cholesky(a: Floats, size: int, floor: float) -> bool:
    """Overwrite the lower triangle of `a` with its Cholesky factor; the upper one is not used.

    Return False, leaving `a` spoilt, unless every pivot (a variance given the earlier
    variables) exceeds both `floor` and rounding error.
    """
    for j in range(size):
        pivot = a[j, j]
        for m in range(j):
            pivot -= a[j, m] * a[j, m]
        if not (pivot > floor and pivot > SINGULAR * a[j, j]):
            return False
        a[j, j] = math.sqrt(pivot)
        reciprocal = 1.0 / a[j, j]
        for i in range(j + 1, size):
            entry = a[i, j]
            for m in range(j):
                entry -= a[i, m] * a[j, m]
            a[i, j] = entry * reciprocal
    return True


@inner
def log_determinant(factor: Floats, size: int) -> float:
    """Return the log-determinant of the matrix whose Cholesky factor is given."""
    total, product = 0.0, 1.0
    for j in range(size):
        product *= factor[j, j]
        if not 1e-100 < product < 1e100:  # One logarithm is enough unless this would overflow.
            total += math.log(product)
            product = 1.0
    return 2.0 * (total + math.log(product))


@inner
def solve(factor: Floats, size: int, b: Floats) -> None:
    """Overwrite `b` with the x that solves A x = b, given the Cholesky factor of A."""
    for i in range(size):
        entry = b[i]
        for m in range(i):
            entry -= factor[i, m] * b[m]
        b[i] = entry / factor[i, i]
    for i in range(size - 1, -1, -1):
        entry = b[i]
        for m in range(i + 1, size):
            entry -= factor[m, i] * b[m]
        b[i] = entry / factor[i, i]


@inner
def solve_arrow(a: Floats, b: Floats, x: Floats) -> bool:
    """Solve A x = b for the leading `len(x)` rows; return False unless A is positive definite.

    `b` and the lower triangle of `a` are spoilt. Elimination runs from the last row up and skips
    zeros, so a diagonal block at the end costs next to nothing.
    """
    for j in range(len(x)):
        x[j] = a[j, j]
    for j in range(len(x) - 1, -1, -1):
        if not (a[j, j] > 0.0 and a[j, j] > SINGULAR * x[j]):
            return False
        x[j] = 1.0 / a[j, j]
        for i in range(j):
            if a[j, i] != 0.0:
                factor = a[j, i] * x[j]
                b[i] -= factor * b[j]
                for m in range(i + 1):
                    a[i, m] -= factor * a[j, m]
    for j in range(len(x)):
        entry = b[j]
        for i in range(j):
            entry -= a[j, i] * x[i]
        x[j] *= entry
    return True


@inner
def invert_factor(factor: Floats, size: int) -> None:
    """Overwrite a lower triangle with its inverse, which whitens what the factor colours."""
    for i in range(size):
        reciprocal = 1.0 / factor[i, i]
        for j in range(i):
            entry = 0.0
            for m in range(j, i):
                entry -= factor[i, m] * factor[m, j]
            factor[i, j] = entry * reciprocal
        factor[i, i] = reciprocal


@inner
def invert(factor: Floats, size: int) -> None:
    """Overwrite the Cholesky factor of A with the inverse of A, in both triangles."""
    invert_factor(factor, size)
    for i in range(size):
        for j in range(i + 1):
            entry = 0.0
            for m in range(i, size):
                entry += factor[m, i] * factor[m, j]
            factor[i, j] = factor[j, i] = entry


@inner
def add_moments(x: Floats, low: int, high: int, out: Floats) -> None:
    """Add the sum of (1, x)(1, x)' over some columns of `x` to the lower triangle of `out`."""
    out[0, 0] += high - low
    for start in range(low, high, BLOCK):
        for s in range(len(x)):
            first = x[s, start : min(start + BLOCK, high)]
            total = 0.0
            for i in range(len(first)):
                total += first[i]
            out[1 + s, 0] += total
            for t in range(s + 1):
                second, total = x[t, start:], 0.0
                for i in range(len(first)):
                    total += first[i] * second[i]
                out[1 + s, 1 + t] += total


@inner
def add_weighted_moments(x: Floats, weights: Floats, low: int, high: int, out: Floats) -> None:
    """As `add_moments`, with a weight for each column."""
    for i in range(low, high):
        out[0, 0] += weights[i]
        for s in range(len(x)):
            weighted = weights[i] * x[s, i]
            out[1 + s, 0] += weighted
            for t in range(s + 1):
                out[1 + s, 1 + t] += weighted * x[t, i]
