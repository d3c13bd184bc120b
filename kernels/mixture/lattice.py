"""Any state space: states apart from classes, listed edges, and probabilities that differ by lane.

Each class of the measurement model is emitted by the same number of adjacent states. Step 0 leads
from the nodes of a random intercept to the chains, and step w + 1 into wave w. An edge takes its
probability from a *cell* of its step's table, whose rows sum to 1.

Covariates tilt a row: each cell is multiplied by the exponential of its slopes times the terms,
and the row is scaled back to 1. So a probability of zero stays an ordinary value.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Ints
from ..jit import inner, short_loops, tiny
from ..simd.lanes import accumulate, drain, exp2, full, load, maximum, spread, store
from .measure import implements
from .space import advance, collect, count_moves, prepare, restrict, retreat

INTO, OUT_OF, OF_CELL = range(3)  # the edges by their target, their origin and their cell
KIND, ROWS, WIDTH, SLOPES, SLOPE_ROWS, TERMS = range(6)
OBSERVED, EXPECTED = range(2)
LOG2_E = 1 / math.log(2)
MAX_STEP = 1.0  # of a slope, in logits for each SD


class Lattice(NamedTuple):
    waves_per_log: int
    floor: float  # of a belief: a path that is less likely counts as this likely
    states_per_class: int
    steps: Ints  # (step, 6): its kind of edges, its table's shape, and its slopes' place and shape
    first: Ints  # (tile's group, step): where its table begins in the parameters
    group: Ints  # (tile,)
    bounds: NDArray[np.uint32]  # (way, kind, 1 + state or cell): offsets into `pairs`
    pairs: NDArray[np.uint32]  # (edge, 2): the other two of origin, target and cell, in that order
    terms: NDArray[Any]  # (tile, wave, term, lane), standardised
    n_roots: int
    first_slope: int
    damping: float  # Correlated terms all step at once.
    possible: Floats  # (parameter,): 0 for a probability that is fixed at zero, else 1
    leader: Ints  # (parameter,): the first of those that are tied together
    factor: Floats  # (parameter,): how far each moves with its leader; 0 if it is fixed
    values: Floats  # the trial's, like the next two
    step: Floats
    gradient: Floats
    # The rest is working memory.
    prob: NDArray[Any]  # (parameter,): the values at this precision, and the slopes to base 2
    sums: NDArray[Any]  # (2, parameter, FOLDED)
    chance: NDArray[Any]  # (step, cell, lane); after a pass, the weighted posterior of each cell
    belief: NDArray[Any]  # (1 + step, state, lane): before each step
    ahead: NDArray[Any]  # (2, state, lane): p(this and later waves | state), by the step's parity
    odds: NDArray[Any]  # (3, cell, lane)
    pooled: Floats  # (2, parameter)


@tiny
def follow(space: Lattice, way: int, step: int, i: int, a: Any, s: int, b: Any, t: int) -> Any:
    """Sum `a[s]` times `b[t]` over the edges of a state or a cell."""
    short_loops()
    result, kind = full(a, 0.0), space.steps[step, KIND]
    for edge in range(space.bounds[way, kind, i], space.bounds[way, kind, i + 1]):
        pair = space.pairs[np.uint64(edge)]
        result += load(a, (s, pair[0])) * load(b, (t, pair[1]))
    return result


@inner
def set_chances(space: Lattice, tile: int, step: int) -> None:
    short_loops()
    prob, odds, chance, layout = space.prob, space.odds, space.chance, space.steps[step]
    first, width, n_terms = space.first[space.group[tile], step], layout[WIDTH], layout[TERMS]
    if not n_terms:
        for cell in range(layout[ROWS] * width):
            store(chance, (step, cell), spread(prob, (first + cell,)))
        return
    for start in range(0, layout[SLOPE_ROWS] * width, width):
        top = full(prob, -math.inf)
        for cell in range(start, start + width):
            logit, slopes = full(prob, 0.0), layout[SLOPES] + cell * n_terms
            for term in range(n_terms):
                logit += load(space.terms, (tile, step - 1, term)) * spread(prob, (slopes + term,))
            store(odds, (0, cell), logit)
            top = maximum(top, logit)
        for cell in range(start, start + width):
            store(odds, (0, cell), exp2(load(odds, (0, cell)) - top))
    for row in range(layout[ROWS]):
        start, own, mass = row * width, row % layout[SLOPE_ROWS] * width, full(prob, 0.0)
        for k in range(width):
            mass += load(odds, (0, own + k)) * spread(prob, (first + start + k,))
        rescale = full(prob, 1.0) / mass
        for k in range(width):
            tilted = load(odds, (0, own + k)) * spread(prob, (first + start + k,))
            store(chance, (step, start + k), tilted * rescale)


@inner
def count_cells(space: Lattice, tile: int, step: int) -> None:
    """Sum each cell's posterior and, with covariates, what its probability leads one to expect."""
    short_loops()
    odds, chance, layout = space.odds, space.chance, space.steps[step]
    first, width, n_terms = space.first[space.group[tile], step], layout[WIDTH], layout[TERMS]
    zero, one = full(odds, 0.0), full(odds, 1.0)
    for cell in range(layout[SLOPE_ROWS] * width):
        store(odds, (OBSERVED, cell), zero)
        store(odds, (EXPECTED, cell), zero)
    for row in range(layout[ROWS]):
        start, leaving = row * width, zero
        for cell in range(start, start + width):
            count = follow(space, OF_CELL, step, cell, space.belief, step, space.ahead, step & 1)
            count *= load(chance, (step, cell))
            accumulate(space.sums, (OBSERVED, first + cell), count, one)
            store(odds, (2, cell - start), count)
            leaving += count
        for k in range(width):
            count = load(odds, (2, k))
            if n_terms:
                cell = row % layout[SLOPE_ROWS] * width + k
                expected = leaving * load(chance, (step, start + k))
                accumulate(space.sums, (EXPECTED, first + start + k), expected, one)
                store(odds, (OBSERVED, cell), load(odds, (OBSERVED, cell)) + (count - expected))
                store(odds, (EXPECTED, cell), load(odds, (EXPECTED, cell)) + expected)
            store(chance, (step, start + k), count)
    for cell in range(layout[SLOPE_ROWS] * width):
        for term in range(n_terms):
            x, slope = load(space.terms, (tile, step - 1, term)), layout[SLOPES] + cell * n_terms
            accumulate(space.sums, (OBSERVED, slope + term), load(odds, (OBSERVED, cell)), x)
            accumulate(space.sums, (EXPECTED, slope + term), load(odds, (EXPECTED, cell)), x * x)


@implements(prepare, Lattice)
def _prepare(space: Lattice) -> None:
    short_loops()
    for i in range(space.n_roots):
        space.prob[i] = space.values[i] * space.possible[i]
    for i in range(space.first_slope, len(space.values)):
        space.prob[i] = space.values[i] * LOG2_E


@implements(advance, Lattice, forceinline=True)
def _advance(
    space: Lattice, evidence: Any, posterior: Any, tile: int, wave: int, top: Any, rescale: Any
) -> Any:
    short_loops()
    belief, chance, step = space.belief, space.chance, wave + 1
    if wave == 0 and space.steps[0, ROWS]:
        set_chances(space, tile, 0)
        for state in range(belief.shape[1]):
            store(belief, (1, state), follow(space, INTO, 0, state, belief, 0, chance, 0))
    set_chances(space, tile, step)
    mass, floor = full(belief, 0.0), full(belief, space.floor)
    for k in range(evidence.shape[1]):
        emission = exp2(load(evidence, (wave, k)) - top) * rescale
        store(evidence, (wave, k), emission)
        for state in range(k * space.states_per_class, (k + 1) * space.states_per_class):
            reach = follow(space, INTO, step, state, belief, step, chance, step)
            joint = maximum(reach * emission, floor)
            store(belief, (step + 1, state), joint)
            mass += joint
    return mass


@implements(retreat, Lattice, forceinline=True)
def _retreat(space: Lattice, evidence: Any, posterior: Any, wave: int, k: int, weight: Any) -> Any:
    short_loops()
    ahead, later = space.ahead, wave + 2
    share, floor = full(ahead, 0.0), full(ahead, space.floor)
    for state in range(k * space.states_per_class, (k + 1) * space.states_per_class):
        future = weight
        if later < len(space.steps):
            future = follow(space, OUT_OF, later, state, ahead, later & 1, space.chance, later)
        future = maximum(future, floor)
        share += load(space.belief, (later, state)) * future
        store(ahead, ((later - 1) & 1, state), maximum(load(evidence, (wave, k)) * future, floor))
    return share


@implements(count_moves, Lattice, forceinline=True)
def _count_moves(space: Lattice, tile: int, wave: int) -> None:
    """A step's chances give way to its counts, so that waits until no earlier step needs them."""
    short_loops()
    if wave + 2 < len(space.steps):
        count_cells(space, tile, wave + 2)
    if wave == 0:
        if space.steps[0, ROWS]:
            for state in range(space.ahead.shape[1]):
                future = follow(space, OUT_OF, 1, state, space.ahead, 1, space.chance, 1)
                store(space.ahead, (0, state), future)
            count_cells(space, tile, 0)
        count_cells(space, tile, 1)


@implements(collect, Lattice)
def _collect(space: Lattice) -> float:
    short_loops()
    lost = 0.0
    for i in range(space.n_roots):
        observed, expected = drain(space.sums, (OBSERVED, i)), drain(space.sums, (EXPECTED, i))
        if space.prob[i] > 0:
            space.gradient[i] += observed / space.prob[i]
            space.step[i] += expected / space.prob[i]
            lost += (observed - expected) * (space.values[i] / space.prob[i] - 1)
    for i in range(space.first_slope, len(space.values)):
        derivative = drain(space.sums, (OBSERVED, i))
        space.gradient[i] += derivative
        space.step[i] += drain(space.sums, (EXPECTED, i))
        lost += derivative * (space.values[i] - space.prob[i] / LOG2_E)
    return lost


@implements(restrict, Lattice)
def _restrict(space: Lattice, step: Floats, gradient: Floats) -> None:
    """Tied parameters pool their gradients and their information, which is gradient over step."""
    short_loops()
    leader, factor, pooled = space.leader, space.factor, space.pooled
    for i in range(space.first_slope, len(leader)):
        step[i] = max(-MAX_STEP, min(MAX_STEP, gradient[i] / (space.damping * step[i] + 1e-9)))
    for i in range(len(leader)):
        pooled[0, i] = pooled[1, i] = 0.0
        if factor[i] == 0:
            step[i] = gradient[i] = 0.0
        elif leader[i] != i:
            pooled[1, leader[i]] = 1e-300  # marks it as tied
    for i in range(len(leader)):
        if pooled[1, leader[i]] and gradient[i] * step[i] > 0:
            pooled[0, leader[i]] += factor[i] * gradient[i]
            pooled[1, leader[i]] += factor[i] * factor[i] * gradient[i] / step[i]
    for i in range(len(leader)):
        if pooled[1, leader[i]]:
            step[i] = factor[i] * pooled[0, leader[i]] / pooled[1, leader[i]]
