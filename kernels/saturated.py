"""The E-step for free means and covariances, on the moments of growth.py.

It works from the precision matrix, so a pattern inverts only the block of its missing waves.
"""

import numpy as np

from .jit import Bools, Floats, kernel
from .linalg import cholesky, invert, log_determinant
from .rows import add_rows, dot


@kernel
def impute(
    moments: Floats, observed: Bools, slopes: Floats, filled: Floats, doubt: Floats
) -> float:
    """Add what the missing waves' expected values, and their variances, add to the moments.

    `slopes` (wave, 1 + wave) is the precision matrix times (-mean, I), with rows padded to whole
    chunks. `filled` plus its transpose is the share of the expected values, and `doubt` that of
    the variances. Return the sum over persons of the missing block's log-determinant, or NaN.
    """
    waves, width = slopes.shape
    missing, block = np.empty(waves, np.int64), np.empty((waves, waves))
    zeros, sums = np.zeros(width), np.zeros((1 + waves, width))
    own, weights, crossed = np.empty((waves, width)), np.empty((waves, width)), np.empty(width)
    volume = 0.0
    for pattern in range(len(moments)):
        count, size = moments[pattern, 0, 0], 0
        for s in range(waves):
            missing[size] = s
            size += not observed[pattern, s]
        if not (count and size):
            continue
        for i in range(size):
            for t in range(width):
                own[i, t] = -slopes[missing[i], t]
            for j in range(i + 1):
                block[i, j] = slopes[missing[i], 1 + missing[j]]
        if not cholesky(block, size, 0.0):
            return np.nan
        volume += count * log_determinant(block, size)
        invert(block, size)
        for s in range(1 + waves):
            for t in range(s + 1):
                sums[s, t] = sums[t, s] = moments[pattern, s, t]
        for i in range(size):
            add_rows(weights[i], zeros, block[i], own, size)  # regress it on (1, y)
            add_rows(crossed, zeros, weights[i], sums, 1 + waves)
            row = 1 + missing[i]
            for t in range(1 + waves):
                filled[row, t] += crossed[t]
            for j in range(i + 1):
                half = 0.5 if i == j else 1.0
                filled[row, 1 + missing[j]] += half * dot(crossed, weights[j])
            for j in range(size):
                doubt[missing[i], missing[j]] += count * block[i, j]
    return volume
