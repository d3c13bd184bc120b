"""Arrange persons' features in the tiles that the E-step reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...kernels.arrays import Floats, Ints
from ...kernels.mixture.chain import Tiles
from ...kernels.simd.blocks import SIDE
from ...kernels.simd.lanes import LANES, aligned_zeros
from ...kernels.simd.rows import padded

NO_GROUP = -1  # An observation with nothing observed can stand beside any other.
MAX_FEATURES = 400_000_000  # in all; a fit needs about 25 bytes for each


@dataclass(frozen=True, eq=False)
class Packed:
    exact: Tiles
    position: Ints  # (person,): tile * LANES + lane
    n_groups: int
    n_levels: int

    @cached_property
    def rough(self) -> Tiles:
        """The tiles in single precision, in which a pass takes half the time."""
        features, weight = (aligned_zeros(each.shape, np.float32) for each in self.exact[:2])
        features[:], weight[:] = self.exact[:2]
        return self.exact._replace(features=features, weight=weight)


def distinct_rows(table: np.ndarray) -> tuple[Ints, Ints]:
    """Return one row number for each distinct row, and which of those each row is."""
    table = np.ascontiguousarray(table).reshape(len(table), -1)
    keys = table.view(f"V{table[0].nbytes}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def pack(
    features: Floats,
    group: Ints,
    row_of: Ints | None = None,
    levels: Ints | None = None,
    n_levels: int = 0,
    weights: Floats | None = None,
    apart: Ints | None = None,
) -> Packed:
    """Tile `features` (row, wave, feature), whose observations belong to `group` (row, wave).

    Each row is a person, unless `row_of` (person,) gives the row of each: then persons who
    answered alike are computed once. `levels` (row, wave, indicator) number from 0, with -1 for
    none. They need every observation at a wave to be in one group. `weights` go by person. Rows
    that differ in `apart` (row,) share no tile.
    """
    n, n_waves, n_features = features.shape
    row_of = np.arange(n) if row_of is None else row_of
    apart = np.zeros(n, np.int64) if apart is None else apart
    padding = -np.bincount(apart) % LANES
    n_tiles = (n + padding.sum()) // LANES
    place = np.empty(n, np.int64)
    place[np.lexsort([*group.T[::-1], apart])] = np.arange(n)
    place += (padding.cumsum() - padding)[apart]
    tile, lane = np.divmod(place, LANES)

    groups = np.full((n_tiles, n_waves, LANES), NO_GROUP)
    groups[tile, :, lane] = group
    # The median of the lanes' groups is the majority's; without one, the wave's commonest serves.
    ranked = np.sort(groups, axis=2)
    middle = (LANES - 1 + (ranked == NO_GROUP).sum(axis=2, keepdims=True)) // 2
    median = np.take_along_axis(ranked, np.minimum(middle + 1, LANES - 1), axis=2).clip(0)
    usual = np.array([[np.bincount(each[each >= 0], minlength=1).argmax()] for each in group.T])
    fits = [np.sum(groups == each, axis=2, keepdims=True) for each in (median, usual)]
    common = np.where(fits[0] > fits[1], median, usual)
    slot_groups, slot = np.unique(common, return_inverse=True)

    tiled = aligned_zeros((n_tiles, n_waves, n_features, LANES), np.float64)
    tiled[tile, :, :, lane] = features
    weight = aligned_zeros((n_tiles, LANES), np.float64)
    weight[tile, lane] = np.bincount(row_of, weights)
    levels = np.empty((n, n_waves, 0), np.int64) if levels is None else levels
    codes = aligned_zeros((n_tiles, n_waves, levels.shape[2], LANES), np.uint32)
    codes[tile, :, :, lane] = SIDE * (1 + levels)

    tile, wave, lane = np.nonzero((groups != common) & (groups != NO_GROUP))
    loose_features, totals = padded(len(tile), n_features), padded(len(slot_groups), n_features)
    loose_features[:, :n_features] = tiled[tile, wave, :, lane]
    tiled[tile, wave, :, lane] = 0
    slot = slot.reshape(n_tiles, n_waves)
    np.add.at(totals[:, :n_features], slot, np.einsum("twfl,tl->twf", tiled, weight))
    tiles = Tiles(
        features=tiled,
        weight=weight,
        codes=codes.reshape(n_tiles, n_waves, -1),
        slot=slot,
        groups=slot_groups,
        totals=totals,
        loose_from=np.searchsorted(tile * n_waves + wave, np.arange(n_tiles * n_waves + 1)),
        loose=np.column_stack([lane, groups[tile, wave, lane]]),
        loose_features=loose_features,
    )
    return Packed(tiles, place[row_of], int(group.max()) + 1, n_levels)
