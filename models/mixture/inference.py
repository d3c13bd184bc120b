"""Casewise scores, observed information and standard errors, for any mixture model.

One evaluation gives the exact gradient and every person's log-likelihood, so central differences
of the two give the information and the scores, to about nine digits, whatever the model.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ...errors import InputError, LimitError
from ...kernels.arrays import Bools, Floats, Ints
from ...panels.survey import Survey
from ..sandwich import estimates_table, inverse_information, sandwich
from .likelihood import Likelihood
from .model import Mixture, normalised
from .parameters import PROBABILITIES, SHARED, VARIANCES
from .tiles import distinct_rows

STEP = 1e-6
NEGLIGIBLE = 1e-3  # persons; a probability that stands for fewer is zero
VACANT = 0.01  # persons; a class with fewer is empty
FLAT = 0.01  # information, in a parameter's own units, that leaves it anywhere within ten of them
SINGULAR = 1e-7  # of a scaled matrix's eigenvalues: a hundred times the error of the differences
MAX_SCORES = 10**9  # persons x parameters; 8 GB
MAX_PARAMETERS = 5000
MAX_TRIAL = 2_000_000  # person-waves of made-up data for the test of identification


@dataclass(frozen=True, eq=False)
class Inference:
    """Derivatives by the free entries of `theta`; the others are held where they are."""

    free: Ints
    scores: Floats  # (person, free)
    information: Floats  # (free, free)
    identifiable: bool  # whether any data with these missing values could identify the model

    @cached_property
    def covariance(self) -> Floats:
        """The ML covariance of the estimates; NaN if they are not identified."""
        return inverse_information(self.information, SINGULAR if self.identifiable else np.inf)

    @property
    def identified(self) -> bool:
        return not np.isnan(self.covariance).any()

    def scaling(self, survey: Survey) -> float:
        """Return the MLR correction factor, which is near 1 if the model is right."""
        robust = sandwich(self.covariance, self.scores, survey)
        return float(np.sum(robust * self.information) / len(self.free))


def infer(model: Mixture, theta: Floats, *, casewise: bool = True) -> Inference:
    """Without `casewise` there are no scores, which saves their memory."""
    n = len(model.panel.values)
    if model.size > MAX_PARAMETERS or n * model.size * casewise > MAX_SCORES:
        raise LimitError(
            f"Standard errors are limited to {MAX_PARAMETERS:,} parameters and {MAX_SCORES:,} "
            f"persons x parameters; this model has {model.size:,} and {n * model.size:,}."
        )
    free, units = _movable(model, theta, NEGLIGIBLE / n), model.units(theta)
    scores, information = _differences(model, theta, free, STEP * units, casewise)
    # The transitions out of a class that nobody is in do not affect the likelihood.
    keep = (free >= model.bounds[-1]) | ~(np.abs(np.diag(information)) < VACANT)
    keep &= ~_on_plateau(model, free, information * np.outer(units[free], units[free]))
    information = information[np.ix_(keep, keep)]
    return Inference(free[keep], scores[keep].T, information, _identifiable(model))


def _movable(model: Mixture, theta: Floats, least: float) -> Ints:
    movable = np.ones(model.size, dtype=bool)
    for low, high in pairwise(model.bounds):
        probabilities = normalised(theta[low:high])
        movable[low:high] = probabilities > least
        movable[low + probabilities.argmax()] = False  # The others determine it.
    return np.flatnonzero(movable)


def _differences(
    model: Mixture, theta: Floats, free: Ints, steps: Floats, casewise: bool
) -> tuple[Floats, Floats]:
    """Return the (free, person) scores and the information."""
    likelihood = Likelihood(model.per_person() if casewise else model)
    scores = np.empty((len(free), len(model.panel.values) if casewise else 0))
    information = np.empty((len(free), len(free)))
    for j, slot in enumerate(free):
        step = np.where(np.arange(model.size) == slot, steps, 0)
        up, down = (likelihood.derivatives(theta + each, casewise) for each in (step, -step))
        information[j] = (down[0] - up[0])[free] / (2 * steps[slot])
        scores[j] = (up[1] - down[1]) / (2 * steps[slot])
    return scores, (information + information.T) / 2


def _on_plateau(model: Mixture, free: Ints, information: Floats) -> Bools:
    """Mark the latent means and variances that the levels leave open.

    A class that lies wholly in an open end, or in one or two levels, has the same probabilities
    over a range of them. Those are held, and what is reported of the scores does not depend on it.
    """
    table, flat = model.parameters, np.zeros(len(free), dtype=bool)
    rows = np.flatnonzero(np.isin(free, table["slot"][table["kind"].str.startswith("latent")]))
    left = information[np.ix_(rows, rows)]
    for i, row in enumerate(rows):
        flat[row] = abs(left[i, i]) < FLAT
        if not flat[row]:
            left = left - np.outer(left[i], left[i]) / left[i, i]
    return flat


def _identifiable(model: Mixture) -> bool:
    """Return whether the scores have full rank at a random point, over random responses.

    An estimate on a ridge of equal likelihood can look like a strict maximum, as where the ridge
    meets a probability of zero. This test does not depend on where the search ended.
    """
    if model.n_classes == 1 or model.surely_identified:
        return True
    values, rng = model.panel.values, np.random.default_rng(0)
    patterns = distinct_rows(np.isnan(values))[0]
    n = max(500 + 5 * model.size, len(patterns))
    if n * values.shape[1] > MAX_TRIAL:
        return True
    made_up = values[np.resize(patterns, n)]
    for d in range(values.shape[2]):
        answers, seen = values[..., d][~np.isnan(values[..., d])], ~np.isnan(made_up[..., d])
        made_up[..., d][seen] = rng.choice(np.unique(answers), seen.sum())
    trial = model.on(replace(model.panel, values=made_up))
    for theta in trial.draw(rng, 3):  # One point with full rank is proof.
        theta[: trial.chain_size] = rng.uniform(0.5, 1, trial.chain_size)
        free = _movable(trial, theta, 0.0)
        scores = _differences(trial, theta, free, 10 * STEP * trial.units(theta), True)[0]
        if np.isfinite(scores).all():
            sizes = np.linalg.norm(scores, axis=1, keepdims=True).clip(1e-3)
            if np.linalg.svd(scores / sizes, compute_uv=False)[-1] > SINGULAR:
                return True
    return False


def persons_behind(model: Mixture, posterior: Floats) -> Floats:
    """Return, for each reported probability, the expected count that it is a share of."""
    table, counts = model.parameters, posterior.sum(axis=0)
    behind = np.where(table["kind"] == "initial", float(len(posterior)), np.nan)
    for (kind, d), rows in table.groupby(["kind", "indicator"]).indices.items():
        if kind == "transition":
            own = counts[:-1]
        elif kind == "response":
            own = np.einsum("nt,ntk->tk", ~np.isnan(model.panel.values[..., d]), posterior)
        else:
            continue
        wave, k = table["wave"].to_numpy()[rows], table["k"].to_numpy()[rows]
        behind[rows] = np.where(wave == SHARED, own.sum(axis=0)[k], own[wave, k])
    return behind


def tabulate(model: Mixture, theta: Floats, inference: Inference) -> pd.DataFrame:
    rows, sizes = model.parameters, STEP * model.units(theta)[inference.free]
    steps = np.eye(model.size)[inference.free] * sizes[:, None]
    jacobian = (model.reported(theta + steps) - model.reported(theta - steps)).T / (2 * sizes)
    ml = inference.covariance
    robust = sandwich(ml, inference.scores, model.panel.survey)
    held = np.abs(jacobian).max(axis=1, initial=0) < VACANT / len(inference.scores)
    held &= rows["kind"].isin(PROBABILITIES).to_numpy()
    # A latent mean means nothing where its variance is held, and the other way round.
    latent = rows["kind"].str.startswith("latent").to_numpy()
    for row in rows[latent & ~rows["slot"].isin(inference.free)].itertuples():
        same = latent & (rows["indicator"] == row.indicator).to_numpy()
        for field, value in (("k", row.k), ("wave", row.wave)):
            same &= (rows[field] == value).to_numpy() | (value == SHARED)
        held |= same
    jacobian[held] = np.nan
    table = estimates_table(list(rows.index), model.reported(theta), ml, robust, jacobian)
    return table.assign(boundary=held)


def intervals(
    estimates: pd.DataFrame, kinds: pd.Series, behind: Floats, level: float, robust: bool
) -> pd.DataFrame:
    if not 0 < level < 1:
        raise InputError(f"level is {level!r}, but it must lie between 0 and 1, as 0.95 does.")
    value, se = (
        estimates[[name]].to_numpy() for name in ("estimate", "se_robust" if robust else "se")
    )
    z = ndtri((1 + level) / 2) * np.array([-1, 1])
    ends = value + z * se
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        rows = kinds.isin(VARIANCES).to_numpy()
        ends[rows] = value[rows] * np.exp(z * se[rows] / value[rows])
        rows = kinds.isin(PROBABILITIES).to_numpy()
        ends[rows] = _score_interval(value[rows], se[rows] ** 2, behind[rows, None], z)
    return pd.DataFrame(ends, estimates.index, ["low", "high"])


def _score_interval(p: Floats, variance: Floats, count: Floats, z: Floats) -> Floats:
    """Wilson's interval, widened by whatever the variance exceeds the binomial one.

    That excess, from not knowing the classes, does not vanish near 0 or 1. A logit interval
    supposes that it does, and so reaches from 1e-36 to 1.
    """
    pull = z**2 / count
    beyond = (variance - p * (1 - p) / count).clip(0)
    reach = np.sqrt((p * (1 - p) + pull / 4) / count + (1 + pull) * beyond)
    return ((p + pull / 2 + z * reach) / (1 + pull)).clip(0, 1)
