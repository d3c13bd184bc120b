"""Passes over a tree node's rows in the order of a covariate.

A *key* holds a covariate's code in its upper half and a row of the node in its lower half. Keys
are sorted once and then divided at each split, so no node sorts. Rows whose covariate is missing
have no key. `ends` divides the keys into runs: it lists where each run stops.
"""

import math

import numpy as np

from .growth import Model, Work, maximise
from .jit import Floats, Ints, inner, kernel, lean_kernel

SHIFT = 32
ROW = (1 << SHIFT) - 1


@kernel
def sort_keys(codes: Ints, n_levels: int, row_of: Ints) -> Ints:
    """Sort by code, keeping ties in the order given and leaving out the code -1."""
    place = np.zeros(n_levels + 2, dtype=np.int64)
    for code in codes:
        place[code + 2] += code >= 0
    for level in range(n_levels):
        place[level + 2] += place[level + 1]
    keys = np.empty(place[-1], dtype=np.int64)
    for i, code in enumerate(codes):
        if code >= 0:
            keys[place[code + 1]] = code << SHIFT | row_of[i]
            place[code + 1] += 1
    return keys


@lean_kernel
def divide_keys(keys: Ints, new_row: Ints, spare: Ints) -> int:
    """Put the left child's keys first and the right child's after, both still sorted.

    `new_row` numbers each row within its child, as i on the left and ~i on the right.
    Return the number of keys on the left.
    """
    count = 0
    for i in range(len(keys)):  # Writing to both sides is quicker than a random branch.
        row = new_row[keys[i] & ROW]
        keys[count] = spare[i - count] = keys[i] & ~ROW | max(row, ~row)
        count += row >= 0
    for i in range(len(keys) - count):
        keys[count + i] = spare[i]
    return count


@kernel
def run_ends(keys: Ints, least: int) -> Ints:
    """List the cuts between unequal codes that leave `least` rows each side, then the end."""
    ends = np.empty(len(keys) + 1, dtype=np.int64)
    count, i, last = 0, least, len(keys) - least
    while i <= last:
        if (keys[i] ^ keys[i - 1]) >> SHIFT:
            ends[count] = i
            count += 1
        while i + 32 <= last and not (keys[i + 32] ^ keys[i]) >> SHIFT:
            i += 32
        i += 1
    ends[count] = len(keys)
    return ends[: count + 1]


@inner
def add_run(u: Floats, keys: Ints, ends: Ints, run: int, total: Floats) -> None:
    run_keys = keys[ends[run - 1] if run else 0 : ends[run]]
    for i in range(len(run_keys)):
        row = run_keys[i] & ROW
        for j in range(u.shape[1]):
            total[j] += u[row, j]


@kernel
def run_sums(u: Floats, keys: Ints, ends: Ints) -> Floats:
    """Sum the (row, component) scores within each run."""
    sums = np.zeros((len(ends), u.shape[1]))
    for run in range(len(ends)):
        add_run(u, keys, ends, run, sums[run])
    return sums


@kernel
def largest_departure(u: Floats, keys: Ints, ends: Ints, weights: Floats, joint: bool) -> float:
    """Return the largest standardised square of the cumulative scores at any cut.

    The squares of the components are summed if `joint`, and otherwise compete. `weights` is
    (cut, component), or empty for ones.
    """
    total, n, best = np.zeros(u.shape[1]), ends[-1], 0.0
    for cut in range(len(ends) - 1):
        add_run(u, keys, ends, cut, total)
        size = 0.0
        for j in range(len(total)):
            square = total[j] * total[j] * (weights[cut, j] if len(weights) else 1.0)
            size = size + square if joint else max(size, square)
        best = max(best, size / (ends[cut] * (n - ends[cut])))
    return best * n * n


@lean_kernel
def run_moments(y: Floats, patterns: Ints, keys: Ints, low: int, ends: Ints, out: Floats) -> None:
    """Add each run's moments, from key `low` on, to `out` (run, pattern, 1 + wave, 1 + wave)."""
    for run in range(len(ends)):
        for key in keys[low : ends[run]]:
            row = key & ROW
            sums = out[run, patterns[row]]
            sums[0, 0] += 1.0
            for s in range(len(y)):
                value = y[s, row]
                sums[1 + s, 0] += value
                for t in range(s + 1):
                    sums[1 + s, 1 + t] += value * y[t, row]
        low = ends[run]


@lean_kernel
def fit_sides(model: Model, moments: Floats, thetas: Floats, logliks: Floats, work: Work) -> None:
    """Fit a series of like subsets. `thetas[0]` is the start; each later fit starts warm."""
    for i in range(len(logliks)):
        source = i if i and not math.isnan(logliks[i - 1]) else 0
        for j in range(thetas.shape[1]):
            thetas[i + 1, j] = thetas[source, j]
        logliks[i] = maximise(model, moments[i], thetas[i + 1], 1e-5, work)
