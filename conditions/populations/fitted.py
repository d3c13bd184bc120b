"""A fitted mixture as the population and the analysis of a study."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ...errors import InputError
from ...kernels.arrays import Floats
from ...models.gmm.fit import GmmFit
from ...models.lta.fit import LtaFit
from ...models.ties import Grid
from .base import NO_LIMIT, count_patterns

Values = dict[str, Any]


def describe_fit(fit: LtaFit | GmmFit) -> tuple[str, Values, Values]:
    """Return the kind, the population, and the analysis options that fit the same model."""
    options = asdict(fit.model.options)
    tied: Any
    if isinstance(fit, GmmFit):
        kind, population, tied = "gmm", _growth(fit), bool(fit.rounded)
    else:
        kind, population, tied = "lta", _lta(fit), list(fit.model.scores.grids)
        del options["categorical"]
    # Unless the user settled it, each simulated data set decides as the real one did.
    if options.pop("rounded") is not None:
        options["rounded"] = tied
    return kind, population, options


def _scale(grids: list[Grid | None]) -> Values:
    """Return the `levels` and `limits` of these indicators, where any has them."""
    scale: Values = {"levels": [], "limits": []}
    for grid in grids:
        levels, limits = [], []
        if grid and grid.whole:
            levels = grid.values[grid.used[0]].tolist()
        elif grid:
            floor, ceiling = grid.values[np.isinf(grid.low)], grid.values[np.isinf(grid.high)]
            limits = [float(floor.max(initial=-NO_LIMIT)), float(ceiling.min(initial=NO_LIMIT))]
        scale["levels"].append(levels)
        scale["limits"].append(limits)
    return {name: lists for name, lists in scale.items() if any(lists)}


def _lta(fit: LtaFit) -> Values:
    scores, items = fit.model.scores, fit.model.items
    population = {"initial": _shares(fit.initial), "transitions": _shares(fit.transitions)}
    if scores.indicators:
        sds = np.sqrt(fit.latent_variances.to_numpy()).clip(1e-3 * scores.scale)
        population |= {"means": fit.latent_means.to_numpy().tolist(), "sd": sds.tolist()}
        population |= _scale([scores.grids.get(d) for d in range(len(scores.indicators))])
    if fit.model.measurement.correlated:
        # Of the blurred scores, whose covariance is sure to be positive definite.
        covariances = fit.model.normals(fit.theta).covariances
        spread = np.sqrt(covariances.diagonal(0, 2, 3))
        correlation = covariances / (spread[..., None] * spread[..., None, :])
        population["correlation"] = correlation.reshape(*sds.shape, -1).round(12).tolist()
    if items.indicators:
        population["items"] = [_shares(each) for each in fit.probabilities.values()]
    order = [*scores.indicators, *items.indicators]  # A population's items follow its scores.
    return population | {"patterns": count_patterns(fit.model.panel.values[..., order])}


def _growth(fit: GmmFit) -> Values:
    grid, curve = fit.model.outcome.grid, fit.model.curve
    if curve.inputs.any or curve.basis.latent or curve.basis.knots or fit.model.prior.n_slopes:
        raise InputError(
            "A growth mixture becomes a population only if it is a polynomial at common times, "
            "without covariates."
        )
    # The scores will be rounded again, which adds variance; but some must be left.
    model, rounding = fit.model, 0.0
    if grid:
        least = min(
            np.linalg.eigvalsh(model.curve.implied(c)[1])[0] for c in model.recorded(fit.theta)
        )
        rounding = min(model.rounding, least - 1e-3) * model.curve.scale**2
    tables = {
        "means": fit.means,
        "covariance": fit.factor_covariance,
        "residual": fit.residual_variances - rounding,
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
        **_scale([grid]),
        "patterns": count_patterns(fit.model.panel.values),
    }


def _shares(probabilities: Any) -> Any:
    """A probability on the boundary is zero, not the estimator's tiny stand-in."""
    rounded: Floats = np.asarray(probabilities).round(9)
    return (rounded / rounded.sum(axis=-1, keepdims=True)).tolist()
