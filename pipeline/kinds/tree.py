"""The tree study: does a growth-curve tree find the subgroups, under each pruning rule?"""

from typing import Any

import numpy as np
from pydantic import Field

from ...conditions.options import keywords, table_of
from ...conditions.populations.growth import GrowthData, GrowthPopulation, Rule
from ...errors import FitError, InputError
from ...models.growth.curve import parameter_names
from ...models.indices import INDICES
from ...models.options import TreeOptions
from ...models.trees.fit import Tree
from ...models.trees.grow import fit_tree
from ...models.trees.setup import focus_positions
from ..kind import SELECTION, Kind, Variable
from .recovery import CLASSIFICATION, CURVES, classification, match_labels

VARIABLES = {
    **SELECTION,
    **CLASSIFICATION,
    "splits": Variable("Splits on the covariate", ("fit_index", "covariate"), "int32", mean=True),
    "noise_split": Variable(
        "1 if a covariate that defines no subgroup is split on", ("fit_index",), "int8", mean=True
    ),
    "cut_point": Variable(
        "Highest value sent left by the covariate's first split (rank, if levels are text)",
        ("fit_index", "cut"),
        truth="true_cut_point",
    ),
    "true_cut_point": Variable("Cut point in the population", ("cut",), per_condition=True),
    "category_left": Variable(
        "1 if the covariate's first split sends the category left, 0 if right",
        ("fit_index", "category"),
        "int8",
        mean=True,
    ),
    "category_set_correct": Variable(
        "1 if the covariate's first split divides its categories as a subgroup's rule does",
        ("fit_index", "category_set"),
        "int8",
        mean=True,
    ),
    **CURVES,
}


class TreeAnalysis(table_of(TreeOptions, omit=("min_size", "prune", "focus"))):  # type: ignore[misc]
    """Options of `fit_tree`. One grown tree serves every pruning rule."""

    min_size: int = Field(default=0, ge=0)  # 0 for the default, as a study file has no None
    focus: str | list[str] | None = None

    @property
    def options(self) -> dict[str, Any]:
        return keywords(self, TreeOptions) | {"min_size": self.min_size or None}


def analyse(
    data: GrowthData, population: GrowthPopulation, analysis: TreeAnalysis, rng: np.random.Generator
) -> dict[str, Any]:
    try:
        grown = fit_tree(data.y, data.covariates, population.times, **analysis.options)
    except FitError as error:
        return {"failure": str(error)}
    trees = [grown, *map(grown.prune, INDICES)]
    own = labels(population, analysis)
    # A higher penalty only prunes further, so equally large trees are the same tree.
    distinct = {tree.n_leaves: tree for tree in trees}
    outcomes = {
        size: _subgroups(tree, data, population) | _splits(tree, population, own)
        for size, tree in distinct.items()
    }
    rows = [outcomes[tree.n_leaves] for tree in trees]
    return {name: values for name in rows[0] if (values := np.array([r[name] for r in rows])).size}


def _subgroups(tree: Tree, data: GrowthData, population: GrowthPopulation) -> dict[str, Any]:
    root, leaves, count = tree.nodes[0].root, tree.leaves, population.true_classes
    true = population.classes[data.subgroup[root.sample.rows]]
    counts = np.transpose([np.bincount(true[leaf.persons], minlength=count) for leaf in leaves])
    estimate = np.full((len(population.subgroups), root.n_parameters), np.nan)
    if len(leaves) == count:
        matched = match_labels(counts)[population.classes]
        estimate[:] = [root.curve.reported(leaves[j].theta) for j in matched]
    return {"selected": len(leaves), "estimate": estimate, **classification(counts)}


def _splits(tree: Tree, population: GrowthPopulation, own: dict[str, Any]) -> dict[str, Any]:
    inner = [node for node in tree.nodes if node.split]
    used = [node.covariate for node in inner]
    first: dict[str, Any] = {
        node.covariate: node.split for node in sorted(inner, key=lambda node: node.depth)[::-1]
    }
    sides, correct = [], []
    for name in own["category_set"]:
        left, right = map(set, first[name].levels if name in first else ([], []))
        sides += [
            1 if level in left else 0 if level in right else -1
            for level in population.covariates[name].levels
        ]
        true = [set(rule.among or []) for rule in population.rules(name)]
        correct.append(int(left in true or right in true) if left else -1)
    return {
        "splits": [used.count(name) for name in own["covariate"]],
        "noise_split": int(bool(first.keys() - {*own["cut"], *own["category_set"]})),
        "cut_point": [
            _number(population, name, first[name].threshold) if name in first else np.nan
            for name in own["cut"]
        ],
        "category_left": sides,
        "category_set_correct": correct,
    }


def _number(population: GrowthPopulation, name: str, value: Any) -> float:
    levels = population.covariates[name].levels
    return levels.index(value) + 1 if any(isinstance(each, str) for each in levels) else value


def labels(population: GrowthPopulation, analysis: TreeAnalysis) -> dict[str, Any]:
    TreeOptions(**analysis.options)  # It checks them.
    covariates = population.covariates
    informative = [name for name in covariates if any(r != Rule() for r in population.rules(name))]
    unordered = [name for name in informative if covariates[name].kind == "unordered"]
    waves = range(len(population.times))
    return {
        "fit_index": ("none", *INDICES),
        "subgroup": range(1, len(population.subgroups) + 1),
        "parameter": parameter_names(analysis.degree, analysis.residuals, waves),
        "covariate": list(covariates),
        "cut": [name for name in informative if name not in unordered],
        "category_set": unordered,
        "category": [f"{name}={level}" for name in unordered for level in covariates[name].levels],
    }


def truth(population: GrowthPopulation, analysis: TreeAnalysis) -> dict[str, Any]:
    own = labels(population, analysis)
    if not population.covariates:
        raise InputError("population.covariates is empty, so a tree has nothing to split on.")
    if len(population.times) < analysis.degree + 2:
        raise InputError(f"analysis.degree {analysis.degree} needs {analysis.degree + 2} times.")
    if analysis.focus is not None:
        focus_positions(analysis.focus, [(name.split("(")[0], name) for name in own["parameter"]])
    cuts = []
    for name in own["cut"]:
        bounds = {each for r in population.rules(name) for each in (r.above, r.at_most)} - {None}
        cuts.append(_number(population, name, bounds.pop()) if len(bounds) == 1 else np.nan)
    return {
        "true_classes": population.true_classes,
        "true_skew": population.outcome_skew,
        "true_parameter": population.parameters(own["parameter"]),
    } | ({"true_cut_point": cuts} if cuts else {})


KIND = Kind(
    "tree",
    GrowthPopulation.draw,
    analyse,
    VARIABLES,
    population=GrowthPopulation,
    analysis=TreeAnalysis,
    labels=labels,
    truth=truth,
    table=GrowthData.table,
)
