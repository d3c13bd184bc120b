"""Growth-curve trees: from the user's arguments to numbered nodes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...cautions import warn
from ...errors import FitError, InputError, check_choice
from ...kernels.arrays import Bools, Ints
from ...kernels.trees.instability import TESTS
from ..indices import INDICES
from ..long_work import Progress, stoppable
from ..options import TreeOptions, takes
from ..options.base import Sampling
from ..options.trees import SUBSAMPLE, Resampling
from .covariates import Split
from .fit import Node, Pair, Result, Tree
from .groups import Groups
from .grower import NO_FIT, NOBODY, Grower, Level, joined
from .resampling import on_subsamples
from .setup import counted_parameters, tester_of


@takes(TreeOptions, Sampling, Resampling)
def fit_tree(
    y: Any,
    covariates: Any,
    times: Any = None,
    degree: int = TreeOptions.degree,
    residuals: Any = TreeOptions.residuals,
    **options: Any,
) -> Tree:
    """Find the subgroups, defined by covariates, whose growth curves differ.

    Args:
        y, times: As in `fit_growth`.
        covariates: The names of columns that were read with `y`, or a table indexed by id.
            Columns are numeric, ordered (an ordered Categorical) or unordered (any other
            Categorical, text or truth values).
    """
    sampling, again = Sampling.take(options), Resampling(**Resampling.take(options))
    how = TreeOptions(degree=degree, residuals=residuals, **options)
    check_choice("prune", how.prune, (None, *INDICES))
    tester = tester_of(y, covariates, times, sampling, how, how.convention == "partykit")
    if how.look_ahead and len(tester.covariates) < 2:
        raise InputError("$look_ahead tests pairs of covariates, but there is one.", look_ahead=...)
    grower, root = Grower(tester, how.alpha, how.max_depth, how.look_ahead), tester.model.root
    growing = replace(grower, progress=Progress()).grow(Groups.of([np.arange(root.n)]))
    levels = stoppable(lambda: list(growing), root.sample.y.size)
    (tree,) = _trees(grower, levels, how, with_persons=True)
    if len(levels) == 1 and np.any(levels[0].obstacles == NO_FIT):
        raise FitError(
            f"The parameters are unstable, but {tree.nodes[0].stopped}. A subgroup may lack a "
            "wave or have constant outcomes.",
            "Try a lower $degree or $residuals.",
            degree=...,
            residuals="equal",
        )
    if again.resamples:
        tree = replace(tree, resampled=_resampled(grower, how, again))
    warn(tree.flags)
    return tree if how.prune is None else tree.prune(how.prune)


def _resampled(grower: Grower, options: TreeOptions, how: Resampling) -> tuple[Tree, ...]:
    """Leaves shrink with the sample, or the smallest could never recur."""
    model, least = grower.tester.model, math.ceil(SUBSAMPLE * grower.tester.min_size)
    grower = replace(grower, tester=replace(grower.tester, min_size=least))

    def grow(members: Bools, _: Any) -> list[Tree]:
        return _trees(grower, list(grower.grow(Groups.by(members))), options, with_persons=False)

    batches = on_subsamples(grow, model, how, SUBSAMPLE, how.resamples)
    return tuple(tree for batch in batches for tree in batch)


def _trees(grower: Grower, levels: list[Level], how: TreeOptions, with_persons: bool) -> list[Tree]:
    """Number each tree's nodes in preorder."""
    tester, branches = grower.tester, joined([level.splits for level in levels])
    root, weights = tester.model.root, tester.model.survey.weights
    logliks = np.concatenate(
        [each.logliks + tester.model.loglik_shifts(each.groups) for each in levels]
    )
    where = [(level, i) for level in levels for i in range(len(level.groups))]
    trees, penalised = [], counted_parameters(root, tester.partykit) + 1
    for first in range(len(levels[0].groups)):
        nodes: list[Node] = []
        waiting: list[tuple[int, int | None, tuple]] = [(first, None, ())]
        while waiting:
            place, parent, path = waiting.pop()
            (level, i), number = where[place], len(nodes) + 1
            persons, split = level.groups[i], Split.at(branches, place, tester.covariates)
            results, pair, reasons = _findings(grower, level, i)
            nodes.append(
                Node(
                    id=number,
                    parent=parent,
                    depth=len(path) + 1,
                    n=len(persons),
                    loglik=float(logliks[place]),
                    path=path,
                    root=root,
                    place=place,
                    persons=persons if with_persons else NOBODY.rows,
                    design_effect=_design_effect(weights, persons),
                    theta=level.thetas[i],
                    results=results,
                    interaction=pair,
                    split=split,
                    stopped=None if split else "; ".join(reasons),
                    passed_over=tuple(reasons) if split else (),
                )
            )
            if split:
                waiting.append((branches.left[place] + 1, number, (*path, (split, False))))
                waiting.append((branches.left[place], number, (*path, (split, True))))
        trees.append(Tree(nodes, tester.min_size, penalised, how, tester.covariates, branches))
    return trees


def _findings(grower: Grower, level: Level, i: int) -> tuple[list[Result], Pair | None, list[str]]:
    """Return a node's tests, its interaction, and what stood in the way of a split."""
    tester, names = grower.tester, [each.name for each in grower.tester.covariates]
    if level.results is None or not level.tested[i]:
        small = level.groups.sizes[i] < 2 * tester.min_size
        return [], None, ["too small to test" if small else "at the maximum depth"]
    row = int(np.count_nonzero(level.tested[:i]))
    log_p, obstacles = level.results.log_p[row], level.obstacles[row].tolist()
    tests = (TESTS[each] for each in tester.rules.tests.tolist())
    results = list(map(Result, names, tests, level.results.statistic[row].tolist(), log_p.tolist()))
    pair = None
    if found := level.interactions.get(row):
        pair = Pair(names[found.covariate], names[found.partner], found.p_adjusted)
    reasons = [
        f"no split on {names[j]} "
        + (
            "could be fitted"
            if obstacles[j] == NO_FIT
            else f"leaves {tester.min_size} on each side"
        )
        for j in log_p.argsort(kind="stable").tolist()
        if obstacles[j]
    ]
    if level.splits.covariate[i] < 0 and not reasons:
        reasons = ["no covariate can be tested" if np.isnan(log_p).all() else "not significant"]
    return results, pair, reasons


def _design_effect(weights: Any, persons: Ints) -> float:
    return 1.0 if weights is None else float(np.average(weights[persons], weights=weights[persons]))
