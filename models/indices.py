"""Information criteria: minus twice the log-likelihood, plus a penalty for each parameter."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, check_choice

INDICES = ("AIC", "BIC", "aBIC", "AIC3", "CAIC")
ABIC_SHIFT = {"sclove": 2, "paper": -2}


def fit_indices(
    loglik: ArrayLike,
    n_parameters: ArrayLike,
    n: ArrayLike,
    *,
    abic: Literal["sclove", "paper"] = "sclove",
) -> dict[str, Any]:
    """Return AIC, BIC, aBIC, AIC3 and CAIC by name; lower is better. Arrays broadcast.

    `n` counts persons. aBIC puts (n + 2) / 24 in place of n, as Sclove and Mplus do;
    `abic="paper"` uses the (n - 2) / 24 that Edelsbrunner, Flaig and Schneider print.
    """
    check_choice("abic", abic, ABIC_SHIFT)
    size, count = np.asarray(n, dtype=float), np.asarray(n_parameters, dtype=float)
    least = max(1, 1 - ABIC_SHIFT[abic])
    if not np.all(size >= least):
        raise InputError(f"n is {n!r}, but it counts persons and must be at least {least}.")
    if np.any(count < 0):
        raise InputError(
            f"n_parameters is {n_parameters!r}, but it cannot be negative. "
            "The order is fit_indices(loglik, n_parameters, n)."
        )
    log_n = np.log(size)
    penalties = (2, log_n, np.log((size + ABIC_SHIFT[abic]) / 24), 3, log_n + 1)
    deviance = -2 * np.asarray(loglik, dtype=float)
    return {name: deviance + count * each for name, each in zip(INDICES, penalties, strict=True)}
