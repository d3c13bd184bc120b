"""The multivariate normal density as coefficients of features, for any pattern of missing values.

The features are 1 (always the first), then from `first` on the values, then their products in the
order of the lower triangle. Matrices run over z = (heads, values). A head is 1 for the members of
one class and 0 for others, so classes that share a covariance share one quadratic form in z.

The covariance is inverted once. A pattern then costs one elimination for each value that it lacks:
forwards to integrate that value out, and backwards to fill it in, as EM does. So the M-step sees
complete data.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..growth import core as growth
from ..jit import inner, lean_kernel, short_loops, tiny
from ..linalg import cholesky
from ..simd.rows import add_rows, add_scaled, clear, dot, padded, scale
from .measure import COLLAPSED, COLLAPSING, NARROW, NARROWNESS, WIDE


class Normal(NamedTuple):
    missing: Ints  # (pattern, value): where its missing values stand in z
    n_missing: Ints  # (pattern,)
    # The rest is working memory, in padded rows.
    means: Floats  # (head, value), not padded
    form: Floats  # (z, z): z' form z is the squared Mahalanobis distance
    pivots: Floats  # (missing value, z): its row of the form, with the earlier ones eliminated
    slopes: Floats  # (missing value, z): its regression on all but the earlier ones
    factors: Floats  # (missing value,)
    row: Floats  # (z,)
    square: Floats  # (z, z): one pattern's form, or its moments
    moments: Floats  # (z, z): the completed moments of all patterns


def workspace(observed: Bools, heads: int) -> Normal:
    size = observed.shape[1]
    side = heads + size
    return Normal(
        heads + np.argsort(observed, axis=1, kind="stable"),
        size - observed.sum(axis=1),
        np.zeros((heads, size)),
        padded(side, side),
        padded(size, side),
        padded(size, side),
        padded(size),
        padded(side),
        padded(side, side),
        padded(side, side),
    )


@inner
def width(work: growth.Work, total: Floats) -> int:
    """Grade the covariance against the sample's, `total`, in its tightest direction."""
    for grade, share in ((WIDE, NARROWNESS), (NARROW, COLLAPSING)):
        for s in range(len(total)):
            for t in range(s + 1):
                work.square[s, t] = work.covariance[s, t] - share * total[s, t]
        if cholesky(work.square, len(total), 0.0):
            return grade
    return COLLAPSED


@inner
def set_form(normal: Normal, model: growth.Model, work: growth.Work) -> float:
    """Set the form from `normal.means` and `work.covariance`, and clear the moments.

    Return minus twice the log density at the mean, or NaN. The model has no missing values.
    """
    short_loops()
    constant, form = growth.invert_pattern(model, 0, work), normal.form
    (heads, size), factors = normal.means.shape, model.loadings.shape[1]
    for s in range(size):
        for t in range(size):
            form[heads + s, heads + t] = work.weights[factors + s, t]
    for head in range(heads):
        distance = 0.0
        for s in range(size):
            entry = 0.0
            for t in range(size):
                entry += work.weights[factors + s, t] * normal.means[head, t]
            form[head, heads + s] = form[heads + s, head] = -entry
            distance += entry * normal.means[head, s]
        form[head, head] = distance
    for s in range(len(form)):
        clear(normal.moments[s])
    return constant


@tiny
def eliminate(normal: Normal, pattern: int) -> None:
    short_loops()
    for i in range(normal.n_missing[pattern]):
        j = normal.missing[pattern, i]
        for earlier in range(i):
            normal.factors[earlier] = normal.slopes[earlier, j]
        add_rows(normal.pivots[i], normal.form[j], normal.factors, normal.pivots, i)
        scale(normal.slopes[i], -1 / normal.pivots[i, j], normal.pivots[i])


@tiny
def volume(normal: Normal, pattern: int) -> float:
    """After `eliminate`, return what the pattern adds to `set_form`'s constant."""
    short_loops()
    count = normal.n_missing[pattern]
    change, product = -count * growth.LOG_2PI, 1.0
    for i in range(count):
        product *= normal.pivots[i, normal.missing[pattern, i]]
        if i % 8 == 7 or i == count - 1:  # Eight cannot overflow together.
            change, product = change + math.log(product), 1.0
    return change


@tiny
def marginalise(normal: Normal, pattern: int) -> float:
    """Put one pattern's form in `normal.square`, and return its `volume`."""
    short_loops()
    eliminate(normal, pattern)
    count = normal.n_missing[pattern]
    for s in range(len(normal.form)):
        add_rows(normal.square[s], normal.form[s], normal.slopes[:, s], normal.pivots, count)
    return volume(normal, pattern)


@tiny
def complete(normal: Normal, pattern: int, count: float) -> None:
    """Fill in the moments of `count` persons in `normal.square`, and add them to the others."""
    short_loops()
    eliminate(normal, pattern)
    square, row, side = normal.square, normal.row, len(normal.form)
    for i in range(normal.n_missing[pattern] - 1, -1, -1):
        j = normal.missing[pattern, i]
        add_rows(row, square[j], normal.slopes[i], square, side)  # Row j is still zero.
        variance = dot(row, normal.slopes[i]) + count / normal.pivots[i, j]
        scale(square[j], 1.0, row)
        for s in range(side):
            square[s, j] = row[s]
        square[j, j] = variance
    for s in range(side):
        add_scaled(normal.moments[s], normal.moments[s], 1.0, square[s])


@lean_kernel
def complete_all(normal: Normal, moments: Floats) -> float:
    """Complete one group's moments of the growth core; return the sum of the persons' `volume`."""
    short_loops()
    result = 0.0
    for pattern in range(len(moments)):
        count = moments[pattern, 0, 0]
        if count:
            for s in range(len(normal.form)):
                for t in range(s + 1):
                    normal.square[s, t] = normal.square[t, s] = moments[pattern, s, t]
            complete(normal, pattern, count)
            result += count * volume(normal, pattern)
    return result


@tiny
def write_linear(normal: Normal, head: int, constant: float, out: Floats, first: int) -> None:
    """After `marginalise`, write the coefficients that depend on the mean."""
    short_loops()
    heads, size = normal.means.shape
    out[0] = -0.5 * (constant + normal.square[head, head])
    for s in range(size):
        out[first + s] = -normal.square[head, heads + s]


@tiny
def read_linear(normal: Normal, head: int, stats: Floats, first: int) -> None:
    """Before `complete`, take one class's count and sums."""
    short_loops()
    heads, size = normal.means.shape
    normal.square[head, head] = stats[0]
    for s in range(size):
        normal.square[head, heads + s] = normal.square[heads + s, head] = stats[first + s]


@inner
def write_class(
    normal: Normal, constant: float, coef: Floats, k: int, groups: range, first: int
) -> None:
    """After `set_form`, write one class's coefficients for these groups, which are patterns."""
    short_loops()
    size = normal.means.shape[1]
    for group in groups:
        out, entry = coef[group, k], np.uint64(first + size)
        write_linear(normal, 0, constant + marginalise(normal, group), out, first)
        for s in range(1, size + 1):
            for t in range(1, s):
                out[entry] = -normal.square[s, t]
                entry += np.uint64(1)
            out[entry] = -0.5 * normal.square[s, s]
            entry += np.uint64(1)


@inner
def read_class(normal: Normal, stats: Floats, k: int, groups: range, first: int) -> None:
    """After `set_form`, sum one class's completed moments over these groups."""
    short_loops()
    size = normal.means.shape[1]
    for group in groups:
        sums, entry = stats[group, k], np.uint64(first + size)
        read_linear(normal, 0, sums, first)
        for s in range(1, size + 1):
            for t in range(1, s + 1):
                normal.square[s, t] = normal.square[t, s] = sums[entry]
                entry += np.uint64(1)
        complete(normal, group, sums[0])
