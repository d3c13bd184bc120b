"""Sets of probabilities that sum to one, parameterised by their square roots.

Any step in the roots gives valid probabilities, and a probability of zero, which is common, is
an ordinary smooth optimum. On the logit scale it would lie at infinity.

A parameter vector begins with such sets; `bounds` gives where each starts, and the last ends.
"""

import math

import numpy as np

from ..arrays import Floats, Ints
from ..jit import inner, short_loops

TINY = 1e-12  # No path is impossible, so a forward step always has some mass to divide by.


@inner
def from_roots(theta: Floats, bounds: Ints, out: Floats, scales: Floats) -> None:
    """Copy `theta` to `out`, with probabilities in place of roots; keep each set's scale."""
    short_loops()
    for i in range(np.uint64(bounds[-1]), np.uint64(len(out))):
        out[i] = theta[i]
    for which in range(len(scales)):
        norm = 0.0
        for i in span(bounds, which):
            out[i] = theta[i] * theta[i] + TINY
            norm += out[i]
        scale = scales[which] = 1 / norm
        for i in span(bounds, which):
            out[i] *= scale


@inner
def to_roots(
    theta: Floats, bounds: Ints, prob: Floats, scales: Floats, step: Floats, gradient: Floats
) -> None:
    """Turn derivatives by the probabilities into the roots' gradient, and give their EM step."""
    short_loops()
    for which in range(len(scales)):
        count = 1e-300
        for i in span(bounds, which):
            count += prob[i] * gradient[i]
        for i in span(bounds, which):
            step[i] = gradient[i] / count
            gradient[i] = 2 * theta[i] * (gradient[i] - count) * scales[which]
    for i in range(bounds[-1]):
        step[i] = theta[i] * (math.sqrt(step[i]) - 1)


@inner
def span(bounds: Ints, which: int) -> range:
    # Unsigned, so that indexing need not allow for counting from the end.
    return range(np.uint64(bounds[which]), np.uint64(bounds[which + 1]))
