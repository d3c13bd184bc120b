"""Score-based tests of whether the parameters of nodes change along covariates."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.trees.branches import Codes
from ...kernels.trees.instability import (
    LM,
    MAX_LM,
    SUP_LM,
    WDM,
    Results,
    Rules,
    run_tests,
    workspace,
)
from ...kernels.trees.tails import COARSE, FINE
from ..long_work import check
from .covariates import Covariates
from .groups import Groups, bounds_of
from .node_model import NodeModel
from .whitening import Whitened, whiten

ORDINAL_TESTS = {"maxlm": MAX_LM, "wdm": WDM, "lm": LM}
RARE = 40  # persons; see `Rules`
SLICES = 10  # of an ordered covariate, within each of which persons count as alike


class Scored(NamedTuple):
    """Nodes at their estimates."""

    groups: Groups
    thetas: Floats  # (node, parameter)
    scores: Floats  # (parameter, row)
    focus: Floats | None  # (node, parameter, chosen): from scores to influences on chosen estimates
    signs: Floats | None = None  # (row,): multiply the scores, to test an interaction

    def part(self, nodes: Ints, places: Ints, sizes: Ints) -> "Scored":
        """Keep some nodes, and of their rows the `sizes` at these places."""
        return Scored(
            Groups(self.groups.rows[places], bounds_of(sizes)),
            self.thetas[nodes],
            self.scores.take(places, 1),
            None if self.focus is None else self.focus[nodes],
            None if self.signs is None else self.signs[places],
        )


@dataclass(frozen=True, eq=False)
class Tester:
    model: NodeModel
    covariates: Covariates
    ordinal_test: str
    min_size: int
    focus: list[int] | None  # positions among the reported parameters
    partykit: bool = False
    ranking: bool = False  # whether p-values need only put the covariates in order

    def score(self, groups: Groups, thetas: Floats) -> Scored:
        scores, focus = self.model.scores(groups, thetas), None
        if self.focus is not None:
            # A person's influence on the chosen estimates does not move when only others change.
            information = self.model.information(groups, thetas)
            focus = np.linalg.pinv(information, hermitian=True) @ self._chosen[0]
        return Scored(groups, thetas, scores, focus)

    def test(self, scored: Scored, wanted: Bools) -> tuple[Results, Whitened]:
        """Test the wanted (node, covariate); also return the nodes' whitened scores."""
        groups, codes = scored.groups, self.covariates.codes
        if self.partykit:  # Its codes tell tied persons apart.
            values, starts = codes[:, groups.rows], groups.bounds[:-1]
            highest = np.maximum.reduceat(values, starts, axis=1)
            lowest = np.minimum.reduceat(values.view(np.uint32), starts, axis=1)
            wanted = wanted & (highest > lowest).T
        evened = self.model.unlike_persons and not self.ranking
        together = self.covariates.complete & (not evened)
        everyone = self._whiten(scored, centre=scored.signs is not None)
        results = self._run(everyone, wanted & together)
        for j in np.flatnonzero(wanted.any(axis=0) & ~together).tolist():
            has = codes[j, groups.rows] >= 0
            sizes = groups.sums(has)
            chosen = wanted[:, j] & (sizes >= 2 * self.min_size)
            if not len(nodes := np.flatnonzero(chosen)):
                continue
            own = scored.part(nodes, np.flatnonzero(has & chosen[groups.owner]), sizes[nodes])
            if evened:
                self._even_out(own, j)
            only = np.zeros_like(wanted[nodes])
            only[:, j] = True
            for table, part in zip(results, self._run(self._whiten(own, True), only), strict=True):
                table[nodes, j] = part[:, j]
        return results, everyone

    def _whiten(self, scored: Scored, centre: bool) -> Whitened:
        scores = scored.scores if scored.signs is None else scored.signs * scored.scores
        reported = self._chosen[1] if self.ordinal_test == "wdm" else None
        options = {"focus": scored.focus, "reported": reported}
        return whiten(scores, scored.groups, self.model.survey, centre=centre, **options)

    def _run(self, scores: Whitened, wanted: Bools) -> Results:
        groups, shape = scores.groups, wanted.shape
        out = Results(np.zeros(shape), np.full(shape, np.nan), np.full(shape, -1))
        if wanted.any():
            room = workspace(self.rules, scores.design, len(scores.u), int(groups.sizes.max()))
            given = scores.u, scores.df, scores.excess, scores.design
            run_tests(*given, groups.rows, groups.bounds, self.rules, wanted, room, out)
            check()
        return out

    def _even_out(self, scored: Scored, covariate: int) -> None:
        """Rescale the scores so that they carry like information all along a covariate.

        The tests' laws assume so. With times or covariates of their own, persons differ in what
        they tell about each parameter, and a cohort, say, would be split on far too often.
        """
        for node in range(len(scored.groups)):
            persons, scores = scored.groups[node], scored.scores[:, scored.groups.span(node)]
            values = self.covariates.codes[covariate, persons]
            if self.covariates[covariate].kind != "unordered":
                values = np.sort(values).searchsorted(values) * SLICES // len(values)
            order = values.argsort(kind="stable")
            slices = Groups(persons[order], bounds_of(np.unique(values, return_counts=True)[1]))
            thetas = scored.thetas[node, None].repeat(len(slices), axis=0)
            information = self.model.information(slices, thetas)
            mass = self.model.masses(slices)[:, None, None]
            spectrum, axes = np.linalg.eigh(information.sum(axis=0) / mass.sum())
            root = np.sqrt(spectrum.clip(1e-12 * spectrum[-1]))
            relative = (axes / root).T @ information @ (axes / root) / mass
            # A slice of a few persons is drawn towards the rest, as if by two more.
            sizes = slices.sizes[:, None]
            spread, turns = np.linalg.eigh(relative)
            factors = ((sizes * spread + 2) / (sizes + 2)) ** -0.5
            maps = axes * root @ (turns * factors[:, None]) @ turns.swapaxes(1, 2) @ (axes / root).T
            for each, matrix in enumerate(maps):
                places = order[slices.span(each)]
                scores[:, places] = matrix @ scores[:, places]

    @cached_property
    def rules(self) -> Rules:
        covariates = self.covariates
        by_kind = {"numeric": SUP_LM, "unordered": LM, "ordered": ORDINAL_TESTS[self.ordinal_test]}
        tests = np.array([by_kind[each.kind] for each in covariates])
        codes, n_levels = covariates.codes, covariates.n_levels
        if self.partykit:
            codes, n_levels = self._untied(tests == SUP_LM)
        rare, detail = 1 if self.partykit else RARE, COARSE if self.ranking else FINE
        return Rules(codes, n_levels, tests, self.min_size, rare, detail)

    def _untied(self, chosen: Bools) -> tuple[Codes, Ints]:
        """Tell tied persons apart by their order in the data."""
        codes, in_data = self.covariates.codes.copy(), self.model.root.sample.rows.argsort()
        for j in np.flatnonzero(chosen):
            ranked = in_data[self.covariates[j].order()]
            codes[j, ranked] = np.arange(len(ranked))
        return codes, np.where(chosen, len(in_data), self.covariates.n_levels)

    @cached_property
    def _chosen(self) -> tuple[Floats, Floats]:
        return self.model.basis(self.focus)
