"""A chain of multinomial logits over classes of which there is only evidence, with cases as lanes.

Rows and coefficients are as in models/stepwise/logits.py. Arrays over cases end in (tile, lane).
"""

import math
from typing import NamedTuple

from .arrays import Bools, Floats
from .jit import inner, lean_kernel, short_loops
from .simd.lanes import accumulate, drain, exp2, full, load, log2, maximum, spread, store

FLOOR = 1e-40  # of a probability, so that no path is impossible


class Details(NamedTuple):
    """They have every tile, or a single one through which all pass. Nothing here is weighted."""

    prior: Floats  # (row, class, ...)
    chances: Floats  # (wave, origin, target, ...): of a target, given the origin and all evidence
    origins: Floats  # (wave, class, ...): the posterior at the wave before; 1 at the first
    residuals: Floats  # (row, class less the first, ...): the score of each logit


@inner
def set_prior(
    coefficients: Floats, barred: Bools, x: Floats, tile: int, prior: Floats, kept: int
) -> None:
    short_loops()
    for row in range(len(prior)):
        highest = full(x, -math.inf)
        for k in range(prior.shape[1]):
            logit = full(x, -math.inf if barred[row, k] else 0.0)
            for term in range(len(x) if k else 0):
                logit += spread(coefficients, (row, k - 1, term)) * load(x, (term, tile))
            store(prior, (row, k, kept), logit)
            highest = maximum(highest, logit)
        mass = full(x, 0.0)
        for k in range(prior.shape[1]):
            odds = exp2((load(prior, (row, k, kept)) - highest) * (1 / math.log(2)))
            odds = maximum(odds, full(x, FLOOR))
            store(prior, (row, k, kept), odds)
            mass += odds
        unit = 1.0 / mass
        for k in range(prior.shape[1]):
            store(prior, (row, k, kept), load(prior, (row, k, kept)) * unit)


@inner
def first_row(wave: int, n_rows: int, n_classes: int) -> int:
    """Return the first row that leads into a wave; stationary transitions have one matrix."""
    return max(min(1 + wave * n_classes, n_rows) - n_classes, 0)


@lean_kernel
def sweep(
    coefficients: Floats,
    barred: Bools,
    x: Floats,
    evidence: Floats,
    weights: Floats,
    details: Details,
    sums: Floats,
    logliks: Floats,
    gradient: Floats,
) -> None:
    """Fill `details`, the cases' `logliks`, and the weighted `gradient`.

    `sums` is zeros, shaped like the coefficients and then FOLDED.
    """
    short_loops()
    prior, chances, origins, residuals = details
    (n_rows, n_classes), n_waves, one = barred.shape, len(evidence), full(x, 1.0)
    for tile in range(len(weights)):
        kept = min(tile, prior.shape[2] - 1)
        set_prior(coefficients, barred, x, tile, prior, kept)
        loglik, rescale = full(x, 0.0), one
        for wave in range(n_waves - 1, -1, -1):  # `origins` holds the later waves' likelihood.
            first, scale = first_row(wave, n_rows, n_classes), full(x, 0.0)
            for j in range(n_classes if wave else 1):
                mass = full(x, 0.0)
                for k in range(n_classes):
                    joint = load(prior, (first + j, k, kept)) * load(evidence, (wave, k, tile))
                    if wave + 1 < n_waves:
                        joint *= load(origins, (wave + 1, k, kept)) * rescale
                    store(chances, (wave, j, k, kept), joint)
                    mass += joint
                unit = 1.0 / mass
                for k in range(n_classes):
                    store(chances, (wave, j, k, kept), load(chances, (wave, j, k, kept)) * unit)
                store(origins, (wave, j, kept), mass)
                scale += mass
            loglik, rescale = loglik + log2(scale), 1.0 / scale
        store(logliks, (tile,), loglik * math.log(2))

        store(origins, (0, 0, kept), one)
        for wave in range(n_waves):
            first = first_row(wave, n_rows, n_classes)
            again = wave > 1 and first == first_row(wave - 1, n_rows, n_classes)
            for k in range(n_classes):
                reached = full(x, 0.0)
                for j in range(n_classes if wave else 1):
                    origin, chance = (
                        load(origins, (wave, j, kept)),
                        load(chances, (wave, j, k, kept)),
                    )
                    reached += origin * chance
                    if k:
                        residual = origin * (chance - load(prior, (first + j, k, kept)))
                        if again:
                            residual += load(residuals, (first + j, k - 1, kept))
                        store(residuals, (first + j, k - 1, kept), residual)
                if wave + 1 < n_waves:
                    store(origins, (wave + 1, k, kept), reached)
        for row in range(n_rows):
            for k in range(n_classes - 1):
                residual = load(residuals, (row, k, kept)) * load(weights, (tile,))
                for term in range(len(x)):
                    accumulate(sums, (row, k, term), residual, load(x, (term, tile)))
    for row in range(n_rows):
        for k in range(n_classes - 1):
            for term in range(len(x)):
                gradient[row, k, term] = drain(sums, (row, k, term))
