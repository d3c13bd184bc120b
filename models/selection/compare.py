"""Fit one mixture with several numbers of classes, and lay the fits side by side."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd

from ...errors import FitError, InputError, check_choice, check_count
from ..gmm.fit import fit_gmm
from ..lta.estimator import fit_lta
from ..lta.model import LtaOptions
from ..mixture.fit import MixtureFit
from ..mixture.search import MAX_CLASSES, MAX_STARTS, SAME_OPTIMUM, check_search
from .enumeration import Enumeration
from .guideline import Guideline, guideline
from .lrt import MAX_DRAWS, at_least_as_good, bootstrap_lrt, invariance_test, lmr_test

ESTIMATORS: dict[str, Callable[..., MixtureFit]] = {"lta": fit_lta, "gmm": fit_gmm}
TESTS = {  # each one's columns in the table, and the attributes of its result that fill them
    "lmr": {"p_vlmr": "p_vlmr", "p_lmr": "p_lmr"},
    "bootstrap": {"p_bootstrap": "p"},
    "invariance": {"p_invariance": "p"},
}
ESCALATION = 8  # by default, the starts may grow to this many times those asked for
ROUNDING = SAME_OPTIMUM / 10
GMM_GUIDELINE = Guideline(
    ("BIC",),
    "The guideline for latent transition models does not cover growth mixtures, for which BIC is "
    "the usual index.",
    (),
)

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Enumeration):
    """The enumeration table, with the fits behind it."""

    fits: dict[int, Any]  # by number of classes; a failed model has none
    tests: dict[str, dict[int, Any]]  # each test's full result, by name and number of classes
    data: Any  # as passed


@dataclass(frozen=True)
class Effort:
    """How hard to search for each model."""

    starts: int
    finals: int
    max_starts: int
    seed: Any
    threads: int | None

    def finals_for(self, starts: int) -> int:
        return -(-starts * self.finals // self.starts)

    def fit(self, estimate: Callable[..., MixtureFit], smaller: MixtureFit | None) -> MixtureFit:
        """Search on until a fit is admissible, beats the smaller one and has recurred."""
        options = {"seed": self.seed, "threads": self.threads}
        try:
            fit = estimate(starts=self.starts, finals=self.finals, **options)
        except FitError:
            fit = estimate(
                starts=self.max_starts, finals=self.finals_for(self.max_starts), **options
            )
        # A child stream, since the seed's own would repeat the first starts.
        rng, drawn = np.random.default_rng(self.seed).spawn(1)[0], fit.starts.n_drawn
        if smaller is not None and fit.loglik < smaller.loglik - ROUNDING:
            drawn += self.starts
            with suppress(FitError):
                fit = _better(fit, at_least_as_good(smaller, fit, rng, self.threads))
        while fit.n_classes > 1 and fit.starts.n_at_best == 1 and drawn < self.max_starts:
            more = min(drawn, self.max_starts - drawn)
            log.info("%d classes: not replicated, so %d more starts", fit.n_classes, more)
            drawn += more
            # The best so far joins the finals, where it stands for the one start that found it.
            search = more, self.finals_for(more), rng, self.threads, fit.theta[None]
            with suppress(FitError):
                fit = _better(fit, fit.search(fit.model, *search, cluster=fit.cluster))
        # The bootstrap reads the effort here, and must search its draws as hard.
        drawn = min(drawn, MAX_STARTS)
        return replace(
            fit, starts=replace(fit.starts, n_drawn=drawn, n_finals=self.finals_for(drawn))
        )


def compare(
    y: Any,
    classes: int | Iterable[int] = range(1, 7),
    model: Literal["lta", "gmm"] = "lta",
    tests: str | Iterable[str] = (),
    *,
    starts: int = 400,
    finals: int = 100,
    max_starts: int | None = None,
    draws: int = 99,
    seed: Any = 0,
    threads: int | None = None,
    **options: Any,
) -> Comparison:
    """Fit a model with each number of classes, and tabulate the evidence for each.

    Args:
        tests: "lmr" and "bootstrap" test each model against the one with a class fewer;
            "invariance" tests an LTA against its twin with `invariant=False`.
        max_starts: while only one start has reached a model's best log-likelihood, the starts
            are doubled, up to this many in all; a model with no admissible start gets this many
            at once. The default is eight times `starts`.
        draws: the most data sets that the bootstrap draws for one test.
        options: those of `fit_lta` or `fit_gmm`.

    Raises:
        FitError: if every model fails. Other failures are noted in the table.
    """
    check_choice("model", model, ESTIMATORS)
    check_search(starts, finals, threads)
    check_count("draws", draws, high=MAX_DRAWS)
    cap = min(ESCALATION * starts, MAX_STARTS) if max_starts is None else max_starts
    check_count("max_starts", cap, starts, MAX_STARTS)
    counts, wanted = _counts(classes), _tests(tests, model, options)
    effort = Effort(starts, finals, cap, seed, threads)
    estimate = partial(ESTIMATORS[model], y, **options)

    fits: dict[int, MixtureFit] = {}
    rows: dict[int, dict[str, Any]] = {}
    notes: dict[int, list[str]] = {}
    for k in counts:
        log.info("Fitting %d classes", k)
        smaller = fits[max(fits)] if fits else None
        try:
            fit = effort.fit(partial(estimate, k), smaller)
        except (FitError, ValueError) as error:
            # Bad data or options show in the first model; later ones can only outgrow a limit.
            if k == counts[0] and isinstance(error, ValueError):
                raise
            rows[k], notes[k] = {}, [f"Failed. {error}"]
            continue
        fits[k], rows[k], notes[k] = fit, _row(fit), fit.flags
        if smaller is not None and fit.loglik < smaller.loglik - ROUNDING:
            notes[k].append("It fits worse than a smaller model, even after a second search.")
    if not fits:
        raise FitError(f"No model could be fitted. {notes[counts[0]][0].removeprefix('Failed. ')}")

    def run(test: str, fit: Any) -> Any:
        if test == "invariance":
            free: Any = effort.fit(partial(estimate, fit.n_classes, invariant=False), None)
            return invariance_test(fit, free)
        if (smaller := fits.get(fit.n_classes - 1)) is None:
            raise FitError("There is no fit with one class fewer.")
        if test == "lmr":
            return lmr_test(smaller, fit)
        return bootstrap_lrt(smaller, fit, draws, seed, early_stop=True, threads=threads)

    results: dict[str, dict[int, Any]] = {test: {} for test in wanted}
    for test in wanted:
        for k in (k for k in fits if k > 1 or test == "invariance"):
            log.info("Running the %s test of %d classes", test, k)
            try:
                results[test][k] = result = run(test, fits[k])
            except (FitError, ValueError) as error:
                notes[k].append(f"No {test} test. {error}")
                continue
            rows[k] |= {column: getattr(result, name) for column, name in TESTS[test].items()}

    columns = [*_row(fits[min(fits)]), *(name for test in wanted for name in TESTS[test])]
    table = pd.DataFrame(list(rows.values()), pd.Index(counts, name="classes"), columns, float)
    table = table.astype(dict.fromkeys(["parameters", "at_best", "starts"], "Int64"))
    table["note"] = [" ".join(notes[k]) for k in counts]
    advice = _guideline(table, fits) if model == "lta" else GMM_GUIDELINE
    return Comparison(table, advice, fits, results, y)


def _better(old: MixtureFit, new: MixtureFit) -> MixtureFit:
    return new if new.loglik >= old.loglik - ROUNDING else old


def _counts(classes: Any) -> list[int]:
    counts = set()
    for count in [classes] if isinstance(classes, Integral | float | str) else classes:
        check_count("A number of classes", count, high=MAX_CLASSES)
        counts.add(int(count))
    if not counts:
        raise InputError("classes is empty; give numbers of classes, as in range(1, 7).")
    return sorted(counts)


def _tests(tests: Any, model: str, options: dict[str, Any]) -> list[str]:
    asked = [tests] if isinstance(tests, str) else list(tests)
    for test in asked:
        check_choice("A test", test, TESTS)
    if "bootstrap" in asked and options.get("cluster") is not None:
        raise InputError("The bootstrap draws independent persons; with clusters use the lmr test.")
    if "invariance" in asked and not (model == "lta" and options.get("invariant", True)):
        raise InputError("The invariance test needs an LTA that is fitted as invariant.")
    return [test for test in TESTS if test in asked]


def _row(fit: MixtureFit) -> dict[str, Any]:
    return {
        "loglik": fit.loglik,
        "parameters": fit.n_parameters,
        **fit.indices,
        "entropy": fit.entropy,
        "smallest": fit.smallest_class,
        "at_best": fit.starts.n_at_best,
        "starts": fit.starts.n_drawn,
    }


def _guideline(table: pd.DataFrame, fits: dict[int, MixtureFit]) -> Guideline:
    """Read the guideline at the entropy of aBIC's choice, since three of its cells name aBIC."""
    mixtures = table.dropna(subset="entropy")
    entropy = None if mixtures.empty else max(0.0, mixtures["entropy"][mixtures["aBIC"].idxmin()])
    model = fits[min(fits)].model
    values = model.panel.values
    attrition = np.isnan(values[:, -1]).all(axis=1).mean() >= 0.05
    advice = guideline(len(values), entropy, values.shape[1], bool(attrition))
    if model.levels or model.options != LtaOptions():
        other = (
            "The paper studied another model: continuous, uncorrelated indicators with variances "
            "by class, invariant profiles and free transitions."
        )
        return replace(advice, caveats=(*advice.caveats, other))
    return advice
