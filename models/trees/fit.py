"""A grown tree: its nodes, pruning, prediction and tables."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...cautions import Caution
from ...errors import InputError, check_choice
from ...kernels.arrays import Floats, Ints
from ...kernels.trees.branches import Branches, Codes
from ...panels.persons import as_table
from ..display import notebook, rounded
from ..growth.fit import GrowthFit, describe
from ..indices import INDICES, fit_indices
from ..options import TreeOptions
from .covariates import Covariates, Split, leaves_of
from .grower import adjust
from .node_model import doubts
from .stability import Stability, stability_of


class Result(NamedTuple):
    """One covariate's instability test in one node. An untested covariate has no p-value."""

    covariate: Any
    test: str
    statistic: float
    log_p: float


class Pair(NamedTuple):
    """The strongest interaction that the look-ahead found in a node."""

    covariate: Any
    partner: Any
    p_adjusted: float


@dataclass(frozen=True, eq=False)
class Node:
    """A subgroup. Nodes are numbered from 1 in preorder, and the root has depth 1."""

    id: int
    parent: int | None
    depth: int
    n: int
    loglik: float
    path: tuple[tuple[Split, bool], ...] = field(repr=False)  # each split above, and if went left
    root: GrowthFit = field(repr=False)
    place: int = field(repr=False)  # among the tree's branches
    persons: Ints = field(repr=False)  # positions in the root's sample; none in a resampled tree
    design_effect: float = field(repr=False)  # by which weights inflate a gain in likelihood
    theta: Floats = field(repr=False)
    results: list[Result] = field(repr=False)
    interaction: Pair | None = field(repr=False)  # None unless it came to the look-ahead
    split: Split | None = field(repr=False)
    stopped: str | None  # why a leaf is one
    passed_over: tuple[str, ...] = ()  # why more significant covariates gave no split

    @property
    def covariate(self) -> Any:
        """The name of the covariate that splits this node; None at a leaf."""
        return None if self.split is None else self.split.covariate.name

    @property
    def rule(self) -> str:
        """Who is in this node."""
        return " and ".join(split.condition(left) for split, left in self.path) or "everyone"

    @property
    def condition(self) -> str:
        """What sets this node apart from its sibling."""
        return self.path[-1][0].condition(self.path[-1][1]) if self.path else "everyone"

    @property
    def p_adjusted(self) -> float:
        """Of the test behind the split; NaN at a leaf."""
        if self.split is None:
            return np.nan
        if self.interaction:
            return self.interaction.p_adjusted
        return self.tests.at[self.covariate, "p_adjusted"]

    @property
    def outcome(self) -> str:
        """What became of the node, in words."""
        if self.split is None:
            return f"leaf: {self.stopped}"
        pair = f" for its interaction with {self.interaction.partner}" if self.interaction else ""
        return f"split on {self.covariate}{pair}"

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Each covariate's test; `log_p` still ranks them where p underflows."""
        table = pd.DataFrame(self.results, columns=Result._fields).set_index("covariate")
        table["p"] = np.exp(table["log_p"].astype(float))
        table["p_adjusted"] = adjust(table["p"], table["p"].count())
        return table[["test", "statistic", "p", "p_adjusted", "log_p"]]

    @cached_property
    def fit(self) -> GrowthFit:
        """The node's own growth curve."""
        sample = self.root.sample.take(self.persons)
        return replace(self.root, sample=sample, theta=self.theta, loglik=self.loglik)


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """Subgroups with their own growth curves, defined by covariates."""

    nodes: list[Node]  # in preorder, so node i is nodes[i - 1]
    min_size: int
    penalised: int  # the parameters that pruning charges for each split
    options: TreeOptions
    covariates: Covariates
    branches: Branches  # as grown, before any pruning
    resampled: tuple["Tree", ...] = ()  # grown and pruned alike, on subsamples

    @property
    def leaves(self) -> list[Node]:
        return [node for node in self.nodes if node.split is None]

    @property
    def n_leaves(self) -> int:
        return len(self.leaves)

    @property
    def n(self) -> int:
        return self.nodes[0].n

    @property
    def times(self) -> Floats:
        return self.nodes[0].root.times

    @property
    def loglik(self) -> float:
        return sum(leaf.loglik for leaf in self.leaves)

    @property
    def n_parameters(self) -> int:
        """Those of the leaves' curves, and one for each split."""
        return self.n_leaves * (len(self.nodes[0].theta) + 1) - 1

    @property
    def indices(self) -> dict[str, float]:
        """The information criteria, by name."""
        return fit_indices(self.loglik, self.n_parameters, self.n)

    @property
    def flags(self) -> list[Caution]:
        """Reasons to doubt the splits. An improper curve is a leaf's own, in `leaf.fit.flags`."""
        return doubts(self.nodes[0].root)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The leaves' tables of estimates, by node and parameter."""
        return pd.concat({leaf.id: leaf.fit.estimates for leaf in self.leaves}, names=["node"])

    @cached_property
    def membership(self) -> pd.Series:
        """The leaf of each person who was fitted."""
        root, leaves = self.nodes[0].root, np.empty(self.n, dtype=np.int64)
        for leaf in self.leaves:
            leaves[root.sample.rows[leaf.persons]] = leaf.id
        persons = pd.Index(root.panel.persons, name="person")
        return pd.Series(leaves, persons, name="node").iloc[root.panel.distinct]

    @cached_property
    def stability(self) -> Stability:
        """How often the splits and their cut points recur in trees that are grown on subsamples."""
        if not self.resampled:
            raise InputError(
                "This tree was grown once. Pass $resamples to fit_tree.", resamples=100
            )
        return stability_of(self)

    def predict(self, covariates: Any) -> Ints:
        """Return the id of the leaf that each row of covariates falls in."""
        used = self.branches.covariate[[node.place for node in self.nodes if node.split]]
        table = as_table(covariates, "covariates")
        return self.leaf_ids(self.covariates.read(table, used, "tree"))

    def leaf_ids(self, codes: Codes) -> Ints:
        """Return the leaf of each person, given (covariate, person) codes."""
        ids = np.zeros_like(self.branches.left)
        ids[[leaf.place for leaf in self.leaves]] = [leaf.id for leaf in self.leaves]
        pruned = self.branches._replace(covariate=np.where(ids, -1, self.branches.covariate))
        rows = np.arange(codes.shape[1])
        return ids[leaves_of(pruned, codes, rows, np.full_like(rows, self.nodes[0].place))]

    def prune(self, index: str) -> "Tree":
        """Return the tree without the splits into two leaves that the index does not repay."""
        check_choice("prune", index, INDICES)
        bar = fit_indices(0.0, self.penalised, self.n)[index]
        children: dict[int | None, list[Node]] = {}
        for node in reversed(self.nodes):
            sides = children.get(node.id, [])
            gain = 2 * (sum(side.loglik for side in sides) - node.loglik) / node.design_effect
            if sides and all(side.split is None for side in sides) and gain < bar:
                node = replace(node, split=None, stopped=f"pruned by {index}")
                del children[node.id]
            children.setdefault(node.parent, []).append(node)
        nodes: list[Node] = []
        waiting: list[tuple[Node, int | None]] = [(children[None][0], None)]
        while waiting:
            node, parent = waiting.pop()
            nodes.append(replace(node, id=len(nodes) + 1, parent=parent))
            waiting += [(child, len(nodes)) for child in children.get(node.id, [])]
        resampled = tuple(tree.prune(index) for tree in self.resampled)
        options = replace(self.options, prune=index)
        return replace(self, nodes=nodes, options=options, resampled=resampled)

    def _repr_html_(self) -> str:
        return notebook(self._head(), self._branches(), rounded(self._parameters()), self._rules())

    def __repr__(self) -> str:
        table = self._parameters().to_string(float_format="{:.4g}".format, line_width=100)
        return "\n\n".join([self._head(), self._branches(), table, self._rules()])

    def _head(self) -> str:
        return (
            f"Growth-curve tree of {describe(self.nodes[0].root)}\n"
            f"{self.n_leaves} {'leaves' if self.n_leaves > 1 else 'leaf'} (minimum size "
            f"{self.min_size}), log-likelihood {self.loglik:.3f}"
        ) + "".join(f"\nCaution: {flag}" for flag in self.flags)

    def _branches(self) -> str:
        lines = []
        for node in self.nodes:
            verdict = node.outcome
            if node.split:
                verdict += f", p = {p:.2g}" if (p := node.p_adjusted) > 1e-300 else ", p < 1e-300"
            if node.split and self.resampled:
                verdict += f", recurs in {self.stability.splits['recurs'][node.id]:.0%}"
            indent, verdict = "|   " * (node.depth - 1), "; ".join([verdict, *node.passed_over])
            lines.append(f"{indent}[{node.id}] {node.condition} (n = {node.n:,}): {verdict}")
        return "\n".join(lines)

    def _parameters(self) -> pd.DataFrame:
        curve = self.nodes[0].root.curve
        columns = {f"[{leaf.id}]": curve.reported(leaf.theta) for leaf in self.leaves}
        return pd.DataFrame(columns, curve.names)

    def _rules(self) -> str:
        curve, lines = self.nodes[0].root.curve, []
        for leaf in self.leaves:
            lines.append(f"[{leaf.id}] {leaf.rule}")
            lines += [f"    Improper solution: {each}." for each in curve.improper(leaf.theta)]
        return "\n".join(lines)
