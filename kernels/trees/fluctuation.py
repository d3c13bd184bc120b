"""The instability statistics, which sum one node's whitened scores along a covariate.

Scores `u` are as in whitening.py, and keys and ends as in partition.py. A row may hold the sum of
several persons' scores, so `counts` says how many persons come before each end.

A *set* of rows is one run, or all rows before an end. Its `shares` (3, set) are those of the node's
weight, of the scores' variance, and of the pairs from one cluster. Clustering inflates a sum as far
as such pairs fall on the same side: in full for a school's covariate, and not at all for one that
is scattered over pupils. `excess` (plane, WIDTH) is each component's design effect, less 1.
"""

from typing import Any, NamedTuple

from numba import uint64

from ..arrays import Floats, Ints
from ..jit import inner, tiny
from ..simd.components import WIDTH, fetch_row, load_row, row_max, row_sum, store_row, zero_row
from .branches import Codes
from .partition import ROW, SHIFT

AHEAD = 32  # keys between asking for a row and reading it
WEIGHT, VARIANCE, TOGETHER = 0, 1, 2
TICKS = 1 << 40  # The clock of `retime` runs from 0 to this.


class Design(NamedTuple):
    """Each row's place in the survey. The arrays are empty for a simple random sample."""

    weight: Floats
    variance: Floats  # in proportion to what the row adds to the variance of a sum
    cluster: Ints  # numbered below the number of rows
    mates: Floats  # the weight of the others in the row's cluster and node


@inner
def tally(
    u: Floats, first: int, persons: Ints, codes: Codes, plan: Ints, sums: Floats, sizes: Ints
) -> None:
    """Sum and count the rows from `first` on by code, so that few levels need no sorting.

    `plan` lists (covariate, its first bin). One pass serves all, and their sums overlap in time.
    """
    for plane in range(len(u)):
        source, target = u[plane], sums[plane]
        for slot in range(len(sizes)):
            store_row(target, slot, zero_row())
            sizes[slot] = 0
        for i in range(len(persons)):
            row, person = load_row(source, first + i), uint64(persons[i])
            for j in range(len(plan)):
                slot = uint64(plan[j, 1] + codes[uint64(plan[j, 0]), person])
                store_row(target, slot, load_row(target, slot) + row)
                sizes[slot] += 1


@inner
def tallied_runs(sizes: Ints, first_bin: int, least: int, room: Ints) -> int:
    """Put the keys, ends and counts of one covariate's bins in `room`, and count the runs.

    Return 0 if one has fewer than `least` persons.
    """
    runs = total = 0
    for code, size in enumerate(sizes):
        if size:
            if size < least:
                return 0
            total += size
            room[0, runs], room[1, runs], room[2, runs] = (
                code << SHIFT | first_bin + code,
                runs + 1,
                total,
            )
            runs += 1
    return runs


@inner
def set_shares(
    design: Design, keys: Ints, ends: Ints, counts: Ints, singly: Any, seen: Floats, shares: Floats
) -> None:
    """The sets are runs if `singly`. `seen` has a zero for each cluster, and is left so."""
    if len(design.weight) == 0:
        before, unit = 0, 1 / counts[-1]
        for run in range(len(counts)):
            shares[WEIGHT, run] = shares[VARIANCE, run] = (counts[run] - before) * unit
            shares[TOGETHER, run] = 0.0
            before = counts[run] * singly
        return
    whole = varying = pairs = 0.0
    for key in keys:
        whole += design.weight[key & ROW]
        varying += design.variance[key & ROW]
        pairs += design.weight[key & ROW] * design.mates[key & ROW]
    weight = variance = both = either = 0.0
    begin = low = 0
    for run in range(len(ends)):
        for i in range(low, ends[run]):
            row = uint64(keys[i] & ROW)
            own, cluster = design.weight[row], uint64(design.cluster[row])
            weight, variance = weight + own, variance + design.variance[row]
            both, either = both + 2 * own * seen[cluster], either + own * design.mates[row]
            seen[cluster] += own
        low, share = ends[run], weight / whole
        together = (both - 2 * share * either) / pairs + share * share if pairs > 0 else 0.0
        shares[WEIGHT, run], shares[VARIANCE, run] = share, variance / varying
        shares[TOGETHER, run] = max(together, 0.0)
        if singly or run == len(ends) - 1:
            for i in range(begin, low):
                seen[uint64(design.cluster[keys[i] & ROW])] = 0.0
            weight = variance = both = either = 0.0
            begin = low


@tiny
def covariance(shares: Floats, a: int, b: int) -> float:
    """Of the cumulative scores at ends a <= b, apart from what the clusters add."""
    s, t, p, q = shares[WEIGHT, a], shares[WEIGHT, b], shares[VARIANCE, a], shares[VARIANCE, b]
    return (1 - s) * (1 - t) * p - s * (1 - t) * (q - p) + s * t * (1 - q)


@inner
def retime(shares: Floats, low: int, cuts: Ints) -> None:
    """Fill `cuts` so that equal weights there correlate as neighbouring ends from `low` do."""
    odds = shares[WEIGHT, low] / (1 - shares[WEIGHT, low])
    cuts[0] = 1 + int(shares[WEIGHT, low] * (TICKS - 2 * len(cuts)))
    for i in range(1, len(cuts)):
        a, b = low + i - 1, low + i
        apart = covariance(shares, a, a) * covariance(shares, b, b) / covariance(shares, a, b) ** 2
        odds *= apart if apart < 1e3 else 1e3
        cuts[i] = max(int((1 - 1 / (1 + odds)) * (TICKS - 2 * len(cuts))), cuts[i - 1] + 1)


@tiny
def next_row(plane: Floats, keys: Ints, i: int) -> Floats:
    fetch_row(plane, keys[uint64(min(i + AHEAD, len(keys) - 1))] & ROW)
    return load_row(plane, keys[uint64(i)] & ROW)


@inner
def between_runs(
    u: Floats,
    keys: Ints,
    ends: Ints,
    counts: Ints,
    shares: Floats,
    excess: Floats,
    df: int,
    rare: int,
) -> float:
    """Return the chi-square for differences between the runs' mean scores.

    In a run of fewer than `rare` persons, one outlier would pass for a difference. There each
    row's own square is replaced by its expectation, so only agreement between rows counts.
    """
    statistic = 0.0
    for plane in range(len(u)):
        centre = precision = zero_row()
        for run in range(len(ends)):
            low, size = (ends[run - 1], counts[run] - counts[run - 1]) if run else (0, counts[0])
            total = own = zero_row()
            for i in range(low, ends[run]):
                row = next_row(u[plane], keys, i)
                total += row
                own += row * row
            share, variance = shares[WEIGHT, run], shares[VARIANCE, run] + 1e-300
            inflation = load_row(excess, plane) * (shares[TOGETHER, run] / (1 - share))
            inverse = 1 / (inflation + variance)
            statistic += row_sum(total * total * inverse)
            if size < rare:
                statistic += row_sum((variance - own) * inverse) - WIDTH + df * (plane == 0)
            centre += total * inverse * share
            precision += inverse * (share * share)
        statistic -= row_sum(centre * centre / precision)
    return max(statistic, 0.0)


@inner
def departures(
    u: Floats, keys: Ints, ends: Ints, shares: Floats, excess: Floats, joint: bool, heights: Floats
) -> None:
    """Fill `heights` with the standardised square of the cumulative scores at the first ends.

    The squares of the components are summed if `joint`, and otherwise compete.
    """
    for plane in range(len(u)):
        source, inflation, total, i = u[plane], load_row(excess, plane), zero_row(), 0
        clustered = row_max(inflation) > 0
        for cut in range(len(heights)):
            while True:  # Most runs have one key, so they should not pay to set up a loop.
                total += next_row(source, keys, i)
                i += 1
                if i == ends[cut]:
                    break
            square, variance = total * total, covariance(shares, cut, cut)
            if clustered:
                square = square * variance / (inflation * shares[TOGETHER, cut] + variance)
            size = (row_sum(square) if joint else row_max(square)) / variance
            earlier = heights[cut] if plane else 0.0
            heights[cut] = earlier + size if joint else max(earlier, size)
