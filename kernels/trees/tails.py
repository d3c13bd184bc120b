"""Logarithms of the tail probabilities of the instability tests, accurate however small.

Under the null hypothesis the standardised score process at a share t of the rows is a vector of
independent Ornstein-Uhlenbeck processes in logit(t), so its length z is a diffusion. The chance
that z exceeds a bound at some cut follows from u(z), the chance of an earlier excess given z:
u diffuses between cuts, and each cut sets it to 1 beyond the bound. Cells are finest at the bound.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from ..arrays import Floats, Ints
from ..jit import inner

FINE, COARSE = 24, 4  # a tail's `detail`: up to so many cuts, each is taken singly
CELLS = 25  # at most, for each unit of detail

# exp(-x) as a polynomial in w = 1 / (1 + STEP x), exact at x = 0: a few implicit Euler steps of
# one length, so weighted, give the diffusion to 1e-4 however stiff it is.
STEP = 0.14
_quotient = Chebyshev.interpolate(lambda w: np.expm1((1 - 1 / w) / STEP) / (1 - w), 9, (0, 1))
STEP_WEIGHTS = (1 + Polynomial([1, -1]) * _quotient.convert(kind=Polynomial)).coef


@inner
def log_chi_square_tail(x: float, df: int) -> float:
    """Return log P(X > x), by the incomplete gamma function's series or continued fraction."""
    a, y = df / 2, x / 2
    if y <= 0.0:
        return 0.0
    front = a * math.log(y) - y - math.lgamma(a)
    if y < a + 1:
        term = total = 1 / a
        while term > 1e-16 * total:
            a += 1
            term *= y / a
            total += term
        return math.log1p(-math.exp(front) * total)
    fraction = 0.0
    for i in range(int(60 + 4 * math.sqrt(a)), 0, -1):
        fraction = i * (a - i) / (y - a + 2 * i + 1 + fraction)
    return front - math.log(y - a + 1 + fraction)


@inner
def overshoot(z: float) -> float:
    """Siegmund's nu: the share of a continuous path's excesses that separate looks catch."""
    if z < 2.5:
        return math.exp(z * (0.003456 * z * z - 0.5826))
    total = 0.0
    for n in range(1, 5):
        total += math.erfc(z * math.sqrt(n / 8)) / n
    return 2 / (z * z) * math.exp(-total)


@inner
def logit_gap(low: int, high: int, n: int) -> float:
    return math.log1p((high - low) / low * n / (n - high))


@inner
def plan_stretches(
    cuts: Ints, n: int, drift: float, detail: int, spans: Floats, rates: Floats
) -> int:
    """Describe the way from the first cut to the last in stretches, and count them.

    A stretch has a span in logit(t), and either one cut at its end (rate 0) or many close ones.
    Those act as looks at random moments, at the rate that catches as many excesses.
    """
    last = len(cuts) - 1
    large = logit_gap(cuts[0], cuts[last], n) / detail if last >= detail else 0.0
    count = i = 0
    while i < last:
        first, span, caught = i, 0.0, 0.0
        while i < last and span <= 8 * large:
            j = i + 1  # Neighbours this near have like gaps, so one logarithm serves them all.
            for stride in (512, 64, 8, 1):
                while large > 0 and j + stride <= last and 128 * (cuts[j + stride] - cuts[i]) < n:
                    j += stride
            gap = logit_gap(cuts[i], cuts[j], n)
            single = j == i + 1 and gap > large
            if single and i > first:
                break
            span += gap
            caught += gap * overshoot(2 * drift * math.sqrt(gap / (j - i)))
            i = j
            if single:
                break
        share = caught / span
        spans[count] = span
        rates[count] = 0.0 if i == first + 1 else 2 * share * (drift / (1 - share)) ** 2
        count += 1
    return count


@inner
def log_density(offset: float, bound: float, df: int) -> float:
    """Return the chi density at bound + offset, relative to the bound's, as a logarithm."""
    return (df - 1) * math.log1p(offset / bound) - offset * (bound + offset / 2)


@inner
def lay_cells(bound: float, df: int, finest: float, detail: int, faces: Floats) -> tuple[int, int]:
    """Fill `faces` with offsets from the bound, which is in the middle; return the used range."""
    middle = low = high = len(faces) // 2
    faces[middle], width, growth, widest = 0.0, finest, 1 + 1.92 / detail, 3.6 / detail
    while low > 0 and faces[low] > -bound and log_density(faces[low], bound, df) < 30:
        left = faces[low] + bound
        faces[low - 1] = faces[low] - width if left > 1.5 * width else -bound
        low, width = low - 1, min(growth * width, widest)
    width = finest
    while high < len(faces) - 1 and log_density(faces[high], bound, df) > -12:
        faces[high + 1] = faces[high] + width
        high, width = high + 1, min(growth * width, widest)
    return low, high


@inner
def diffuse(span: float, rate: float, low: int, high: int, cells: Floats) -> None:
    """Carry u over one stretch. `cells` holds u, mass, conductance to the cell below, scratch."""
    u, mass, link, pivot, ratio, v = cells[0], cells[1], cells[2], cells[3], cells[4], cells[5]
    middle, tau = len(u) // 2, STEP * span
    for i in range(low, high):
        diagonal = mass[i] * (1 + tau * rate * (i >= middle)) + tau * (link[i] + link[i + 1])
        pivot[i] = 1 / (diagonal - tau * link[i] * ratio[i])
        ratio[i + 1] = tau * link[i + 1] * pivot[i]
        v[i] = u[i]
        u[i] *= STEP_WEIGHTS[0]
    for step in range(1, len(STEP_WEIGHTS)):
        carried = 0.0
        for i in range(low, high):
            carried = mass[i] * (v[i] + tau * rate * (i >= middle)) + ratio[i] * carried
            v[i] = carried * pivot[i]
        for i in range(high - 1, low - 1, -1):
            carried = v[i] + ratio[i + 1] * carried
            v[i] = carried
            u[i] += STEP_WEIGHTS[step] * carried


def tail_room(detail: int) -> tuple[Floats, Floats]:
    return np.zeros((2, 4 * FINE)), np.zeros((7, CELLS * detail + 1))


@inner
def log_maximum_tail(x: float, df: int, cuts: Ints, n: int, detail: int, room: Any) -> float:
    """Return log P(the largest of the chi-square statistics at some cuts exceeds x).

    `cuts` counts the rows before each cut, out of `n`. COARSE `detail` is enough for ranking.
    """
    log_single = log_chi_square_tail(x, df)
    if len(cuts) == 1 or log_single > -1e-4:
        return log_single
    bound = math.sqrt(x)
    plan, cells = room
    for row in range(len(cells)):
        for i in range(cells.shape[1]):
            cells[row, i] = 0.0
    spans, rates, u, mass, link, faces = plan[0], plan[1], cells[0], cells[1], cells[2], cells[6]
    count = plan_stretches(cuts, n, max(abs(x - df + 1) / (2 * bound), 0.05), detail, spans, rates)
    finest = min(bound, 1 / bound)
    for s in range(count):
        finest = min(finest, math.sqrt(0.5 / rates[s] if rates[s] else spans[s]))
    low, high = lay_cells(bound, df, 2 * finest / detail, detail, faces)
    middle, beyond, before, previous = len(faces) // 2, 0.0, 0.0, 0.0
    for i in range(low, high):
        centre = (faces[i] + faces[i + 1]) / 2
        level = log_density(centre, bound, df)
        density = math.exp(level)
        mass[i] = density * (faces[i + 1] - faces[i])
        if i > low:  # The flux is exact where the log-density is linear between centres.
            rise = level - previous
            link[i] = 0.5 * density / (centre - before) * (rise / math.expm1(rise) if rise else 1)
        before, previous = centre, level
        if i >= middle:
            u[i] = 1.0
            beyond += mass[i]
    for s in range(count):
        diffuse(spans[s], rates[s], low, high, cells)
        for i in range(middle, middle if rates[s] else high):
            u[i] = 1.0
    caught = 0.0
    for i in range(low, high):
        caught += mass[i] * u[i]
    return min(log_single + math.log(caught / beyond), 0.0)
