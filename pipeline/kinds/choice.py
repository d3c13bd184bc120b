"""Choosing the number of classes by fit indices and likelihood-ratio tests, in a mixture study."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from operator import attrgetter
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field

from ...conditions.tables import Table
from ...errors import FitError
from ...kernels.arrays import Floats, Ints
from ...models.indices import INDICES
from ...models.mixture.search import MAX_STARTS
from ...models.selection.lrt import MAX_DRAWS, at_least_as_good, bootstrap_lrt, lmr_test
from ..kind import SELECTION, Variable

BY_CANDIDATE = ("n_classes",)
CHOICE = SELECTION | {
    "criterion": Variable("The index's value; lower is better", ("fit_index", "n_classes")),
    "loglik": Variable("Log-likelihood of the best admissible start", BY_CANDIDATE),
    "n_parameters": Variable("Free parameters", BY_CANDIDATE, "int32"),
    "converged": Variable("1 if the best start converged, else 0", BY_CANDIDATE, "int8", mean=True),
    "starts_at_best": Variable("Final starts that reached the best fit", BY_CANDIDATE, "int32"),
    "fitted_entropy": Variable("Entropy of the fit", BY_CANDIDATE, mean=True),
    "smallest_class": Variable("Share of the smallest class", BY_CANDIDATE, mean=True),
    "seconds": Variable("Processor time of the search", BY_CANDIDATE, "float32"),
    "p_value": Variable(
        "p of the test against the next smaller admissible candidate", ("test", "n_classes")
    ),
}
ATTRIBUTES = {  # where a fit keeps each of these variables
    "loglik": "loglik",
    "n_parameters": "n_parameters",
    "converged": "converged",
    "starts_at_best": "starts.n_at_best",
    "fitted_entropy": "entropy",
    "smallest_class": "smallest_class",
}
Fits = dict[int, Any]  # the admissible fits, by their number of classes


class MixtureAnalysis(Table):
    """The candidates, the search's effort, and the tests that choose beside the indices."""

    classes: Annotated[  # ascending, so that a tie goes to the smaller model
        list[Annotated[int, Field(ge=1)]],
        Field(min_length=1),
        AfterValidator(lambda classes: sorted(set(classes))),
    ]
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

    def options(self, *omitted: str) -> dict[str, Any]:
        """Return the keys that are the estimator's arguments. A worker has one core."""
        others = {"classes", "tests", "alpha", "draws", *omitted}
        return self.model_dump(exclude=others) | {"threads": 1}


def compare_candidates(
    fit: Callable[..., Any], analysis: MixtureAnalysis, rng: np.random.Generator
) -> tuple[dict[str, Any], Fits]:
    """Fit each candidate by `fit(n_classes, seed=...)`; return CHOICE's values and the fits."""
    classes = analysis.classes
    result: dict[str, Any] = {
        name: np.full(len(classes), CHOICE[name].fill, CHOICE[name].dtype)
        for name in (*ATTRIBUTES, "seconds")
    }
    values = np.full((len(INDICES), len(classes)), np.nan)
    fits: Fits = {}
    failures = []
    root = int(rng.integers(2**63))  # A candidate's starts do not depend on its rivals.
    for place, n_classes in enumerate(classes):
        began = time.thread_time()
        try:
            best = fit(n_classes, seed=[root, n_classes])
            if fits:
                best = at_least_as_good(fits[max(fits)], best, [root, n_classes, 1], 1)
        except FitError as error:
            failures.append(f"{n_classes} classes: {error}")
        else:
            fits[n_classes], indices = best, best.indices
            values[:, place] = [indices[name] for name in INDICES]
            for name, attribute in ATTRIBUTES.items():
                result[name][place] = attrgetter(attribute)(best)
        result["seconds"][place] = time.thread_time() - began
    result["p_value"] = _p_values(fits, analysis, int(rng.integers(2**63)))
    result["criterion"], result["selected"] = choose(values, result["p_value"], analysis)
    return result | {"failure": " ".join(failures)}, fits


def choose(values: Floats, p: Floats, analysis: MixtureAnalysis) -> tuple[Floats, Ints]:
    """Return each fit index's criterion and choice, from the values of INDICES and the tests' p.

    A candidate whose values are NaN is out. A test alone adds classes until it is not
    significant. BIC+LMR is the lowest BIC among the smallest and the significant candidates.
    """
    bic, classes = values[INDICES.index("BIC")], np.array(analysis.classes)
    present = ~np.isnan(bic)
    rows, selected = list(values), list(_lowest(values, analysis.classes))
    for name in analysis.fit_index[len(INDICES) :]:
        own = p[analysis.test_names.index(name.removeprefix("BIC+"))]
        passed = present & ((own <= analysis.alpha) | (np.cumsum(present) == 1))
        if name.startswith("BIC+"):
            rows.append(np.where(passed, bic, np.nan))
            selected.append(_lowest(rows[-1], analysis.classes))
        else:
            rows.append(own)
            selected.append(classes[present][passed[present].cumprod() > 0].max(initial=-1))
    return np.array(rows), np.array(selected)


def _lowest(criterion: Floats, classes: Sequence[int]) -> Any:
    """Return the candidate with the lowest value along the last axis, or -1 where all are NaN."""
    absent = np.isnan(criterion)
    best = np.where(absent, np.inf, criterion).argmin(axis=-1)
    return np.where(absent.all(axis=-1), -1, np.asarray(classes)[best])


def _p_values(fits: Fits, analysis: MixtureAnalysis, root: int) -> Floats:
    p = np.full((len(analysis.test_names), len(analysis.classes)), np.nan)
    for smaller, larger in pairwise(fits.values()):
        place = analysis.classes.index(larger.n_classes)
        for row, test in enumerate(analysis.test_names):
            with suppress(FitError):  # A test that does not exist is not significant.
                p[row, place] = _p_value(test, smaller, larger, analysis, root)
    return p


def _p_value(test: str, smaller: Any, larger: Any, analysis: MixtureAnalysis, root: int) -> float:
    if test == "BLRT":
        seed = [root, larger.n_classes]
        return bootstrap_lrt(
            smaller, larger, analysis.draws, seed, early_stop=True, alpha=analysis.alpha, threads=1
        ).p
    result = lmr_test(smaller, larger)
    return result.p_lmr if test == "LMR" else result.p_vlmr
