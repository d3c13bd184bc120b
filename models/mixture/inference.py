"""Casewise scores, observed information and standard errors, for any mixture model.

One evaluation gives the exact gradient and every person's log-likelihood, so central differences
of the two give the information and the scores, to about nine digits, whatever the model. A large
model first tries forward differences, which take half the passes and give about seven digits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import qr
from scipy.special import ndtri

from ...errors import InputError, LimitError
from ...kernels.arrays import Bools, Floats, Ints
from ...panels.survey import Survey
from ..sandwich import estimates_table, inverse_information, sandwich
from ..threads import thread_map
from .likelihood import Likelihood
from .model import Mixture
from .parameters import DERIVED, POSITIVE, PROBABILITIES, SHARED
from .tiles import distinct_rows

STEP, FORWARD_STEP = 1e-6, 3e-8
LARGE = 5 * 10**7  # multiplications in one pass for each parameter
WELL_POSED = 1e-4  # the smallest scaled eigenvalue for which forward differences will do
NEGLIGIBLE = 1e-3  # persons; a probability that stands for fewer is zero
VACANT = 0.01  # persons; a class with fewer is empty
FLAT = 0.01  # information, in a parameter's own units, that leaves it anywhere within ten of them
SINGULAR = 1e-7  # of a scaled matrix's eigenvalues: a hundred times the error of the differences
MAX_SCORES = 10**9  # persons x parameters; 8 GB
MAX_PARAMETERS = 5000
MAX_TRIAL = 2_000_000  # person-waves of made-up data for the test of identification


@dataclass(frozen=True, eq=False)
class Inference:
    """Derivatives by the free entries of `theta`, with those tied to them; the others are held."""

    free: Ints
    scores: Floats  # (person, free)
    information: Floats  # (free, free)
    identifiable: bool  # whether any data with these missing values could identify the model
    adrift: Bools  # over theta: the slopes that have no finite estimate

    @cached_property
    def covariance(self) -> Floats:
        """The ML covariance of the estimates; NaN if they are not identified."""
        return inverse_information(self.information, SINGULAR if self.identifiable else np.inf)

    @property
    def identified(self) -> bool:
        return not np.isnan(self.covariance).any()

    def scaling(self, survey: Survey) -> float:
        """Return the MLR correction factor, which is near 1 if the model is right."""
        return float(np.sum(self.robust(survey) * self.information) / len(self.free))

    def robust(self, survey: Survey) -> Floats:
        return sandwich(self.covariance, self.scores, survey)


def infer(
    model: Mixture, theta: Floats, *, casewise: bool = True, threads: int | None = 1
) -> Inference:
    """Without `casewise` there are no scores, which saves their memory."""
    n = len(model.panel.values)
    if model.size > MAX_PARAMETERS or n * model.size * casewise > MAX_SCORES:
        raise LimitError(
            f"Standard errors are limited to {MAX_PARAMETERS:,} parameters and {MAX_SCORES:,} "
            f"persons x parameters; this model has {model.size:,} and {n * model.size:,}."
        )
    free, units = _movable(model, theta, NEGLIGIBLE / n), _units(model, theta)
    large = model.pass_work * len(free) > LARGE
    for central in (False, True) if large else (True,):
        steps = units * (STEP if central else FORWARD_STEP)
        scores, information = _differences(
            model, theta, free, steps, casewise, central, threads if large else 1
        )
        scaled = information * np.outer(units[free], units[free])
        # The transitions out of a class that nobody is in do not affect the likelihood.
        keep = (free >= model.bounds[-1]) | ~(np.abs(np.diag(information)) < VACANT)
        keep &= ~_on_plateau(model, free, scaled)
        held, adrift = _separated(model, free[keep], scaled[np.ix_(keep, keep)])
        keep &= ~held[free]
        information = information[np.ix_(keep, keep)]
        if central or np.isfinite(inverse_information(information, WELL_POSED)).all():
            break
    scores = scores if keep.all() else scores[keep]
    return Inference(free[keep], scores.T, information, _identifiable(model), adrift)


def _units(model: Mixture, theta: Floats) -> Floats:
    """A root that covariates or a trait tilt can matter however small it is."""
    units = model.units(theta)
    if model.prior.n_slopes or len(model.trait.nodes) > 1:
        units[: model.bounds[-1]] = abs(theta[: model.bounds[-1]]).clip(1e-4, 1)
    return units


def _movable(model: Mixture, theta: Floats, least: float) -> Ints:
    constraints, probabilities = model.constraints, model.probabilities(theta)
    movable = constraints.movable & ~constraints.redundant
    movable[: len(probabilities)] &= probabilities > least
    for slots in constraints.dependent:  # The others determine the largest.
        movable[constraints.leader[slots[probabilities[slots].argmax()]]] = False
    return np.flatnonzero(movable)


def _differences(
    model: Mixture,
    theta: Floats,
    free: Ints,
    steps: Floats,
    casewise: bool,
    central: bool = True,
    threads: int | None = 1,
) -> tuple[Floats, Floats]:
    """Return the (free, person) scores and the information."""
    constraints = model.constraints
    scores = np.empty((len(free), len(model.panel.values) if casewise else 0))
    information, idle = np.empty((len(free), len(free))), [Likelihood(model)]
    here = None if central else idle[0].derivatives(theta, casewise)

    def differentiate(j: int) -> None:
        try:
            likelihood = idle.pop()
        except IndexError:
            likelihood = Likelihood(model)
        step, length = (
            constraints.directions(free[j]) * steps[free[j]],
            steps[free[j]] * (1 + central),
        )
        up = likelihood.derivatives(theta + step, casewise)
        down = here or likelihood.derivatives(theta - step, casewise)
        information[j] = constraints.pooled(down[0] - up[0])[free] / length
        scores[j] = (up[1] - down[1]) / length
        idle.append(likelihood)

    thread_map(differentiate, range(len(free)), threads)
    return scores, (information + information.T) / 2


def _separated(model: Mixture, free: Ints, information: Floats) -> tuple[Bools, Bools]:
    """Mark slopes that run off to infinity: enough of them to hold, and all that are affected."""
    held, adrift = np.zeros((2, model.size), dtype=bool)
    first = model.size - model.prior.n_slopes
    slopes, roots = free >= first, free < model.prior.n_roots
    if slopes.any() and np.isfinite(information).all():
        across = information[np.ix_(roots, slopes)]
        left = information[np.ix_(slopes, slopes)]
        left = left - across.T @ np.linalg.lstsq(information[np.ix_(roots, roots)], across)[0]
        values, vectors = np.linalg.eigh(left)
        if (flat := vectors[:, abs(values) < FLAT]).size:
            held[free[slopes][qr(flat.T, mode="r", pivoting=True)[1][: flat.shape[1]]]] = True
            adrift[free[slopes]] = np.linalg.norm(flat, axis=1) > 0.1
    return held, adrift[model.constraints.leader]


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
    key = np.c_[np.isnan(values).reshape(len(values), -1), model.prior.conditions.group]
    patterns = distinct_rows(key)[0]
    n = max(500 + 5 * model.size, len(patterns))
    if n * values.shape[1] > MAX_TRIAL:
        return True
    rows = np.resize(patterns, n)
    if model.prior.n_slopes:  # Their covariates must vary too, even rare ones.
        terms = model.prior.conditions.key
        extremes = np.r_[terms.argmin(axis=0), terms.argmax(axis=0)].repeat(20)
        rows = np.r_[patterns, rng.integers(len(values), size=n), extremes]
    panel = model.panel.take(rows)
    made_up = panel.values
    for d in range(values.shape[2]):
        answers, seen = values[..., d][~np.isnan(values[..., d])], ~np.isnan(made_up[..., d])
        made_up[..., d][seen] = rng.choice(np.unique(answers), seen.sum())
    trial = model.on(panel)
    for theta in trial.draw(rng, 3):  # One point with full rank is proof.
        theta[: trial.prior.n_roots] = rng.uniform(0.5, 1, trial.prior.n_roots)
        theta[trial.size - trial.prior.n_slopes :] = rng.uniform(-0.5, 0.5, trial.prior.n_slopes)
        theta = trial.constraints.project(theta)
        free = _movable(trial, theta, 0.0)
        scores = _differences(trial, theta, free, 10 * STEP * trial.units(theta), True)[0]
        if np.isfinite(scores).all():
            sizes = np.linalg.norm(scores, axis=1, keepdims=True).clip(1e-3)
            if np.linalg.svd(scores / sizes, compute_uv=False)[-1] > SINGULAR:
                return True
    return False


def persons_behind(model: Mixture, theta: Floats, posterior: Floats) -> Floats:
    """Return, for each reported probability, the effective count that it is a share of."""
    table, prior, survey = model.parameters, model.prior, model.panel.survey
    counts, sizes = prior.counts(theta, survey.weighted(posterior)), prior.set_sizes
    totals = np.add.reduceat(counts, np.cumsum([0, *sizes[:-1]])).repeat(sizes)
    of_prior = (table["kind"].isin(PROBABILITIES) & (table["kind"] != "response")).to_numpy()
    behind = np.full(len(table), np.nan)
    behind[of_prior] = totals[table["slot"].to_numpy()[of_prior]]
    responses = np.flatnonzero(table["kind"] == "response")
    for (d, group), rows in table.iloc[responses].groupby(["indicator", "group"]).indices.items():
        members = (prior.conditions.group == group) | (group == SHARED)
        seen = survey.weighted(~np.isnan(model.panel.values[..., d]) * members[:, None])
        own, rows = np.einsum("nt,ntk->tk", seen, posterior), responses[rows]
        wave, k = table["wave"].to_numpy()[rows], table["k"].to_numpy()[rows]
        behind[rows] = np.where(wave == SHARED, own.sum(axis=0)[k], own[wave, k])
    return behind / survey.design_effect


def derivatives(model: Mixture, theta: Floats, inference: Inference) -> Floats:
    """Return (reported, free): the Jacobian, with NaN for what has no standard error."""
    rows, sizes = model.parameters, STEP * _units(model, theta)[inference.free]
    steps = model.constraints.directions(inference.free) * sizes[:, None]
    jacobian = (model.reported(theta + steps) - model.reported(theta - steps)).T / (2 * sizes)
    slots, kinds, n = rows["slot"].to_numpy(), rows["kind"], len(inference.scores)
    held = np.abs(jacobian).max(axis=1, initial=0) < VACANT / n
    held &= kinds.isin([*PROBABILITIES, "rate"]).to_numpy()
    held |= (kinds == "growth").to_numpy() & ~jacobian.any(axis=1)
    direct = (slots != DERIVED) & (kinds != "intercept").to_numpy()
    held |= direct & ((model.constraints.factor == 0) | inference.adrift)[slots]
    if (logits := (kinds == "intercept").to_numpy()).any():
        zero = model.probabilities(theta) < NEGLIGIBLE / n
        references = slots + (rows["reference"] - rows["target"]).to_numpy()
        held[logits] |= zero[slots[logits]] | zero[references[logits]]
        adrift = model.constraints.directions(np.flatnonzero(inference.adrift)).sum(axis=0)
        moved = model.reported(theta + adrift * np.cos(np.arange(model.size))) - model.reported(
            theta
        )
        held |= logits & (abs(moved) > 1e-9)
    # A latent mean means nothing where its variance is held, and the other way round.
    latent, leaders = kinds.str.startswith("latent").to_numpy(), model.constraints.leader[slots]
    for row in rows[latent & ~held & ~np.isin(leaders, inference.free)].itertuples():
        same = latent & (rows["indicator"] == row.indicator).to_numpy()
        for field, value in (("k", row.k), ("wave", row.wave), ("group", row.group)):
            same &= (rows[field] == value).to_numpy() | (value == SHARED)
        held |= same
    jacobian[held] = np.nan
    return jacobian


def tabulate(model: Mixture, theta: Floats, inference: Inference) -> pd.DataFrame:
    jacobian, names = derivatives(model, theta, inference), list(model.parameters.index)
    ml, robust = inference.covariance, inference.robust(model.panel.survey)
    table = estimates_table(names, model.reported(theta), ml, robust, jacobian)
    return table.assign(boundary=np.isnan(jacobian).any(axis=1))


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
        rows = kinds.isin(POSITIVE).to_numpy()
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
