"""Choosing the number of classes by likelihood-ratio tests, for every mixture study."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from pydantic import Field

from ..conditions.tables import Table
from ..kernels.jit import Floats, Ints
from ..models.errors import FitError
from ..models.indices import INDICES
from ..models.lrt import MAX_DRAWS, at_least_as_good, bootstrap_lrt, lmr_test
from ..models.search import MAX_STARTS
from .choice import CHOICE, Candidates, compare_candidates, lowest
from .kind import Variable


class MixtureAnalysis(Table):
    """The candidates, the search's effort, and the tests that choose beside the indices."""

    classes: Candidates
    starts: int = Field(default=400, ge=1, le=MAX_STARTS)
    finals: int = Field(default=100, ge=1)
    tests: list[Literal["LMR", "VLMR", "BLRT", "BIC+LMR"]] = Field(default=[])
    alpha: float = Field(default=0.05, gt=0, lt=1)
    draws: int = Field(default=99, ge=1, le=MAX_DRAWS)

    @property
    def fit_index(self) -> list[str]:
        return [*INDICES, *dict.fromkeys(self.tests)]

    @property
    def test_names(self) -> list[str]:
        return list(dict.fromkeys(test.removeprefix("BIC+") for test in self.tests))

    @property
    def labels(self) -> dict[str, Any]:
        return {"fit_index": self.fit_index, "n_classes": self.classes, "test": self.test_names}


TESTED = CHOICE | {
    "p_value": Variable(
        "p of the test against the next smaller admissible candidate", ("test", "n_classes")
    ),
}


def compare_and_test(
    fit: Callable[[int, list[int]], Any], analysis: MixtureAnalysis, rng: np.random.Generator
) -> tuple[dict[str, Any], dict[int, Any]]:
    """Return the variables of TESTED, and the admissible fits by their number of classes."""
    found: list[Any] = []

    def fit_above_the_last(n_classes: int, seed: list[int]) -> Any:
        best = fit(n_classes, seed)
        found.append(at_least_as_good(found[-1], best, [*seed, 1], 1) if found else best)
        return found[-1]

    result, fits = compare_candidates(fit_above_the_last, analysis.classes, rng)
    root = int(rng.integers(2**63))
    p = np.full((len(analysis.test_names), len(analysis.classes)), np.nan)
    for smaller, larger in pairwise(found):
        place = analysis.classes.index(larger.n_classes)
        for row, test in enumerate(analysis.test_names):
            with suppress(FitError):  # A test that does not exist is not significant.
                p[row, place] = _p_value(test, smaller, larger, analysis, root)
    criterion, selected = choose(result["criterion"], p, analysis)
    return result | {"criterion": criterion, "selected": selected, "p_value": p}, fits


def choose(values: Floats, p: Floats, analysis: MixtureAnalysis) -> tuple[Floats, Ints]:
    """Return each fit index's criterion and choice, from the values of INDICES and the tests' p.

    A candidate whose values are NaN is out. A test alone adds classes until it is not
    significant. BIC+LMR is the lowest BIC among the smallest and the significant candidates.
    """
    bic, classes = values[INDICES.index("BIC")], np.array(analysis.classes)
    present = ~np.isnan(bic)
    rows, selected = list(values), list(lowest(values, analysis.classes))
    for name in analysis.fit_index[len(INDICES) :]:
        own = p[analysis.test_names.index(name.removeprefix("BIC+"))]
        passed = present & ((own <= analysis.alpha) | (np.cumsum(present) == 1))
        if name.startswith("BIC+"):
            rows.append(np.where(passed, bic, np.nan))
            selected.append(lowest(rows[-1], analysis.classes))
        else:
            rows.append(own)
            selected.append(classes[present][passed[present].cumprod() > 0].max(initial=-1))
    return np.array(rows), np.array(selected)


def _p_value(test: str, smaller: Any, larger: Any, analysis: MixtureAnalysis, root: int) -> float:
    if test == "BLRT":
        seed = [root, larger.n_classes]
        return bootstrap_lrt(
            smaller, larger, analysis.draws, seed, early_stop=True, alpha=analysis.alpha, threads=1
        ).p
    result = lmr_test(smaller, larger)
    return result.p_lmr if test == "LMR" else result.p_vlmr
