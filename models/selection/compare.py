"""Fit one mixture with several numbers of classes, and lay the fits side by side."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd

from ...cautions import Caution, warn
from ...errors import FitError, InputError, LimitError, check_choice, check_count
from ..gmm.fit import GmmFit
from ..lta.fit import LtaFit
from ..mixture.fit import MixtureFit
from ..mixture.search import SAME_OPTIMUM, check_threads
from ..options import MAX_CLASSES, Effort
from .candidates import P_VALUES, Candidates, check_draws
from .comparison import Comparison
from .suggestion import suggest
from .twins import TWINS, run_twin, twin_of

ESTIMATORS: dict[str, type[MixtureFit[Any]]] = {"lta": LtaFit, "gmm": GmmFit}
TESTS = ("lmr", "bootstrap", *TWINS)
P_COLUMNS = {"VLMR": "p_vlmr", "LMR": "p_lmr", "BLRT": "p_bootstrap"}
COUNTS = ("parameters", "at_best", "starts", "discarded", *(f"df_{name}" for name in TWINS))
ALPHA = 0.05


def compare(
    y: Any,
    classes: int | Iterable[int | Sequence[int]] = range(1, 7),
    model: Literal["lta", "gmm"] = "lta",
    tests: str | Iterable[str] = (),
    *,
    starts: int = Effort.starts,
    finals: int = Effort.finals,
    max_starts: int | None = Effort.max_starts,
    draws: int = Effort.draws,
    seed: Any = 0,
    threads: int | None = None,
    **options: Any,
) -> Comparison:
    """Fit a model with each number of classes, and tabulate the evidence for each.

    Args:
        classes: The numbers to compare. For an LTA each may be a list, with a number for each
            wave. It then goes by its largest, and has no probability.
        tests: "lmr" and "bootstrap" test each model against the next smaller one. Others test an
            LTA against a twin: "invariance" (over waves), "stationarity", "groups" (against
            none), "group_invariance", "covariates" (against none) and "constraints" (likewise).
        max_starts: While only one start has reached a model's best log-likelihood, the starts
            are doubled, up to this many in all; a model with no admissible start gets this many
            at once. The default is eight times `starts`.
        draws: The most data sets that the bootstrap draws for one test.
        options: Those of `fit_lta` or `fit_gmm`, which describe the other arguments too.

    Raises:
        FitError: if every model fails. Other failures are noted in the table.
    """
    check_choice("model", model, ESTIMATORS)
    check_threads(threads)
    effort = Effort(starts=starts, finals=finals, max_starts=max_starts, draws=draws)
    counts, wanted = _counts(classes), _tests(tests)
    if "bootstrap" in wanted:
        check_draws(draws, ALPHA)
    for name in set(wanted) & set(TWINS) if model != "lta" else ():
        raise InputError(f"The {name} test needs an LTA.", option="tests")
    estimator = ESTIMATORS[model]
    specified = estimator.prepare(y, list(counts.values()), options)
    if any(map(np.ndim, counts.values())):
        options["invariant"] = False
    twins = {name: twin_of(name, specified, options) for name in wanted if name in TWINS}
    for classes in counts.values() if options.keys() & {"allowed", "fixed", "equal"} else ():
        with suppress(FitError, LimitError):  # A name that one model lacks is refused at once.
            specified.with_classes(classes)
    if "bootstrap" in wanted and not (survey := specified.panel.survey).simple:
        remedy = f"With {survey.features} use $tests."
        raise InputError("The bootstrap draws independent persons.", remedy, tests=["lmr"])
    found = Candidates(estimator, effort, threads)
    found.fit_each(specified, list(counts.values()), lambda k: seed)
    if not found.fits:
        raise found.failures[min(counts)].about("No model could be fitted")
    found.test_each([test for test in wanted if test not in TWINS], ALPHA, lambda k: seed)
    for name, twin in twins.items():
        run_twin(found, name, twin, seed)
    comparison = conclude(found, counts, y)
    k = comparison.favourite
    warn(
        [
            *comparison.answer_cautions,
            *(note.about(f"{k}-class model") for note in comparison.notes[k]),
        ]
    )
    return comparison


def conclude(found: Candidates[Any], counts: Iterable[int], y: Any) -> Comparison:
    """Weigh the fits and tests that were found, or restored."""
    notes = {k: _notes(found, k) for k in counts}
    suggestion, table = suggest(found.fits, found.failures), _table(found, notes)
    table.insert(0, "probability", suggestion.probabilities)
    return Comparison(table, notes, found.fits, found.tests, y, suggestion)


def _counts(classes: Any) -> dict[int, Any]:
    """Return the candidates in order, each by its largest number of classes."""
    counts = dict[int, Any]()
    each: Any
    for each in [classes] if isinstance(classes, Integral | float | str) else classes:
        by_wave = np.iterable(each) and not isinstance(each, str)
        for count in (list(each) or [0]) if by_wave else [each]:
            check_count("A number of classes", count, high=MAX_CLASSES)
        each = np.asarray(each).tolist()
        if counts.setdefault(k := int(np.max(each)), each) != each:
            raise InputError(
                f"The candidates {counts[k]} and {each} both have at most {k} classes.",
                "Fit them one by one, and compare their indices.",
                option="classes",
            )
    if not counts:
        raise InputError("classes is empty.", "Give some, as in range(1, 7).", option="classes")
    return dict(sorted(counts.items()))


def _tests(tests: Any) -> list[str]:
    """Take the names of study files too, such as BLRT."""
    asked = [str(test) for test in ([tests] if isinstance(tests, str) else tests)]
    asked = [P_VALUES[test.upper()][0] if test.upper() in P_VALUES else test for test in asked]
    for test in asked:
        check_choice("A test", test, TESTS)
    return [test for test in TESTS if test in asked]


def _notes(found: Candidates[Any], k: int) -> list[Caution]:
    """Return what is wrong with one model, apart from what the data bring to all."""
    if k in found.failures:
        return [Caution("failed", f"Failed. {found.failures[k]}")]
    fit, smaller = found.fits[k], [fit for count, fit in found.fits.items() if count < k]
    notes = [flag for flag in fit.flags if flag not in fit.data_flags]
    copied = any(note.code == "copied_class" for note in notes)
    if smaller and fit.loglik < smaller[-1].loglik + SAME_OPTIMUM and not copied:
        text = "It fits no better than the smaller model, so it has no further class."
        notes.append(Caution("copied_class", text, serious=True))
    for test in found.tests:
        if (test, k) in found.failed_tests:
            notes.append(Caution("no_test", f"No {test} test. {found.failed_tests[test, k]}"))
        elif test in TWINS:
            notes += found.tests[test][k].flags if k in found.tests[test] else ()
        elif k > 1 and k not in found.tests[test]:
            notes.append(Caution("no_test", f"No {test} test. There is no smaller fit."))
    return notes


def _table(found: Candidates[Any], notes: dict[int, list[Caution]]) -> pd.DataFrame:
    rows = {}
    for k, fit in found.fits.items():
        rows[k] = {
            "loglik": fit.loglik,
            "parameters": fit.n_parameters,
            **fit.indices,
            "entropy": fit.entropy,
            "smallest": fit.smallest_class,
            "at_best": fit.starts.n_at_best,
            "starts": fit.starts.n_drawn,
            "discarded": fit.starts.n_discarded,
        }
        for name, column in P_COLUMNS.items():
            if P_VALUES[name][0] in found.tests:
                rows[k][column] = found.p_value(name, k)
        for name in filter(found.tests.__contains__, TWINS):
            test = found.tests[name].get(k)
            figures = (test.statistic, test.df, test.p) if test else (np.nan,) * 3
            rows[k] |= dict(zip((f"chi2_{name}", f"df_{name}", f"p_{name}"), figures, strict=True))
    table = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
    table = table.reindex(pd.Index(notes, name="classes"))
    table = table.astype({name: "Int64" for name in COUNTS if name in table})
    return table.assign(note=[" ".join(each) for each in notes.values()])
