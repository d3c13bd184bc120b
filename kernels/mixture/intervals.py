"""A standard normal variable within intervals: its log probability there, and its moments."""

import math
from typing import Any

import numpy as np
from scipy.special import erfcx

from ..arrays import Floats
from ..jit import inner, primitive
from ..simd.lanes import exp2, full, load, log2, maximum, polynomial, store, where_positive

LOW, HIGH, LOG_CHANCE, MEAN, EXCESS = range(5)
OPEN = 1e30  # stands for an infinite end, which would turn products into NaN
PIVOT = 5.0
LOG2_DENSITY = -0.5 / math.log(2)
PEAK = 1 / math.sqrt(2 * math.pi)


@primitive
def tail_series(_: Any, u: Any) -> Any:
    """Return (t + PIVOT) exp(t^2 / 2) P(Z > t), given u = (t - PIVOT) / (t + PIVOT)."""

    def exact(u: Floats) -> Floats:
        t = PIVOT * (1 + u) / (1 - u)
        return (t + PIVOT) * erfcx(t / math.sqrt(2)) / 2

    series = np.polynomial.Chebyshev.interpolate(exact, 20).convert(kind=np.polynomial.Polynomial)
    return u(u), lambda context, builder, signature, args: polynomial(builder, args[0], series.coef)


@inner
def truncate(cells: Floats) -> None:
    """From LOW and HIGH in `cells` (part, tile, lane), set log P, E[Z] and E[Z^2] - 1.

    Each interval is mirrored to lie mostly above zero, and the density at its nearest point is
    divided out, so that nothing underflows however far out it lies.
    """
    zero, one = full(cells, 0.0), full(cells, 1.0)
    for tile in range(cells.shape[1]):
        low, high = load(cells, (LOW, tile)), load(cells, (HIGH, tile))
        near, far = maximum(low, zero - high), maximum(high, zero - low)
        gap, inside = maximum(near, zero), maximum(zero - near, zero)
        at_near = exp2(LOG2_DENSITY * inside * inside)
        at_far = exp2(LOG2_DENSITY * (far - gap) * (far + gap))
        shrink = one / (gap + inside + PIVOT)
        beyond = at_near * shrink * tail_series(one - 2 * PIVOT * shrink)
        chance = where_positive(near, beyond, one - beyond)
        shrink = one / (far + PIVOT)
        chance = chance - at_far * shrink * tail_series(one - 2 * PIVOT * shrink)
        chance = maximum(chance, full(cells, 1e-100))  # Rounding can empty a thin interval.
        store(cells, (LOG_CHANCE, tile), math.log(2) * log2(chance) - 0.5 * gap * gap)
        shrink = PEAK / chance
        mean = (at_near - at_far) * shrink
        store(cells, (MEAN, tile), where_positive(low + high, mean, zero - mean))
        store(cells, (EXCESS, tile), (near * at_near - far * at_far) * shrink)
