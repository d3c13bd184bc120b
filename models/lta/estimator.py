"""Latent transition analysis: the public function and its checks."""

import math
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ...errors import FitError, InputError, check_choice, check_count
from ...kernels.arrays import Floats
from ...kernels.simd.lanes import LANES
from ...panels.panel import Panel, as_panel
from ...panels.persons import cluster_codes
from ..mixture.fit import path_entropy
from ..mixture.likelihood import Likelihood
from ..mixture.search import MAX_CLASSES, check_search
from ..mixture.tiles import MAX_FEATURES
from .fit import LtaFit
from .model import LtaModel, LtaOptions

MAX_WAVES = 100_000
MAX_INDICATORS = 200
MAX_CORRELATED = 40
MAX_CATEGORIES = 20
MAX_PARAMETERS = 20_000


def fit_lta(
    y: Any,
    n_classes: int,
    *,
    variances: Literal["class", "equal", "wave"] = "class",
    covariances: bool = False,
    transitions: Literal["free", "stationary"] = "free",
    invariant: bool = True,
    categorical: bool | Iterable[Any] = (),
    cluster: Any = None,
    starts: int = 400,
    finals: int = 100,
    seed: Any = 0,
    threads: int | None = None,
) -> LtaFit:
    """Fit a latent transition model by full-information maximum likelihood.

    Args:
        y: (person, wave, indicator), with NaN for missing. A table is one wave of indicators,
            which makes this a latent profile or latent class analysis.
        variances: free over classes, equal, or equal over classes and free over waves.
        covariances: let continuous indicators covary within a class, shared as `variances` says.
        transitions: a matrix for each pair of waves, or one for all.
        invariant: if false, every measurement parameter is free over waves.
        categorical: the categorical indicators' names (positions, for an array), or True for all.
        cluster: a label for each person, such as the school, that `se_robust` allows for.
        starts: random starts, each run for 10 EM iterations.
        finals: how many of the best of those are run to convergence.
        threads: all cores by default. The result is the same with any number.

    Raises:
        FitError: if no start reaches an admissible solution.
    """
    check_count("n_classes", n_classes, high=MAX_CLASSES)
    check_choice("variances", variances, ("class", "equal", "wave"))
    check_choice("covariances", covariances, (False, True))
    check_choice("transitions", transitions, ("free", "stationary"))
    check_choice("invariant", invariant, (True, False))
    check_search(starts, finals, threads)
    panel = as_panel(y, "indicator")
    check_count("The number of waves", len(panel.waves), high=MAX_WAVES)
    check_count("The number of indicators", len(panel.indicators), high=MAX_INDICATORS)
    codes = cluster_codes(cluster, panel)
    options = LtaOptions(variances, covariances, transitions, invariant)
    model = LtaModel(panel, int(n_classes), options, _levels(panel, categorical))
    _check_size(model)
    _check_identified(model)
    model.prepare()
    return LtaFit.search(model, starts, finals, seed, threads, cluster=codes)


def entropy_at(
    y: ArrayLike, means: ArrayLike, variances: ArrayLike, initial: ArrayLike, transitions: ArrayLike
) -> float:
    """Return the path entropy of data at given parameters, shaped as a fit reports them."""
    model = LtaModel(as_panel(y, "indicator"), np.size(initial), LtaOptions(), {})
    model.prepare()
    theta = np.empty(model.size)
    parts = model.parts(theta)
    parts.initial[:] = np.sqrt(initial)
    parts.transitions[:] = np.sqrt(transitions).reshape(parts.transitions.shape)
    parts.means[:] = (means - model.centre) / model.scale
    parts.spreads[:] = variances / model.scale**2
    return path_entropy(*Likelihood(model).casewise(theta), model.chain(theta)[1])


def _levels(panel: Panel, categorical: Any) -> dict[int, Floats]:
    names = panel.indicators.tolist()
    if isinstance(categorical, bool):
        categorical = names if categorical else []
    chosen = [categorical] if isinstance(categorical, str) else list(categorical)
    if any(isinstance(name, bool | np.bool_) for name in chosen):
        raise InputError("categorical takes the indicators' names or positions, not a mask.")
    for name in chosen:
        check_choice("A name in categorical", name, names)
    levels = {}
    for d, name in enumerate(names):
        if name in chosen or name in panel.categories:
            column = panel.values[..., d]
            levels[d] = np.unique(column[~np.isnan(column)])
            if len(levels[d]) > MAX_CATEGORIES:
                raise InputError(
                    f"Indicator {name!r} has {len(levels[d])} distinct values, but a categorical "
                    f"indicator may have at most {MAX_CATEGORIES} categories. Is it continuous?"
                )
    return levels


def _check_size(model: LtaModel) -> None:
    size = len(model.continuous)
    if model.correlated:
        check_count("The number of indicators with covariances", size, high=MAX_CORRELATED)
    if model.n_parameters > MAX_PARAMETERS:
        raise InputError(
            f"This model has {model.n_parameters:,} parameters; the limit is {MAX_PARAMETERS:,}. "
            'For a long series use transitions="stationary".'
        )
    n, n_waves, _ = model.panel.values.shape
    width = 1 + model.item_bounds[-1] + size + len(model.pairs[0])
    if (cells := max(n, LANES) * n_waves * int(width)) > MAX_FEATURES:
        raise InputError(
            f"The data are too large: persons x waves x {width} terms of the density make "
            f"{cells:,}, and the limit is {MAX_FEATURES:,}."
        )


def _check_identified(model: LtaModel) -> None:
    panel, options = model.panel, model.options
    seen = ~np.isnan(panel.values)
    counts = seen.sum(axis=0)  # (wave, indicator)
    # fmin and fmax pass over NaN.
    low, high = np.fmin.reduce(panel.values), np.fmax.reduce(panel.values)
    for d, name in enumerate(panel.indicators.tolist()):
        if not counts[:, d].any():
            raise InputError(f"Indicator {name!r} has no values.")
        if (value := np.nanmin(low[:, d])) == np.nanmax(high[:, d]):
            raise InputError(f"Indicator {name!r} is constant: every value is {value:g}.")
        by_wave = not options.invariant or (options.variances == "wave" and d not in model.levels)
        if by_wave and not counts[:, d].all():
            raise InputError(
                f"Indicator {name!r} has no values at wave {panel.waves[counts[:, d].argmin()]}, "
                "so its parameters cannot be free over waves."
            )
    if options.transitions == "free" and not counts.any(axis=1).all():
        raise InputError(
            f"Nobody has a value at wave {panel.waves[counts.sum(axis=1).argmin()]}, so its "
            'transitions cannot be estimated. Leave it out, or use transitions="stationary".'
        )
    if model.correlated:
        flat = seen[..., model.continuous].reshape(-1, len(model.continuous))
        if not (together := flat.T @ flat).all():
            names = panel.indicators[model.continuous][np.argwhere(~together)[0]].tolist()
            raise InputError(f"Indicators {names} are never observed together: no covariance.")
    if (n_observations := int(seen.any(axis=2).sum())) <= model.n_classes:
        raise FitError(f"{n_observations} observations cannot support {model.n_classes} classes.")
    if not model.continuous:
        cells = math.prod(map(len, model.levels.values())) ** min(len(panel.waves), 20)
        if model.n_parameters >= cells:
            raise FitError(
                f"{model.n_classes} classes are not identified: they take {model.n_parameters} "
                f"parameters, and the responses form only {cells} patterns. Use fewer classes."
            )
