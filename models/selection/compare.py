"""Fit one mixture with several numbers of classes, and lay the fits side by side."""

from collections.abc import Iterable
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
from .lrt import invariance_test
from .suggestion import suggest

ESTIMATORS: dict[str, type[MixtureFit[Any]]] = {"lta": LtaFit, "gmm": GmmFit}
TESTS = ("lmr", "bootstrap", "invariance")
P_COLUMNS = {"VLMR": "p_vlmr", "LMR": "p_lmr", "BLRT": "p_bootstrap"}
INVARIANCE_COLUMNS = ("chi2_invariance", "df_invariance", "p_invariance")
COUNTS = ("parameters", "at_best", "starts", "discarded", "df_invariance")
ALPHA = 0.05


def compare(
    y: Any,
    classes: int | Iterable[int] = range(1, 7),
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
        tests: "lmr" and "bootstrap" test each model against the next smaller one; "invariance"
            tests an LTA against its twin with `invariant=False`.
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
    if "invariance" in wanted and not (model == "lta" and options.get("invariant", True)):
        raise InputError(
            "The invariance test needs an LTA that is fitted as invariant.", option="tests"
        )
    estimator = ESTIMATORS[model]
    specified = estimator.specify(y, **options)
    if "bootstrap" in wanted and not (survey := specified.panel.survey).simple:
        remedy = f"With {survey.features} use $tests."
        raise InputError("The bootstrap draws independent persons.", remedy, tests=["lmr"])
    found = Candidates(estimator, effort, threads)
    found.fit_each(specified, counts, lambda k: seed)
    if not found.fits:
        raise found.failures[counts[0]].about("No model could be fitted")
    found.test_each([test for test in wanted if test != "invariance"], ALPHA, lambda k: seed)
    if "invariance" in wanted:
        _test_invariance(found, estimator.specify(y, **options | {"invariant": False}), seed)
    notes = {k: _notes(found, k) for k in counts}
    suggestion, table = suggest(found.fits, found.failures), _table(found, notes)
    table.insert(0, "probability", suggestion.probabilities)
    comparison = Comparison(table, notes, found.fits, found.tests, y, suggestion)
    k = comparison.favourite
    warn([*comparison.answer_cautions, *(note.about(f"{k}-class model") for note in notes[k])])
    return comparison


def _counts(classes: Any) -> list[int]:
    counts = set()
    for count in [classes] if isinstance(classes, Integral | float | str) else classes:
        check_count("A number of classes", count, high=MAX_CLASSES)
        counts.add(int(count))
    if not counts:
        raise InputError("classes is empty.", "Give some, as in range(1, 7).", option="classes")
    return sorted(counts)


def _tests(tests: Any) -> list[str]:
    """Take the names of study files too, such as BLRT."""
    asked = [str(test) for test in ([tests] if isinstance(tests, str) else tests)]
    asked = [P_VALUES[test.upper()][0] if test.upper() in P_VALUES else test for test in asked]
    for test in asked:
        check_choice("A test", test, TESTS)
    return [test for test in TESTS if test in asked]


def _test_invariance(found: Candidates[Any], free: Any, seed: Any) -> None:
    found.tests["invariance"] = {}
    for k, fit in found.fits.items():
        try:
            test = invariance_test(fit, found.search(free.with_classes(k), fit, seed))
            found.tests["invariance"][k] = test
        except (FitError, LimitError) as error:
            found.failed_tests["invariance", k] = error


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
        if "invariance" in found.tests:
            test = found.tests["invariance"].get(k)
            figures = (test.statistic, test.df, test.p) if test else (np.nan,) * 3
            rows[k] |= dict(zip(INVARIANCE_COLUMNS, figures, strict=True))
    table = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
    table = table.reindex(pd.Index(notes, name="classes"))
    table = table.astype({name: "Int64" for name in COUNTS if name in table})
    return table.assign(note=[" ".join(each) for each in notes.values()])
