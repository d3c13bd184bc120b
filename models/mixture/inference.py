"""Casewise scores, observed information and standard errors, for any mixture model.

One evaluation gives the exact gradient and every person's log-likelihood, so central differences
of the two give the information and the scores, to about nine digits, whatever the model.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from ...errors import InputError
from ...kernels.arrays import Floats, Ints
from ..sandwich import estimates_table, inverse_information, sandwich
from .likelihood import Likelihood
from .model import Mixture, normalised

STEP = 1e-6
NOBODY = 1e-3  # persons; a probability that stands for fewer is zero
MAX_SCORES = 10**9  # persons x parameters; 8 GB
MAX_PARAMETERS = 5000


@dataclass(frozen=True, eq=False)
class Inference:
    """Derivatives by the free entries of `theta`; the others are held where they are."""

    free: Ints
    scores: Floats  # (person, free)
    information: Floats  # (free, free)

    @property
    def covariance(self) -> Floats:
        """The ML covariance of the estimates; NaN if they are not identified."""
        return inverse_information(self.information)

    def scaling(self, cluster: Ints | None = None) -> float:
        """Return the MLR correction factor, which is near 1 if the model is right."""
        robust = sandwich(self.covariance, self.scores, cluster)
        return float(np.sum(robust * self.information) / len(self.free))


def infer(model: Mixture, theta: Floats) -> Inference:
    n = len(model.panel.persons)
    if model.size > MAX_PARAMETERS or n * model.size > MAX_SCORES:
        raise InputError(
            f"Standard errors are limited to {MAX_PARAMETERS:,} parameters and {MAX_SCORES:,} "
            f"persons x parameters; this model has {model.size:,} and {n * model.size:,}."
        )
    movable = np.ones(model.size, dtype=bool)
    for low, high in pairwise(model.bounds):
        probabilities = normalised(theta[low:high])
        movable[low:high] = probabilities * n > NOBODY
        movable[low + probabilities.argmax()] = False  # The others determine it.
    free = np.flatnonzero(movable)

    likelihood = Likelihood(model.per_person())
    scores, information = np.empty((len(free), n)), np.empty((len(free), len(free)))
    for j, step in enumerate(STEP * np.eye(model.size)[free]):
        up, down = likelihood.derivatives(theta + step), likelihood.derivatives(theta - step)
        information[j] = (down[0] - up[0])[free] / (2 * STEP)
        scores[j] = (up[1] - down[1]) / (2 * STEP)
    # The transitions out of a class that nobody is in do not affect the likelihood.
    keep = (free >= model.bounds[-1]) | ~(np.abs(np.diag(information)) < 10 * NOBODY)
    information = information[np.ix_(keep, keep)]
    return Inference(free[keep], scores[keep].T, (information + information.T) / 2)


def tabulate(
    model: Mixture, theta: Floats, inference: Inference, cluster: Ints | None
) -> pd.DataFrame:
    kinds = model.describe()
    steps = STEP * np.eye(model.size)[inference.free]
    jacobian = (model.reported(theta + steps) - model.reported(theta - steps)).T / (2 * STEP)
    ml = inference.covariance
    robust = sandwich(ml, inference.scores, cluster)
    held = np.abs(jacobian).max(axis=1) < 10 * NOBODY / len(inference.scores)
    held &= np.array(list(kinds.values())) == "probability"
    jacobian[held] = np.nan
    table = estimates_table(list(kinds), model.reported(theta), ml, robust, jacobian)
    return table.assign(boundary=held)


def intervals(
    estimates: pd.DataFrame, kinds: dict[str, str], level: float, robust: bool
) -> pd.DataFrame:
    if not 0 < level < 1:
        raise InputError(f"level is {level!r}, but it must lie between 0 and 1, as 0.95 does.")
    value = estimates["estimate"].to_numpy()[:, None]
    reach = estimates["se_robust" if robust else "se"].to_numpy() * ndtri((1 + level) / 2)
    reach, kind = np.outer(reach, [-1, 1]), np.array(list(kinds.values()))
    ends = value + reach
    p, rows = value[kind == "probability"], kind == "probability"
    with np.errstate(divide="ignore", invalid="ignore"):
        ends[rows] = expit(logit(p) + reach[rows] / (p * (1 - p)))
    rows = kind == "variance"
    ends[rows] = value[rows] * np.exp(reach[rows] / value[rows])
    return pd.DataFrame(ends, estimates.index, ["low", "high"])
