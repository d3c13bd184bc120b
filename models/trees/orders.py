"""Where a node's rows stand along each covariate. Keys and ends are as in partition.py.

A covariate with few values needs no order: one pass adds each row's scores to its value's bin.
Any other keeps sorted keys, which the node's children take over.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.simd.lanes import aligned_zeros
from ...kernels.trees.fluctuation import tally
from ...kernels.trees.partition import ROW, SHIFT, divide_keys, number_sides
from ...kernels.trees.ranks import sort_by_bits
from .covariates import Covariate

MAX_BINS = 1000  # values of one covariate; more bins would not stay in the cache


class Runs(NamedTuple):
    """Whitened scores in runs of one covariate value, as fluctuation.py takes them."""

    u: Floats
    keys: Ints
    ends: Ints
    counts: Ints


def inner_cuts(counts: Ints, least: int) -> slice | None:
    """Select the ends, if there are any, that leave `least` persons on each side."""
    low, high = counts.searchsorted((least, int(counts[-1]) - least + 1)).tolist()
    return slice(low, high) if low < high else None


@dataclass(frozen=True, eq=False)
class Orders:
    """The bins are the whole tree's; `persons` and `kept` are one node's."""

    persons: Ints  # (row,): positions in the covariates
    kept: dict[Covariate, Ints]  # the keys of those that are not binned
    binned: list[Covariate]
    first_bins: Ints  # (binned + 1,)
    bins: NDArray[np.int32]  # (binned, person)

    def keys(self, covariate: Covariate) -> Ints:
        if covariate in self.kept:
            return self.kept[covariate]
        return _sort(covariate, covariate.codes.take(self.persons), np.arange(len(self.persons)))

    def tally(self, u: Floats) -> dict[Covariate, tuple[Runs, int]]:
        """Return each binned covariate's runs, one row a run, and the size of the smallest."""
        if not self.binned:
            return {}
        sizes = np.zeros(self.first_bins[-1], dtype=np.int64)
        sums = aligned_zeros((len(u), len(sizes), 16), float)  # Whole cache lines add quicker.
        tally(u, self.bins, self.persons, sums, sizes)
        (used,) = sizes.nonzero()
        sizes, bounds = sizes[used], used.searchsorted(self.first_bins).tolist()
        counts = (sizes.cumsum() - 1) % len(self.persons) + 1  # Each covariate counts everyone.
        ends = np.arange(1, len(used) + 1)
        smallest = np.minimum.reduceat(sizes, bounds[:-1]).tolist()
        return {
            each: (Runs(sums, used[low:high], ends[: high - low], counts[low:high]), least)
            for each, low, high, least in zip(
                self.binned, bounds, bounds[1:], smallest, strict=False
            )
        }

    def divide(self, goes_left: Bools, persons: list[Ints]) -> list["Orders"]:
        """Return the children's orders. This node's keys are spent."""
        left, right = {}, {}
        if self.kept:
            new_row, spare = np.empty(len(goes_left), np.int32), np.empty(len(goes_left), np.int64)
            number_sides(goes_left, new_row)
        for covariate, keys in self.kept.items():
            count = divide_keys(keys, new_row, spare)
            left[covariate], right[covariate] = keys[:count], keys[count:]
        return [
            replace(self, persons=persons[0], kept=left),
            replace(self, persons=persons[1], kept=right),
        ]


def root_orders(covariates: list[Covariate], persons: Ints, by_row: list[Covariate]) -> Orders:
    """Order everyone. Covariates in `by_row` keep keys, with tied persons in their own order."""
    row_of = np.empty_like(persons)
    row_of[persons] = np.arange(len(persons))
    kept = {
        each: _sort(each, each.codes, row_of)
        for each in covariates
        if each in by_row or len(each.levels) > MAX_BINS or not each.complete
    }
    binned = [each for each in covariates if each not in kept]
    first_bins = np.cumsum([0, *(len(each.levels) for each in binned)])
    bins = np.empty((len(binned), len(persons)), dtype=np.int32)
    for each, first, out in zip(binned, first_bins.tolist(), bins, strict=False):
        out[:] = each.codes
        out += first
    return Orders(persons, kept, binned, first_bins, bins)


def _sort(covariate: Covariate, codes: Ints, rows: Ints) -> Ints:
    keys = codes << SHIFT
    keys |= rows
    if not covariate.complete:
        keys = keys[keys >= 0]
    out = np.empty_like(keys)
    sort_by_bits(keys, SHIFT, ROW, np.zeros(len(covariate.levels), dtype=np.int64), out)
    return out
