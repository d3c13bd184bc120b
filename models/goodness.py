"""How well a mean and covariance structure fits: the chi-square test and its relatives."""

import numpy as np
import pandas as pd
from scipy import optimize, special

from ..kernels.growth import FLOOR, LOG_2PI
from ..kernels.jit import Bools, Floats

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
    moments = moments + np.tril(moments, -1).transpose(0, 2, 1)
    present = moments[:, 0, 0] > 0
    seen = observed[present].any(axis=0)  # A tree's leaf may lack a wave.
    moments = moments[np.ix_(present, np.r_[True, seen], np.r_[True, seen])]
    observed, implied = observed[present][:, seen], (implied[0][seen], implied[1][seen][:, seen])
    n, waves = moments[:, 0, 0].sum(), observed.shape[1]
    covered = np.tril(observed.T @ observed)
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
    counts, waves = moments[:, 0, 0], observed.shape[1]
    both = observed[:, :, None] & observed[:, None, :]
    mean, covariance, previous = np.zeros(waves), np.eye(waves), -np.inf
    for _ in range(MAX_PASSES):
        if np.linalg.eigvalsh(covariance)[0] < FLOOR:
            break
        centring = np.column_stack([-mean, np.eye(waves)])
        sums, scatter = moments[:, 0] @ centring.T, centring @ moments @ centring.T
        padded = np.where(both, covariance, np.eye(waves))
        inverse = np.linalg.inv(padded) * both
        constants = observed.sum(axis=1) * LOG_2PI + np.linalg.slogdet(padded)[1]
        loglik = -0.5 * (counts @ constants + np.vdot(inverse, scatter))
        if loglik - previous < 1e-13 * counts.sum():
            return mean, covariance, loglik
        shift = covariance @ np.einsum("pst,pt->s", inverse, sums) / counts.sum()
        pull = (inverse @ scatter @ inverse - counts[:, None, None] * inverse).sum(axis=0)
        covariance = covariance + covariance @ pull @ covariance / counts.sum()
        covariance = (covariance + covariance.T) / 2 - np.outer(shift, shift)
        mean, previous = mean + shift, loglik
    return mean * np.nan, covariance * np.nan, np.nan
