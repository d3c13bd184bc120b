"""What the E-step needs from a state space, and the simplest one.

A state space is a NamedTuple that implements these functions at one precision. It takes each
class's density from the measurement model, and gives back each class's posterior. `evidence` and
`posterior` are (wave, class, lane). A space's `waves_per_log` says how many waves' masses can be
multiplied without underflow.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from ..arrays import Floats
from ..jit import short_loops
from ..simd.lanes import accumulate, drain, exp2, full, load, spread, store
from .measure import implements


def prepare(space: Any) -> None:
    """Read the parameters, before a pass."""
    raise NotImplementedError("only kernels can call this")


def advance(
    space: Any, evidence: Any, posterior: Any, tile: int, wave: int, top: Any, rescale: Any
) -> Any:
    """Carry the beliefs into a wave, and return their mass.

    `evidence` arrives as log densities to base 2, of which `top` is the highest. `rescale` is one
    over the last wave's mass.
    """
    raise NotImplementedError("only kernels can call this")


def retreat(space: Any, evidence: Any, posterior: Any, wave: int, k: int, weight: Any) -> Any:
    """Return a class's weighted posterior, once all later waves have been retreated from.

    `weight` is the persons' own, over the last wave's mass.
    """
    raise NotImplementedError("only kernels can call this")


def count_moves(space: Any, tile: int, wave: int) -> None:
    """Finish a wave, after `retreat` has had each of its classes."""
    raise NotImplementedError("only kernels can call this")


def collect(space: Any) -> float:
    """Add the tiles' sums to the derivatives; return what rounding took from the log-likelihood."""
    raise NotImplementedError("only kernels can call this")


def restrict(space: Any, step: Floats, gradient: Floats) -> None:
    """Complete the EM step, and keep it within the constraints."""
    raise NotImplementedError("only kernels can call this")


class Dense(NamedTuple):
    """The states are the classes, any may follow any, and everyone has the same probabilities.

    It leaves p(this and later waves | class) in `evidence`, from the second wave on.
    """

    waves_per_log: int
    values: Floats  # (row, class): the initial probabilities, then each transition matrix
    gradient: Floats  # like values
    prob: NDArray[Any]  # the values at this precision
    sums: NDArray[Any]  # (row, class, FOLDED)


@implements(prepare, Dense, forceinline=True)
def _prepare(space: Dense) -> None:
    short_loops()
    for row in range(len(space.prob)):
        for k in range(space.prob.shape[1]):
            space.prob[row, k] = space.values[row, k]


@implements(advance, Dense, forceinline=True)
def _advance(
    space: Dense, evidence: Any, posterior: Any, tile: int, wave: int, top: Any, rescale: Any
) -> Any:
    short_loops()
    prob, n_classes = space.prob, space.prob.shape[1]
    row = min(1 + (wave - 1) * n_classes, len(prob) - n_classes)  # Stationary ones have one matrix.
    mass = zero = full(prob, 0.0)
    for k in range(n_classes):
        emission = exp2(load(evidence, (wave, k)) - top)
        if wave == 0:
            reach = spread(prob, (0, k))
        else:
            emission *= rescale
            store(evidence, (wave, k), emission)
            reach = zero
            for origin in range(n_classes):
                reach += load(posterior, (wave - 1, origin)) * spread(prob, (row + origin, k))
        joint = reach * emission
        store(posterior, (wave, k), joint)
        mass += joint
    return mass


@implements(retreat, Dense, forceinline=True)
def _retreat(space: Dense, evidence: Any, posterior: Any, wave: int, k: int, weight: Any) -> Any:
    short_loops()
    prob, n_classes = space.prob, space.prob.shape[1]
    joint, future = load(posterior, (wave, k)), weight
    if wave < len(evidence) - 1:
        row, future = min(1 + wave * n_classes, len(prob) - n_classes) + k, full(prob, 0.0)
        for target in range(n_classes):
            ahead = load(evidence, (wave + 1, target))
            future += ahead * spread(prob, (row, target))
            accumulate(space.sums, (row, target), joint, ahead)
    if wave == 0:
        accumulate(space.sums, (0, k), joint, future)
    else:
        store(evidence, (wave, k), load(evidence, (wave, k)) * future)
    return joint * future


@implements(count_moves, Dense, forceinline=True)
def _count_moves(space: Dense, tile: int, wave: int) -> None:
    pass


@implements(collect, Dense, forceinline=True)
def _collect(space: Dense) -> float:
    short_loops()
    lost = 0.0
    for row in range(len(space.prob)):
        for k in range(space.prob.shape[1]):
            value = drain(space.sums, (row, k))
            if row == 0:  # It holds counts.
                value /= space.prob[0, k]
            space.gradient[row, k] += value
            lost += value * (space.values[row, k] - space.prob[row, k])
    return lost


@implements(restrict, Dense, forceinline=True)
def _restrict(space: Dense, step: Floats, gradient: Floats) -> None:
    pass
