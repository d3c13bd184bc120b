"""Tests of an added class, whose likelihood ratio has no chi-square distribution."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from scipy.linalg import block_diag

from ...errors import FitError, InputError, check_count
from ...kernels.arrays import Floats
from ...panels.survey import Survey
from ..mixture.fit import MixtureFit
from ..mixture.model import Mixture
from ..mixture.search import SAME_OPTIMUM, check_threads
from ..options import MAX_DRAWS
from ..sandwich import sandwich
from ..threads import count_threads, thread_map
from .chi_squares import weighted_tail
from .nested import at_least_nested, check_same_data

Fit = TypeVar("Fit", bound=MixtureFit[Any])
NULL_EFFORT = 16  # A draw's smaller model gets one in so many starts.
# A statistic over FAR_OFF x (df + 5) lies far beyond chance. Its draws get one in LIGHT_EFFORT
# starts first, and all only if their own statistic is then within a factor of NEAR of it.
FAR_OFF, LIGHT_EFFORT, NEAR = 5, 4, 3
SPLITS = 10  # starts from each class of the smaller solution


@dataclass(frozen=True, eq=False)
class LmrTest:
    """The Vuong-Lo-Mendell-Rubin test and its adjusted form; small p favours more classes."""

    statistic: float  # twice the difference in log-likelihood
    df: int  # the difference in parameters
    mean: float  # of the statistic under the null
    sd: float
    p_vlmr: float
    adjusted: float  # the statistic of the adjusted test
    p_lmr: float
    larger: MixtureFit[Any] = field(repr=False)  # searched again if it fitted worse


@dataclass(frozen=True, eq=False)
class BootstrapTest:
    """The parametric bootstrap test; small p favours more classes."""

    statistic: float
    p: float
    draws: int  # those that count
    failed: int  # those in which a model had no admissible fit
    stopped_early: bool
    null: Floats = field(repr=False)  # the statistic in each draw that counts
    larger: MixtureFit[Any] = field(repr=False)


def split_starts(smaller: MixtureFit[Any], model: Mixture, seed: Any) -> Floats:
    """Split each class in turn, from exactly the smaller solution to half way to a random start."""
    kept, added = np.arange(smaller.n_classes), model.n_classes - smaller.n_classes
    n_waves = smaller.casewise.posterior.shape[1]
    thetas = model.draw(np.random.default_rng(seed), SPLITS * len(kept))
    for row, pull in enumerate(np.repeat(np.linspace(0, 0.5, SPLITS), len(kept))):
        classes = np.tile(np.r_[kept, np.full(added, row % len(kept))], (n_waves, 1))
        split = model.adopt(smaller.model, smaller.theta, classes)
        thetas[row] = split + pull * (thetas[row] - split)
    return thetas


def at_least_as_good(smaller: Fit, larger: Fit, seed: Any = 0, threads: int | None = None) -> Fit:
    """Return `larger`; if it fits worse, its search failed, so search again from `smaller`.

    Raises FitError if everything that fits as well as `smaller` collapses.
    """
    if larger.loglik >= smaller.loglik - SAME_OPTIMUM / 10:
        return larger
    rng, model = np.random.default_rng(seed), larger.model
    effort, thetas = _effort(larger), split_starts(smaller, model, rng)
    again = larger.search(model, *effort, rng, threads, thetas)
    if again.loglik < smaller.loglik - SAME_OPTIMUM:
        raise model.no_fit(
            f"Every {model.n_classes}-class solution either collapses a class onto a few values, "
            "or fits worse than the smaller model."
        )
    return again


def lmr_test(smaller: Fit, larger: Fit) -> LmrTest:
    """Test whether `larger`'s added class improves the fit, as Mplus's TECH11 does.

    Raises FitError if either model's information matrix is singular, or with few long series.
    """
    _check_classes_added(smaller, larger)
    if larger.few_series:
        cause = f"The test needs many persons, and there are {larger.n} long series."
        raise FitError(cause, "Use the bootstrap test.")
    larger = at_least_as_good(smaller, larger)
    for fit in (smaller, larger):
        if not fit.inference.identified:
            raise FitError(
                f"The {fit.n_classes}-class model is not identified at its estimates (two classes "
                "may coincide), so the test has no null distribution.",
                "Use the bootstrap test.",
            )
    # With each fit's scores S and inverse information B, the weights are the eigenvalues of
    # [[C11 V1, C10 V0], [-C01 V1, -C00 V0]], where Cab = Sa'Sb and Va = Ba Caa Ba.
    one, zero = larger.inference, smaller.inference
    scores = larger.survey.deviations(np.hstack([one.scores, zero.scores]))
    unclustered = Survey(larger.survey.weights)
    v = block_diag(*(sandwich(each.covariance, each.scores, unclustered) for each in (one, zero)))
    matrix = scores.T @ scores @ v
    matrix[len(one.free) :] *= -1
    weights: Any = np.linalg.eigvals(matrix).real
    statistic, df = _statistic(smaller, larger), larger.n_parameters - smaller.n_parameters
    adjusted = float(statistic / (1 + 1 / (df * np.log(larger.n))))
    mean, sd = float(weights.sum()), float(np.sqrt(2 * weights @ weights))
    p_vlmr, p_lmr = weighted_tail(statistic, weights), weighted_tail(adjusted, weights)
    return LmrTest(statistic, df, mean, sd, p_vlmr, adjusted, p_lmr, larger)


def bootstrap_lrt(
    smaller: Fit,
    larger: Fit,
    draws: int = 99,
    seed: Any = 0,
    *,
    early_stop: bool = False,
    alpha: float = 0.05,
    threads: int | None = None,
) -> BootstrapTest:
    """Compare the likelihood ratio with those of data sets drawn from `smaller`.

    `smaller` has fewer classes, or else as many and is nested in `larger`.

    Each draw keeps the data's missing values and its larger model is searched as hard as the
    data's: a weaker search would find smaller ratios, and reject too often. Only where the data's
    ratio is several times what a draw could reach does a lighter search do. With `early_stop`,
    drawing ends once p can no longer be `alpha` or less. The verdict is then the same, and p is
    still valid (Besag and Clifford's sequential p).
    """
    if nested := isinstance(larger, MixtureFit) and larger.n_classes == smaller.n_classes:
        check_same_data(smaller, larger)
    else:
        _check_classes_added(smaller, larger)
    improved = at_least_nested if nested else at_least_as_good
    check_count("draws", draws, high=MAX_DRAWS)
    check_threads(threads)
    if not 0 < alpha < 1:
        raise InputError(f"alpha is {alpha!r}, but it must lie between 0 and 1.")
    if not larger.survey.simple:
        other = f"with {larger.survey.features} use {'lr_test' if nested else 'lmr_test'}"
        raise InputError(f"The bootstrap draws independent persons; {other}.")
    larger = improved(smaller, larger, 0, threads)
    observed = _statistic(smaller, larger)
    far_off = observed > FAR_OFF * (larger.n_parameters - smaller.n_parameters + 5)

    def draw(rng: np.random.Generator) -> float:
        panel = smaller.model.simulate(smaller.theta, rng)
        try:
            # The draw's own parameters are known, and a miss here could only raise its statistic.
            few = _effort(smaller, NULL_EFFORT)
            small = smaller.search(smaller.model.on(panel), *few, rng, 1, smaller.theta[None])
            model = larger.model.on(panel)

            def statistic(part: int) -> float:
                large = larger.search(model, *_effort(larger, part), rng, 1)
                return _statistic(small, improved(small, large, rng, 1))

            with suppress(FitError):
                if far_off and (rough := statistic(LIGHT_EFFORT)) < observed / NEAR:
                    return rough
            return statistic(1)
        except FitError:
            return np.nan

    streams = np.random.default_rng(seed).spawn(draws)
    enough = max(1, int(alpha * (draws + 1) + 1e-9)) if early_stop else draws + 1
    null, reached = np.empty(0), np.empty(0, np.int64)
    while len(null) < draws and len(reached) < enough:
        n_threads = count_threads(threads)
        batch = -(-(enough - len(reached)) // n_threads) * n_threads
        null = np.append(null, thread_map(draw, streams[len(null) :][:batch], threads))
        reached = np.flatnonzero(null >= observed)
    stopped = len(reached) >= enough
    if stopped:  # Forget the rest of the batch, so that the threads change nothing.
        null = null[: reached[enough - 1] + 1]
    failed, null = int(np.isnan(null).sum()), null[~np.isnan(null)]
    if len(null) == 0:
        raise FitError(f"None of the {draws} draws had an admissible fit of both models.")
    p = enough / len(null) if stopped else (1 + len(reached)) / (1 + len(null))
    if stopped and p <= alpha:  # The full test can no longer give less than this.
        p = (1 + enough) / (1 + draws)
    return BootstrapTest(observed, p, len(null), failed, stopped, null, larger)


def _effort(fit: MixtureFit[Any], part: int = 1) -> tuple[int, int]:
    return -(-fit.starts.n_drawn // part), -(-fit.starts.n_finals // part)


def _statistic(smaller: MixtureFit[Any], larger: MixtureFit[Any]) -> float:
    return max(0.0, 2 * (larger.loglik - smaller.loglik))


def _check_classes_added(smaller: MixtureFit[Any], larger: MixtureFit[Any]) -> None:
    check_same_data(smaller, larger)
    if smaller.n_classes >= larger.n_classes:
        raise InputError(
            f"The smaller model has {smaller.n_classes} classes and the larger "
            f"{larger.n_classes}; pass the one with fewer classes first."
        )
    # With one class it is moot what the classes share, so fewer options need to agree.
    if (smaller.model.prior.sizes > larger.model.prior.sizes).any():
        raise InputError("The smaller model has more classes than the larger at some wave.")
    if smaller.model.structure(smaller.n_classes) != larger.model.structure(smaller.n_classes):
        raise InputError("The two models must have the same options, apart from their classes.")
