"""Test many nodes along many covariates: which test each gets, at which cuts, and its p-value."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..jit import inner, lean_kernel
from ..simd.lanes import aligned_zeros
from .branches import Codes
from .fluctuation import (
    TICKS,
    Design,
    between_runs,
    departures,
    retime,
    set_shares,
    tallied_runs,
    tally,
)
from .partition import SHIFT, sort_runs
from .ranks import DIGIT
from .tails import log_chi_square_tail, log_maximum_tail, tail_room

TESTS = ("supLM", "maxLMo", "WDMo", "LM")
SUP_LM, MAX_LM, WDM, LM = range(len(TESTS))
TRIM = 0.1  # the share of rows at each end of a numeric covariate where supLM does not look
MAX_BINS = 1000  # levels that are tallied; more would not stay in the cache


class Rules(NamedTuple):
    codes: Codes  # (covariate, person)
    n_levels: Ints  # (covariate,)
    tests: Ints  # (covariate,): positions in TESTS
    least: int  # persons on each side of a split
    rare: int  # a sum of fewer scores has too heavy a tail for the tests' limiting laws
    detail: int  # of `log_maximum_tail`


class Results(NamedTuple):
    """Each is (node, covariate), and starts as for an untested one."""

    statistic: Floats  # 0
    log_p: Floats  # NaN
    cut: Ints  # -1; else the last code on the left of the admissible cut that departs the most


class Room(NamedTuple):
    """Working memory. Allocating it in the kernel would add seconds to the compiling."""

    runs: Ints  # (3, row): keys, ends and counts
    place: Ints
    shares: Floats
    heights: Floats
    seen: Floats
    plan: Ints
    first_bins: Ints
    bins: Floats  # (plane, bin, WIDTH or more)
    sizes: Ints  # (bin,)
    tail: tuple[Floats, Floats]


def workspace(rules: Rules, design: Design, planes: int, most: int) -> Room:
    """Return room for nodes of up to `most` rows."""
    count, bins = len(rules.tests), int(rules.n_levels[rules.n_levels <= MAX_BINS].sum())
    return Room(
        runs=np.empty((3, most), np.int64),
        place=np.empty(1 << DIGIT, np.int64),
        shares=np.empty((3, most)),
        heights=np.empty(most),
        seen=np.zeros(len(design.weight)),
        plan=np.empty((count, 2), np.int64),
        first_bins=np.empty(count, np.int64),
        bins=aligned_zeros((planes, bins, 16), float),  # Whole cache lines add quicker.
        sizes=np.empty(bins, np.int64),
        tail=tail_room(rules.detail),
    )


@inner
def inner_cuts(counts: Ints, least: int) -> tuple[int, int]:
    """Return the range of the ends that leave `least` persons on each side."""
    low, high = 0, len(counts) - 1
    while low < high and counts[low] < least:
        low += 1
    while low < high and counts[-1] - counts[high - 1] < least:
        high -= 1
    return low, high


@inner
def log_any(log_p: float, count: int) -> float:
    """Return log(1 - (1 - p) ** count)."""
    if log_p < -40:
        return log_p + math.log(count)
    return math.log(-math.expm1(count * math.log1p(-min(math.exp(log_p), 1 - 1e-16))))


@lean_kernel
def run_tests(
    u: Floats,
    df: Ints,
    excess: Floats,
    design: Design,
    rows: Ints,
    bounds: Ints,
    rules: Rules,
    wanted: Bools,
    work: Room,
    out: Results,
) -> None:
    """Fill `out` where `wanted`. Nobody in those nodes lacks those covariates.

    `df` and `excess` have an entry for each node.
    """
    simple = len(design.weight) == 0
    room, place, shares, heights, seen, plan, first_bins, bins, sizes, tail = work
    for node in range(len(df)):
        first, persons = bounds[node], rows[bounds[node] : bounds[node + 1]]
        n, binned, used = len(persons), 0, 0
        for j in range(len(rules.tests)):
            first_bins[j] = -1
            if wanted[node, j] and simple and rules.n_levels[j] <= min(MAX_BINS, n):
                plan[binned, 0], plan[binned, 1], first_bins[j] = j, used, used
                binned, used = binned + 1, used + rules.n_levels[j]
        if binned:
            tally(u, first, persons, rules.codes, plan[:binned], bins, sizes[:used])
        for j in range(len(rules.tests)):
            if not (wanted[node, j] and df[node]):
                continue
            test, levels, runs = rules.tests[j], rules.n_levels[j], 0
            if first_bins[j] >= 0:  # The test of a rare category needs its persons one by one.
                own = sizes[first_bins[j] : first_bins[j] + levels]
                runs = tallied_runs(own, first_bins[j], rules.rare * (test == LM), room)
            source, keys, ends, counts = bins, room[0, : runs or n], room[1, :n], room[2]
            if not runs:
                runs = sort_runs(rules.codes[j], levels, persons, first, keys, ends, place)
                source, counts = u, ends
            if runs == 1:
                continue
            ends, counts = ends[:runs], counts[:runs]

            widest, highest = inner_cuts(counts, min(rules.rare, rules.least))
            set_shares(design, keys, ends, counts, np.bool_(False), seen, shares)
            departures(source, keys, ends, shares, excess[node], test != WDM, heights[:highest])
            low, high = inner_cuts(counts, rules.least)
            best = low
            for cut in range(low, high):
                best = cut if heights[cut] > heights[best] else best
            if low < high:
                out.cut[node, j] = keys[ends[best] - 1] >> SHIFT

            if test == LM:
                set_shares(design, keys, ends, counts, np.bool_(True), seen, shares)
                x = between_runs(
                    source, keys, ends, counts, shares, excess[node], df[node], rules.rare
                )
                out.statistic[node, j] = x
                out.log_p[node, j] = log_chi_square_tail(x, df[node] * (runs - 1))
                continue
            if test == SUP_LM:
                middle = inner_cuts(counts, max(math.ceil(TRIM * n), rules.least))
                if middle[0] < middle[1]:  # A rare 0/1 flag, for one, has no cut there.
                    low, high = middle
            else:
                low, high = widest, highest
            if low == high:
                continue
            x, cuts = 0.0, counts[low:high]
            for cut in range(low, high):
                x = max(x, heights[cut])
            if not simple:
                retime(shares, low, cuts)
            single = test == WDM
            log_p = log_maximum_tail(
                x, 1 if single else df[node], cuts, n if simple else TICKS, rules.detail, tail
            )
            out.statistic[node, j] = math.sqrt(x) if single else x
            out.log_p[node, j] = log_any(log_p, df[node]) if single else log_p
