"""The tree study: does a growth-curve tree find the subgroups, under each pruning rule?"""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from ...cautions import quietly
from ...conditions.options import keywords, table_of
from ...conditions.populations.base import Population
from ...conditions.populations.by_name import columns_in
from ...conditions.populations.growth import GrowthPopulation
from ...conditions.populations.sample import Sample
from ...errors import FitError, InputError
from ...kernels.arrays import Ints
from ...models.forests.grow import fit_forest
from ...models.growth.prepare import prepare
from ...models.indices import INDICES
from ...models.options.trees import ForestOptions, TreeOptions
from ...models.trees.fit import Tree
from ...models.trees.grow import fit_tree
from ...models.trees.setup import free_positions
from ..kind import SELECTION, Kind, Variable
from .curves import CURVES, by_subgroup, curve_labels, curve_truths, merged
from .estimands import Analysis, Estimands, draw, estimands, true_values
from .parameters import PARAMETERS, judge_all, wald
from .recovery import CLASSIFICATION, classification, match_labels

OF_FOREST = ("n_trees", "candidates", "subsample")
OF_ONE_TREE = ("alpha", "look_ahead", "convention")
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
    "importance": Variable(
        "The covariate's importance in a forest", ("forest_covariate",), mean=True
    ),
    **CURVES,
    **PARAMETERS,
}


class TreeAnalysis(table_of(TreeOptions, Analysis, omit=("min_size", "prune"))):  # type: ignore[misc]
    """Options of `fit_tree`. One grown tree serves every pruning rule."""

    declared: ClassVar[Any] = TreeOptions

    min_size: int = Field(default=0, ge=0)  # 0 for the default, as a study file has no None
    n_trees: int = Field(default=0, ge=0)  # of a forest that is grown too, with the next two
    candidates: int | None = ForestOptions.candidates
    subsample: float = ForestOptions.subsample

    def find_estimands(self, population: Population) -> Estimands:
        options = TreeOptions(**keywords(self, TreeOptions))  # It checks them.
        if self.n_trees:
            ForestOptions(**self.model_dump(include={*OF_FOREST}))
        elif self.model_dump(exclude_defaults=True).keys() & OF_FOREST:
            raise InputError("analysis.candidates and subsample are a forest's; give n_trees.")
        curve = prepare(population.trial().panel, population.data_options["times"], options).curve
        free_positions(self.focus, curve)
        count = population.true_classes
        suffixes = [f" class {k + 1}" for k in range(count)] if count > 1 else [""]
        return Estimands([name + suffix for suffix in suffixes for name in curve.names])

    def to_split(self, population: Population) -> list[str]:
        """Name the covariates, less those that the curve itself uses."""
        used = columns_in(self.model_dump())
        return [
            k for k, each in population.covariates.items() if k not in used and not each.varying
        ]


@quietly()
def analyse(
    data: Sample, population: Population, analysis: TreeAnalysis, rng: np.random.Generator
) -> dict[str, Any]:
    data, own = merged(data, population), labels(population, analysis)
    panel, options, result = data.panel, analysis.given(population, data), dict[str, Any]()
    try:
        grown = fit_tree(panel, own["covariate"], **options)
        if analysis.n_trees:
            options = {key: value for key, value in options.items() if key not in OF_ONE_TREE}
            options |= analysis.model_dump(include={*OF_FOREST}) | {
                "seed": int(rng.integers(2**31))
            }
            forest = fit_forest(panel, own["covariate"], threads=1, **options)
            result["importance"] = forest.importance[own["covariate"]].to_numpy()
    except FitError as error:
        return {"failure": str(error)}
    trees, outcomes = [grown, *map(grown.prune, INDICES)], {}
    # A higher penalty only prunes further, so equally large trees are the same tree.
    for size, tree in {tree.n_leaves: tree for tree in trees}.items():
        root, count = tree.nodes[0].root, population.true_classes
        true = data.classes[root.sample.panel.persons[root.sample.rows], 0]
        counts = np.transpose([np.bincount(true[x.persons], minlength=count) for x in tree.leaves])
        curves = root.curve.reported(np.array([leaf.theta for leaf in tree.leaves]))
        outcomes[size] = {
            "selected": size,
            **classification(counts),
            **_splits(tree, population, own),
        }
        outcomes[size] |= by_subgroup(root.curve.names, curves, counts, population, analysis)
        if size == count:
            result |= _parameters(tree, match_labels(counts), population, analysis)
    rows = [outcomes[tree.n_leaves] for tree in trees]
    stacked = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return result | {name: values for name, values in stacked.items() if values.size}


def _parameters(
    tree: Tree, order: Ints, population: Population, analysis: TreeAnalysis
) -> dict[str, Any]:
    """Judge the leaves' estimates, whose standard errors take the splits as given."""
    tables = [tree.leaves[leaf].fit.estimates for leaf in order]
    estimate, se = (
        np.concatenate([table[name].to_numpy() for table in tables])
        for name in ("estimate", "se_robust" if analysis.robust else "se")
    )
    return judge_all(wald(estimate, se), true_values(population, analysis), False, 0.05)


def _splits(tree: Tree, population: Population, own: dict[str, Any]) -> dict[str, Any]:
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
        "noise_split": int(
            bool(first.keys() - {*own["cut"], *own["category_set"], *population.acting})
        ),
        "cut_point": [
            _number(population, name, first[name].threshold) if name in first else np.nan
            for name in own["cut"]
        ],
        "category_left": sides,
        "category_set_correct": correct,
    }


def _number(population: Population, name: str, value: Any) -> float:
    levels = population.covariates[name].levels
    return levels.index(value) + 1 if any(isinstance(each, str) for each in levels) else value


def labels(population: Population, analysis: TreeAnalysis) -> dict[str, Any]:
    covariates, names = population.covariates, analysis.to_split(population)
    informative = [name for name in names if population.is_ruled(name)]
    unordered = [name for name in informative if covariates[name].kind == "unordered"]
    return curve_labels(population, analysis) | {
        "fit_index": ("none", *INDICES),
        "estimand": estimands(population, analysis).names,
        "covariate": names,
        "forest_covariate": names if analysis.n_trees else [],
        "cut": [name for name in informative if name not in unordered],
        "category_set": unordered,
        "category": [f"{name}={level}" for name in unordered for level in covariates[name].levels],
    }


def truth(population: Population, analysis: TreeAnalysis) -> dict[str, Any]:
    own = labels(population, analysis)
    if not own["covariate"]:
        raise InputError("population.covariates is empty, so a tree has nothing to split on.")
    cuts = []
    for name in own["cut"]:
        bounds = {each for r in population.rules(name) for each in (r.above, r.at_most)} - {None}
        cuts.append(_number(population, name, bounds.pop()) if len(bounds) == 1 else np.nan)
    return curve_truths(population, analysis) | ({"true_cut_point": cuts} if cuts else {})


KIND = Kind(
    "tree",
    draw,
    analyse,
    VARIABLES,
    population=GrowthPopulation,
    analysis=TreeAnalysis,
    labels=labels,
    truth=truth,
    table=Sample.wide_table,
)
