"""Probabilities that sum to one, parameterised by their square roots.

Any step in the roots gives valid probabilities, and a probability of zero, which is common, is
an ordinary smooth optimum. On the logit scale it would lie at infinity.
"""

import math

from .jit import Floats, inner

TINY = 1e-12  # No path is impossible, so a forward step always has some mass to divide by.


@inner
def probabilities(roots: Floats, out: Floats) -> None:
    norm = 0.0
    for j in range(len(out)):
        out[j] = roots[j] * roots[j] + TINY
        norm += out[j]
    for j in range(len(out)):
        out[j] /= norm


@inner
def update(roots: Floats, slope: Floats, step: Floats, gradient: Floats) -> None:
    """Give the EM step and the gradient in the roots, from the derivative by each probability.

    `slope` may be the same array as `gradient`.
    """
    norm = count = 0.0
    for j in range(len(slope)):
        square = roots[j] * roots[j] + TINY
        norm += square
        count += square * slope[j]
    count /= norm
    for j in range(len(slope)):
        step[j] = roots[j] * (math.sqrt(slope[j] / count) - 1) if count > 0 else 0.0
        gradient[j] = 2 * roots[j] * (slope[j] - count) / norm
