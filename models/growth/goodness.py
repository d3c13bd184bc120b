"""How well a mean and covariance structure fits: the chi-square test and its relatives."""

import numpy as np
import pandas as pd
from scipy import optimize, special
from scipy.linalg import qr

from ...kernels.arrays import Floats
from ...kernels.growth.core import LOG_2PI
from ...kernels.growth.moments import pattern_moments
from .sample import MAX_MOMENTS, Sample
from .saturated import independent, saturated, saturated_derivatives

PLAIN = ["chi_square", "df", "p", "CFI", "TLI", "RMSEA", "RMSEA_low", "RMSEA_high", "SRMR"]
SCALED = ["scaling", *(f"{name}_scaled" for name in ("chi_square", "p", "CFI", "TLI", "RMSEA"))]
MAX_VARIABLES = 100  # waves and covariates
MAX_SCALED = 50  # waves; the saturated model's information grows with their fourth power
MAX_SCORES = 10**8  # persons x the saturated model's parameters


def goodness_of_fit(sample: Sample, theta: Floats, loglik: float, scaling: float) -> pd.Series:
    """Compare a fit with the saturated and the independence model, as lavaan defines them.

    Two waves that nobody has together give no covariance to fit, so they count in neither the df
    nor the SRMR. `scaling` is the fit's own MLR factor. What the data cannot give is NaN.
    """
    curve, n, result = sample.curve, len(sample), pd.Series(np.nan, PLAIN + SCALED)
    waves = sample.seen.any(axis=0)  # A tree's leaf may lack a wave, and patterns.
    observed = curve.model.observed[np.diff(sample.starts) > 0][:, waves]
    y, starts, x = sample.y[waves], np.unique(sample.starts), _covariates(sample)
    if x is None or (side := len(x) + len(y)) > MAX_VARIABLES:
        return result
    if len(observed) * (side + 1) ** 2 > MAX_MOMENTS:
        return result
    share, c = n / sample.totals.sum(), len(x)
    weights = sample.weights * share if len(sample.weights) else np.ones(n)

    moments = np.zeros((len(observed), side + 1, side + 1))
    pattern_moments(np.vstack([x, y]), weights, starts, moments)
    jointly = np.hstack([np.ones((len(observed), c), dtype=bool), observed])
    mean, covariance, best = saturated(moments, np.ascontiguousarray(jointly))
    covered = np.tril(jointly.T @ jointly)
    result["df"] = df = len(y) + covered[c:].sum() - len(theta)
    if np.isnan(best):
        return result
    best += n / 2 * (c * (LOG_2PI + 1) + np.linalg.slogdet(covariance[:c, :c])[1])  # given x
    worst, baseline_scores = independent(y.T, sample.seen[:, waves], weights)
    chi_square = max(2 * (best - (loglik - sample.loglik_shift) * share), 0)
    baseline, baseline_df = 2 * (best - worst), covered[c:].sum() - len(y)
    result.update(_indices(chi_square, df, baseline, baseline_df, n))

    fitted = np.vstack([x, sample.implied(curve.terms(theta))[0].T[waves]])
    implied = np.atleast_2d(np.cov(fitted, aweights=weights, ddof=0))
    implied[c:, c:] += curve.implied(theta)[1][np.ix_(waves, waves)]
    sd = np.sqrt(np.diag(covariance))
    gaps = (mean - fitted @ weights / n) / sd, ((covariance - implied) / np.outer(sd, sd))[covered]
    result["SRMR"] = np.sqrt(np.mean(np.concatenate(gaps) ** 2))
    if df <= 0:
        return result
    for name, level in (("RMSEA_low", 0.95), ("RMSEA_high", 0.05)):
        result[name] = np.sqrt(_noncentrality(chi_square, df, level) / (df * n))
    if len(y) > MAX_SCALED or n * (df + len(theta)) > MAX_SCORES:
        return result

    # Yuan and Bentler's correction, in the form that Mplus uses.
    slopes = np.linalg.solve(covariance[:c, :c], covariance[:c, c:])
    errors = y.T - mean[c:] - (x.T - mean[:c]) @ slopes
    given = covariance[c:, c:] - covariance[c:, :c] @ slopes
    terms = np.c_[np.ones(n), x.T]
    scores, bread = saturated_derivatives(errors, terms, given, observed, starts, weights)
    survey = sample.panel.survey.take(sample.rows)
    deviations = survey.deviations(scores)
    trace = np.vdot(deviations @ bread, deviations)
    factor = (trace - scaling * len(theta)) / df
    baseline_factor = (trace - np.sum(survey.deviations(baseline_scores) ** 2)) / baseline_df
    if factor > 0 and baseline_factor > 0:
        scaled = _indices(chi_square / factor, df, baseline / baseline_factor, baseline_df, n)
        result[SCALED] = [factor, *scaled.values()]
    return result


def _covariates(sample: Sample) -> Floats | None:
    """Return (term, person) less those that follow from others, or None for no saturated model."""
    if sample.own is None:
        return np.empty((0, len(sample)))
    x = np.vstack([sample.own.on_factors, sample.own.on_outcome.reshape(-1, len(sample))])
    if sample.curve.personal or len(x) > MAX_VARIABLES or np.isnan(x).any():
        return None
    if terms := sample.curve.inputs.factor_terms:  # The SRMR is of the user's own variables.
        size = len(sample.own.on_factors)
        x[:size] = np.linalg.solve(terms.basis[1:, 1:], x[:size])
    x = x - x.mean(axis=1, keepdims=True)
    x = x[x.std(axis=1) > 1e-12 * abs(x).max(axis=1)]
    if not len(x):
        return x
    x /= x.std(axis=1, keepdims=True)
    triangle, order = qr(x.T / np.sqrt(len(sample)), mode="r", pivoting=True)
    return x[np.sort(order[: np.sum(abs(np.diag(triangle)) > 1e-5)])]


def _indices(
    chi_square: float, df: int, baseline: float, baseline_df: int, n: int
) -> dict[str, float]:
    excess, testable = max(chi_square - df, 0), df > 0 and baseline_df > 0
    return {
        "chi_square": chi_square,
        "p": special.chdtrc(df, chi_square) if df > 0 else np.nan,
        "CFI": 1 - excess / max(baseline - baseline_df, excess, 1e-300),
        "TLI": 1 - (chi_square / df - 1) / (baseline / baseline_df - 1) if testable else np.nan,
        "RMSEA": np.sqrt(excess / (df * n)) if df > 0 else np.nan,
    }


def _noncentrality(chi_square: float, df: int, level: float) -> float:
    if special.chdtr(df, chi_square) <= level:
        return 0.0
    return optimize.brentq(
        lambda shift: special.chndtr(chi_square, df, shift) - level, 0, 2 * chi_square + 50
    )
