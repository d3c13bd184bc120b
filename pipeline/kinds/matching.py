"""Number a fit's classes and chains as the population does; the likelihood leaves that open."""

from collections.abc import Iterator
from itertools import islice, permutations
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ...conditions.populations.base import Population
from ...conditions.populations.sample import Sample
from ...kernels.arrays import Floats, Ints
from ...models.mixture.fit import MixtureFit
from ...models.mixture.likelihood import Likelihood
from ...models.mixture.model import Mixture
from ...models.mixture.search import POLISH
from .estimands import Estimation, estimands, true_values
from .recovery import match_labels

Fit = TypeVar("Fit", bound=MixtureFit[Any])
MOST_TRIED = 720
SAME_FIT = 1e-6  # in log-likelihood, for each person


def matched(
    fit: Fit, sample: Sample, population: Population, analysis: Estimation
) -> tuple[Fit, float]:
    """Return the same fit with the true labels, and the share of observations that then agree."""
    model, counts = fit.model, _confusion(fit, sample)
    for order, sure in _orders(model, counts):
        theta = model.adopt(model, fit.theta, order if len(order) > 1 else order[0])
        if sure or _is_same(model, theta, fit.theta):
            break
    else:
        # The search gave the constraints to other classes than they are meant for. A user who saw
        # that would keep the order, and so the fit is repeated with it.
        thetas = model.constraints.project(theta[None])
        Likelihood(model).climb(thetas, POLISH._replace(em_passes=10))
        theta = model.constraints.canonical(thetas[0])
    if model.prior.n_movers > 1 or len(model.trait.nodes) > 1:
        truth = pd.Series(true_values(population, analysis), estimands(population, analysis).names)
        theta = _nearest(model, theta, truth)
    agreeing = np.take_along_axis(counts, order[..., None], 3)
    if not np.allclose(theta, fit.theta, rtol=0, atol=1e-9):
        fit = fit.at(model, theta, fit.starts)
    return fit, float(agreeing.sum() / counts.sum())


def relabelled(fit: Fit, sample: Sample, population: Population, analysis: Estimation) -> Fit:
    """Return the `matched` fit, where that is sure to be the same one under other labels."""
    if fit.n_classes != analysis.recoverable(population) or fit.model.relaxed() is not None:
        return fit
    return matched(fit, sample, population, analysis)[0]


def _confusion(fit: MixtureFit[Any], sample: Sample) -> Ints:
    """Count the observations by (group, wave, true class, likeliest class)."""
    panel, prior = fit.model.panel, fit.model.prior
    true, likeliest = sample.classes[panel.persons], fit.casewise.posterior.argmax(axis=2)
    seen = ~np.isnan(panel.values).reshape(*true.shape, -1).all(axis=2)
    counts = np.zeros((prior.n_groups, true.shape[1], fit.n_classes, fit.n_classes), np.int64)
    places = prior.conditions.group[:, None], np.arange(true.shape[1]), true, likeliest
    np.add.at(counts, places, seen)
    return counts


def _orders(model: Mixture, counts: Ints) -> Iterator[tuple[Ints, bool]]:
    """Yield (group, wave, class) orders, best first, and whether each surely leaves the fit alone.

    Waves or groups that share no parameter have labels of their own.
    """
    sizes, free = model.prior.sizes, model.relaxed() is None and not model.prior.unequal
    for pooled in [(), (0,), (1,), (0, 1)] if model.n_sets > 1 else [(0, 1)]:
        own = np.broadcast_to(counts.sum(axis=pooled, keepdims=True), counts.shape)
        order = np.tile(np.arange(model.n_classes), (*counts.shape[:2], 1))
        for group, wave in np.ndindex(counts.shape[:2]):
            size = sizes[wave]
            order[group, wave, :size] = match_labels(own[group, wave, :size, :size])
        yield order, free and pooled == (0, 1)


def _is_same(model: Mixture, theta: Floats, before: Floats) -> bool:
    if not model.constraints.hold(theta):
        return False
    likelihood = Likelihood(model)
    return abs(likelihood.at(theta) - likelihood.at(before)) < SAME_FIT * len(model.panel.values)


def _nearest(model: Mixture, theta: Floats, truth: pd.Series) -> Floats:
    """Put the chains in the order, and give the trait the sign, that come nearest to the truth."""
    prior, rows = model.prior, model.parameters
    wanted = truth.reindex(rows.index.str.removeprefix("latent ")).to_numpy()

    def best(thetas: list[Floats]) -> Floats:
        sound = [thetas[0], *(each for each in thetas[1:] if _is_same(model, each, thetas[0]))]
        return sound[np.nansum((model.reported(np.array(sound)) - wanted) ** 2, axis=1).argmin()]

    for _, loadings in rows[rows["kind"] == "loading"].groupby("group"):
        leaders = model.constraints.leader
        theta = best([theta, np.where(np.isin(leaders, leaders[loadings["slot"]]), -theta, theta)])
    for group in range(prior.n_groups * (prior.n_movers > 1)):
        thetas = []
        for order in map(list, islice(permutations(range(prior.n_movers)), MOST_TRIED)):
            thetas.append(other := theta.copy())
            prior.shares(other)[group, : len(order)] = prior.shares(theta)[group, order]
            for table in prior.tables(other):
                table[group, :, : len(order)] = table[group][:, order]
        theta = best(thetas)
    return theta
