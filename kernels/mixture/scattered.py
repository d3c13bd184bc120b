"""Covarying scores whose missing values are so scattered that few observations share a pattern.

Observations are then the lanes, in tiles of their own that are sorted by how many values they
lack. With a class's precision W and the residuals r, zero where missing, all that an observation
needs comes from inverting W's block for its missing values. Lanes that lack fewer than the others
in their tile are filled up with made-up variables, for which W is the identity and r is zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..growth.core import LOG_2PI
from ..jit import inner, short_loops, tiny
from ..simd.lanes import FOLDED, LANES, accumulate, aligned_zeros, drain, full, load, log2, store
from .correlated import densities, moments
from .measure import implements
from .normal import Normal


class Observations(NamedTuple):
    values: Floats  # (tile, score, lane): 0 where missing
    seen: Floats  # like values: 1 or 0
    n_missing: Floats  # (tile, lane)
    missing: Any  # (tile, place, lane), unsigned: the missing scores, then made-up variables
    width: Ints  # (tile,): the most that any lane lacks
    offset: Ints  # (tile + 1,): where its triangle begins in `swept`
    first_tile: Ints  # (stage + 1,)
    cell: Any  # (tile, 2, lane), unsigned: the cell and the lane in `Emission.personal`
    n_cells: int  # One more takes the lanes that only pad.


class Scattered(NamedTuple):
    data: Observations
    # The rest is working memory.
    personal: Floats
    swept: Floats  # (class, entry, lane): see `sweep`
    block: Floats  # (variable, variable): W, or the covariances of what was filled in
    rows: Floats  # (2, variable, lane)
    sums: Floats  # (1 + score, 1 + score, FOLDED)


def arrange(
    scores: Floats, stages: Ints, position: Ints, n_stages: int, n_cells: int
) -> Observations:
    """Tile (person, wave, score) values. `position` is the persons' place in the E-step's tiles."""
    (_, n_waves, size), lacking = scores.shape, np.isnan(scores).sum(axis=2)
    person, wave = np.nonzero(lacking < size)
    stage, lacking = stages[person, wave], lacking[person, wave]
    counts = np.bincount(stage, minlength=n_stages)
    padding, place = -counts % LANES, np.empty(len(stage), np.int64)
    place[np.lexsort([lacking, stage])] = np.arange(len(stage))
    tile, lane = np.divmod(place + (padding.cumsum() - padding)[stage], LANES)
    first_tile = np.r_[0, np.cumsum((counts + padding) // LANES)]
    values, seen = (aligned_zeros((first_tile[-1], size, LANES), float) for _ in range(2))
    values[tile, :, lane] = np.nan_to_num(own := scores[person, wave])
    seen[tile, :, lane] = ~np.isnan(own)
    n_missing, cell = np.zeros((len(values), LANES)), np.zeros((len(values), 2, LANES), np.uint64)
    n_missing[tile, lane], cell[:, 0] = lacking, n_cells
    home, cell[tile, 1, lane] = np.divmod(position[person], LANES)
    cell[tile, 0, lane] = home * n_waves + wave
    width, places = n_missing.max(axis=1).astype(np.int64), np.arange(size)[:, None]
    real = places < n_missing[:, None]
    missing = np.where(real, np.argsort(seen, axis=1, kind="stable"), size + places)
    offset = np.r_[0, np.cumsum((width + 1) * (width + 2) // 2)]
    missing = np.ascontiguousarray(missing, np.uint64)
    return Observations(values, seen, n_missing, missing, width, offset, first_tile, cell, n_cells)


def workspace(data: Observations, n_classes: int) -> Scattered:
    size = data.values.shape[1]
    return Scattered(
        data,
        np.zeros((2, data.n_cells + 1, n_classes, LANES)),
        aligned_zeros((n_classes, data.offset[-1], LANES), float),
        np.zeros((2 * size, 2 * size)),
        aligned_zeros((2, 2 * size + 1, LANES), float),
        aligned_zeros((1 + size, 1 + size, FOLDED), float),
    )


@tiny
def entry(a: int, b: int) -> int:
    """Return the place of (a, b) in a lower triangle that is stored row by row."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@tiny
def residuals(data: Observations, tile: int, means: Floats, out: Floats) -> None:
    short_loops()
    for s in range(len(means)):
        store(out, (s,), load(data.values, (tile, s)) - means[s] * load(data.seen, (tile, s)))


@inner
def sweep(triangle: Floats, width: int, column: Floats) -> None:
    """Turn [[A, u], [u', q]] into [[-inv(A), inv(A) u], [., q - u' inv(A) u + log det A]]."""
    short_loops()
    logs = full(triangle, 0.0)
    for p in range(width):
        for a in range(width + 1):
            store(column, (a,), load(triangle, (entry(a, p),)))
        logs += log2(load(column, (p,)))
        reciprocal = 1.0 / load(column, (p,))
        for a in range(width + 1):
            if a != p:
                slope, first = load(column, (a,)) * reciprocal, entry(a, 0)
                for b in range(a + 1):
                    left = load(triangle, (first + b,)) - slope * load(column, (b,))
                    store(triangle, (first + b,), left)
                store(triangle, (entry(a, p),), slope)
        store(triangle, (entry(p, p),), 0.0 - reciprocal)
    corner = entry(width, width)
    store(triangle, (corner,), load(triangle, (corner,)) + logs * math.log(2))


@implements(densities, Scattered)
def _densities(
    source: Scattered, density: Normal, constant: float, coef: Floats, k: int, stage: int
) -> None:
    short_loops()
    data, block, own, pulls = source.data, source.block, source.rows[0], source.rows[1]
    size, zero = density.means.shape[1], full(own, 0.0)
    for s in range(2 * size):
        for t in range(2 * size):
            block[s, t] = density.form[1 + s, 1 + t] if max(s, t) < size else s == t
        store(pulls, (s,), zero)
    for tile in range(data.first_tile[stage], data.first_tile[stage + 1]):
        residuals(data, tile, density.means[0], own)
        distance = constant - LOG_2PI * load(data.n_missing, (tile,))
        for s in range(size):
            pull = zero
            for t in range(size):
                pull += block[s, t] * load(own, (t,))
            store(pulls, (s,), pull)
            distance += pull * load(own, (s,))
        triangle, missing = source.swept[k, data.offset[tile] :], data.missing[tile]
        width = data.width[tile]
        for a in range(width):
            for b in range(a + 1):
                out = triangle[entry(a, b)]
                for lane in range(LANES):
                    out[lane] = block[missing[a, lane], missing[b, lane]]
            out = triangle[entry(width, a)]
            for lane in range(LANES):
                out[lane] = pulls[missing[a, lane], lane]
        store(triangle, (entry(width, width),), distance)
        sweep(triangle, width, own)
        out, cell = triangle[entry(width, width)], data.cell[tile]
        for lane in range(LANES):
            source.personal[0, cell[0, lane], k, cell[1, lane]] = -0.5 * out[lane]


@implements(moments, Scattered)
def _moments(source: Scattered, density: Normal, stats: Floats, k: int, stage: int) -> None:
    short_loops()
    data, block, sums, own = source.data, source.block, source.sums, source.rows[0]
    means, weights = density.means[0], source.rows[1, 0]
    size, one = len(means), full(own, 1.0)
    for s in range(size):
        for t in range(size):
            block[s, t] = 0.0
    for tile in range(data.first_tile[stage], data.first_tile[stage + 1]):
        triangle, missing = source.swept[k, data.offset[tile] :], data.missing[tile]
        width, cell = data.width[tile], data.cell[tile]
        for lane in range(LANES):
            weights[lane] = source.personal[1, cell[0, lane], k, cell[1, lane]]
        residuals(data, tile, means, own)
        for a in range(width):
            part = triangle[entry(width, a)]
            for lane in range(LANES):
                own[missing[a, lane], lane] = -part[lane]
            for b in range(a + 1):
                part = triangle[entry(a, b)]
                for lane in range(LANES):
                    block[missing[a, lane], missing[b, lane]] -= weights[lane] * part[lane]
        weight = load(source.rows, (1, 0))
        accumulate(sums, (0, 0), weight, one)
        for s in range(size):
            store(own, (s,), load(own, (s,)) + means[s])
            value = load(own, (s,)) * weight
            accumulate(sums, (1 + s, 0), value, one)
            for t in range(s + 1):
                accumulate(sums, (1 + s, 1 + t), value, load(own, (t,)))
    for s in range(1 + size):
        for t in range(s + 1):
            density.moments[s, t] = drain(sums, (s, t)) + (block[s - 1, t - 1] if t else 0.0)
