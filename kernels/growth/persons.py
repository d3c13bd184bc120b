"""The growth model's likelihood and derivatives person by person, with persons as lanes.

This form serves where moments do not: personal times, covariates, free loadings, many patterns of
missing values. A group's terms are those of `core.py`, with effects and free loadings before the
residuals. Each moves the mean along a column of Z (see `filter.py`), the covariance along a pair
of columns, or both.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np
from numba.extending import overload

from ..arrays import Floats, Ints
from ..jit import INNER_OPTIONS, inner, short_loops, tiny
from ..simd.lanes import (
    FOLDED,
    LANES,
    accumulate,
    aligned_zeros,
    drain,
    full,
    load,
    maximum,
    store,
    total,
    where_positive,
)
from . import filter as kalman
from .core import FLOOR, LOG_2PI, Model, Work, add_data
from .filter import DISTANCE, NARROWEST, SLOPE, VOLUME, Room, entry

# The columns of `Layout.terms`; -1 for none. FACTOR is the channel that multiplies the mean's move.
MEAN, FACTOR, FIRST, SECOND = range(4)
# How far `sweep` goes. ROUGH information leaves out what joins a wave's term to any other.
PIVOTS, DENSITIES, SCORES, ROUGH, EXPECTED, OBSERVED = range(6)
# The first channels. COUNT is that of the values, and after those comes a 1 for each that is seen.
WEIGHT, ONES, COUNT, VALUES = range(4)


class Layout(NamedTuple):
    terms: Ints  # (term, 4)
    loadings: int  # the first channel of each person's own (wave * factor), or 0
    added: int  # the first channel of the variances that blurring adds, or 0
    scoring: int  # the information that steers the steps: ROUGH or EXPECTED
    shared: bool  # whether the groups have one covariance
    resumes: bool = False  # whether derivatives go on from what a sweep for the densities left


class Sums(NamedTuple):
    """Working memory that goes by group."""

    values: Floats  # (group, term)
    covariance: Floats  # (group, factor, factor)
    loadings: Floats  # (group, wave * factor, lane), where persons have none of their own
    moves: Floats  # (2, term, lane): each mean's multiplier, and each pair's expected pulls
    gains: Floats  # (tile or 1, group, ...): the room's, kept for each tile if the sweep resumes
    pull: Floats  # likewise
    gradient: Floats  # (group, term, FOLDED)
    information: Floats  # (group, term, term, FOLDED)


class Persons(NamedTuple):
    tiles: Floats  # (tile, channel, lane)
    layout: Layout
    # (2, tile, group, lane): log densities, and the weights with which persons count in groups
    personal: Floats
    scores: Floats  # (tile, term, lane), of the first group; may be empty
    room: Room
    sums: Sums


def workspace(model: Model, layout: Layout, tiles: Floats, scored: bool = False) -> Persons:
    (waves, q), (groups, size) = model.loadings.shape, model.slots.shape
    side, kept = q + 1 + waves, len(tiles) if layout.resumes else 1

    def lanes(*shape: int) -> Floats:
        return aligned_zeros((*shape, LANES), float)

    shapes = (0, 0), (0,), (waves, q), (q, q), (q,), (side, side), (side,), (4,)
    sums = Sums(
        np.zeros((groups, size)),
        np.zeros((groups, q, q)),
        lanes(groups, waves * q),
        lanes(2, size),
        lanes(kept, 1 if layout.shared else groups, waves, q + 1),
        lanes(kept, groups, side),
        aligned_zeros((groups, size, FOLDED), float),
        aligned_zeros((groups, size, size, FOLDED), float),
    )
    room, personal = Room(*(lanes(*shape) for shape in shapes)), lanes(2, len(tiles), groups)
    personal[1] = tiles[:, WEIGHT, None]
    return Persons(tiles, layout, personal, lanes(len(tiles) * scored, size), room, sums)


@inner
def distribute(model: Model, table: Ints, terms: Floats, sums: Sums) -> None:
    """Give each group its values, its factors' covariance and its loadings."""
    short_loops()
    waves, q = model.loadings.shape
    for k in range(len(sums.values)):
        for row in range(waves * q):
            store(sums.loadings, (k, row), full(terms, model.loadings[row // q, row % q]))
        for i in range(len(table)):
            a, b, slot = table[i, FIRST], table[i, SECOND], model.slots[k, i]
            value = sums.values[k, i] = 0.0 if slot < 0 else terms[slot]
            if b == q:
                store(sums.loadings, (k, (a - q - 1) * q + 1), full(terms, value))
            elif 0 <= b < q:
                sums.covariance[k, a, b] = sums.covariance[k, b, a] = value


@inner
def set_means(table: Ints, values: Floats, tile: Floats, room: Room) -> None:
    """Put in `pull` the factors' means, and the values less the effects on them."""
    short_loops()
    pull, q = room.pull, len(room.vector)
    for z in range(len(pull)):
        store(pull, (z,), load(tile, (VALUES + z - q - 1,)) if z > q else full(pull, 0.0))
    for i in range(len(table) - len(room.gains)):
        z = table[i, MEAN]
        if table[i, FIRST] < 0:
            move = load(tile, (table[i, FACTOR],)) * (values[i] if z < q else -values[i])
            store(pull, (z,), load(pull, (z,)) + move)
    store(room.totals, (SLOPE,), load(pull, (1,)))


@inner
def set_expected(table: Ints, added: Floats, room: Room, out: Floats) -> None:
    """Give each pair of columns what the product of its pulls is, where its score is zero."""
    short_loops()
    h, q = room.precision, len(room.vector)
    for i in range(len(table)):
        a, b = table[i, FIRST], table[i, SECOND]
        if a < 0:
            continue
        value = entry(h, a, b)
        if len(added) and b != q:
            value = value - (load(room.blur, (a,)) if a > q else entry(room.state, a, b))
        for t in range(len(added) if b == q else 0):
            value = value - load(added, (t,)) * entry(h, a, q + 1 + t) * entry(h, b, q + 1 + t)
        store(out, (i,), value)


@inner
def add_scores(persons: Persons, pull: Floats, tile: int, k: int, casewise: bool) -> None:
    short_loops()
    table, moves = persons.layout.terms, persons.sums.moves
    for i in range(len(table)):
        z, a, b, score = table[i, MEAN], table[i, FIRST], table[i, SECOND], full(pull, 0.0)
        if a >= 0:
            score = load(pull, (a,)) * load(pull, (b,)) - load(moves, (1, i))
            score *= 0.5 if a == b else 1.0
        if z >= 0:
            source = persons.room.totals[SLOPE:] if a >= 0 else persons.tiles[tile, table[i, 1] :]
            store(moves, (0, i), load(source, (0,)))
            score += load(source, (0,)) * load(pull, (z,))
        if casewise:
            store(persons.scores, (tile, i), score)
        else:
            accumulate(persons.sums.gradient, (k, i), score, load(persons.personal, (1, tile, k)))


@tiny
def partners(table: Ints, i: int, q: int, level: int) -> int:
    """Return the first of the terms up to term i that it has information with."""
    return i if level == ROUGH and table[i, FIRST] > q else 0


@inner
def add_expected(persons: Persons, tile: int, k: int, level: int) -> None:
    """Add the expected information. A shared covariance's part is all the first group's."""
    short_loops()
    table, h, moves = persons.layout.terms, persons.room.precision, persons.sums.moves
    out, q, shared = persons.sums.information[k], len(persons.room.vector), persons.layout.shared
    share = persons.personal[1, tile, k:]
    everyone = persons.tiles[tile, WEIGHT:] if shared else share
    for i in range(len(table) if k == 0 or not shared else len(table) - len(persons.room.links)):
        z, a, b = table[i, MEAN], table[i, FIRST], table[i, SECOND]
        if z >= 0:
            weight = load(share, (0,)) * load(moves, (0, i))
            for j in range(i + 1):
                if table[j, MEAN] >= 0:
                    accumulate(out, (i, j), weight, load(moves, (0, j)) * entry(h, z, table[j, 0]))
        if a >= 0 and (k == 0 or not shared):
            for j in range(partners(table, i, q, level), i + 1):
                c, d = table[j, FIRST], table[j, SECOND]
                if c >= 0:
                    value = entry(h, a, c) * entry(h, b, d)
                    if a != b and c != d:
                        value += entry(h, a, d) * entry(h, b, c)
                    elif a == b and c == d:
                        value *= 0.5
                    accumulate(out, (i, j), value, load(everyone, (0,)))


@inner
def add_observed(persons: Persons, pull: Floats, tile: int) -> None:
    """Add the observed information of a single group."""
    short_loops()
    table, h = persons.layout.terms, persons.room.precision
    moves, q = persons.sums.moves, len(persons.room.vector)
    for i in range(len(table)):
        z, a, b = table[i, MEAN], table[i, FIRST], table[i, SECOND]
        for j in range(i + 1):
            w, c, d = table[j, MEAN], table[j, FIRST], table[j, SECOND]
            value, half = full(h, 0.0), (0.5 if a == b else 1.0) * (0.5 if c == d else 1.0)
            # S^-1 meets each term's move of the mean, plus its move of S times W e.
            for one in range(0 if z >= 0 else 1, 3 if a >= 0 else 1):
                x = (z, a, b)[one]
                left = moves[0, i:] if one == 0 else pull[a + b - x :]
                for other in range(0 if w >= 0 else 1, 3 if c >= 0 else 1):
                    y = (w, c, d)[other]
                    right = moves[0, j:] if other == 0 else pull[c + d - y :]
                    scale = (0.5 if one and a == b else 1.0) * (0.5 if other and c == d else 1.0)
                    value += load(left, (0,)) * load(right, (0,)) * entry(h, x, y) * scale
            if a >= 0 and c >= 0:
                both = entry(h, a, c) * entry(h, b, d) + entry(h, a, d) * entry(h, b, c)
                value = value - both * half
            if b == q:  # A loading multiplies what the mean of factor 1 and its covariances do.
                if w == 1:
                    value = value - load(pull, (a,)) * load(moves, (0, j))
                elif d == q or c == 1 or d == 1:
                    y = c if d == q else c + d - 1
                    bend = load(pull, (a,)) * load(pull, (y,)) - entry(h, a, y)
                    value = value - bend * (persons.sums.covariance[0, 1, 1] if d == q else 1.0)
            weight = load(persons.personal, (1, tile, 0))
            accumulate(persons.sums.information, (0, i, j), value, weight)


@inner
def collect(model: Model, persons: Persons, level: int, work: Work) -> None:
    """Move the sums to `work`."""
    short_loops()
    table, sums, q = persons.layout.terms, persons.sums, len(persons.room.vector)
    for k in range(len(model.slots)):
        for i in range(len(table)):
            slot, value = model.slots[k, i], drain(sums.gradient, (k, i))
            if slot >= 0:
                work.gradient[slot] += value
            for j in range(partners(table, i, q, level), i + 1):
                other, value = model.slots[k, j], drain(sums.information, (k, i, j))
                if slot >= 0 and other >= 0:
                    work.information[slot, other] += value
                    work.information[other, slot] += value if i != j else 0.0


@inner
def sweep(model: Model, persons: Persons, terms: Floats, level: Any, work: Work) -> float:
    """Set the log densities, and go on as far as `level`; return the weighted log-likelihood.

    It is NaN, like their densities, if any person's covariance is not positive definite. PIVOTS
    tells only that, and leaves the densities as they are.
    """
    short_loops()
    layout, sums, totals = persons.layout, persons.sums, persons.room.totals
    table, (waves, q), loglik = layout.terms, model.loadings.shape, 0.0
    exact = level > ROUGH or (level > DENSITIES and table[-1 - waves, SECOND] == q)
    fresh = not (layout.resumes and level > DENSITIES)
    distribute(model, table, terms, sums)
    narrowest = constant = full(terms, -1.0)
    for tile in range(len(persons.tiles)):
        data, kept = persons.tiles[tile], min(tile, len(sums.pull) - 1)
        seen = data[VALUES + waves :]
        added = data[layout.added : layout.added + (waves if layout.added else 0)]
        for k in range(len(model.slots)):
            loadings = data[layout.loadings :] if layout.loadings else sums.loadings[k]
            own = k == 0 or not layout.shared
            room = Room(sums.gains[kept, k * own], sums.pull[kept, k], *persons.room[2:])
            if own and fresh:
                store(totals, (NARROWEST,), full(terms, -1.0))
                kalman.condition(sums.covariance[k], sums.values[k, -waves:], loadings, seen, room)
            if own and (level > DENSITIES or len(added)):
                kalman.invert_diagonal(loadings, room)
            if own and fresh:
                constant = load(totals, (VOLUME,)) * math.log(2) + load(data, (COUNT,)) * LOG_2PI
                for t in range(len(added)):
                    constant += load(added, (t,)) * load(room.precision, (q + 1 + t, q + 1 + t))
                least = load(totals, (NARROWEST,))
                constant = where_positive(-FLOOR - least, constant, full(terms, np.nan))
                narrowest = maximum(narrowest, least)
            if level == PIVOTS:
                loglik += total(constant)
            elif fresh:
                set_means(table, sums.values[k], data, room)
                kalman.innovate(loadings, room)
                density = (constant + load(totals, (DISTANCE,))) * -0.5
                store(persons.personal, (0, tile, k), density)
                loglik += total(density * load(persons.personal, (1, tile, k)))
            if level <= DENSITIES:
                continue
            if own:
                if exact:
                    kalman.invert_rest(sums.covariance[k], loadings, room)
                if len(added):
                    kalman.add_blur(loadings, added, room)
                set_expected(table, added, room, sums.moves[1])
            kalman.smooth(sums.covariance[k], loadings, room)
            add_scores(persons, room.pull, tile, k, level == SCORES)
            if level == OBSERVED:
                add_observed(persons, room.pull, tile)
            elif level > SCORES:
                add_expected(persons, tile, k, level)
    store(totals, (NARROWEST,), narrowest)
    if level > SCORES:
        collect(model, persons, level, work)
    return loglik


@overload(add_data, jit_options=cast(Any, INNER_OPTIONS), strict=False, inline="always")
def _add_persons(model: Any, data: Any, terms: Any, observed: Any, work: Any) -> Any:
    def add(model: Model, data: Persons, terms: Floats, observed: bool, work: Work) -> float:
        return sweep(model, data, terms, OBSERVED if observed else data.layout.scoring, work)

    return add if getattr(data, "instance_class", None) is Persons else None
