"""A fitted mixture as the population and the analysis of a study."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...kernels.arrays import Floats
from ...models.gmm.fit import GmmFit
from ...models.lta.fit import LtaFit
from ...models.ties import Grid
from ...panels.panel import Panel
from .base import NO_LIMIT, count_patterns
from .by_name import OF_ANALYSIS, columns_in, free_rows

Values = dict[str, Any]
# The options of the models that a population's tables can describe.
TABLED = {
    "lta": ("variances", "covariances", "transitions", "invariant"),
    "gmm": ("degree", "residuals", "factor_covariance", "class_residuals"),
}
OF_DATA = {"categorical", "rounded"}


def describe_fit(fit: LtaFit | GmmFit, by_name: bool = False) -> tuple[str, Values, Values]:
    """Return the kind, the population, and the analysis options that fit the same model.

    With `by_name`, or where tables cannot hold the model, parameters keep the fit's own names.
    """
    if fit.survey.weights is not None or fit.survey.strata is not None:
        raise InputError(
            f"A plan cannot draw samples with the {fit.survey.features} of this fit.",
            "Fit the model without them, or write a study file with oversample.",
        )
    kind, given = "gmm" if isinstance(fit, GmmFit) else "lta", fit.model.options
    for option in given.by_value():
        raise InputError(
            f"A plan needs the names of the columns in {option}, and not their values.",
            "Read them with the panel, and fit again.",
        )
    options = {name: _plain(getattr(given, name)) for name in given.given() - OF_DATA}
    own_times = isinstance(fit, GmmFit) and fit.model.curve.personal
    partial = not isinstance(options.get("invariant", True), bool)
    if (
        by_name
        or options.keys() - {*TABLED[kind]}
        or partial
        or own_times
        or fit.model.prior.unequal
    ):
        population, options = _by_name(fit, options)
        tied: Any = [str(name) for name in fit.rounded]
    else:
        options = {name: getattr(given, name) for name in TABLED[kind]}
        population = _growth(fit) if isinstance(fit, GmmFit) else _lta(fit)
        tied = [] if isinstance(fit, GmmFit) else list(fit.model.scores.grids)
    # Unless the user settled it, each simulated data set decides as the real one did.
    if vars(given)["rounded"] is not None:
        options["rounded"] = bool(fit.rounded) if kind == "gmm" else tied
    return kind, population, options


def _plain(value: Any) -> Any:
    """Turn an option's value into what a study file holds."""
    if isinstance(value, Mapping):
        return {key: float(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return list(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _by_name(fit: LtaFit | GmmFit, options: Values) -> tuple[Values, Values]:
    model, panel = fit.model, fit.model.panel
    for name in {"invariant", "group_invariant", "counts"} & options.keys():
        if not isinstance(chosen := options[name], bool):
            options[name] = list(map(str, chosen if isinstance(chosen, list) else [chosen]))
    values = pd.Series(model.reported(fit.theta), model.parameters.index)[free_rows(model).index]
    labels = panel.waves.tolist() if panel.waves.dtype.kind in "if" else list(map(str, panel.waves))
    shape = {"classes": fit.n_classes, "waves": labels}
    if isinstance(fit, GmmFit):
        shape |= _times(fit)
        if not fit.model.table.binds_residuals:
            values[values.index.str.startswith("residual")] -= _rounding(fit)
    else:
        items, sizes = fit.model.items, model.prior.sizes.tolist()
        shape |= {"classes": sizes} if model.prior.unequal else {}
        shape["indicators"] = list(map(str, panel.indicators))
        shape["categories"] = {str(name): items.categories(j) for j, name in enumerate(items.names)}
    population = {
        "model": shape | {k: _unrounded(v) for k, v in options.items() if k not in OF_ANALYSIS},
        **({"improper": True} if isinstance(fit, GmmFit) else {}),
        "values": _unrounded(values.round(12).to_dict()),
        **_covariates(panel, options),
        **_scale([model.grids.get(name) for name in panel.indicators.tolist()]),
        "patterns": count_patterns(panel.values),
    }
    return population, options


def _unrounded(names: Any) -> Any:
    """A population's scores are not rounded yet, so none of its parameters is latent."""
    if isinstance(names, dict):
        return {_unrounded(key): _unrounded(each) for key, each in names.items()}
    if isinstance(names, list):
        return list(map(_unrounded, names))
    return re.sub(r"^latent (?=(mean|var)\()", "", names) if isinstance(names, str) else names


def _times(fit: GmmFit) -> Values:
    times = {"times": fit.times.tolist()}
    if not fit.model.curve.personal:
        return times
    seen = ~np.isnan(fit.model.panel.values[..., 0])
    own = pd.DataFrame(np.where(seen, fit.model.sample.person_times - fit.times, np.nan))
    within = own.var(axis=1).mean()
    between = max(np.nanvar(own) - within, 0)
    return times | {"start_sd": float(between**0.5), "time_sd": float(within**0.5)}


def _covariates(panel: Panel, options: Values) -> Values:
    """Describe the columns that options name: their levels, or their means and SDs."""
    known = panel.columns | panel.varying
    columns = {name: known[name] for name in columns_in(options)}
    covariates, ranks = {}, {}
    for name, values in sorted(columns.items()):
        covariates[name] = _covariate(name, values, as_levels=name == options.get("groups"))
        first = pd.Series(values[:, 0] if values.ndim > 1 else values)
        ranks[name] = first.astype("category").cat.codes.where(first.notna())
    if len(columns) < 2:
        return {"covariates": covariates}
    # The normal correlations that have these rank correlations.
    matrix = 2 * np.sin(np.pi / 6 * pd.DataFrame(ranks).corr("spearman").fillna(0).to_numpy())
    np.fill_diagonal(matrix, 1)
    return {"covariates": covariates, "covariate_correlation": matrix.round(3).tolist()}


def _covariate(name: str, values: Any, as_levels: bool) -> Values:
    column = pd.Series(values.ravel() if values.ndim > 1 else values).dropna()
    if pd.api.types.is_numeric_dtype(column) and not as_levels:
        found: Values = {"mean": float(column.mean()), "sd": float(column.std())}
        found = {"chance": found["mean"]} if {*column} == {0, 1} else found
        if values.ndim > 1:
            lagged = pd.Series(values[:, 1:].ravel()).corr(pd.Series(values[:, :-1].ravel()))
            found |= {"varying": True, "autocorrelation": float(np.clip(lagged, -0.99, 0.99))}
        return found
    if values.ndim > 1:
        raise InputError(f"A plan cannot draw {name}, which has categories that vary over waves.")
    shares = column.astype("category").cat.remove_unused_categories().value_counts(sort=False)
    levels = [
        int(x) if isinstance(x, float) and x.is_integer() else x for x in shares.index.tolist()
    ]
    levels = [each if type(each) is int else str(each) for each in levels]
    return {"kind": "unordered", "levels": levels, "shares": (shares / shares.sum()).tolist()}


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


def _rounding(fit: GmmFit) -> float:
    """The scores will be rounded again, which adds so much variance; but some must be left."""
    if not (model := fit.model).outcome.grid:
        return 0.0
    least = min(np.linalg.eigvalsh(model.curve.implied(c)[1])[0] for c in model.recorded(fit.theta))
    return min(model.rounding, least - 1e-3) * model.curve.scale**2


def _growth(fit: GmmFit) -> Values:
    tables = {
        "means": fit.means,
        "covariance": fit.factor_covariance,
        "residual": fit.residual_variances - _rounding(fit),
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
        **_scale([fit.model.outcome.grid]),
        "patterns": count_patterns(fit.model.panel.values),
    }


def _shares(probabilities: Any) -> Any:
    """A probability on the boundary is zero, not the estimator's tiny stand-in."""
    rounded: Floats = np.asarray(probabilities).round(9)
    return (rounded / rounded.sum(axis=-1, keepdims=True)).tolist()
