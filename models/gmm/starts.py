"""Starting values for the curves of a growth mixture's classes."""

import numpy as np

from ...kernels.arrays import Floats, Ints
from ..mixture.model import start_shrinkage
from .outcome import Outcome

RIDGE = 0.05  # keeps the curve through a person's few scores within reason


def draw_curves(
    outcome: Outcome,
    shape: tuple[int, int],
    random: bool,
    rounding: float,
    small: bool,
    rng: np.random.Generator,
) -> Floats:
    """Centre each class on a random person's curve, with a part of everyone's spread.

    `shape` is (start, class), and the result has the working terms of a curve for each.
    """
    sample, curve = outcome.sample, outcome.sample.curve
    blocks, loadings = curve.blocks, curve.loadings(outcome.typical)
    curves = np.tile(outcome.typical, (*shape, 1))
    shrinkage = start_shrinkage(rng, (*shape, 1), len(curve.factors))
    if random:
        values, vectors = np.linalg.eigh(curve.spread(outcome.single))
        spread = (vectors * values.clip(0)) @ vectors.T
        curves[..., blocks.spreads] = spread[*curve.factor_pairs.T] * shrinkage
        residuals = outcome.single[blocks.residuals]
        curves[..., blocks.residuals] = residuals.clip(0.1 * np.abs(residuals).mean())
    else:
        curves[..., blocks.residuals] = shrinkage
    curves[..., blocks.residuals] += rounding
    persons = rng.integers(len(sample), size=shape)
    if small:  # Such a class lies in a tail, so half are drawn evenly over the logarithm of rank.
        ranks = len(sample) ** rng.random(persons[::2].shape) - 1
        persons[::2] = outcome.outlying[ranks.astype(int)]
    if len(outcome.wild):  # It may need a class to itself, which chance would seldom seed.
        places = outcome.places[outcome.wild[:, 0]]
        persons[1::4, -1] = np.resize(places, len(persons[1::4]))
    seeds = sample.y.T[persons] @ loadings if curve.additive else _own_curves(outcome, persons)
    # Noise parts tied seeds. It keeps within the scores' own spread in each direction.
    noise = np.sqrt(np.diag(loadings.T @ outcome.covariance @ loadings)).clip(max=0.2) / 4
    curves[..., blocks.means] = seeds + noise * rng.standard_normal(seeds.shape)
    if curve.inputs.factor_names:  # One curve's effects have those on the class in them.
        curves[..., blocks.on_factors] *= rng.uniform(0, 1.5, (*shape, 1))
    return curves


def _own_curves(outcome: Outcome, persons: Ints) -> Floats:
    """Return these persons' factors, less what covariates explain of them."""
    chosen, place = np.unique(persons, return_inverse=True)
    sample, terms = outcome.sample.take(chosen), outcome.typical
    means, loadings = sample.implied(terms)
    transposed = (loadings * sample.seen[..., None]).swapaxes(1, 2)
    gram = transposed @ loadings + RIDGE * np.eye(loadings.shape[2])
    own = np.linalg.solve(gram, transposed @ (sample.y.T - means)[..., None])[..., 0]
    return terms[sample.curve.blocks.means] + own[place.reshape(persons.shape)]
