"""From starting values to an optimum: EM, then quasi-Newton steps that EM preconditions.

A parameter vector holds the roots (see `simplex.py`) of the chain's probabilities, row by row,
then the measurement model's parameters, its own roots first, and last the slopes of covariates.
The state space holds views of `Trail.values` and of the trial.
"""

import math
from typing import Any, NamedTuple

from ..arrays import Bools, Floats, Ints
from ..jit import inlined, inner, lean_kernel, short_loops, tiny
from ..simd.rows import add_scaled, clear, dot, scale
from . import simplex
from .chain import Emission, Scratch, Tiles, expect
from .measure import COLLAPSED, NARROW, coefficients, maximise
from .space import restrict

DEGENERATE, UNFINISHED, CONVERGED, PAUSED = -1, 0, 1, 2
MEMORY = 20  # past steps that shape the next
MAX_BOOST = 6.0
THETA, STEP, GRADIENT = 0, 1, 2


class Data(NamedTuple):
    """The data at both precisions, so that one compiled climb serves both."""

    rough: Tiles
    rough_scratch: Scratch
    exact: Tiles
    exact_scratch: Scratch


class Trail(NamedTuple):
    """A climb's working memory. A point is its parameters, EM step and gradient, padded."""

    here: Floats  # (3, parameter)
    trial: Floats  # (3, parameter)
    changes: Floats  # (MEMORY, 3, parameter): from each point to the next
    curvature: Floats  # (MEMORY,)
    weights: Floats  # (MEMORY,)
    direction: Floats  # (parameter,)
    values: Floats  # (parameter,), not padded: the trial, with probabilities in place of roots
    scales: Floats  # (set of probabilities,)
    bounds: Ints  # (set of probabilities + 1,)
    pinned: Bools  # (root,)
    measured: tuple[int, int]  # where the measurement model's parameters begin and end
    stop: Bools  # (1,): another thread sets it to end the climb


class Schedule(NamedTuple):
    """How far to climb."""

    em_passes: int  # plain EM comes first
    max_passes: int
    tolerance: float  # converged when no more than this seems left to gain
    exact: bool  # in double precision
    # In a race, a climb also ends once what seems left to gain is only a share of its distance
    # from the best log-likelihood so far, or once it has all but reached that.
    best: float = -math.inf
    share: float = 0.0
    reached: float = 0.0
    narrow_steps: int = -1  # After so many with a narrow class, the climb pauses for a look at it.


@tiny
def propose(trail: Trail, n_changes: int) -> float:
    """Set the limited-memory BFGS direction, and return the slope along it.

    The EM step is the gradient times the inverse complete-data information. So putting EM steps
    where the recursion multiplies gradients by its first guess of the inverse Hessian makes
    that guess the information, without ever forming it.
    """
    short_loops()
    here, changes, direction, rest = trail.here, trail.changes, trail.direction, trail.trial[0]
    scale(direction, 1.0, here[STEP])
    scale(rest, 1.0, here[GRADIENT])
    oldest = max(0, n_changes - MEMORY)
    for age in range(n_changes - 1, oldest - 1, -1):
        m = age % MEMORY
        weight = trail.weights[m] = dot(changes[m, THETA], rest) / trail.curvature[m]
        add_scaled(rest, rest, weight, changes[m, GRADIENT])
        add_scaled(direction, direction, weight, changes[m, STEP])
    if n_changes:
        # EM steps fall short. Lengthening the first guess by what the last step showed saves a
        # quarter of the passes.
        m = (n_changes - 1) % MEMORY
        boost = trail.curvature[m] / dot(changes[m, STEP], changes[m, GRADIENT])
        if boost > 1.0:
            scale(direction, min(boost, MAX_BOOST), direction)
    for age in range(oldest, n_changes):
        m = age % MEMORY
        weight = trail.weights[m] + dot(changes[m, GRADIENT], direction) / trail.curvature[m]
        add_scaled(direction, direction, weight, changes[m, THETA])
    return dot(direction, here[GRADIENT])


@inner
def reopen(here: Floats, n_roots: int, out: Floats) -> bool:
    """Lift the probabilities that sit at zero but would grow: a saddle, not an optimum."""
    found = False
    for i in range(len(out)):
        root = out[i] = here[THETA, i]
        if i < n_roots and abs(root) < 0.01 and here[STEP, i] * root > 0.01 * root * root:
            out[i], found = 0.03, True
    return found


@inlined
def evaluate(
    measure: Any, data: Data, emission: Emission, trail: Trail, exact: bool, scored: bool
) -> tuple[float, int]:
    """Complete the trial; return its log-likelihood, -inf if inadmissible, and its width."""
    theta, step, gradient = trail.trial[THETA], trail.trial[STEP], trail.trial[GRADIENT]
    values, own = trail.values, slice(trail.measured[0], trail.measured[1])
    if not simplex.from_roots(theta, trail.bounds, trail.pinned, values, trail.scales):
        return -math.inf, COLLAPSED
    width = coefficients(measure, values[own], emission.coef)
    if width == COLLAPSED:
        return -math.inf, width
    clear(step)
    clear(gradient)
    if exact or width == NARROW or emission.personal.shape[1]:
        loglik = expect(data.exact, emission, data.exact_scratch, scored)
    else:
        loglik = expect(data.rough, emission, data.rough_scratch, scored)
    if not maximise(measure, values[own], emission.stats, step[own], gradient[own]):
        return -math.inf, width
    simplex.to_roots(theta, trail.bounds, trail.pinned, values, trail.scales, step, gradient)
    restrict(data.exact_scratch.space, step, gradient)
    return loglik if math.isfinite(loglik) else -math.inf, width


@lean_kernel
def climb(
    measure: Any,
    data: Data,
    emission: Emission,
    trail: Trail,
    schedule: Schedule,
    thetas: Floats,
    logliks: Floats,
    outcomes: Ints,
) -> None:
    """Move each row of `thetas` uphill; give its log-likelihood, and (outcome, passes, width).

    `emission` is left at the last point tried, and `trail.here` at the last one accepted. With
    no tolerance, a row ends one step beyond its log-likelihood, which saves the next climb a pass.
    """
    short_loops()
    here, trial, direction = trail.here, trail.trial, trail.direction
    size = len(trail.values)
    noise = 1e-14 if schedule.exact else 1e-8  # the log-likelihood's relative rounding error
    for start in range(len(thetas)):
        clear(trial[THETA])
        for i in range(size):
            trial[THETA, i] = thetas[start, i]
        loglik, outcome, width = -math.inf, UNFINISHED, COLLAPSED
        passes = n_changes = reopened = narrow_steps = 0
        length, slope = 1.0, 0.0
        plain = True  # The trial is a start or an EM step, which is never refused.
        while passes < schedule.max_passes and not trail.stop[0]:
            passes += 1
            # Plain EM needs no log-likelihood until its last pass.
            scored = passes >= schedule.em_passes
            value, trial_width = evaluate(measure, data, emission, trail, schedule.exact, scored)
            if plain and value == -math.inf:
                loglik, outcome = value, DEGENERATE
                break
            if not plain and value < loglik - noise * abs(loglik):
                # Back off to the top of the parabola through what is known, or to EM.
                length *= max(0.2, 0.5 * slope * length / (slope * length + loglik - value))
                if length < 0.02:
                    plain, n_changes, length = True, 0, 1.0
                add_scaled(trial[THETA], here[THETA], length, here[STEP] if plain else direction)
                continue

            stretch = 1.0
            change = trail.changes[n_changes % MEMORY]
            if passes > schedule.em_passes and loglik > -math.inf:
                add_scaled(direction, trial[THETA], -1.0, here[THETA])
                curvature = dot(direction, here[GRADIENT]) - dot(direction, trial[GRADIENT])
                if curvature > 0.01 * length * slope:
                    for part in range(3):
                        add_scaled(change[part], trial[part], -1.0, here[part])
                    trail.curvature[n_changes % MEMORY] = curvature
                    n_changes += 1
                else:  # No bend yet, as on the way out of a saddle: take longer strides.
                    stretch = 2.0 * max(length, 1.0)
            for part in range(3):
                scale(here[part], 1.0, trial[part])
            loglik, length, width = value, stretch, trial_width
            narrow_steps += width == NARROW
            if narrow_steps == schedule.narrow_steps:
                outcome = PAUSED
                break

            slope = propose(trail, n_changes)
            em_slope = dot(here[STEP], here[GRADIENT])
            if not slope > 0.1 * em_slope:
                n_changes, length = 0, 1.0
                slope = em_slope
                scale(direction, 1.0, here[STEP])
            plain = n_changes == 0 and length == 1.0
            left, behind = max(slope * length, em_slope), schedule.best - loglik
            if abs(behind) + left < schedule.reached and passes > 1:
                outcome = CONVERGED
                break
            settled = left < schedule.tolerance
            if (settled or left < schedule.share * behind) and passes > schedule.em_passes + 2:
                if reopened == 3 or not reopen(here, trail.bounds[-1], trial[THETA]):
                    outcome = CONVERGED if settled else UNFINISHED
                    break
                loglik, plain, reopened = -math.inf, True, reopened + 1
            else:
                add_scaled(trial[THETA], here[THETA], length, direction)
        last = here if schedule.tolerance else trial
        for i in range(size):
            thetas[start, i] = last[THETA, i]
        logliks[start] = loglik
        outcomes[start, 0], outcomes[start, 1], outcomes[start, 2] = outcome, passes, width
