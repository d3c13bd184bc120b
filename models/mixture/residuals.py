"""Bivariate residuals: the correlation within classes that a fit leaves unexplained."""

from typing import Any

import numpy as np
import pandas as pd

from ...kernels.arrays import Floats


def bivariate_residuals(
    values: Floats, names: Any, posterior: Floats, implied: Floats, stages: Any = 0
) -> pd.DataFrame:
    """Tabulate each pair of (person, wave, variable) values, the largest residual first.

    `implied` (stage, class, variable, variable) holds the model's covariances within classes,
    and `stages` each observation's. `posterior` has any weights in it.
    The statistic is the pairs of values times the squared correlation.
    """
    size = values.shape[2]
    products, excess, count = np.zeros((3, size, size))
    for stage, k in np.ndindex(implied.shape[:2]):
        here = np.broadcast_to(stages == stage, values.shape[:2])
        own, weight = values[here], posterior[here, k, None]
        seen = ~np.isnan(own)
        own = np.where(seen, own, 0)
        own = seen * (own - np.sum(weight * own, 0) / np.sum(weight * seen, 0).clip(1e-300))
        scatter, pairs = (weight * own).T @ own, (weight * seen).T @ seen
        products += scatter
        excess += scatter - pairs * implied[stage, k]
        count += pairs
    a, b = np.triu_indices(size, 1)
    with np.errstate(divide="ignore", invalid="ignore"):  # Some are never observed together.
        variances = products.diagonal() / count.diagonal()
        correlation = excess[a, b] / count[a, b] / np.sqrt(variances[a] * variances[b])
    index = pd.MultiIndex.from_arrays(
        [np.take(names, a), np.take(names, b)], names=["first", "second"]
    )
    table = pd.DataFrame(
        {"correlation": correlation, "statistic": count[a, b] * correlation**2}, index
    )
    return table.dropna().sort_values("statistic", ascending=False)
