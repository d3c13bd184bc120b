"""The E-step of every mixture model: forward-backward over tiles of persons.

A measurement model enters only through features of the data and their coefficients: the log
density of an observation in class k is `coef[group, k] @ features`. A missing value has zero
features. Observations that need coefficients of their own (another wave, another pattern of
missing values) form a group. A one-wave chain is an ordinary mixture.
"""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from .jit import Floats, Ints, inner, lean_kernel
from .lanes import accumulate, drain, exp2, full, load, log2, maximum, spread, store, total

LN2 = math.log(2)
DRAIN_EVERY = 128  # tiles; longer single-precision sums would lose digits that the search needs


class Tiles(NamedTuple):
    """Persons in tiles of LANES, in single or double precision.

    A tile's observations at one wave share a group. The loose ones, which do not, have zeros in
    `features` and are listed apart, so scattered missing values never leave tiles half empty.
    """

    features: NDArray[Any]  # (tile, wave, feature, lane)
    weight: NDArray[Any]  # (tile, lane): how many persons gave these responses; 0 pads
    slot: Ints  # (tile, wave): where the group stands in `groups`
    groups: Ints  # (slot,)
    loose_from: Ints  # (tile * wave + 1,): offsets into the two arrays below
    loose: Ints  # (observation, 2): lane and group
    loose_features: Floats  # (observation, feature)


class Chain(NamedTuple):
    """The parameters that a pass reads, and the sums that it fills."""

    coef: Floats  # (group, class, feature)
    prob: Floats  # (row, class): the initial probabilities, then each transition matrix
    stats: Floats  # like coef: the features, summed with posterior weights
    slope: Floats  # like prob: the derivative of the log-likelihood by each entry


class Scratch(NamedTuple):
    """Working memory for one thread, at the precision of the tiles."""

    coef: NDArray[Any]  # (slot, class, feature), to base 2
    prob: NDArray[Any]  # (row, class)
    stats: NDArray[Any]  # (slot, class, feature, FOLDED)
    slope: NDArray[Any]  # (row, class, FOLDED)
    evidence: NDArray[Any]  # (wave, class, lane): p(this and later waves | class), rescaled
    posterior: NDArray[Any]  # (wave, class, lane)
    scale: NDArray[Any]  # (wave, lane): what normalises each forward step
    loglik: NDArray[Any]  # (tile, lane): each person's, to base 2


@lean_kernel
def sweep(tiles: Tiles, chain: Chain, scratch: Scratch, first: int, last: int) -> float:
    """Add these tiles to the sums in `scratch`, and return their log-likelihood.

    The last tile's posteriors stay in `scratch`. Each wave is scaled by its likeliest
    class and normalised, so neither outliers nor long series underflow.
    """
    features, coef, prob = tiles.features, scratch.coef, scratch.prob
    evidence, posterior, scale = scratch.evidence, scratch.posterior, scratch.scale
    n_waves, n_classes, n_features = features.shape[1], prob.shape[1], features.shape[2]
    last_matrix = len(prob) - n_classes  # Stationary transitions have only this one.
    zero, one = full(prob, 0.0), full(prob, 1.0)
    result = 0.0
    for tile in range(first, last):
        person, loglik, product = zero, zero, one
        for wave in range(n_waves):
            slot, cell = tiles.slot[tile, wave], tile * n_waves + wave
            # Two classes at a time, since loading a feature costs as much as using it.
            for k in range(0, n_classes, 2):
                other = min(k + 1, n_classes - 1)
                a, b = zero, zero
                for f in range(n_features):
                    x = load(features, (tile, wave, f))
                    a += x * spread(coef, (slot, k, f))
                    b += x * spread(coef, (slot, other, f))
                store(evidence, (wave, k), a)
                store(evidence, (wave, other), b)
            for i in range(tiles.loose_from[cell], tiles.loose_from[cell + 1]):
                lane, group = tiles.loose[i, 0], tiles.loose[i, 1]
                for k in range(n_classes):
                    density = 0.0
                    for f in range(n_features):
                        density += chain.coef[group, k, f] * tiles.loose_features[i, f]
                    evidence[wave, k, lane] = density / LN2
            top = load(evidence, (wave, 0))
            for k in range(1, n_classes):
                top = maximum(top, load(evidence, (wave, k)))
            row = min(1 + (wave - 1) * n_classes, last_matrix)
            mass = zero
            for k in range(n_classes):
                if wave == 0:
                    reach = spread(prob, (0, k))
                else:
                    reach = zero
                    for origin in range(n_classes):
                        reach += load(posterior, (wave - 1, origin)) * spread(
                            prob, (row + origin, k)
                        )
                    reach *= load(scale, (wave - 1,))
                emission = exp2(load(evidence, (wave, k)) - top)
                joint = reach * emission
                store(evidence, (wave, k), emission)
                store(posterior, (wave, k), joint)
                mass += joint
            store(scale, (wave,), one / mass)
            loglik += top
            product *= mass
            if wave % 3 == 2 or wave == n_waves - 1:  # Three masses cannot underflow together.
                loglik += log2(product)
                result += total(loglik * load(tiles.weight, (tile,)))
                person, loglik, product = person + loglik, zero, one
        store(scratch.loglik, (tile,), person)

        for wave in range(n_waves - 1, -1, -1):
            slot, cell = tiles.slot[tile, wave], tile * n_waves + wave
            row = min(1 + wave * n_classes, last_matrix)
            for k in range(n_classes):
                joint = load(posterior, (wave, k))
                if wave == n_waves - 1:
                    future = load(tiles.weight, (tile,)) * load(scale, (wave,))
                else:
                    future = zero
                    for target in range(n_classes):
                        ahead = load(evidence, (wave + 1, target))
                        future += ahead * spread(prob, (row + k, target))
                        accumulate(scratch.slope, (row + k, target), joint, ahead)
                share = joint * future
                store(posterior, (wave, k), share)
                for f in range(n_features):
                    accumulate(scratch.stats, (slot, k, f), share, load(features, (tile, wave, f)))
                ahead = load(evidence, (wave, k)) * future
                if wave == 0:
                    accumulate(scratch.slope, (0, k), ahead, one)
                else:
                    store(evidence, (wave, k), ahead * load(scale, (wave - 1,)))
            for i in range(tiles.loose_from[cell], tiles.loose_from[cell + 1]):
                lane, group = tiles.loose[i, 0], tiles.loose[i, 1]
                for k in range(n_classes):
                    part = posterior[wave, k, lane]
                    for f in range(n_features):
                        chain.stats[group, k, f] += part * tiles.loose_features[i, f]
    return result * LN2


@inner
def expect(tiles: Tiles, chain: Chain, scratch: Scratch) -> float:
    """Fill `chain.stats`, add to `chain.slope`, and return the log-likelihood."""
    n_groups, n_classes, n_features = chain.coef.shape
    for group in range(n_groups):
        for k in range(n_classes):
            for f in range(n_features):
                chain.stats[group, k, f] = 0.0
    for slot in range(len(tiles.groups)):
        for k in range(n_classes):
            for f in range(n_features):
                scratch.coef[slot, k, f] = chain.coef[tiles.groups[slot], k, f] / LN2
    for row in range(len(chain.prob)):
        for k in range(n_classes):
            scratch.prob[row, k] = chain.prob[row, k]

    loglik, last = 0.0, len(tiles.weight)
    for start in range(0, last, DRAIN_EVERY):
        loglik += sweep(tiles, chain, scratch, start, min(start + DRAIN_EVERY, last))
        # A parameter's rounding error is the same for every person, so it would add up to more
        # than the last steps of a climb gain. The sums give its effect, which is taken back.
        for slot in range(len(tiles.groups)):
            group = tiles.groups[slot]
            for k in range(n_classes):
                for f in range(n_features):
                    value = drain(scratch.stats, (slot, k, f))
                    chain.stats[group, k, f] += value
                    loglik += value * (chain.coef[group, k, f] - scratch.coef[slot, k, f] * LN2)
        for row in range(len(chain.prob)):
            for k in range(n_classes):
                value = drain(scratch.slope, (row, k))
                chain.slope[row, k] += value
                loglik += value * (chain.prob[row, k] - scratch.prob[row, k])
    return loglik
