"""A fitted mixture as the population and the analysis of a study."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ...kernels.arrays import Floats
from ...models.gmm.fit import GmmFit
from ...models.lta.fit import LtaFit
from .base import count_patterns

Values = dict[str, Any]


def describe_fit(fit: LtaFit | GmmFit) -> tuple[str, Values, Values]:
    """Return the kind, the population, and the analysis options that fit the same model."""
    options = asdict(fit.model.options)
    if isinstance(fit, GmmFit):
        del options["times"]
        return "gmm", _growth(fit), options
    return "lta", _lta(fit), options


def _lta(fit: LtaFit) -> Values:
    model = fit.model
    population = {"initial": _shares(fit.initial), "transitions": _shares(fit.transitions)}
    if model.continuous:
        sds = np.sqrt(fit.variances.to_numpy())
        population |= {"means": fit.means.to_numpy().tolist(), "sd": sds.tolist()}
    if model.correlated:
        correlation = fit.covariances.to_numpy() / (sds[..., None] * sds[..., None, :])
        population["correlation"] = correlation.round(12).tolist()
    if model.levels:
        population["items"] = [_shares(each) for each in fit.probabilities.values()]
    order = [*model.continuous, *model.levels]  # A population's items follow its scores.
    return population | {"patterns": count_patterns(model.panel.values[..., order])}


def _growth(fit: GmmFit) -> Values:
    tables = {
        "means": fit.means,
        "covariance": fit.factor_covariance,
        "residual": fit.residual_variances,
    }
    own = {name: table.to_numpy().tolist() for name, table in tables.items()}
    subgroups = [
        {"weight": float(share)} | {name: own[name][k] for name in own}
        for k, share in enumerate(fit.proportions)
    ]
    return {name: values[0] for name, values in own.items()} | {
        "times": fit.times.tolist(),
        "subgroups": subgroups,
        "random_sizes": True,
        "improper": True,
        "patterns": count_patterns(fit.model.panel.values),
    }


def _shares(probabilities: Any) -> Any:
    """A probability on the boundary is zero, not the estimator's tiny stand-in."""
    rounded: Floats = np.asarray(probabilities).round(9)
    return (rounded / rounded.sum(axis=-1, keepdims=True)).tolist()
