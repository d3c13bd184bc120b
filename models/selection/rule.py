"""The calibrated rule: the log odds that one class more exists, summed up to each candidate.

`latentcube calibrate` fits the coefficients in rule.json to the cube of the study `enumeration`.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from scipy.special import softmax

from ...kernels.arrays import Floats, Ints
from ..mixture.fit import LONG_SERIES, MixtureFit
from .evidence import Evidence

# The study's ranges, beyond which the rule extrapolates.
FEWEST_PERSONS, MOST_OBSERVATIONS, MOST_VARIABLES, MOST_CLASSES = 50, 25_000, 12, 6


def terms(counts: Ints, fits: Evidence) -> dict[str, Floats]:
    """Return each term for the step up to every candidate but the first, along the last axis.

    Where candidates lie several classes apart, those count as so many equal steps.
    """
    steps = np.diff(counts)
    gain = np.diff(fits.loglik).clip(0) / steps
    added = (np.diff(fits.n_parameters) / steps).clip(1)
    larger = Evidence(*(values[..., 1:] for values in fits))
    log_ratio = np.log((gain / added).clip(1))
    found = {
        "constant": np.ones_like(gain),
        "gain": log_ratio,
        "standardised_gain": ((2 * gain - added) / np.sqrt(2 * added)).clip(2, 10),
        "elbow": np.diff(log_ratio, prepend=log_ratio[..., :1]).clip(max=0),
        "second_class": np.ones_like(gain) * (counts[:-1] == 1) / steps,
        "parameters": np.log(added),
        "observations": np.log(larger.observations),
        "many_observations": np.log(larger.observations.clip(1000) / 1000),
        "variables": np.log(larger.scores + larger.items),
        "smallest_class": np.log(larger.smallest_class.clip(1e-4)),
        "nearest": larger.nearest.clip(1, 2.5),
        "tightest": larger.tightest.clip(max=1.5) * (1 - larger.tied),
    }
    return {name: values * steps for name, values in found.items()}


def totals(counts: Ints, fits: Evidence) -> tuple[list[str], Floats]:
    """Return the terms' names, and their (..., candidate, term) sums up to each candidate."""
    found = terms(counts, fits)
    each = np.stack(list(found.values()), axis=-1)
    first = np.zeros((*each.shape[:-2], 1, len(found)))
    return list(found), np.concatenate([first, each.cumsum(axis=-2)], axis=-2)


@cache
def coefficients() -> dict[str, float]:
    return json.loads(files(__package__).joinpath("rule.json").read_bytes())["coefficients"]


def probabilities(counts: Ints, fits: Evidence) -> Floats:
    """Return the probability of each of the ascending `counts` of classes."""
    names, sums = totals(counts, fits)
    return softmax(sums @ [coefficients()[name] for name in names], axis=-1)


def uncalibrated(fit: MixtureFit[Any]) -> list[str]:
    """Name the ways in which a fit lies outside the populations of the calibration."""
    facts, n_waves = Evidence.of(fit), fit.casewise.posterior.shape[1]
    ways = {
        f"fewer than {FEWEST_PERSONS} persons": fit.n < 0.9 * FEWEST_PERSONS
        and n_waves < LONG_SERIES,
        f"more than {MOST_OBSERVATIONS:,} observations": facts.observations > MOST_OBSERVATIONS,
        f"more than {MOST_VARIABLES} variables": facts.scores + facts.items > MOST_VARIABLES,
        f"more than {MOST_CLASSES} classes": fit.n_classes > MOST_CLASSES,
        "persons in clusters": fit.cluster is not None,
        "classes that change over waves": fit.model.n_sets > 1,
    }
    return [way for way, holds in ways.items() if holds]


def uncovered(fit: MixtureFit[Any]) -> str:
    """Name a kind of model for which the rule's probabilities do not hold, if the fit is one."""
    if fit.model.prior.unequal:
        return "classes that differ in number by wave"
    if len(fit.model.trait.nodes) > 1 and (fit.model.parameters["kind"] == "response").any():
        return "a random intercept with categorical indicators"
    return ""
