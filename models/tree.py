"""Growth-curve trees by model-based recursive partitioning (Zeileis, Hothorn and Hornik 2008)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.growth import Work, workspace
from ..kernels.jit import Floats, Ints
from ..kernels.partition import ROW, SHIFT, divide_keys, run_ends, sort_keys
from .align import align, cluster_codes
from .covariates import Covariate, Split, code
from .curve import MAX_MOMENTS, Sample, prepare
from .errors import FitError, check_choice, check_count
from .growth import GrowthFit
from .indices import INDICES
from .instability import Whitened, lm_test, maximum_test, whiten
from .panel import as_panel
from .splitting import SplitSearch
from .tree_fit import Node, Result, Tree, adjust

ORDINAL_TESTS = {"maxlm": "maxLMo", "wdm": "WDMo", "lm": "LM"}
CONVENTIONS = ("default", "partykit")
TRIM = 0.1  # the share of rows at each end of a numeric covariate where supLM does not look
RARE = 40  # rows; a sum of fewer scores has too heavy a tail for the tests' limiting laws


class Subgroup(NamedTuple):
    """The rows of a node that has been fitted but not yet tested."""

    sample: Sample
    persons: Ints  # positions in the root's sample
    keys: list[Ints]  # for each covariate, as in kernels/partition.py
    theta: Floats
    loglik: float


@dataclass(frozen=True, eq=False)
class Grower:
    """What is the same in every node of a tree."""

    root: GrowthFit
    covariates: list[Covariate]
    ordinal_test: str
    min_size: int
    alpha: float
    max_depth: float
    focus: list[int] | None  # positions among the parameters
    partykit: bool
    work: Work

    @cached_property
    def memory(self) -> Floats:
        """Room for a node's scores, raw and whitened: fresh pages took a third of a tree's time."""
        return np.empty((2, self.root.n * self.root.n_parameters))

    def grow(self) -> list[Node]:
        root, nodes = self.root, list[Node]()
        everyone, row_of = np.arange(root.n), np.empty(root.n, dtype=np.int64)
        row_of[root.sample.rows] = everyone
        keys = [sort_keys(each.codes, len(each.levels), row_of) for each in self.covariates]
        group = Subgroup(root.sample, everyone, keys, root.theta, root.loglik)
        waiting: list[tuple[Subgroup, int | None, tuple]] = [(group, None, ())]
        while waiting:
            group, parent, path = waiting.pop()
            number, depth = len(nodes) + 1, len(path) + 1
            results, split, children, reasons = self._visit(group, depth)
            stopped, passed_over = (None, tuple(reasons)) if split else ("; ".join(reasons), ())
            place = number, parent, depth, group.loglik, path, root, group.persons, group.theta
            nodes.append(Node(*place, results, split, stopped, passed_over))
            if split:
                waiting.append((children[1], number, (*path, (split, False))))
                waiting.append((children[0], number, (*path, (split, True))))
        return nodes

    def _visit(
        self, group: Subgroup, depth: int
    ) -> tuple[list[Result], Split | None, list[Subgroup], list[str]]:
        """Test a node and split it if possible; the last result says what stood in the way."""
        if len(group.sample) < 2 * self.min_size:
            return [], None, [], ["too small to test"]
        if depth >= self.max_depth:
            return [], None, [], ["at the maximum depth"]
        results, scores = self._test_all(group)
        ranked = sorted((r.log_p, j) for j, r in enumerate(results) if not math.isnan(r.log_p))
        reasons, failed = list[str](), False
        for log_p, j in ranked[:1] if self.partykit else ranked:
            if adjust(math.exp(log_p), len(ranked)) > self.alpha:
                break
            covariate = self.covariates[j]
            search = SplitSearch(group.sample, group.theta, group.keys[j], self.min_size, self.work)
            if covariate.kind == "unordered":
                split = search.unordered(covariate, scores.u)
            else:
                split = search.ordered(covariate)
            if split and (children := self._divide(group, split, group.keys[j], search.thetas)):
                return results, split, children, reasons
            failed |= search.tried > 0
            why = "could be fitted" if search.tried else f"leaves {self.min_size} on each side"
            reasons.append(f"no split on {covariate.name} {why}")
        if failed and depth == 1:
            raise FitError(
                f"The parameters are unstable, but {'; '.join(reasons)}. A subgroup may lack a "
                "wave or have constant outcomes. Try a lower degree or residuals='equal'."
            )
        idle = "not significant" if ranked else "no covariate can be tested"
        return results, None, [], reasons or [idle]

    def _test_all(self, group: Subgroup) -> tuple[list[Result], Whitened]:
        sample, curve = group.sample, self.root.curve
        scores = sample.scores(group.theta, self.work, self.memory[0])
        reported = curve.inverse_jacobian if self.ordinal_test == "wdm" else None
        if self.focus is not None:
            # A person's influence on the chosen estimates does not move when only others change.
            chosen, triangle = np.linalg.qr(curve.jacobian[self.focus].T)
            information = sample.information(group.theta, observed=False)
            scores = np.linalg.solve(information, chosen).T @ scores
            reported = None if reported is None else triangle
        cluster = None if self.root.cluster is None else self.root.cluster[sample.rows]
        everyone, results = whiten(scores, cluster, reported, memory=self.memory[1]), []
        for covariate, keys in zip(self.covariates, group.keys, strict=True):
            name = {"numeric": "supLM", "unordered": "LM"}.get(covariate.kind)
            name = name or ORDINAL_TESTS[self.ordinal_test]
            outcome = 0.0, np.nan
            if len(keys) >= 2 * self.min_size and keys[0] >> SHIFT != keys[-1] >> SHIFT:
                complete = len(keys) == len(sample)
                own = everyone if complete else whiten(scores, cluster, reported, keys=keys)
                outcome = self._test(name, own, keys) if own.df else outcome
            results.append(Result(covariate.name, name, *outcome))
        return results, everyone

    def _test(self, name: str, scores: Whitened, keys: Ints) -> tuple[float, float]:
        n, rare = len(keys), 1 if self.partykit else RARE
        if name == "LM":
            return lm_test(scores, keys, run_ends(keys, 1), rare)
        trimmed = max(math.ceil(TRIM * n), self.min_size)
        if name != "supLM":
            ends = run_ends(keys, min(rare, self.min_size))
        elif self.partykit:
            ends = np.append(np.arange(trimmed, n - trimmed + 1), n)
        elif len(ends := run_ends(keys, trimmed)) == 1:  # such as a rare 0/1 flag
            ends = run_ends(keys, self.min_size)
        return maximum_test(scores, keys, ends, name != "WDMo") if len(ends) > 1 else (0.0, np.nan)

    def _divide(
        self, group: Subgroup, split: Split, keys: Ints, starts: list[Floats]
    ) -> list[Subgroup]:
        """Return the fitted children, which take over the keys, or nothing if a fit fails."""
        goes_left = np.full(len(group.sample), split.left_is_larger)
        goes_left[keys & ROW] = split.sends_left(keys >> SHIFT)
        sides = goes_left.nonzero()[0], (~goes_left).nonzero()[0]
        samples = [group.sample.take(rows) for rows in sides]
        try:
            fits = [each.fit(self.work, start) for each, start in zip(samples, starts, strict=True)]
        except FitError:
            return []
        new_row, spare = np.empty((2, len(goes_left)), dtype=np.int64)
        new_row[sides[0]], new_row[sides[1]] = np.arange(len(sides[0])), ~np.arange(len(sides[1]))
        cuts = [(each, divide_keys(each, new_row, spare)) for each in group.keys]
        divided = [each[:cut] for each, cut in cuts], [each[cut:] for each, cut in cuts]
        return [
            Subgroup(sample, group.persons[rows], own, *fit)
            for sample, rows, own, fit in zip(samples, sides, divided, fits, strict=True)
        ]


def fit_tree(
    y: Any,
    covariates: Any,
    times: ArrayLike | None = None,
    degree: int = 1,
    residuals: Literal["wave", "equal"] = "wave",
    *,
    ordinal_test: Literal["maxlm", "wdm", "lm"] = "maxlm",
    min_size: int | None = None,
    prune: str | None = None,
    alpha: float = 0.05,
    max_depth: int | None = None,
    convention: Literal["default", "partykit"] = "default",
    focus: str | Sequence[str] | None = None,
    cluster: Any = None,
) -> Tree:
    """Find the subgroups, defined by covariates, whose growth curves differ.

    y, times, degree, residuals: as in `fit_growth`.
    covariates: a DataFrame with one row a person. Columns are numeric, ordered (an ordered
        Categorical) or unordered (any other Categorical, text or truth values).
    ordinal_test: the test for ordered covariates.
    min_size: the fewest persons in a leaf; by default ten values for each parameter.
    prune: "AIC", "BIC", "aBIC", "AIC3" or "CAIC", to prune the grown tree by that index.
    alpha: the level of each node's test, over all covariates together.
    max_depth: the depth at which nodes are leaves; the root's is 1.
    convention: "partykit" reproduces that R package, faults included (see docs/trees.md).
    focus: test only these parameters, such as "mean(slope)"; "mean", "var", "cov" and
        "residual" stand for all of their kind.
    cluster: a label for each person, such as the school, that tests and errors allow for.
    """
    check_choice("ordinal_test", ordinal_test, ORDINAL_TESTS)
    check_choice("prune", prune, (None, *INDICES))
    check_choice("convention", convention, CONVENTIONS)
    for name, count in (("min_size", min_size), ("max_depth", max_depth)):
        if count is not None:
            check_count(name, count)
    if not (isinstance(alpha, Real) and 0 < alpha <= 1):
        raise ValueError(f"alpha is {alpha!r}, but it must be above 0 and at most 1.")
    panel = as_panel(y, "wave")
    coded = [code(*column) for column in align(covariates, panel, "covariates").items()]
    clusters = cluster_codes(cluster, panel)
    sample = prepare(panel, times, degree, residuals)
    _check_covariates(coded, sample)
    curve, partykit = sample.curve, convention == "partykit"
    chosen = None if focus is None else focus_positions(focus, curve.names)

    # partykit is handed a shared residual variance once for each wave.
    counted = curve.model.slots.size if partykit else curve.n_parameters
    size = min_size or max(math.ceil(10 * counted / len(curve.times)), 0 if partykit else counted)
    work = workspace(curve.model)
    root = GrowthFit(panel, sample, *sample.fit(work), clusters)
    depth = max_depth or math.inf
    grower = Grower(root, coded, ordinal_test, int(size), alpha, depth, chosen, partykit, work)
    tree = Tree(grower.grow(), int(size), counted + 1)
    return tree if prune is None else tree.prune(prune)


def _check_covariates(covariates: list[Covariate], sample: Sample) -> None:
    if not covariates:
        raise ValueError("covariates has no columns, so there is nothing to split on.")
    for each in covariates:
        if each.kind == "unordered" and len(each.levels) * sample.moments.size > MAX_MOMENTS:
            raise ValueError(
                f"Covariate {each.name!r} has {len(each.levels):,} categories; with so many waves "
                f"and patterns of missing values the limit is {MAX_MOMENTS // sample.moments.size}."
            )


def focus_positions(focus: str | Sequence[str], names: list[str]) -> list[int]:
    wanted = [focus] if isinstance(focus, str) else list(focus) or [""]
    kinds = [name.partition("(")[0] for name in names]
    for each in wanted:
        check_choice("focus", each, dict.fromkeys(kinds + names))
    return [j for j, name in enumerate(names) if name in wanted or kinds[j] in wanted]
