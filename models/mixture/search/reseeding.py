"""Improve on the best fit by seeding one of its classes afresh.

With a class too many, the optima share most of their classes and differ in a small one. Starts
that keep the others try many places for it at a fraction of the cost of random ones.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ....kernels.arrays import Floats, Ints
from ..model import Mixture
from .race import Race
from .record import SAME_OPTIMUM
from .screening import SECOND_LOOK, ranks, screened

PILOT = 3  # starts for each class, which show how much the fit misses it
PARENTS = 4
SHARES = 0.002, 0.1  # the range of a new class's size
PATIENCE, MAX_ROUNDS = 2, 5  # rounds in a row without a gain, and in all
RACING = 0.01


def reseed(race: Race, finals: int, rng: np.random.Generator) -> None:
    """Challenge the best fit in rounds, whose size goes with `finals`, until they gain nothing."""
    if (race.model.owners < 0).all():
        return
    count = finals // 5
    rounds = _aimed(race, count, rng) if race.model.reseeds_well else _varied(race, 2 * count, rng)
    left = 1 if race.n_at_best >= finals / 4 else PATIENCE
    for thetas in islice(rounds, MAX_ROUNDS):
        left = PATIENCE if race.challenge(thetas, RACING) else left - 1
        if not left:
            return


def _aimed(race: Race, count: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield the best of many new seeds for the two classes that the best fit misses least."""
    model, climbers, k = race.model, race.climbers, race.model.n_classes
    pilot = _reseeded(model, race.thetas[race.leader], np.arange(PILOT * k) % k, rng)
    logliks = ranks(climbers, pilot, SECOND_LOOK)[1].reshape(PILOT, k)
    spare = np.argsort(-np.sort(logliks, axis=0)[PILOT // 2], kind="stable")
    classes = spare[np.resize([0, 0, 1, 0], 10 * count // 3)]
    while True:
        thetas = _reseeded(model, race.thetas[race.leader], classes, rng)
        for kept in len(classes) // 2, count:
            thetas = screened(climbers, thetas, SECOND_LOOK)[:kept]
        yield thetas


def _varied(race: Race, count: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield a new seed for any class of the best few optima.

    They are not ranked, since that would favour those that are on their way back.
    """
    while True:
        order = np.argsort(-race.logliks, kind="stable")
        distinct = order[np.diff(race.logliks[order], prepend=np.inf) < -5 * SAME_OPTIMUM]
        parents = race.thetas[np.resize(np.r_[order[0], distinct[:PARENTS]], count)]
        classes = rng.integers(race.model.n_classes, size=count)
        yield screened(race.climbers, _reseeded(race.model, parents, classes, rng), 2 * SECOND_LOOK)


def _reseeded(model: Mixture, parents: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
    """Return a start for each of `classes`, in which that class is random and small."""
    drawn = model.draw(rng, len(classes), small=True)
    thetas = np.where(model.owners == classes[:, None], drawn, model.loosened(parents))
    low, high = np.log(SHARES)
    model.prior.resize(thetas, classes, np.exp(rng.uniform(low, high, len(classes))))
    return model.constraints.project(thetas)
