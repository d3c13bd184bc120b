"""The likelihood-ratio test of any two nested models with the same classes."""

from dataclasses import dataclass, field
from itertools import islice, permutations
from typing import Any, TypeVar

import numpy as np
from scipy.special import chdtrc

from ...cautions import Caution, warn
from ...errors import FitError, InputError
from ...kernels.arrays import Floats
from ..growth.fit import GrowthFit
from ..lta.fit import LtaFit
from ..mixture.fit import MixtureFit
from ..mixture.likelihood import Likelihood
from ..mixture.search import ASSIGNMENTS, SAME_OPTIMUM

Fit = TypeVar("Fit", bound=MixtureFit[Any])
NOT_NESTED = (
    "The first model is not a special case of the second.",
    "Pass the restricted model first. Compare models that are not nested by BIC.",
)


@dataclass(frozen=True, eq=False)
class LrTest:
    """A test of a restricted model against a freer one. A small p rejects the restriction."""

    statistic: float
    """Twice the difference in log-likelihood; with weights, clusters or strata, the scaled one."""
    df: int
    """The difference in parameters."""
    p: float
    """The chi-square's tail."""
    scaled: float
    """Satorra and Bentler's statistic, which also allows for non-normality; it may be NaN."""
    p_scaled: float
    """Its tail."""
    larger: Any = field(repr=False)
    """The freer fit, searched again if it fitted worse."""
    flags: tuple[Caution, ...] = ()
    """Reasons to doubt p."""


def lr_test(restricted: Any, free: Any) -> LrTest:
    """Test a model against a freer one on the same data, such as stationary transitions.

    Args:
        restricted: A result of `fit_lta`, `fit_gmm` or `fit_growth`.
        free: One with the same classes, of which the first is a special case. That is checked.

    Raises:
        FitError: if the sampling design needs a scaled test, and the fits give no scaling.
    """
    test = nested_test(restricted, free)
    warn(test.flags)
    return test


def nested_test(restricted: Any, free: Any) -> LrTest:
    check_same_data(restricted, free)
    flags: list[Caution] = []
    if isinstance(free, MixtureFit):
        if not np.array_equal(restricted.model.prior.sizes, free.model.prior.sizes):
            raise InputError(
                "The models differ in their numbers of classes, for which no chi-square holds.",
                "Use bootstrap_lrt or lmr_test.",
            )
        free, flags = at_least_nested(restricted, free), _boundary(restricted, free)
    elif not restricted.nested_in(free) or free.n_parameters <= restricted.n_parameters:
        raise InputError(*NOT_NESTED)
    statistic = max(0.0, 2 * (free.loglik - restricted.loglik))
    df = free.n_parameters - restricted.n_parameters
    small, large = (fit.n_parameters * fit.scaling for fit in (restricted, free))
    scaled = statistic * df / (large - small) if large > small else np.nan
    if not free.survey.simple:
        if np.isnan(scaled):
            raise FitError(
                f"With {free.survey.features} the test must be scaled, and these fits give no "
                "scaling factor: one is not identified, or there are too few clusters."
            )
        statistic = scaled
    p, p_scaled = float(chdtrc(df, statistic)), float(chdtrc(df, scaled))
    return LrTest(statistic, df, p, scaled, p_scaled, free, tuple(flags))


def invariance_test(invariant: LtaFit, free: LtaFit) -> LrTest:
    """Test whether the classes are the same at every wave.

    Args:
        invariant: A result of `fit_lta`.
        free: One that differs from it only in `invariant`.
    """
    check_same_data(invariant, free)
    if not (isinstance(free, LtaFit) and free.model.n_sets > invariant.model.n_sets):
        raise InputError(
            "Pass two fits of fit_lta on two or more waves that differ only in `invariant`: "
            "first invariant=True, then invariant=False."
        )
    return lr_test(invariant, free)


def at_least_nested(restricted: Fit, free: Fit, seed: Any = 0, threads: int | None = None) -> Fit:
    """Return `free`; if it fits worse, its search failed, so search again from `restricted`."""
    theta = _embedded(restricted, free)
    if free.loglik >= restricted.loglik - SAME_OPTIMUM / 10:
        return free
    effort = free.starts.n_drawn, free.starts.n_finals
    again = free.search(free.model, *effort, np.random.default_rng(seed), threads, theta[None])
    if again.loglik < restricted.loglik - SAME_OPTIMUM:
        raise free.model.no_fit("Every solution of the freer model collapses, or fits worse.")
    return again


def _embedded(restricted: MixtureFit[Any], free: MixtureFit[Any]) -> Floats:
    """Return the free model's parameters that give the restricted fit, which proves the nesting."""
    model = free.model
    if free.n_parameters > restricted.n_parameters and model.can_adopt(restricted.model):
        likelihood, tries = Likelihood(model), 1 if model.relaxed() is None else ASSIGNMENTS
        for order in islice(permutations(range(free.n_classes)), tries):
            theta = model.adopt(restricted.model, restricted.theta, np.array([order]))
            theta = model.constraints.project(theta)
            loglik = likelihood.accurate(theta, SAME_OPTIMUM / 10).at(theta)
            if abs(loglik - restricted.loglik) < SAME_OPTIMUM:
                return theta
    raise InputError(*NOT_NESTED)


def _boundary(restricted: MixtureFit[Any], free: MixtureFit[Any]) -> list[Caution]:
    ours, theirs = restricted.model, free.model
    if ours.prior.n_chains < theirs.prior.n_chains or len(ours.trait.nodes) == 1 < len(
        theirs.trait.nodes
    ):
        text = (
            "The restricted model lacks a latent variable of the other, so the chi-square is only "
            "a rough guide. The bootstrap test gives an exact p."
        )
        return [Caution("boundary_test", text, serious=True)]
    if (
        ours.constraints.zero[: ours.bounds[-1]].any()
        > theirs.constraints.zero[: theirs.bounds[-1]].any()
    ):
        text = "The restriction puts probabilities at zero, so p is, if anything, too large."
        return [Caution("boundary_test", text)]
    return []


def check_same_data(smaller: Any, larger: Any) -> None:
    if not (isinstance(smaller, MixtureFit | GrowthFit) and type(smaller) is type(larger)):
        raise InputError(
            "Pass two fits from fit_lta, or two from fit_gmm; these are "
            f"{type(smaller).__name__} and {type(larger).__name__}."
        )
    first, second = (
        f.model.panel if isinstance(f, MixtureFit) else f.panel for f in (smaller, larger)
    )
    if not np.array_equal(first.values, second.values, equal_nan=True):
        reasons = [
            why
            for why in {*first.left_out, *second.left_out}
            if first.left_out.get(why) != second.left_out.get(why)
        ]
        remedy = (
            f"One left out persons who {reasons[0]}; leave them out of both." if reasons else ""
        )
        raise InputError(
            "The two models were not fitted to the same data in the same order.", remedy
        )
    if first.survey != second.survey:
        raise InputError(
            "The two models were not fitted with the same `cluster`, weights and strata."
        )
