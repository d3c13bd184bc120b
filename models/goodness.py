"""How well a mean and covariance structure fits: the chi-square test and its relatives."""

import numpy as np
import pandas as pd
from scipy import optimize, special

from ..kernels.growth import FLOOR, LOG_2PI
from ..kernels.jit import Bools, Floats
from ..kernels.rows import padded
from ..kernels.saturated import impute

MAX_PASSES = 5000


def goodness_of_fit(
    moments: Floats,
    observed: Bools,
    implied: tuple[Floats, Floats],
    loglik: float,
    n_parameters: int,
) -> pd.Series:
    """Compare a fit with the saturated and the independence model, as lavaan defines them.

    `moments` and `observed` are by pattern, as in kernels/growth.py. Two waves that nobody
    has together give no covariance to fit, so they count in neither the df nor the SRMR.
    """
    present = observed[moments[:, 0, 0] > 0]
    if not (seen := present.any(axis=0)).all():  # A tree's leaf may lack a wave.
        moments = moments.compress(np.r_[True, seen], 1).compress(np.r_[True, seen], 2)
        observed, present = observed.compress(seen, 1), present[:, seen]
        implied = implied[0][seen], implied[1][seen][:, seen]
    n, waves = moments[:, 0, 0].sum(), observed.shape[1]
    covered = np.tril(present.T @ present)
    mean, covariance, best = _saturated(moments, observed)

    chi_square, df = np.maximum(2 * (best - loglik), 0), waves + covered.sum() - n_parameters
    baseline, baseline_df = 2 * (best - _independent(moments, observed)), covered.sum() - waves
    excess = np.maximum(chi_square - df, 0)
    sd = np.sqrt(np.diag(covariance))
    residuals = np.r_[
        (mean - implied[0]) / sd, ((covariance - implied[1]) / np.outer(sd, sd))[covered]
    ]
    result = {
        "chi_square": chi_square,
        "df": df,
        "p": np.nan,
        "CFI": 1 - excess / max(baseline - baseline_df, excess, 1e-300),
        **dict.fromkeys(["TLI", "RMSEA", "RMSEA_low", "RMSEA_high"], np.nan),
        "SRMR": np.sqrt(np.mean(residuals**2)),
    }
    if df > 0 and np.isfinite(chi_square):
        result["p"] = special.chdtrc(df, chi_square)
        result["TLI"] = 1 - (chi_square / df - 1) / (baseline / baseline_df - 1)
        result["RMSEA"] = np.sqrt(excess / (df * n))
        for name, level in (("RMSEA_low", 0.95), ("RMSEA_high", 0.05)):
            result[name] = np.sqrt(_noncentrality(chi_square, df, level) / (df * n))
    return pd.Series(result)


def _noncentrality(chi_square: float, df: int, level: float) -> float:
    if special.chdtr(df, chi_square) <= level:
        return 0.0
    return optimize.brentq(
        lambda shift: special.chndtr(chi_square, df, shift) - level, 0, 2 * chi_square + 50
    )


def _independent(moments: Floats, observed: Bools) -> float:
    total, counts = moments.sum(axis=0), moments[:, 0, 0] @ observed
    variances = np.diag(total)[1:] / counts - (total[1:, 0] / counts) ** 2
    return -0.5 * counts @ (LOG_2PI + 1 + np.log(np.maximum(variances, FLOOR)))


def _saturated(moments: Floats, observed: Bools) -> tuple[Floats, Floats, float]:
    """Fit free means and covariances by EM; all NaN if the likelihood has no maximum."""
    total, waves = moments.sum(axis=0), observed.shape[1]
    total += np.tril(total, -1).T
    n, constant = total[0, 0], LOG_2PI * (moments[:, 0, 0] @ observed).sum()
    mean, covariance, previous = np.zeros(waves), np.eye(waves), -np.inf
    slopes = padded(waves, 1 + waves)
    for _ in range(MAX_PASSES):
        variances, axes = np.linalg.eigh(covariance)
        if variances[0] < FLOOR:
            break
        precision, centring = axes / variances @ axes.T, np.column_stack([-mean, np.eye(waves)])
        slopes[:, : 1 + waves] = precision @ centring
        filled, doubt = np.zeros_like(total), np.zeros_like(covariance)
        volume = n * np.log(variances).sum() + impute(moments, observed, slopes, filled, doubt)
        centred = centring @ (total + filled + filled.T)
        shift, scatter = centred[:, 0] / n, centred @ centring.T
        loglik = -0.5 * (constant + volume + np.vdot(precision, scatter))
        if np.isnan(loglik):
            break
        if loglik - previous < 1e-13 * n:
            return mean, covariance, loglik
        covariance = (scatter + doubt) / n - np.outer(shift, shift)
        mean, previous = mean + shift, loglik
    return mean * np.nan, covariance * np.nan, np.nan
