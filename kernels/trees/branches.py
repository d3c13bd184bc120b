"""The splits of any number of trees as flat arrays, and the ways of persons through them.

`codes` is (covariate, person): the position of a person's value among the covariate's levels, or
-1 where it is missing. Node i holds the persons `rows[bounds[i] : bounds[i + 1]]`.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from ..arrays import Bools, Ints
from ..jit import lean_kernel, tiny

Codes = NDArray[np.int32]
LEFT, RIGHT, UNDECIDED = 1, 0, -1


class Branches(NamedTuple):
    """Each array has an entry for each node."""

    covariate: Ints  # -1 at a leaf
    cut: Ints  # the last code that goes left, or -1 if `sides` decides
    sides: NDArray[np.int8]  # (node, category): UNDECIDED for one that the node lacked
    left_is_larger: Bools  # The undecided go to the larger side.
    left: Ints  # the left child, which the right one follows


@tiny
def side(branches: Branches, node: int, code: int) -> int:
    if code < 0:
        return UNDECIDED
    cut = branches.cut[uint64(node)]
    return int(code <= cut) if cut >= 0 else int(branches.sides[uint64(node), uint64(code)])


@lean_kernel
def divide(
    branches: Branches, codes: Codes, rows: Ints, bounds: Ints, new_rows: Ints, new_bounds: Ints
) -> None:
    """List the persons of the children, in their old order, and set `left_is_larger`."""
    child = new_bounds[0] = 0
    for node in range(len(bounds) - 1):
        if branches.covariate[node] < 0:
            continue
        own, values = rows[bounds[node] : bounds[node + 1]], codes[branches.covariate[node]]
        lefts = undecided = 0
        for row in own:
            way = side(branches, node, values[uint64(row)])
            lefts += way == LEFT
            undecided += way == UNDECIDED
        larger = branches.left_is_larger[node] = 2 * lefts >= len(own) - undecided
        left = new_bounds[child]
        right = new_bounds[child + 1] = left + lefts + larger * undecided
        for row in own:
            way = side(branches, node, values[uint64(row)])
            step = larger if way == UNDECIDED else way == LEFT
            new_rows[uint64(left if step else right)] = row
            left, right = left + step, right + 1 - step
        child += 2
        new_bounds[child] = right


@lean_kernel
def descend(
    branches: Branches, codes: Codes, rows: Ints, replaced: int, values: Codes, nodes: Ints
) -> None:
    """Move each of `nodes` down to the leaf of its person in `rows`.

    On the covariate `replaced`, the persons take `values` for their own.
    """
    for low in range(0, len(rows), 64):
        moving = True
        while moving:  # A step for each of many persons: their loads do not wait for one another.
            moving = False
            for i in range(low, min(low + 64, len(rows))):
                node = nodes[uint64(i)]
                j = branches.covariate[uint64(node)]
                if j >= 0:
                    code = values[i] if j == replaced else codes[uint64(j), uint64(rows[i])]
                    way = side(branches, node, code)
                    step = int(branches.left_is_larger[node]) if way == UNDECIDED else way
                    nodes[uint64(i)] = branches.left[uint64(node)] + 1 - step
                    moving = True
