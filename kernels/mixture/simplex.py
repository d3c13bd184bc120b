"""Sets of probabilities that sum to one, parameterised by their square roots.

Any step in the roots gives valid probabilities, and a probability of zero, which is common, is
an ordinary smooth optimum. On the logit scale it would lie at infinity.

A parameter vector begins with such sets; `bounds` gives where each starts, and the last ends. A
*pinned* probability is its root's square as it stands, so that it can be fixed, or tied to one in
another set. The others in its set share what is left.
"""

import math

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..jit import inner, short_loops

# The least probability, so that a forward step always has some mass to divide by. It is added after
# scaling: covariates can magnify it, and a fit must not depend on the length of its roots.
TINY = 1e-12


@inner
def from_roots(theta: Floats, bounds: Ints, pinned: Bools, out: Floats, scales: Floats) -> bool:
    """Copy `theta` to `out`, with probabilities in place of roots; keep each set's scale.

    Return false if pinned probabilities leave nothing.
    """
    short_loops()
    for i in range(np.uint64(bounds[-1]), np.uint64(len(out))):
        out[i] = theta[i]
    for which in range(len(scales)):
        norm, rest = 1e-300, 1.0
        for i in span(bounds, which):
            square = out[i] = theta[i] * theta[i]
            rest -= TINY
            if pinned[i]:
                rest -= square
            else:
                norm += square
        if rest <= 0:
            return False
        scale = scales[which] = rest / norm
        for i in span(bounds, which):
            out[i] = out[i] * (1.0 if pinned[i] else scale) + TINY
    return True


@inner
def to_roots(
    theta: Floats,
    bounds: Ints,
    pinned: Bools,
    prob: Floats,
    scales: Floats,
    step: Floats,
    gradient: Floats,
) -> None:
    """Turn derivatives by the probabilities into the roots' gradient, and give their EM step.

    A derivative arrives as `gradient` less `step`: the observed count and the expected one, each
    over the probability. Where a probability enters as it is, the second can be left at zero.
    """
    short_loops()
    for which in range(len(scales)):
        count = level = floor = rest = 0.0
        for i in span(bounds, which):
            count += prob[i] * gradient[i]
            if not pinned[i]:
                level += prob[i] * (gradient[i] - step[i])
                floor += TINY * (gradient[i] - step[i])
                rest += prob[i] - TINY
        share = 1 / rest
        for i in span(bounds, which):
            excess = gradient[i] - step[i] - (level - floor) * share
            weight = count * share if pinned[i] else step[i] + max(level * share, 0.0)
            step[i] = 1 + excess / (weight + 1e-300)
            gradient[i] = 2 * theta[i] * excess * (1.0 if pinned[i] else scales[which])
    for i in range(bounds[-1]):
        step[i] = theta[i] * (math.sqrt(abs(step[i])) - 1)


@inner
def span(bounds: Ints, which: int) -> range:
    # Unsigned, so that indexing need not allow for counting from the end.
    return range(np.uint64(bounds[which]), np.uint64(bounds[which + 1]))
