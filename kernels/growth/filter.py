"""The growth model's algebra for a tile of persons, each with times and gaps of their own.

A person's covariance is S = L P L' + diag(r), with the inverse W. Conditioning the factors on one
wave after another (a Kalman filter whose state stands still) gives its Cholesky pivots in time
linear in the waves. Unlike Woodbury's identity it never divides by r or inverts P, so variances
may be zero or negative. Going back over the waves gives W e and the parts of W (de Jong 1989).

Derivatives are told by the columns of Z = [L, g, I], where g = L P[:, 1] serves free loadings.
Symmetric matrices of lanes keep their lower triangles. Loadings are (wave * factor, lane).
"""

from typing import Any, NamedTuple

from ..arrays import Floats
from ..jit import inner, short_loops, tiny
from ..simd.lanes import full, load, log2, maximum, spread, store, where_positive

LOG_EVERY = 16  # waves; so many pivots cannot overflow together
# The rows of `Room.totals`.
VOLUME, DISTANCE, NARROWEST, SLOPE = range(4)


class Room(NamedTuple):
    """Working memory for one tile. Each array ends in an axis of lanes."""

    gains: Floats  # (wave, factor + 1): the Kalman gain, then 1 / pivot; zero if missing
    pull: Floats  # (z,): Z'We
    links: Floats  # (wave, factor): the covariance of (W e)[t] with L'W e from wave t on
    state: Floats  # (factor, factor)
    vector: Floats  # (factor,)
    precision: Floats  # (z, z): Z'WZ
    blur: Floats  # (z,): the diagonal of W A W for the waves, where A holds the added variances
    # log2 det S, e'We, minus the smallest pivot so far, and the mean of factor 1
    totals: Floats


@tiny
def entry(matrix: Floats, a: int, b: int) -> Any:
    return load(matrix, (max(a, b), min(a, b)))


@tiny
def fill(matrix: Floats, size: int, value: float) -> None:
    short_loops()
    for a in range(size):
        for b in range(a + 1):
            store(matrix, (a, b), full(matrix, value))


@tiny
def quadratic(matrix: Floats, x: Floats, out: Floats) -> Any:
    """Put M x in `out`, and return x'M x."""
    short_loops()
    result = full(out, 0.0)
    for a in range(len(out)):
        total = entry(matrix, a, 0) * load(x, (0,))
        for b in range(1, len(out)):
            total += entry(matrix, a, b) * load(x, (b,))
        store(out, (a,), total)
        result += total * load(x, (a,))
    return result


@inner
def condition(
    covariance: Floats, residuals: Floats, loadings: Floats, seen: Floats, room: Room
) -> None:
    """Set the gains and the volume."""
    short_loops()
    gains, state, vector, totals = room.gains, room.state, room.vector, room.totals
    q, one = len(vector), full(gains, 1.0)
    for a in range(q):
        for b in range(a + 1):
            store(state, (a, b), spread(covariance, (a, b)))
    store(totals, (VOLUME,), full(gains, 0.0))
    for first in range(0, len(gains), LOG_EVERY):
        product = one
        for t in range(first, min(first + LOG_EVERY, len(gains))):
            pivot = quadratic(state, loadings[t * q :], vector) + residuals[t]
            pivot = where_positive(load(seen, (t,)), pivot, one)
            product *= pivot
            store(totals, (NARROWEST,), maximum(load(totals, (NARROWEST,)), 0.0 - pivot))
            store(gains, (t, q), load(seen, (t,)) / pivot)
            for a in range(q):
                gain = load(vector, (a,)) * load(gains, (t, q))
                store(gains, (t, a), gain)
                for b in range(a + 1):
                    store(state, (a, b), load(state, (a, b)) - gain * load(vector, (b,)))
        store(totals, (VOLUME,), load(totals, (VOLUME,)) + log2(product))


@inner
def innovate(loadings: Floats, room: Room) -> None:
    """Set the distance. `pull` holds the factors' means and the values, and gets their news."""
    short_loops()
    gains, pull, q = room.gains, room.pull, len(room.vector)
    distance = full(pull, 0.0)
    for t in range(len(gains)):
        error = load(pull, (q + 1 + t,))
        for a in range(q):
            error = error - load(loadings, (t * q + a,)) * load(pull, (a,))
        for a in range(q):
            store(pull, (a,), load(pull, (a,)) + load(gains, (t, a)) * error)
        store(pull, (q + 1 + t,), error * load(gains, (t, q)))
        distance += error * load(pull, (q + 1 + t,))
    store(room.totals, (DISTANCE,), distance)


@inner
def smooth(covariance: Floats, loadings: Floats, room: Room) -> None:
    """After `innovate`, set `pull`."""
    short_loops()
    gains, pull, q = room.gains, room.pull, len(room.vector)
    for a in range(q + 1):
        store(pull, (a,), full(pull, 0.0))
    for t in range(len(gains) - 1, -1, -1):
        own = load(pull, (q + 1 + t,))
        for a in range(q):
            own = own - load(gains, (t, a)) * load(pull, (a,))
        store(pull, (q + 1 + t,), own)
        for a in range(q):
            store(pull, (a,), load(pull, (a,)) + load(loadings, (t * q + a,)) * own)
    for a in range(q if q > 1 else 0):
        store(pull, (q,), load(pull, (q,)) + load(pull, (a,)) * covariance[1, a])


@inner
def invert_diagonal(loadings: Floats, room: Room) -> None:
    """After `condition`, set the links, and in `precision` L'WL and the diagonal of W."""
    short_loops()
    gains, links, h, vector = room.gains, room.links, room.precision, room.vector
    q = len(vector)
    fill(h, q, 0.0)
    for t in range(len(gains) - 1, -1, -1):
        diagonal = quadratic(h, gains[t], vector) + load(gains, (t, q))
        store(h, (q + 1 + t, q + 1 + t), diagonal)
        for a in range(q):
            loading = load(loadings, (t * q + a,))
            store(links, (t, a), loading * diagonal - load(vector, (a,)))
            for b in range(a + 1):
                change = load(links, (t, a)) * load(loadings, (t * q + b,))
                store(h, (a, b), load(h, (a, b)) + change - loading * load(vector, (b,)))


@inner
def invert_rest(covariance: Floats, loadings: Floats, room: Room) -> None:
    """Complete `precision`, in time that grows with the square of the waves."""
    short_loops()
    gains, h, q = room.gains, room.precision, len(room.vector)
    for t in range(len(gains)):
        row = h[q + 1 + t]
        for a in range(q):
            store(row, (a,), load(room.links, (t, a)))
        for s in range(t - 1, -1, -1):
            own = full(h, 0.0)
            for a in range(q):
                own = own - load(gains, (s, a)) * load(row, (a,))
            store(row, (q + 1 + s,), own)
            for a in range(q):
                store(row, (a,), load(row, (a,)) + load(loadings, (s * q + a,)) * own)
    for step in range(len(h) if q > 1 else 0):
        z = (q + 1 + step) % len(h)  # g'Wg comes last, since it takes L'Wg.
        own = full(h, 0.0)
        for a in range(q):
            own += entry(h, z, a) * covariance[1, a]
        store(h, (max(z, q), min(z, q)), own)


@inner
def add_blur(loadings: Floats, added: Floats, room: Room) -> None:
    """After `invert_diagonal`, set `blur`, and put L'WAWL in `state`.

    An entry of W is a gain and a link, joined by the steps between their waves. So a sum of
    squares over the earlier waves is carried forwards, and one over the later waves backwards.
    """
    short_loops()
    gains, links, state, vector = room.gains, room.links, room.state, room.vector
    q, waves = len(vector), len(gains)
    for step in range(2 * waves):
        forwards, t = step < waves, min(step, 2 * waves - 1 - step)
        z, loading, variance = q + 1 + t, loadings[t * q :], load(added, (t,))
        if step % waves == 0:
            fill(state, q, 0.0)
        if forwards:
            diagonal = load(room.precision, (z, z))
            earlier = quadratic(state, links[t], vector)
            store(room.blur, (z,), earlier + variance * diagonal * diagonal)
        x, y, new = (loading, gains[t], gains[t]) if forwards else (gains[t], loading, links[t])
        size = quadratic(state, x, vector)
        if not forwards:
            store(room.blur, (z,), load(room.blur, (z,)) + size)
        for a in range(q):  # state becomes (I - y x') state (I - y x')' + variance new new'
            for b in range(a + 1):
                change = (load(y, (a,)) * size - load(vector, (a,))) * load(y, (b,))
                change += variance * load(new, (a,)) * load(new, (b,))
                change = change - load(y, (a,)) * load(vector, (b,))
                store(state, (a, b), load(state, (a, b)) + change)
