"""Test many nodes along many covariates: which test each gets, at which cuts, and its p-value."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..jit import inlined, kernel
from .branches import Codes
from .fluctuation import (
    TICKS,
    Design,
    between_runs,
    departures,
    design_shares,
    plain_shares,
    retime,
    tallied_runs,
    tally,
)
from .partition import SHIFT, sort_runs
from .ranks import DIGIT
from .tails import log_chi_square_tail, log_maximum_tail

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


@inlined
def inner_cuts(counts: Ints, least: int) -> tuple[int, int]:
    """Return the range of the ends that leave `least` persons on each side."""
    low, high = 0, len(counts) - 1
    while low < high and counts[low] < least:
        low += 1
    while low < high and counts[-1] - counts[high - 1] < least:
        high -= 1
    return low, high


@inlined
def log_any(log_p: float, count: int) -> float:
    """Return log(1 - (1 - p) ** count)."""
    if log_p < -40:
        return log_p + math.log(count)
    return math.log(-math.expm1(count * math.log1p(-min(math.exp(log_p), 1 - 1e-16))))


@kernel
def run_tests(
    u: Floats,
    df: Ints,
    excess: Floats,
    design: Design,
    rows: Ints,
    bounds: Ints,
    rules: Rules,
    wanted: Bools,
    bins: Floats,
    out: Results,
) -> None:
    """Fill `out` where `wanted`. Nobody in those nodes lacks those covariates.

    `df` and `excess` have an entry for each node; `bins` is (plane, bin, WIDTH or more), with
    room for the levels of all covariates that have at most MAX_BINS.
    """
    simple, most = len(design.weight) == 0, 0
    for node in range(len(df)):
        most = max(most, bounds[node + 1] - bounds[node])
    room, place = np.empty((3, most), np.int64), np.empty(1 << DIGIT, np.int64)
    shares, heights, seen = np.empty((3, most)), np.empty(most), np.zeros(len(design.weight))
    plan, first_bins = np.empty((len(rules.tests), 2), np.int64), np.empty_like(rules.tests)
    sizes = np.empty(bins.shape[1], np.int64)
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
            if simple:
                plain_shares(counts, False, shares)
            else:
                design_shares(design, keys, ends, False, seen, shares)
            departures(source, keys, ends, shares, excess[node], test != WDM, heights[:highest])
            low, high = inner_cuts(counts, rules.least)
            best = low
            for cut in range(low, high):
                best = cut if heights[cut] > heights[best] else best
            if low < high:
                out.cut[node, j] = keys[ends[best] - 1] >> SHIFT

            if test == LM:
                if simple:
                    plain_shares(counts, True, shares)
                else:
                    design_shares(design, keys, ends, True, seen, shares)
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
                x, 1 if single else df[node], cuts, n if simple else TICKS, rules.detail
            )
            out.statistic[node, j] = math.sqrt(x) if single else x
            out.log_p[node, j] = log_any(log_p, df[node]) if single else log_p
