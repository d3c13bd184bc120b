"""Growth-curve trees by model-based recursive partitioning (Zeileis, Hothorn and Hornik 2008)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...cautions import warn
from ...errors import FitError, InputError, LimitError, check_choice
from ...kernels.arrays import Floats, Ints
from ...kernels.growth.core import workspace
from ...panels.panel import as_panel
from ...panels.persons import align
from ...panels.sampling import sampled
from ..growth.fit import GrowthFit
from ..growth.prepare import prepare
from ..growth.sample import MAX_MOMENTS, Sample
from ..indices import INDICES
from ..options import TreeOptions, takes
from .covariates import Covariate, Split, code
from .fit import Node, Result, Tree, adjust
from .orders import Orders
from .splitting import SplitSearch
from .tester import Tester


class Subgroup(NamedTuple):
    """The rows of a node that has been fitted but not yet tested."""

    sample: Sample
    persons: Ints  # positions in the root's sample
    orders: Orders
    theta: Floats
    loglik: float


@dataclass(frozen=True, eq=False)
class Grower:
    """Splits nodes, from the root down, for as long as a test is significant."""

    tester: Tester
    alpha: float
    max_depth: float

    def grow(self) -> list[Node]:
        root, nodes = self.tester.root, list[Node]()
        orders = self.tester.root_orders()
        group = Subgroup(root.sample, np.arange(root.n), orders, root.theta, root.loglik)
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
        tester, least = self.tester, self.tester.min_size
        if len(group.sample) < 2 * least:
            return [], None, [], ["too small to test"]
        if depth >= self.max_depth:
            return [], None, [], ["at the maximum depth"]
        results, scores = tester.test(group.sample, group.theta, group.orders)
        ranked = sorted((r.log_p, j) for j, r in enumerate(results) if not math.isnan(r.log_p))
        reasons, failed = list[str](), False
        for log_p, j in ranked[:1] if tester.partykit else ranked:
            if adjust(math.exp(log_p), len(ranked)) > self.alpha:
                break
            covariate = tester.covariates[j]
            keys = group.orders.keys(covariate)
            search = SplitSearch(group.sample, group.theta, keys, least, tester.work)
            if covariate.kind == "unordered":
                split = search.unordered(covariate, scores)
            else:
                split = search.ordered(covariate)
            if split and (children := self._divide(group, split, search.thetas)):
                return results, split, children, reasons
            failed |= search.tried > 0
            why = "could be fitted" if search.tried else f"leaves {least} on each side"
            reasons.append(f"no split on {covariate.name} {why}")
        if failed and depth == 1:
            raise FitError(
                f"The parameters are unstable, but {'; '.join(reasons)}. A subgroup may lack a "
                "wave or have constant outcomes.",
                "Try a lower $degree or $residuals.",
                degree=...,
                residuals="equal",
            )
        idle = "not significant" if ranked else "no covariate can be tested"
        return results, None, [], reasons or [idle]

    def _divide(self, group: Subgroup, split: Split, starts: list[Floats]) -> list[Subgroup]:
        """Return the fitted children, which take over the keys, or nothing if a fit fails."""
        goes_left = split.sends_left(split.covariate.codes.take(group.sample.rows))
        sides = goes_left.nonzero()[0], (~goes_left).nonzero()[0]
        samples = [group.sample.take(rows) for rows in sides]
        try:
            fits = [samples[side].fit(self.tester.work, starts[side]) for side in (0, 1)]
        except FitError:
            return []
        divided = group.orders.divide(goes_left, [sample.rows for sample in samples])
        return [
            Subgroup(sample, group.persons.take(rows), own, *fit)
            for sample, rows, own, fit in zip(samples, sides, divided, fits, strict=True)
        ]


@takes(TreeOptions)
def fit_tree(
    y: Any,
    covariates: Any,
    times: ArrayLike | None = None,
    degree: int = TreeOptions.degree,
    residuals: Any = TreeOptions.residuals,
    *,
    cluster: Any = None,
    **options: Any,
) -> Tree:
    """Find the subgroups, defined by covariates, whose growth curves differ.

    Args:
        y, times: As in `fit_growth`.
        covariates: The names of columns that were read with `y`, or a table indexed by id.
            Columns are numeric, ordered (an ordered Categorical) or unordered (any other
            Categorical, text or truth values).
        cluster: A label for each person, such as the school, that tests and errors allow for.
    """
    how = TreeOptions(degree=degree, residuals=residuals, **options)
    check_choice("prune", how.prune, (None, *INDICES))
    panel = sampled(as_panel(y, "wave"), cluster=cluster)
    coded = [code(*column) for column in align(covariates, panel, "covariates").items()]
    sample = prepare(panel, times, how)
    if sample.own or sample.curve.basis.latent:
        raise InputError("A tree takes no personal times, latent basis or covariates in the curve.")
    _check_covariates(coded, sample)
    curve, partykit = sample.curve, how.convention == "partykit"
    chosen = None if how.focus is None else focus_positions(how.focus, curve.names)

    # partykit is handed a shared residual variance once for each wave.
    counted = curve.model.slots.size if partykit else curve.n_parameters
    usual = max(math.ceil(10 * counted / len(curve.times)), 0 if partykit else counted)
    size = int(how.min_size or usual)
    work = workspace(curve.model)
    root = GrowthFit(sample, *sample.fit(work))
    tester = Tester(root, coded, how.ordinal_test, size, chosen, partykit, work)
    tree = Tree(Grower(tester, how.alpha, how.max_depth or math.inf).grow(), size, counted + 1)
    warn(tree.flags)
    return tree if how.prune is None else tree.prune(how.prune)


def _check_covariates(covariates: list[Covariate], sample: Sample) -> None:
    if not covariates:
        raise InputError("covariates has no columns, so there is nothing to split on.")
    for each in covariates:
        if each.kind == "unordered" and len(each.levels) * sample.moments.size > MAX_MOMENTS:
            raise LimitError(
                f"Covariate {each.name!r} has {len(each.levels):,} categories; with so many waves "
                f"and patterns of missing values the limit is {MAX_MOMENTS // sample.moments.size}."
            )


def focus_positions(focus: str | Sequence[str], names: list[str]) -> list[int]:
    wanted = [focus] if isinstance(focus, str | bool) else list(focus) or [""]
    kinds = [name.partition("(")[0] for name in names]
    for each in wanted:
        check_choice("focus", each, dict.fromkeys(kinds + names))
    return [j for j, name in enumerate(names) if name in wanted or kinds[j] in wanted]
