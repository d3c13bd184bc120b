"""Test every covariate of a tree in one node: which test it gets, and at which cuts."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...kernels.arrays import Floats, Ints
from ...kernels.growth.core import Work
from ...kernels.simd.components import WIDTH
from ...kernels.trees.partition import SHIFT, run_ends
from ..growth.fit import GrowthFit
from ..growth.sample import Sample, score_width
from .covariates import Covariate
from .fit import Result
from .instability import Whitened, lm_test, maximum_test, whiten
from .orders import Orders, Runs, inner_cuts, root_orders

ORDINAL_TESTS = {"maxlm": "maxLMo", "wdm": "WDMo", "lm": "LM"}
TRIM = 0.1  # the share of rows at each end of a numeric covariate where supLM does not look
RARE = 40  # rows; a sum of fewer scores has too heavy a tail for the tests' limiting laws
UNTESTED = 0.0, math.nan

# Untouched room is free, and once glibc has been handed back a block this large it keeps a tree's
# memory for the next one. Fresh pages otherwise take a third of the time.
LEAST_ROOM = 2**21


@dataclass(frozen=True, eq=False)
class Tester:
    root: GrowthFit
    covariates: list[Covariate]
    ordinal_test: str
    min_size: int
    focus: list[int] | None  # positions among the parameters
    partykit: bool
    work: Work

    def root_orders(self) -> Orders:
        """Order the root's rows, with keys wherever a test looks within runs of equal values."""
        clustered = self.root.cluster is not None
        by_row = [each for each in self.covariates if clustered or self._within_ties(each)]
        return root_orders(self.covariates, self.root.sample.rows, by_row)

    def test(self, sample: Sample, theta: Floats, orders: Orders) -> tuple[list[Result], Whitened]:
        """Return each covariate's result, and the node's whitened scores."""
        scores, reported = self._scores(sample, theta)
        cluster = None if self.root.cluster is None else self.root.cluster[sample.rows]
        everyone = whiten(scores, cluster, reported, memory=self._memory[1])
        tallied, results = orders.tally(everyone.u), []
        for covariate in self.covariates:
            name = self._names[covariate.kind]
            runs, smallest = tallied.get(covariate, (None, 0))
            if runs and (name != "LM" or smallest >= self._rare):
                outcome = self._outcome(name, everyone, runs)
            elif len(keys := orders.keys(covariate)) < 2 * self.min_size or _constant(keys):
                outcome = UNTESTED
            else:
                complete = len(keys) == len(sample)
                own = everyone if complete else whiten(scores, cluster, reported, keys=keys)
                ends = (
                    self._every_row[: len(keys)] if self._within_ties(covariate) else run_ends(keys)
                )
                outcome = self._outcome(name, own, Runs(own.u, keys, ends, ends))
            results.append(Result(covariate.name, name, *outcome))
        return results, everyone

    def _scores(self, sample: Sample, theta: Floats) -> tuple[Floats, Floats | None]:
        """Return the scores to test and, if the test asks for it, their reported parameters."""
        curve, scores = sample.curve, sample.scores(theta, self.work, self._memory[0])
        wdm = self.ordinal_test == "wdm"
        if self.focus is None:
            return scores, curve.inverse_jacobian if wdm else None
        # A person's influence on the chosen estimates does not move when only others change.
        chosen, triangle = np.linalg.qr(curve.jacobian[self.focus].T)
        information = sample.information(theta, observed=False)
        return np.linalg.solve(information, chosen).T @ scores, triangle if wdm else None

    def _outcome(self, name: str, scores: Whitened, runs: Runs) -> tuple[float, float]:
        if len(runs.ends) == 1 or not scores.df:
            return UNTESTED
        if name == "LM":
            return lm_test(scores, runs, self._rare)
        if name != "supLM":
            cuts = inner_cuts(runs.counts, min(self._rare, self.min_size))
        else:
            trimmed = max(math.ceil(TRIM * int(runs.counts[-1])), self.min_size)
            # A rare 0/1 flag, for one, has no cut in the middle.
            cuts = inner_cuts(runs.counts, trimmed) or inner_cuts(runs.counts, self.min_size)
        return maximum_test(scores, runs, cuts, name != "WDMo") if cuts else UNTESTED

    def _within_ties(self, covariate: Covariate) -> bool:
        return self.partykit and covariate.kind == "numeric"

    @cached_property
    def _names(self) -> dict[str, str]:
        return {"numeric": "supLM", "unordered": "LM", "ordered": ORDINAL_TESTS[self.ordinal_test]}

    @cached_property
    def _rare(self) -> int:
        return 1 if self.partykit else RARE

    @cached_property
    def _every_row(self) -> Ints:
        return np.arange(1, self.root.n + 1)

    @cached_property
    def _memory(self) -> tuple[Floats, Floats]:
        """Room for any node's scores, raw and whitened, that starts on a cache line."""
        size, rows = self.root.n_parameters, score_width(self.root.n)
        room = np.empty(max(rows * (2 * size + -size % WIDTH) + 8, LEAST_ROOM))
        room = room[-room.ctypes.data % 64 // 8 :]
        return room[: rows * size], room[rows * size :]


def _constant(keys: Ints) -> bool:
    return keys[0] >> SHIFT == keys[-1] >> SHIFT
