"""How often a tree's splits and cut points recur in trees that are grown on subsamples."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...kernels.arrays import Floats, Ints
from ..display import notebook, rounded

if TYPE_CHECKING:
    from .fit import Node, Tree

COLUMNS = ["covariate", "cut", "recurs", "same_cut", "cut_low", "cut_high"]


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """Shares are of all the resampled trees."""

    splits: pd.DataFrame  # by the tree's own split nodes
    covariates: pd.DataFrame  # the shares of trees that have a split on it, and their first
    cut_points: pd.DataFrame  # every split of every resampled tree
    leaves: pd.Series  # the shares of trees by number of leaves

    def _repr_html_(self) -> str:
        return notebook(rounded(self.splits), rounded(self.covariates))

    def __repr__(self) -> str:
        tables = [self.splits] * bool(len(self.splits)) + [self.covariates]
        return "\n\n".join(each.to_string(float_format="{:.3g}".format) for each in tables)


def stability_of(tree: "Tree") -> Stability:
    codes, others = tree.covariates.codes, tree.resampled
    inner, own = [node for node in tree.nodes if node.split], tree.leaf_ids(codes)
    spans = _spans(tree)
    twins: dict[int, list[Node]] = {node.id: [] for node in inner}
    for other in others:
        shape = len(tree.nodes) + 1, len(other.nodes) + 1
        cells = own * shape[1] + other.leaf_ids(codes)
        shared = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        shared, theirs = shared.cumsum(axis=0).cumsum(axis=1), _spans(other)
        for node in inner:
            if twin := _twin(node, np.diff(shared[spans[node.id - 1]], axis=0), other, theirs):
                twins[node.id].append(twin)
    rows = [_recurrence(node, twins[node.id], len(others)) for node in inner]
    splits = pd.DataFrame(rows, pd.Index(twins, int, name="node"), COLUMNS)
    cut_points = pd.DataFrame(
        [
            (number, node.depth, node.n, node.covariate, _cut(node))
            for number, other in enumerate(others, 1)
            for node in other.nodes
            if node.split
        ],
        columns=["tree", "depth", "n", "covariate", "cut"],
    )
    uses = {"anywhere": cut_points, "first": cut_points[cut_points["depth"] == 1]}
    counts = {
        key: each.groupby("covariate", sort=False)["tree"].nunique() for key, each in uses.items()
    }
    covariates = pd.DataFrame(counts, dtype=float).reindex(tree.covariates.names).fillna(0)
    leaves = pd.Series([other.n_leaves for other in others], name="leaves")
    shares = leaves.value_counts(normalize=True).sort_index().rename("share")
    return Stability(splits, covariates / len(others), cut_points, shares)


def _spans(tree: "Tree") -> Ints:
    """Return (node, 3): each node's id, and the last ids on its left and on its right."""
    spans = np.arange(1, len(tree.nodes) + 1)[:, None].repeat(3, axis=1)
    for node in reversed(tree.nodes[1:]):
        spans[(node.parent or 0) - 1, 1 if node.path[-1][1] else 2] = spans[node.id - 1, 2]
    return spans


def _twin(node: "Node", persons: Ints, other: "Tree", spans: Ints) -> "Node | None":
    """Find the node's split in another tree; `persons` (side, id) counts its own up to each id.

    Two covariates make the same subgroups in either order, so depth plays no part. The split
    recurs if splits on its covariate divide at least half of the node's persons, none of them
    much less evenly than it does. The one that parts the most pairs as it does is its twin.
    """
    alike = [each.id - 1 for each in other.nodes if each.split and each.covariate == node.covariate]
    tables = np.diff(persons[:, spans[alike]]).transpose(1, 2, 0)  # (split, its side, the node's)
    parts, own = tables.sum(axis=2), persons[:, -1]
    divides = 2 * parts.min(axis=1) * own.sum() > own.min() * parts.sum(axis=1)
    first, _, last = spans[alike][divides].T
    outermost = first > np.maximum.accumulate(np.append(0, last))[:-1]
    if 2 * parts[divides][outermost].sum() < own.sum():
        return None
    pairs: Floats = tables[:, 0, 0] * tables[:, 1, 1] + tables[:, 0, 1] * tables[:, 1, 0]
    return other.nodes[alike[int(np.argmax(np.where(divides, pairs, -1)))]]


def _recurrence(node: "Node", twins: list["Node"], count: int) -> list[Any]:
    split: Any = node.split
    theirs: list[Any] = [twin.split for twin in twins]
    low = high = None
    if split.covariate.kind == "unordered":
        left, right = set(split.left), set(split.right)
        same = sum(
            any(left.isdisjoint(a) and right.isdisjoint(b) for a, b in (sets, sets[::-1]))
            for sets in ((each.left, each.right) for each in theirs)
        )
    else:
        cuts = np.array([each.left[0] for each in theirs])
        same = int(np.sum(cuts == split.left[0]))
        if twins:
            bounds = np.quantile(cuts, [0.05, 0.95], method="inverted_cdf")
            low, high = split.covariate.levels[bounds].tolist()
    return [node.covariate, _cut(node), len(twins) / count, same / count, low, high]


def _cut(node: "Node") -> Any:
    """The highest value on the left, or the two sets of categories."""
    split: Any = node.split
    if split.covariate.kind != "unordered":
        return split.threshold
    return " | ".join(", ".join(map(str, side)) for side in split.levels)
