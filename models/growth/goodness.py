"""How well a mean and covariance structure fits: the chi-square test and its relatives."""

import numpy as np
import pandas as pd
from scipy import optimize, special

from ...kernels.arrays import Bools, Floats
from ...kernels.growth.core import FLOOR, LOG_2PI
from ...kernels.mixture import normal

MAX_PASSES = 5000


def goodness_of_fit(
    moments: Floats,
    observed: Bools,
    implied: tuple[Floats, Floats],
    loglik: float,
    n_parameters: int,
) -> pd.Series:
    """Compare a fit with the saturated and the independence model, as lavaan defines them.

    `moments` and `observed` are by pattern, as in kernels/growth/core.py. Two waves that nobody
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
    counts, waves, work = moments[:, 0, 0], observed.shape[1], normal.workspace(observed, 1)
    n, form, completed = counts.sum(), work.form[:, : 1 + waves], work.moments[:, : 1 + waves]
    mean, covariance, previous = np.zeros(waves), np.eye(waves), -np.inf
    for _ in range(MAX_PASSES):
        variances, axes = np.linalg.eigh(covariance)
        if variances[0] < FLOOR:
            break
        whitening = (axes / np.sqrt(variances)).T @ np.column_stack([-mean, np.eye(waves)])
        form[:], completed[:] = whitening.T @ whitening, 0
        constant = n * (waves * LOG_2PI + np.log(variances).sum())
        constant += normal.complete_all(work, moments)
        # The variance of each missing value adds 1 to the distance.
        loglik = -0.5 * (constant + np.vdot(form, completed) - counts @ work.n_missing)
        if np.isnan(loglik):
            break
        if loglik - previous < 1e-13 * n:
            return mean, covariance, loglik
        mean, previous = completed[0, 1:] / n, loglik
        covariance = completed[1:, 1:] / n - np.outer(mean, mean)
    return mean * np.nan, covariance * np.nan, np.nan
