"""The sections on a growth-curve tree, and their figures."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ... import __version__
from ...models.display import number
from ...models.growth.fit import GrowthFit
from ...models.options.trees import SUBSAMPLE
from ...models.trees.fit import Tree
from ..page import Note, Plot, Section, Table
from ..style import COLOURS, GREY, WIDTH, series, wrapped
from .curves import trajectories
from .data import Labels, count
from .growth import ESTIMATES, tested

MAX_DRAWN_LEAVES = 64
MAX_RANKED, MAX_HISTOGRAMS = 20, 4  # covariates in the figure of stability


def tree_sections(tree: Tree, labels: Labels) -> list[Section]:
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
            "who": [node.condition for node in tree.nodes],
            "n": [node.n for node in tree.nodes],
            "p_adjusted": [node.p_adjusted for node in tree.nodes],
            "outcome": ["; ".join([node.outcome, *node.passed_over]) for node in tree.nodes],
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
    brief = leaves[["n", *curve.names[: len(curve.factors)], "rule"]]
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
        draw = partial(trajectories, panel=root.panel, curve=curve, groups=groups, labels=labels)
        details.append(Plot("trajectories", "The leaves' mean curves.", draw))
    elif tree.n_leaves > 1:
        items.append(Note("That is too many to draw. Prune the tree, or ask for larger leaves."))
    items.append(Table("nodes", "The nodes, and the test behind each split.", nodes))
    if tests := {node.id: node.tests.drop(columns="log_p") for node in tree.nodes if node.results}:
        caption = "Every covariate's test of parameter instability, in every node that was tested."
        items.append(Table("tests", caption, pd.concat(tests, names=["node"]), "file"))
    if pairs := {node.id: node.interaction for node in tree.nodes if node.interaction}:
        caption = (
            "The look-ahead: the strongest interaction in each node that no single covariate "
            "split. Single covariates and pairs had half of alpha each."
        )
        table = pd.DataFrame(pairs.values(), pd.Index(pairs, name="node"))
        items.append(Table("interactions", caption, table, "page"))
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
    stability = [_stability_section(tree, labels)] if tree.resampled else []
    return [Section("The tree", items), *stability, Section("The leaves", details), _methods(tree)]


def _methods(tree: Tree) -> Section:
    root, how = tree.nodes[0].root, tree.options
    focus = "" if how.focus is None else f" of {', '.join(np.atleast_1d(how.focus))}"
    ahead = (
        " A node that no single covariate split was tested for interactions of two; single "
        "covariates and pairs had half of that level each."
    )
    text = (
        f"We grew a tree of latent growth curves by model-based recursive partitioning, with "
        f"{count(len(tree.covariates), 'covariate', 'covariates')} to split on. "
        f"{model_words(root)} Score-based tests for instability{focus} had a joint level of "
        f"{how.alpha:g} in each node.{ahead * how.look_ahead} A covariate was split where the "
        f"likelihood was highest, with at least {tree.min_size} persons on each side."
        + (f" The tree was pruned by {how.prune}." if how.prune else "")
        + f" We used latentcube {__version__}."
    )
    return Section("Methods", [Note(text, reach="paper")])


def model_words(root: GrowthFit) -> str:
    """Say, for a paper, what was fitted in each node."""
    curve, survey = root.curve, replace(root.panel.survey, strata=None)
    return (
        f"Each node had a curve of {curve.shape}, with {'; '.join(curve.structure)}, fitted by "
        "full-information maximum likelihood."
    ) + ("" if survey.simple else f" The tests allowed for the {survey.features}.")


def _stability_section(tree: Tree, labels: Labels) -> Section:
    found, unit = tree.stability, "persons"
    if tree.nodes[0].root.panel.survey.cluster is not None:
        unit = "clusters"
    items: list[Any] = [
        Note(
            f"The tree was grown again on {count(len(tree.resampled), 'subsample', 'subsamples')} "
            f"of {SUBSAMPLE:.1%} of the {unit}. It had as many leaves as above in "
            f"{found.leaves.get(tree.n_leaves, 0):.0%} of them."
        )
    ]
    if len(found.splits):
        caption = (
            "How often each split recurs. It recurs in a tree that divides most of the node's "
            "persons by the same covariate; 90% of those cut points lie from cut_low to cut_high."
        )
        items.append(Table("stability", caption, found.splits, show=_with_cuts))
    caption = "The shares of those trees that split on each covariate, anywhere and first."
    items += [
        Table("covariate_use", caption, found.covariates, "page"),
        Plot(
            "stability",
            "The covariates and cut points of the resampled trees. Triangles mark the tree's own.",
            partial(recurrence, grown=tree, labels=labels),
        ),
        Table("cut_points", "Every split of the resampled trees.", found.cut_points, "file"),
    ]
    return Section("The tree's stability", items)


def _with_cuts(table: pd.DataFrame) -> pd.DataFrame:
    """A column of cuts mixes numbers with categories."""

    def word(cut: Any) -> str:
        return "" if pd.isna(cut) else f"{cut:.10g}" if isinstance(cut, float) else str(cut)

    cuts = {name: table[name].map(word) for name in ("cut", "cut_low", "cut_high")}
    shares = {name: table[name].map("{:.0%}".format) for name in ("recurs", "same_cut")}
    return table.assign(**cuts, **shares)


def recurrence(figure: Any, grown: Tree, labels: Labels) -> None:
    found = grown.stability
    use = found.covariates.sort_values("anywhere", ascending=False, kind="stable").head(MAX_RANKED)
    ordered = {each.name: each for each in grown.covariates if each.kind != "unordered"}
    cut = [name for name in found.splits["covariate"].unique() if name in ordered]
    cut = [name for name in cut if len(ordered[name].levels) > 2][:MAX_HISTOGRAMS]
    figure.set_size_inches(WIDTH, max(1.3 + 0.24 * len(use), 1.35 * len(cut)))
    grid = figure.add_gridspec(max(len(cut), 1), 1 + bool(cut))
    axes, places = figure.add_subplot(grid[:, 0]), np.arange(len(use))
    axes.barh(places, use["anywhere"], 0.7, color=COLOURS[6], label="Anywhere")
    axes.barh(places, use["first"], 0.7, color=COLOURS[0], label="First")
    axes.set_yticks(places, [wrapped(labels.get(name, name), 26, 1) for name in use.index])
    axes.set(xlim=(0, 1), ylim=(len(use) - 0.4, -0.6), xlabel="Share of trees that split on it")
    figure.legend(loc="outside upper left", ncols=2)
    for row, name in enumerate(cut):
        axes, covariate = figure.add_subplot(grid[row, 1]), ordered[name]
        theirs, own = (
            covariate.read(table["cut"][table["covariate"] == name])
            for table in (found.cut_points, found.splits)
        )
        scale = (
            covariate.levels if covariate.kind == "numeric" else np.arange(len(covariate.levels))
        )
        finite = scale[np.isfinite(scale)]
        if len(scale) > 40:
            axes.hist(scale[theirs], np.linspace(finite[0], finite[-1], 41), color=COLOURS[0])
        else:
            axes.vlines(scale, 0, np.bincount(theirs, minlength=len(scale)), COLOURS[0], lw=3)
        if covariate.kind == "ordered" and len(scale) <= 12:
            axes.set_xticks(
                scale, [wrapped(each, 40 // len(scale) + 1, 2) for each in covariate.levels]
            )
        top = axes.get_ylim()[1]
        axes.plot(scale[own], np.full(len(own), 1.08 * top), "v", c=COLOURS[3])
        axes.set(
            xlabel=wrapped(labels.get(name, name), 40, 1), ylabel="Splits", ylim=(0, 1.18 * top)
        )


def diagram(figure: Any, grown: Tree) -> None:
    """Give each leaf a row and each depth a column, in inches, so that no labels collide."""
    curve, nodes = grown.nodes[0].root.curve, grown.nodes
    labels = {
        node.id: wrapped(node.condition.replace("<=", "≤"), 24, 4) + f"\n[{node.id}] n = {node.n:,}"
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

    columns = edges[-1] + 0.75 * np.arange(1, len(curve.factors) + 1)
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
    for column, factor in zip(columns, curve.factors, strict=True):
        axes.text(column, pitch * 0.4, factor.capitalize(), ha="right", va="center", size=8)
