"""The E-step of every mixture model: forward-backward over tiles of persons.

A measurement model enters only through features of the data and their coefficients: the log
density of an observation in class k is `coef[group, k] @ features`. A missing value has zero
features. Observations that need coefficients of their own (another wave, another pattern of
missing values) form a group. A one-wave chain is an ordinary mixture.

A *level* is a feature that is 1 for one value of an indicator. Levels follow the other features,
and are stored as codes, so their number does not affect the time of a pass.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Ints
from ..jit import inner, lean_kernel, short_loops, tiny
from ..simd.blocks import SIDE, load_block, look_up, store_block, tally
from ..simd.lanes import (
    LANES,
    accumulate,
    drain,
    full,
    load,
    log2,
    maximum,
    spread,
    store,
    total,
)
from ..simd.rows import add_scaled, clear, dot, scale
from .space import advance, collect, count_moves, prepare, retreat

LN2 = math.log(2)
DRAIN_EVERY = 128  # tiles; longer single-precision sums would lose digits that the search needs


class Tiles(NamedTuple):
    """Persons in tiles of LANES, in single or double precision.

    A tile's observations at one wave share a group. The loose ones, which do not, have zeros in
    `features` and are listed apart, so scattered missing values never leave tiles half empty.
    """

    features: NDArray[Any]  # (tile, wave, feature, lane)
    weight: NDArray[Any]  # (tile, lane): how many persons gave these responses; 0 pads
    codes: NDArray[Any]  # (tile, wave, indicator * lane): SIDE x (1 + the level), or 0 for none
    slot: Ints  # (tile, wave): where the group stands in `groups`
    groups: Ints  # (slot,)
    totals: Floats  # (slot, padded feature): the weighted sums of `features`
    loose_from: Ints  # (tile * wave + 1,): offsets into the two arrays below
    loose: Ints  # (observation, 2): lane and group
    loose_features: Floats  # (observation, padded feature)


class Emission(NamedTuple):
    """The coefficients that a pass reads, and the sums that it fills."""

    coef: Floats  # (group, class, padded feature)
    stats: Floats  # like coef: the features, summed with posterior weights
    # (2, tile * wave or none, class, lane), in double precision: log densities that the measure
    # works out and adds itself, and the weighted posteriors that it gets back
    personal: Floats


class Scratch(NamedTuple):
    """Working memory for one thread, at the precision of the tiles."""

    coef: NDArray[Any]  # (slot, class, feature): less the reference class's, to base 2
    stats: NDArray[Any]  # (slot, class, feature, FOLDED)
    evidence: NDArray[Any]  # (wave, class, lane)
    posterior: NDArray[Any]  # (wave, class, lane)
    loglik: NDArray[Any]  # (tile, lane): each person's, to base 2; empty in single precision
    level_coef: NDArray[Any]  # (slot, SIDE classes, (1 + level) * SIDE): to base 2
    level_stats: NDArray[Any]  # like level_coef
    by_class: NDArray[Any]  # (SIDE, lane): on the way to or from those two, or from `personal`
    reference: Ints  # (slot,): the class whose density is known from the totals, if any
    base: Floats  # (slot, padded feature): its coefficients
    space: Any  # see `space.py`


@tiny
def densities(tiles: Tiles, scratch: Scratch, tile: int, wave: int) -> Any:
    """Put each class's log density, less the reference's, in the evidence; return the highest."""
    short_loops()
    features, coef, slot = tiles.features, scratch.coef, tiles.slot[tile, wave]
    reference, count = scratch.reference[slot], coef.shape[1]
    top = zero = full(coef, 0.0)
    if reference < count:
        store(scratch.evidence, (wave, reference), zero)
        count -= 1
    else:
        top = full(coef, -math.inf)
    if count % 2:
        k, a = int(reference == 0), zero
        for f in range(features.shape[2]):
            a += load(features, (tile, wave, f)) * spread(coef, (slot, k, f))
        store(scratch.evidence, (wave, k), a)
        top = maximum(top, a)
    # Two classes at a time, since loading a feature costs as much as using it.
    for i in range(count % 2, count, 2):
        k, other = i + (i >= reference), i + 1 + (i + 1 >= reference)
        a, b = zero, zero
        for f in range(features.shape[2]):
            x = load(features, (tile, wave, f))
            a += x * spread(coef, (slot, k, f))
            b += x * spread(coef, (slot, other, f))
        store(scratch.evidence, (wave, k), a)
        store(scratch.evidence, (wave, other), b)
        top = maximum(top, maximum(a, b))
    return top


@inner
def add_levels(codes: Any, tables: Any, by_class: Any, evidence: Any) -> None:
    """Add the levels' log probabilities to one wave's evidence (class, lane)."""
    short_loops()
    for part in range(len(tables)):
        table = tables[part]
        for lane in range(0, LANES, SIDE):
            block = look_up(table, codes, lane)
            for first in range(lane + LANES, len(codes), LANES):
                block += look_up(table, codes, first)
            store_block(by_class, lane, block)
        for k in range(part * SIDE, min(len(evidence), (part + 1) * SIDE)):
            store(evidence, (k,), load(evidence, (k,)) + load(by_class, (k - part * SIDE,)))


@inner
def count_levels(codes: Any, tables: Any, by_class: Any, shares: Any) -> None:
    """Add one wave's weighted posteriors (class, lane) to the levels' sums."""
    short_loops()
    for part in range(len(tables)):
        table = tables[part]
        for k in range(part * SIDE, min(len(shares), (part + 1) * SIDE)):
            store(by_class, (k - part * SIDE,), load(shares, (k,)))
        for lane in range(0, LANES, SIDE):
            block = load_block(by_class, lane)
            for first in range(lane, len(codes), LANES):
                tally(table, codes, first, block)


@lean_kernel
def sweep(
    tiles: Tiles, emission: Emission, scratch: Scratch, first: int, last: int, scored: bool
) -> float:
    """Add these tiles to the sums in `scratch`; return their log-likelihood, less the reference's.

    Unless `scored`, the logarithms are left out. In double precision the last tile's posteriors
    stay in `scratch`. Each wave is scaled by its likeliest class and normalised, so neither
    outliers nor long series underflow.
    """
    short_loops()
    features, space, exact = tiles.features, scratch.space, len(scratch.loglik) > 0
    evidence, posterior = scratch.evidence, scratch.posterior
    n_waves, n_classes, n_features = features.shape[1], evidence.shape[1], features.shape[2]
    zero, one = full(evidence, 0.0), full(evidence, 1.0)
    coded, personal, result = tiles.codes.shape[2] > 0, emission.personal.shape[1] > 0, 0.0
    for tile in range(first, last):
        person, loglik, product, rescale = zero, zero, one, one
        unlogged = 0
        for wave in range(n_waves):
            top, cell = densities(tiles, scratch, tile, wave), tile * n_waves + wave
            if coded or personal or tiles.loose_from[cell] < tiles.loose_from[cell + 1]:
                if coded:
                    tables = scratch.level_coef[tiles.slot[tile, wave]]
                    add_levels(tiles.codes[tile, wave], tables, scratch.by_class, evidence[wave])
                for i in range(tiles.loose_from[cell], tiles.loose_from[cell + 1]):
                    lane, coef = tiles.loose[i, 0], emission.coef[tiles.loose[i, 1]]
                    for k in range(n_classes):
                        evidence[wave, k, lane] = dot(tiles.loose_features[i], coef[k]) / LN2
                for k in range(n_classes if personal else 0):
                    for lane in range(LANES):
                        scratch.by_class[0, lane] = emission.personal[0, cell, k, lane]
                    own = load(scratch.by_class, (0,)) * (1 / LN2)
                    store(evidence, (wave, k), load(evidence, (wave, k)) + own)
                top = load(evidence, (wave, 0))
                for k in range(1, n_classes):
                    top = maximum(top, load(evidence, (wave, k)))
            mass = advance(space, evidence, posterior, tile, wave, top, rescale)
            rescale = one / mass
            if not scored:
                continue
            loglik += top
            product *= mass
            unlogged += 1
            if unlogged == space.waves_per_log or wave == n_waves - 1:
                loglik += log2(product)
                result += total(loglik * load(tiles.weight, (tile,)))
                if exact:
                    person += loglik
                loglik, product, unlogged = zero, one, 0
        if exact:
            store(scratch.loglik, (tile,), person)

        rescale *= load(tiles.weight, (tile,))
        for wave in range(n_waves - 1, -1, -1):
            slot, cell = tiles.slot[tile, wave], tile * n_waves + wave
            keep = exact or coded or tiles.loose_from[cell] < tiles.loose_from[cell + 1]
            for k in range(n_classes):
                share = retreat(space, evidence, posterior, wave, k, rescale)
                if keep:
                    store(posterior, (wave, k), share)
                for f in range(n_features):
                    accumulate(scratch.stats, (slot, k, f), share, load(features, (tile, wave, f)))
            count_moves(space, tile, wave)
            for k in range(n_classes if personal else 0):
                for lane in range(LANES):
                    emission.personal[1, cell, k, lane] = posterior[wave, k, lane]
            if coded:
                tables = scratch.level_stats[slot]
                count_levels(tiles.codes[tile, wave], tables, scratch.by_class, posterior[wave])
            for i in range(tiles.loose_from[cell], tiles.loose_from[cell + 1]):
                lane, stats = tiles.loose[i, 0], emission.stats[tiles.loose[i, 1]]
                for k in range(n_classes):
                    part = posterior[wave, k, lane]
                    add_scaled(stats[k], stats[k], part, tiles.loose_features[i])
    return result * LN2


@tiny
def plainest(row: Floats, coef: Floats) -> int:
    """Return the class with the smallest coefficients: subtracting them costs no digits."""
    best, lowest = 0, math.inf
    for k in range(len(coef)):
        size = dot(coef[k, : len(row)], coef[k])
        if size < lowest:
            best, lowest = k, size
    return best


@inner
def expect(tiles: Tiles, emission: Emission, scratch: Scratch, scored: bool) -> float:
    """Fill `emission.stats`, add to the space's sums, and if `scored` return the log-likelihood."""
    short_loops()
    n_slots, n_classes, n_features = scratch.coef.shape
    loglik, last = 0.0, len(tiles.weight)
    levels = range(np.uint64(1), np.uint64(scratch.level_coef.shape[2] // SIDE))
    side, before = np.uint64(SIDE), np.uint64(n_features - 1)
    for group in range(len(emission.stats)):
        for k in range(n_classes):
            clear(emission.stats[group, k])
    for slot in range(n_slots):
        coef, base = emission.coef[tiles.groups[slot]], scratch.base[slot]
        if len(scratch.loglik):  # Each person's log-likelihood takes every class's density.
            scratch.reference[slot] = n_classes
        else:
            scratch.reference[slot] = plainest(base, coef)
            scale(base, 1.0, coef[scratch.reference[slot]])
            loglik += dot(base, tiles.totals[slot])
        for k in range(n_classes):
            for f in range(n_features):
                scratch.coef[slot, k, f] = (coef[k, f] - base[f]) / LN2
            table = scratch.level_coef[slot, k // SIDE, k % SIDE :]
            for level in levels:
                table[level * side] = coef[k, before + level] / LN2
    prepare(scratch.space)

    for start in range(0, last, DRAIN_EVERY):
        loglik += sweep(tiles, emission, scratch, start, min(start + DRAIN_EVERY, last), scored)
        # A parameter's rounding error is the same for every person, so it would add up to more
        # than the last steps of a climb gain. The sums give its effect, which is taken back.
        for slot in range(n_slots):
            group = tiles.groups[slot]
            for k in range(n_classes):
                for f in range(n_features):
                    value = drain(scratch.stats, (slot, k, f))
                    emission.stats[group, k, f] += value
                    used = scratch.base[slot, f] + scratch.coef[slot, k, f] * LN2
                    loglik += value * (emission.coef[group, k, f] - used)
                table = scratch.level_coef[slot, k // SIDE, k % SIDE :]
                counts = scratch.level_stats[slot, k // SIDE, k % SIDE :]
                for level in levels:
                    value, counts[level * side] = counts[level * side], 0.0
                    emission.stats[group, k, before + level] += value
                    loglik += value * (
                        emission.coef[group, k, before + level] - table[level * side] * LN2
                    )
        loglik += collect(scratch.space)
    return loglik
