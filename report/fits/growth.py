"""The sections on a growth curve and on the tree that is grown from it."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ...models.display import with_lowest_starred
from ...models.growth.fit import GrowthFit, describe
from ...models.growth.shapes import GOODNESS, compare_growth
from ...models.trees.fit import Tree
from ..page import Note, Plot, Section, Table
from . import plots as fit_plots
from .data import count

MAX_DRAWN_LEAVES = 64
ESTIMATES = "with maximum-likelihood and robust (MLR) standard errors; p rests on the latter."


def growth_sections(fit: GrowthFit) -> list[Section]:
    panel, curve = fit.panel, fit.curve
    shapes = compare_growth(fit.data, fit.times, sorted({1, 2, curve.degree}))
    people = (
        f"{min(fit.n, fit_plots.SPAGHETTI)} randomly chosen persons, and everyone's mean curve."
    )
    about = (
        "Rival growth curves, with one residual variance (equal) or one for each wave. Each index "
        "chooses its lowest value (*)."
    )
    rivals: list[Any] = [
        Plot("spaghetti", people, partial(fit_plots.spaghetti, fit=fit)),
        Table("shapes", about, shapes.drop(columns=GOODNESS), show=with_lowest_starred),
        Table("goodness", "Their goodness of fit.", shapes[GOODNESS]),
    ]
    notes = shapes["note"][shapes["note"] != ""]
    rivals += [
        Note(f"Degree {degree}, residuals {kind}: {note}", caution=True)
        for (degree, kind), note in notes.items()
    ]
    proper = shapes["BIC"].drop(notes.index)
    if len(proper) and (best := proper.idxmin()) != (curve.degree, curve.residuals):
        rivals.append(
            Note(
                "Among the proper solutions, BIC prefers another shape than the one below: "
                f"--degree {best[0]} --residuals {best[1]}."
            )
        )
    model = describe(fit).replace("\n", "; ")
    items: list[Any] = [Note(f"A curve of {model}. Log-likelihood {fit.loglik:.3f}.")]
    if curve.unit:
        items.append(Note(f"Time is in {curve.unit} since the first wave."))
    items += [Note(flag.anonymous, caution=True) for flag in fit.flags]
    if fit.cluster is not None:
        text = "se_robust allows for the clusters; se, chi-square and the indices do not."
        items.append(Note(text))
    items += [
        Plot(
            "curve",
            "The expected outcome over time.",
            partial(fit_plots.trajectories, panel=panel, curve=curve, groups={"": fit.theta}),
        ),
        Table("estimates", f"Estimates {ESTIMATES}", _tested(fit.estimates)),
    ]
    return [Section("The shape of growth", rivals), Section("The growth curve", items)]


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
            "who": [fit_plots.condition(node) for node in tree.nodes],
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
        items.append(Plot("tree", caption, partial(fit_plots.tree, grown=tree)))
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
            "leaf_estimates", f"The leaves' estimates {ESTIMATES}", _tested(tree.estimates), "file"
        ),
        Table("persons", "Each person's leaf.", tree.membership.to_frame(), "file", personal=True),
    ]
    return [Section("The tree", items), Section("The leaves", details)]


def _tested(estimates: pd.DataFrame) -> pd.DataFrame:
    return estimates.assign(p=2 * ndtr(-abs(estimates["estimate"] / estimates["se_robust"])))
