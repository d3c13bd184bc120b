"""The sections on a growth-curve tree, and its figure."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...models.display import number
from ...models.growth.basis import FACTORS
from ...models.trees.fit import Node, Tree
from ..page import Note, Plot, Section, Table
from ..style import GREY, series, wrapped
from . import plots as fit_plots
from .data import count
from .growth import ESTIMATES, tested

MAX_DRAWN_LEAVES = 64


def tree_sections(tree: Tree) -> list[Section]:
    root = tree.nodes[0].root
    curve = root.curve
    items: list[Any] = [
        Note(
            f"{count(tree.n_leaves, 'leaf', 'leaves')}, each with its own growth curve and at "
            f"least {tree.min_size} persons. Log-likelihood {tree.loglik:.3f}."
        )
    ]
    nodes = pd.DataFrame(
        {
            "parent": pd.array([node.parent for node in tree.nodes], "Int64"),
            "who": [condition(node) for node in tree.nodes],
            "n": [node.n for node in tree.nodes],
            "p_adjusted": [
                node.tests["p_adjusted"][node.covariate] if node.split else np.nan
                for node in tree.nodes
            ],
            "outcome": [
                "; ".join([f"split on {node.covariate}", *node.passed_over])
                if node.split
                else f"leaf: {node.stopped}"
                for node in tree.nodes
            ],
        },
        pd.Index([node.id for node in tree.nodes], name="node"),
    )
    leaves = pd.DataFrame(
        [curve.reported(leaf.theta) for leaf in tree.leaves],
        pd.Index([leaf.id for leaf in tree.leaves], name="node"),
        curve.names,
    )
    leaves.insert(0, "n", nodes["n"])
    leaves["rule"] = [leaf.rule for leaf in tree.leaves]
    faults = [curve.improper(leaf.theta) for leaf in tree.leaves]
    leaves["improper"] = ["; ".join(each) for each in faults]
    brief = leaves[["n", *curve.names[: curve.degree + 1], "rule"]]
    details: list[Any] = [Table("leaves", "The leaves' mean growth factors.", brief)]
    details += [
        Note(f"Improper solution in leaf {leaf}: {fault}.", caution=True)
        for leaf, fault in leaves["improper"].items()
        if fault
    ]
    if 1 < tree.n_leaves <= MAX_DRAWN_LEAVES:
        groups = {f"Leaf {leaf.id} (n = {leaf.n:,})": leaf.theta for leaf in tree.leaves}
        caption = "The tree, from left to right, with each leaf's mean growth factors."
        items.append(Plot("tree", caption, partial(diagram, grown=tree)))
        details.append(
            Plot(
                "trajectories",
                "The leaves' mean curves.",
                partial(fit_plots.trajectories, panel=root.panel, curve=curve, groups=groups),
            )
        )
    elif tree.n_leaves > 1:
        items.append(Note("That is too many to draw. Prune the tree, or ask for larger leaves."))
    items.append(Table("nodes", "The nodes, and the test behind each split.", nodes))
    if tests := {node.id: node.tests.drop(columns="log_p") for node in tree.nodes if node.results}:
        caption = "Every covariate's test of parameter instability, in every node that was tested."
        items.append(Table("tests", caption, pd.concat(tests, names=["node"]), "file"))
    details += [
        Table(
            "leaf_parameters", "All the leaves' parameters.", leaves.drop(columns="rule"), "page"
        ),
        Note(
            "The leaves were chosen on these same data, so their standard errors are too small to "
            "test differences between them."
        ),
        Table(
            "leaf_estimates", f"The leaves' estimates {ESTIMATES}", tested(tree.estimates), "file"
        ),
        Table("persons", "Each person's leaf.", tree.membership.to_frame(), "file", personal=True),
    ]
    return [Section("The tree", items), Section("The leaves", details)]


def condition(node: Node) -> str:
    """Say what sets a node apart from its sibling."""
    return node.path[-1][0].condition(node.path[-1][1]) if node.path else "everyone"


def diagram(figure: Any, grown: Tree) -> None:
    """Give each leaf a row and each depth a column, in inches, so that no labels collide."""
    curve, nodes = grown.nodes[0].root.curve, grown.nodes
    labels = {
        node.id: wrapped(condition(node).replace("<=", "≤"), 24, 4)
        + f"\n[{node.id}] n = {node.n:,}"
        for node in nodes
    }
    widths = np.zeros(max(node.depth for node in nodes))
    for node in nodes:
        longest = max(map(len, labels[node.id].split("\n")))
        widths[node.depth - 1] = max(widths[node.depth - 1], 0.068 * longest + 0.3)
    edges = np.r_[0, widths.cumsum()]
    pitch = 0.2 + 0.125 * max(label.count("\n") + 1 for label in labels.values())
    y = {leaf.id: pitch * (row + 1) for row, leaf in enumerate(grown.leaves)}
    children: dict[int | None, list[float]] = {}
    for node in reversed(nodes):
        if node.split:
            y[node.id] = float(np.mean(children[node.id]))
        children.setdefault(node.parent, []).append(y[node.id])

    columns = edges[-1] + 0.75 * np.arange(1, curve.degree + 2)
    width, height = columns[-1] + 0.1, pitch * (grown.n_leaves + 0.6)
    figure.set_size_inches(width, height)
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    place = {leaf.id: row for row, leaf in enumerate(grown.leaves)}
    for node in nodes:
        x, row = edges[node.depth - 1], y[node.id]
        box = {"boxstyle": "round,pad=0.35", "fc": "white", "ec": GREY, "lw": 0.7}
        if node.parent:
            axes.plot([x, x, x + 0.15], [y[node.parent], row, row], c=GREY, lw=0.8)
        if node.split:
            axes.plot([x + 0.15, edges[node.depth]], [row, row], c=GREY, lw=0.8)
        else:
            style = series(place[node.id])
            box |= {"ec": style["color"], "lw": 1.4}
            axes.plot([x + 0.15, edges[-1]], [row, row], ":", c=GREY, lw=0.6)
            axes.plot(edges[-1], row, **style)
            for column, value in zip(columns, curve.reported(node.theta), strict=False):
                axes.text(column, row, number(value), ha="right", va="center", size=8)
        axes.text(x + 0.15, row, labels[node.id], va="center", size=7.5, bbox=box)
    for column, factor in zip(columns, FACTORS, strict=False):
        axes.text(column, pitch * 0.4, factor.capitalize(), ha="right", va="center", size=8)
