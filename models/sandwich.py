"""Sampling covariances of any model's estimates, from its information and casewise scores."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..cautions import Caution
from ..kernels.arrays import Floats
from ..panels.survey import Survey

FEW_CLUSTERS = 30


def inverse_information(information: Floats, singular: float = 1e-12) -> Floats:
    """Return the ML covariance of the estimates: all NaN unless they are at a strict maximum."""
    diagonal = np.diag(information)
    if len(diagonal) and np.isfinite(information).all() and (diagonal > 0).all():
        unit = np.outer(diagonal**-0.5, diagonal**-0.5)  # The verdict must not depend on units.
        values, vectors = np.linalg.eigh(information * unit)
        if values[0] > singular:
            return (vectors / values) @ vectors.T * unit
    return np.full_like(information, np.nan)


def few_clusters(count: float) -> list[Caution]:
    text = f"With only {count} clusters, robust standard errors tend to be too small."
    return [Caution("few_clusters", text, serious=True)] * (count < FEW_CLUSTERS)


def sandwich(bread: Floats, scores: Floats, survey: Survey) -> Floats:
    """Return the robust (MLR) covariance, from unweighted (person, parameter) scores.

    `bread` is the inverse of the observed information, with the weights in it.
    """
    deviations = survey.deviations(scores)
    return bread.T @ (deviations.T @ deviations) @ bread


def estimates_table(
    names: list[str], estimates: Floats, ml: Floats, robust: Floats, jacobian: Floats
) -> pd.DataFrame:
    """Tabulate estimates with standard errors from two covariances of working parameters.

    `jacobian` is (reported, working): the derivatives that carry one to the other.
    """
    se, se_robust = (np.sqrt(np.sum(jacobian @ each * jacobian, axis=1)) for each in (ml, robust))
    return pd.DataFrame(
        {"estimate": estimates, "se": se, "se_robust": se_robust},
        index=pd.Index(names, name="parameter"),
    )


def wald(estimate: Any, se: Any, df: float = np.inf, level: float = 0.95) -> pd.DataFrame:
    """Tabulate estimates with their intervals, and two-sided tests of zero, by Student's t."""
    reach = stdtrit(df, (1 + level) / 2) * np.asarray(se)
    with np.errstate(all="ignore"):
        p = 2 * stdtr(df, -abs(np.divide(estimate, se)))
    return pd.DataFrame(
        {"estimate": estimate, "se": se, "low": estimate - reach, "high": estimate + reach, "p": p}
    )


def with_odds(logits: pd.DataFrame) -> pd.DataFrame:
    """Add the odds ratio to a table from `wald`, and make the interval that of the odds ratio."""
    with np.errstate(over="ignore"):
        odds, low, high = np.exp(logits[["estimate", "low", "high"]].to_numpy().T)
    return logits.assign(odds_ratio=odds, low=low, high=high)
