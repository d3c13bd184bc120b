"""The one enumeration, for users and studies alike: fit each number of classes, then test it."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from ...errors import FitError, InputError, LimitError
from ..mixture.fit import MixtureFit
from ..mixture.model import Mixture
from ..mixture.search import SAME_OPTIMUM
from ..options import MAX_STARTS, Effort
from .lrt import at_least_as_good, bootstrap_lrt, lmr_test, split_starts

Fit = TypeVar("Fit", bound=MixtureFit[Any])
ROUNDING = SAME_OPTIMUM / 10
# Each p-value of an added class: the test that gives it, and where its result keeps it.
P_VALUES: dict[str, tuple[str, Callable[[Any], float]]] = {
    "VLMR": ("lmr", lambda result: result.p_vlmr),
    "LMR": ("lmr", lambda result: result.p_lmr),
    "BLRT": ("bootstrap", lambda result: result.p),
}

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Candidates(Generic[Fit]):
    """Rival numbers of classes on one data set. All dicts go by the number of classes."""

    estimator: type[Fit]
    effort: Effort
    threads: int | None
    fits: dict[int, Fit] = field(default_factory=dict)
    failures: dict[int, FitError | LimitError] = field(default_factory=dict)
    seconds: dict[int, float] = field(default_factory=dict)  # of the calling thread
    tests: dict[str, dict[int, Any]] = field(default_factory=dict)  # by the test's name first
    failed_tests: dict[tuple[str, int], FitError | InputError] = field(default_factory=dict)

    def fit_each(self, model: Mixture, counts: Sequence[Any], seed: Callable[[int], Any]) -> None:
        """Fit `model` with each of the ascending `counts` of classes, or lists of them by wave."""
        for classes in counts:
            k = int(np.max(classes))
            log.info("Fitting %d classes", k)
            began, smaller = time.thread_time(), self.fits[max(self.fits)] if self.fits else None
            try:
                self.fits[k] = self.search(model.with_classes(classes), smaller, seed(k))
            except (FitError, LimitError) as error:
                self.failures[k] = error
            self.seconds[k] = time.thread_time() - began

    def search(self, model: Mixture, nested: Fit | None, seed: Any) -> Fit:
        """Search on until a fit is admissible, beats the nested one and has recurred."""
        effort, most = self.effort, self.effort.most_starts

        def run(starts: int, seed: Any, extra: Any = None) -> Fit:
            schedule = starts, effort.finals_for(starts), seed, self.threads, extra
            return self.estimator.search(model, *schedule)

        try:
            fit = run(effort.starts, seed)
        except FitError:
            if most == effort.starts and nested is None:
                raise
            fit = run(most, seed, None if nested is None else split_starts(nested, model, seed))
        # A child stream, since the seed's own would repeat the first starts.
        rng, drawn = np.random.default_rng(seed).spawn(1)[0], fit.starts.n_drawn
        if nested is not None and fit.loglik < nested.loglik - ROUNDING:
            drawn += effort.starts
            fit = at_least_as_good(nested, fit, rng, self.threads)
        while fit.n_classes > 1 and fit.starts.n_at_best == 1 and drawn < most:
            more = min(drawn, most - drawn)
            log.info("%d classes: not replicated, so %d more starts", fit.n_classes, more)
            drawn += more
            with suppress(FitError):
                # The best so far joins the finals, where it stands for the start that found it.
                again = run(more, rng, fit.theta[None])
                fit = again if again.loglik >= fit.loglik - ROUNDING else fit
        # The bootstrap reads the effort here, and must search its draws as hard.
        drawn = min(drawn, MAX_STARTS)
        return replace(
            fit, starts=replace(fit.starts, n_drawn=drawn, n_finals=effort.finals_for(drawn))
        )

    def test_each(self, tests: Iterable[str], alpha: float, seed: Callable[[int], Any]) -> None:
        """Run "lmr" or "bootstrap" on each fit, against the next smaller one."""
        for test in tests:
            self.tests[test] = {}
            for smaller, larger in pairwise(self.fits.values()):
                k = larger.n_classes
                log.info("Running the %s test of %d classes", test, k)
                try:
                    if test == "lmr":
                        self.tests[test][k] = lmr_test(smaller, larger)
                        continue
                    self.tests[test][k] = bootstrap_lrt(
                        smaller,
                        larger,
                        self.effort.draws,
                        seed(k),
                        early_stop=True,
                        alpha=alpha,
                        threads=self.threads,
                    )
                except (FitError, LimitError) as error:
                    self.failed_tests[test, k] = error

    def p_value(self, name: str, k: int) -> float:
        """Return one of P_VALUES, or NaN if there is none."""
        test, read = P_VALUES[name]
        return read(self.tests[test][k]) if k in self.tests[test] else np.nan


def check_draws(draws: int, alpha: float) -> None:
    if 1 / (draws + 1) > alpha:
        raise InputError(
            f"With {draws} draws the bootstrap's p cannot reach {alpha:g}.",
            "Give at least $draws.",
            draws=int(np.ceil(1 / alpha - 1e-9)) - 1,
        )
