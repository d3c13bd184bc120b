"""A mixture study's candidates, and what each fit index and test chooses among them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ...conditions.options import keywords, table_of
from ...kernels.arrays import Floats, Ints
from ...models.indices import INDICES
from ...models.mixture.fit import MixtureFit
from ...models.options import Effort
from ...models.selection.candidates import P_VALUES, Candidates, Fit, check_draws
from ...models.selection.suggestion import suggest
from ..kind import SELECTION, Variable

RULES = (*INDICES, "suggested")  # Each has a criterion that is lowest at its favourite.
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
    "test_size": Variable(
        "1 if the test rejects the true number of classes for one more",
        ("test",),
        "int8",
        mean=True,
    ),
    "test_power": Variable(
        "1 if the test rejects one class too few for the true number", ("test",), "int8", mean=True
    ),
}
READERS: dict[str, Callable[[MixtureFit[Any]], float]] = {
    "loglik": lambda fit: fit.loglik,
    "n_parameters": lambda fit: fit.n_parameters,
    "converged": lambda fit: fit.converged,
    "starts_at_best": lambda fit: fit.starts.n_at_best,
    "fitted_entropy": lambda fit: fit.entropy,
    "smallest_class": lambda fit: fit.smallest_class,
}
# `compare`'s names for the tests serve too.
Test = Annotated[
    Literal["LMR", "VLMR", "BLRT", "BIC+LMR"],
    BeforeValidator(lambda name: str(name).upper().replace("BOOTSTRAP", "BLRT")),
]


class MixtureAnalysis(table_of(Effort)):  # type: ignore[misc]
    """The candidates, the search's effort, and the tests that choose beside the indices."""

    classes: Annotated[  # ascending, so that a tie goes to the smaller model
        list[Annotated[int, Field(ge=1)]],
        Field(min_length=1),
        AfterValidator(lambda classes: sorted(set(classes))),
    ]
    tests: list[Test] = Field(default=[])
    alpha: float = Field(default=0.05, gt=0, lt=1)

    @model_validator(mode="after")
    def _check_effort(self) -> Self:
        draws = self.effort.draws
        if "BLRT" in self.tests:
            check_draws(draws, self.alpha)
        return self

    @property
    def effort(self) -> Effort:
        """A study keeps to its schedule, as the papers do, unless it gives `max_starts`."""
        return Effort(**keywords(self, Effort) | {"max_starts": self.max_starts or self.starts})

    @property
    def class_counts(self) -> list[Any]:
        """Each candidate's classes, as its model takes them."""
        return self.classes

    @property
    def fit_index(self) -> list[str]:
        return [*RULES, *dict.fromkeys(self.tests)]

    @property
    def test_names(self) -> list[str]:
        return list(dict.fromkeys(test.removeprefix("BIC+") for test in self.tests))

    @property
    def labels(self) -> dict[str, Any]:
        return {"fit_index": self.fit_index, "n_classes": self.classes, "test": self.test_names}


def compare_candidates(
    estimator: type[Fit],
    y: Any,
    options: dict[str, Any],
    analysis: MixtureAnalysis,
    rng: np.random.Generator,
    true: int,
    relabel: Callable[[Fit], Fit] | None = None,
) -> tuple[dict[str, Any], dict[int, Fit]]:
    """Run the enumeration that users run; return CHOICE's values, and the admissible fits.

    The true candidate is relabelled first, so that its standard errors are worked out only once.
    """
    classes, found = analysis.classes, Candidates(estimator, analysis.effort, threads=1)
    # A candidate's starts do not depend on its rivals.
    searches, draws = (int(rng.integers(2**63)) for _ in range(2))
    found.fit_each(
        estimator.prepare(y, analysis.class_counts, options),
        analysis.class_counts,
        lambda k: [searches, k],
    )
    if relabel and true in found.fits:
        found.fits[true] = relabel(found.fits[true])
    tests = dict.fromkeys(P_VALUES[name][0] for name in analysis.test_names)
    found.test_each(tests, analysis.alpha, lambda k: [draws, k])

    fits = found.fits
    result: dict[str, Any] = {
        name: np.array([read(fits[k]) if k in fits else CHOICE[name].fill for k in classes])
        for name, read in READERS.items()
    }
    result["seconds"] = [found.seconds[k] for k in classes]
    p = [[found.p_value(name, k) for k in classes] for name in analysis.test_names]
    result["p_value"] = np.reshape(p, (-1, len(classes)))
    for name, k in ("test_size", true + 1), ("test_power", true):
        own = np.array([found.p_value(test, k) for test in analysis.test_names])
        result[name] = np.where(np.isnan(own) | (k - 1 not in fits), -1, own <= analysis.alpha)
    result["criterion"], result["selected"] = decide(fits, result["p_value"], analysis)
    failures = [f"{k} classes: {error}" for k, error in found.failures.items()]
    failures += [f"{test} test of {k} classes: {e}" for (test, k), e in found.failed_tests.items()]
    return result | {"failure": " ".join(failures)}, fits


def decide(
    fits: Mapping[int, MixtureFit[Any]], p: Floats, analysis: MixtureAnalysis
) -> tuple[Floats, Ints]:
    """Return each fit index's criterion and choice. The rule's is minus its log probability."""
    values = np.full((len(RULES), len(analysis.classes)), np.nan)
    if not fits:
        return choose(values, p, analysis)
    suggestion = suggest(fits, [k for k in analysis.classes if k not in fits])
    for k, fit in fits.items():
        surprise = -np.log(max(suggestion.probabilities[k], 1e-300))
        values[:, analysis.classes.index(k)] = [*fit.indices.values(), surprise]
    criterion, selected = choose(values, p, analysis)
    selected[RULES.index("suggested")] = suggestion.classes or -1
    return criterion, selected


def choose(values: Floats, p: Floats, analysis: MixtureAnalysis) -> tuple[Floats, Ints]:
    """Return each fit index's criterion and choice, from the values of RULES and the tests' p.

    A candidate whose values are NaN is out. A test alone adds classes until it is not
    significant. BIC+LMR is the lowest BIC among the smallest and the significant candidates.
    A rule whose choice hangs on a test that failed makes none.
    """
    bic, classes = values[INDICES.index("BIC")], np.array(analysis.classes)
    present = ~np.isnan(bic)
    smallest = present & (np.cumsum(present) == 1)
    rows, selected = list(values), list(_lowest(values, analysis.classes))
    for name in dict.fromkeys(analysis.tests):
        own = p[analysis.test_names.index(name.removeprefix("BIC+"))]
        passed = smallest | (present & (own <= analysis.alpha))
        verdicts = passed, passed | (present & np.isnan(own))  # with the failed ones either way
        if name.startswith("BIC+"):
            rows.append(np.where(passed, bic, np.nan))
            choices = [_lowest(np.where(v, bic, np.nan), analysis.classes) for v in verdicts]
        else:
            rows.append(own)
            choices = [classes[present][v[present].cumprod() > 0].max(initial=-1) for v in verdicts]
        selected.append(choices[0] if choices[0] == choices[1] else -1)
    return np.array(rows), np.array(selected)


def _lowest(criterion: Floats, classes: Sequence[int]) -> Any:
    """Return the candidate with the lowest value along the last axis, or -1 where all are NaN."""
    absent = np.isnan(criterion)
    best = np.where(absent, np.inf, criterion).argmin(axis=-1)
    return np.where(absent.all(axis=-1), -1, np.asarray(classes)[best])
