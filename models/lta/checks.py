"""Refuse data and options that cannot carry a latent transition model."""

from typing import Any

import numpy as np

from ...errors import InputError, as_list, check_count
from ...kernels.arrays import Bools
from ...panels.panel import Panel
from ..mixture.conditions import Conditions
from ..options import LtaOptions

MAX_CORRELATED = 40


def check_combination(panel: Panel, options: LtaOptions) -> None:
    used = options.given()
    for option, waves in (
        *((name, 2) for name in ("allowed", "chains", "stayers", "transitions_on")),
        ("order", 3),
    ):
        if option in used and len(panel.waves) < waves:
            raise _refusal(f"needs at least {waves} waves", option)
    for option, needed in (
        ("by_origin", ["transitions_on"]),
        ("group_invariant", ["groups"]),
        ("keep_order", ["fixed", "equal", "allowed"]),
    ):
        if option in used and not used & set(needed):
            raise _refusal(f"needs {' or '.join(f'${name}' for name in needed)}", option, *needed)
    if options.random_intercept and options.covariances:
        raise _refusal("cannot be combined with $covariances", "random_intercept", "covariances")
    for name in panel.nominal if options.random_intercept else ():
        if len(panel.categories[name]) > 2:
            raise InputError(
                f"A random intercept needs an order of categories; those of {name!r} have none.",
                "List them from low to high in $categories.",
                categories=...,
            )


def check_classes_by_wave(options: dict[str, Any]) -> None:
    """Refuse what links the waves. `options` are those that the user named, defaults or not."""
    used = LtaOptions(**LtaOptions.take(dict(options))).given() & {"transitions", "stayers"}
    invariant = options.get("invariant")
    if invariant if isinstance(invariant, bool | np.bool_ | None) else as_list(invariant):
        used.add("invariant")
    for name in sorted(used):
        cause = "With classes for each wave, each has its own measurement and moves"
        raise InputError(f"{cause}, so ${name} cannot be used.", **{name: options[name]})


def _refusal(fault: str, *options: str) -> InputError:
    settings: dict[str, Any] = dict.fromkeys(options, ...)
    return InputError(f"${options[0]} {fault}.", **settings)


def check_observed(
    conditions: Conditions, options: LtaOptions, by_wave: Bools, by_group: Bools
) -> None:
    """`by_wave` and `by_group` mark the indicators that have parameters of their own there."""
    panel, labels = conditions.panel, conditions.group_labels
    seen = ~np.isnan(panel.values)
    # (group, wave, indicator)
    counts = np.array([seen[conditions.group == group].sum(axis=0) for group in range(len(labels))])
    # fmin and fmax pass over NaN.
    low, high = np.fmin.reduce(panel.values), np.fmax.reduce(panel.values)
    for d, name in enumerate(panel.indicators.tolist()):
        if not counts[..., d].any():
            raise InputError(f"Indicator {name!r} has no values.")
        if (value := np.nanmin(low[:, d])) == np.nanmax(high[:, d]):
            raise InputError(f"Indicator {name!r} is constant: every value is {value:g}.")
        shared = (0,) * (not by_group[d]) + (1,) * (not by_wave[d])
        for group, wave in np.argwhere(counts[..., d].sum(shared, keepdims=True) == 0)[:1]:
            where = f" at wave {panel.waves[wave]}" * bool(by_wave[d])
            where += f" in group {labels[group]!r}" * bool(by_group[d])
            raise InputError(
                f"Indicator {name!r} has no values{where}, so its parameters cannot be free over "
                f"{'groups' if by_group[d] else 'waves'}."
            )
    for group, wave in np.argwhere(~counts.any(axis=2))[: options.transitions == "free"]:
        raise InputError(
            f"Nobody{f' in group {labels[group]!r}' * (len(labels) > 1)} has a value at wave "
            f"{panel.waves[wave]}, so its transitions cannot be estimated.",
            "Leave it out, or use $transitions.",
            transitions="stationary",
        )


def check_covarying(panel: Panel, indicators: list[int]) -> None:
    check_count("The number of indicators with covariances", len(indicators), high=MAX_CORRELATED)
    scores, names = panel.values[..., indicators].reshape(-1, len(indicators)), panel.indicators
    seen, names = ~np.isnan(scores), names[indicators]
    if not (together := seen.T @ seen).all():
        apart = names[np.argwhere(~together)[0]].tolist()
        raise InputError(f"Indicators {apart} are never observed together: no covariance.")
    complete = scores[seen.all(axis=1)]
    if len(complete) > 2 * len(indicators) and np.ptp(complete, axis=0).all():
        values, vectors = np.linalg.eigh(np.corrcoef(complete.T))
        if values[0] < 1e-11:
            *parts, last = names[abs(vectors[:, 0]) > 1e-4].tolist()
            raise InputError(
                f"Indicator {last!r} is a weighted sum of {', '.join(map(repr, parts))}, so "
                "their covariance matrix is singular.",
                "Leave one of them out, or drop $covariances.",
                covariances=True,
            )
