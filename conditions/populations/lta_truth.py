"""A transition population's parameters, by the names that a fit gives them."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr, xlogy

from ...kernels.arrays import Floats
from ...models.lta.checks import MAX_CORRELATED
from ...models.terms import INTERCEPT
from . import names

if TYPE_CHECKING:
    from .lta import LtaPopulation


def true_values(population: "LtaPopulation", options: Mapping[str, Any]) -> dict[str, float]:
    waves, (chances, transitions) = options.get("waves") or population.waves, population.chain
    values = {f"initial({k})": p for k, p in enumerate(chances[:, 0].mean(axis=0), 1)}
    for origin, target in np.ndindex(transitions.shape[1:]) if waves > 1 else ():
        head = f"transition({origin + 1} to {target + 1})"
        table = transitions[: waves - 1, origin, target, None]
        values.update(names.named(head, table, range(2, waves + 1)))
    for head, table in _measurement(population):
        values.update(names.named(head, table[:waves], range(1, waves + 1)))
    values.update(population.class_logits("initial({})", population.initial))
    if waves > 1 and population.covariates:
        values.update(_transition_logits(population, waves, options.get("by_origin", False)))
    return values | dict(population.outcome_values(chances, options.get("distal_covariates", [])))


def _measurement(population: "LtaPopulation") -> Iterator[tuple[str, Floats]]:
    """Yield each (wave, class) table of the indicators, before any rounding."""
    (means, sds), labels, size = population.moments, population.names, population.n_continuous
    yield from ((f"mean({labels[j]})", means[..., j]) for j in range(size))
    yield from ((f"var({labels[j]})", sds[..., j] ** 2) for j in range(size))
    correlations = population.correlation_matrices()
    for a, b in combinations(range(size if size <= MAX_CORRELATED else 0), 2):
        covariance = correlations[..., a, b] * sds[..., a] * sds[..., b]
        yield f"cov({labels[a]}, {labels[b]})", covariance
    for j, loading in enumerate(np.broadcast_to(population.loadings, population.n_scores)[:size]):
        yield f"loading({labels[j]})", np.array([[loading]])
    tables = dict(zip(labels[population.n_scores :], population.item_tables, strict=True))
    normal = not (population.skew or population.kurtosis or population.loadings)
    if population.categories and normal:
        cuts, centre, spread = population.cuts
        below = ndtr((np.outer(spread, cuts) + (centre - means)[..., None]) / sds[..., None])
        chances = np.diff(below, prepend=0, append=1)
        tables |= {labels[j]: chances[:, :, j] for j in range(population.n_scores)}
    for name, table in tables.items():
        yield from ((f"P({name} = {c + 1})", table[..., c]) for c in range(table.shape[2]))


def _transition_logits(
    population: "LtaPopulation", waves: int, by_origin: bool
) -> Iterator[tuple[str, float]]:
    """They are against staying if each origin has its own slopes, and else against class 1."""
    classes = population.n_profiles
    matrices = xlogy(1, np.array(population.transitions[: waves - 1]))
    entered = np.isfinite(matrices).any(axis=0)
    for name in population.numeric:
        effects = np.broadcast_to(population.transition_effects.get(name, 0.0), (classes, classes))
        for origin, row in enumerate(np.where(entered, effects, np.nan) if by_origin else ()):
            yield from names.logits(f"transition({origin + 1} to {{}})", name, row, origin)
        same_from_all = np.allclose(np.diff(np.diff(effects), axis=0), 0)
        if not by_origin and entered[:, 0].any() and same_from_all:
            yield from names.logits("transition(to {})", name, effects[0], 0)
    for wave, origin in np.ndindex(matrices.shape[:2]):
        head, term = f"transition({origin + 1} to {{}})", f"{INTERCEPT} wave {wave + 2}"
        yield from names.logits(head, term, matrices[wave, origin], origin * by_origin)
