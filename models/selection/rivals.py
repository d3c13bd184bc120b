"""Models without classes. Skew and correlation alone make every rule find classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtri

from ...kernels.arrays import Floats
from ...kernels.growth.core import LOG_2PI
from ..gmm.fit import GmmFit
from ..gmm.parameters import within
from ..lta.fit import LtaFit
from ..ties import Grid

CORRELATED, SKEWED = "one class, correlated", "one class, correlated and skewed"
# Where a log transformation's pole may lie beyond the most extreme score, in SDs.
POLES = np.geomspace(0.02, 50, 25)
FAR = 1e3  # SDs, for an open end


class Rival(NamedTuple):
    loglik: float
    parameters: int


class Outcome(NamedTuple):
    """One indicator in standard units, (person, wave). Where low equals high it is exact."""

    value: Floats
    low: Floats
    high: Floats
    added: Floats  # by blurring, to the variance
    offset: float  # takes the log-likelihood to the data's units
    parameters: int  # beyond a mean and a variance


@singledispatch
def rivals_of(fit: Any) -> dict[str, Rival]:
    """Fit the rivals, with a likelihood that can be compared with this fit's."""
    return {}


@rivals_of.register
def _curves(fit: GmmFit) -> dict[str, Rival]:
    model, scores = fit.model, fit.model.panel.values[..., 0]
    grid, bend = model.outcome.grid, _straightener(scores)
    straight, log_slope = bend(scores)
    # The factors vary in the rival, where the waves allow it.
    varying = model.random or len(fit.times) > len(model.curve.random) + 1
    options = vars(within(model.options, 0)) | {"factor_covariance": "equal" if varying else "none"}
    options["rounded"] = False if grid is None else grid.whole or None  # Piles are found again.
    # What the covariates of the class say about the scores, they say of the rival's factors.
    covariates = _together(model.options.factors_on, model.options.classes_on)
    options |= {"factors_on": covariates, "classes_on": None, "solution": "best"}
    times = model.curve.inputs.times if model.curve.personal else fit.times
    rivals = {}
    for name, values, extra in ((CORRELATED, scores, 0), (SKEWED, straight, 1)):
        panel = replace(model.panel, values=values[..., None])
        own = GmmFit.specify(panel, times, **options)
        single, found = GmmFit.search(own, 1, 1, 0, 1), own.outcome.grid
        exact = (
            ~np.isnan(values) if found is None else ~np.isnan(values) & (found.codes(values) < 0)
        )
        jacobian = extra * fit.survey.weighted(log_slope)[exact].sum()
        rivals[name] = Rival(single.loglik + jacobian, single.n_parameters + extra)
    return rivals


def _together(first: Any, second: Any) -> Any:
    """Join two sets of covariates if both go by name; if not, the first has its way."""
    names = [[each] if isinstance(each, str) else each for each in (first, second)]
    if all(
        isinstance(each, list | tuple) and all(isinstance(x, str) for x in each) for each in names
    ):
        return list(dict.fromkeys([*names[0], *names[1]]))
    return second if first is None else first


@rivals_of.register
def _profiles(fit: LtaFit) -> dict[str, Rival]:
    """Regress each indicator on those before it, and on the person's earlier waves.

    For complete normal scores at one wave, that is one class with all its covariances.
    """
    model, values = fit.model, fit.model.panel.values
    if fit.survey.weights is not None or model.measurement.counts.indicators:
        return {}
    items = [_item(values[..., d]) for d in model.items.indicators]
    rivals, plain = {}, list[Rival]()
    for name in (CORRELATED, SKEWED)[: 2 if model.scores.indicators else 1]:
        outcomes = items + [
            _score(values[..., d], model.scores.grids.get(place), model.blurs, name == SKEWED)
            for place, d in enumerate(model.scores.indicators)
        ]
        known = np.nan_to_num(np.dstack([outcome.value for outcome in outcomes]))
        parts = [_regress(each, _predictors(known, d)) for d, each in enumerate(outcomes)]
        plain = plain or parts
        # No bend at all is one of the choices.
        parts = [
            Rival(max(a.loglik, b.loglik), a.parameters) for a, b in zip(parts, plain, strict=True)
        ]
        rivals[name] = Rival(sum(p.loglik for p in parts), sum(p.parameters for p in parts))
    return rivals


def _straightener(scores: Floats) -> Callable[[Floats], tuple[Floats, Floats]]:
    """Return the shifted logarithm that makes these scores most normal, with its log slope."""
    centre, scale = np.nanmean(scores), np.nanstd(scores)
    z = (scores[~np.isnan(scores)] - centre) / scale
    sample = z[:: max(1, len(z) // 10_000)]

    def loglik(bend: float) -> float:
        logs = np.log1p(bend * sample)
        return float(-logs.mean() - np.log(np.std(logs / bend)))

    bend = max([*(1 / (POLES - z.min())), *(-1 / (POLES + z.max()))], key=loglik)

    def transform(x: Floats) -> tuple[Floats, Floats]:
        with np.errstate(divide="ignore"):  # An open end stays open.
            logs = np.log1p((bend * (x - centre) / scale).clip(-1))
        return centre + scale * logs / bend, -logs

    return transform


def _score(scores: Floats, grid: Grid | None, blurs: bool, skewed: bool) -> Outcome:
    low = high = value = grid.rounded(scores) if grid else scores
    added, offset, exact = np.zeros(scores.shape), 0.0, ~np.isnan(scores)
    if grid and blurs:
        added, offset = grid.blurred(scores)
    elif grid:
        codes = grid.codes(scores)
        low, high = (np.where(codes < 0, value, end[codes]) for end in (grid.low, grid.high))
        exact &= codes < 0
    if skewed:
        bend = _straightener(value)
        (value, log_slope), low, high = bend(value), bend(low)[0], bend(high)[0]
        added, offset = added * np.exp(2 * log_slope), offset + log_slope[exact].sum()
    centre, scale = np.nanmean(value), np.nanstd(value)
    value, low, high = (((each - centre) / scale).clip(-FAR, FAR) for each in (value, low, high))
    return Outcome(value, low, high, added / scale**2, offset - exact.sum() * np.log(scale), skewed)


def _item(answers: Floats) -> Outcome:
    """Take the categories as ordered, and cut a normal variable to give them their shares."""
    seen = ~np.isnan(answers)
    _, codes, counts = np.unique(answers[seen], return_inverse=True, return_counts=True)
    shares = np.r_[0, counts.cumsum()] / counts.sum()
    places = np.full((3, *answers.shape), np.nan)
    places[:, seen] = ndtri([(shares[:-1] + shares[1:]) / 2, shares[:-1], shares[1:]])[:, codes]
    value, low, high = places.clip(-FAR, FAR)
    return Outcome(value, low, high, np.zeros(answers.shape), 0.0, len(counts) - 3)


def _predictors(known: Floats, d: int) -> Floats:
    """Return (person, wave, predictor) for indicator d; a missing value stands at its mean."""
    _, n_waves, size = known.shape
    before = np.concatenate([np.zeros_like(known[:, :1]), known[:, :-1]], axis=1)
    columns = [np.ones_like(known[..., 0]), *np.moveaxis(known[..., :d], 2, 0)]
    if n_waves > 1:
        columns.append(before[..., d])
        columns += [before.mean(axis=2)] * (size > 1)
    if n_waves > 2:
        columns.append(before[..., d].cumsum(axis=1) / np.arange(n_waves).clip(1))
    return np.dstack(columns)


def _regress(outcome: Outcome, predictors: Floats) -> Rival:
    """Fit a normal regression to exact values and intervals. Wave 1 has an SD of its own."""
    seen = ~np.isnan(outcome.value)
    value, low, high, added = (each[seen] for each in outcome[:4])
    x, later, exact = predictors[seen], np.nonzero(seen)[1].clip(0, 1), low == high
    later -= later.min()

    def loss(theta: Floats) -> tuple[float, Floats]:
        log_sd, mean = theta[x.shape[1] :][later], x @ theta[: x.shape[1]]
        sd = np.exp(log_sd)
        a, b = (low - mean) / sd, (high - mean) / sd
        square = a**2 + added / sd**2
        loglik, pull, excess = -0.5 * (LOG_2PI + square) - log_sd, a.copy(), square - 1
        a, b = a[~exact], b[~exact]
        upper, lower = log_ndtr(np.minimum(b, -a)), log_ndtr(np.minimum(a, -b))
        chance = upper + np.log(-np.expm1(lower - upper).clip(max=-1e-300))
        at_a, at_b = (np.exp(-0.5 * (LOG_2PI + end**2) - chance) for end in (a, b))
        loglik[~exact], pull[~exact], excess[~exact] = chance, at_a - at_b, a * at_a - b * at_b
        gradient = np.r_[(pull / sd) @ x, np.bincount(later, excess)]
        return -loglik.mean(), -gradient / len(x)

    slopes = np.linalg.lstsq(x, value)[0]
    start = np.r_[slopes, np.full(later.max() + 1, np.log(np.std(value - x @ slopes) + 1e-3))]
    bounds = [(None, None)] * len(slopes) + [(-10, 5)] * (later.max() + 1)
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10)
    return Rival(outcome.offset - best.fun * len(x), len(start) + outcome.parameters)
