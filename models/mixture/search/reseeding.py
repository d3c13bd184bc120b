"""Improve on the best fit by seeding one of its classes afresh.

With a class too many, the optima share most of their classes and differ in a small one. Starts
that keep the others try many places for it at a fraction of the cost of random ones.
"""

import numpy as np

from ....kernels.arrays import Floats, Ints
from ..model import Mixture
from .race import Race
from .screening import SECOND_LOOK, ranks, screened

PILOT = 3  # starts for each class, which show how much the fit misses it
SHARES = 0.005, 0.1  # the range of a new class's size
PATIENCE, MAX_ROUNDS = 2, 5  # rounds in a row without a gain, and in all
RACING = 0.01


def reseed(race: Race, finals: int, rng: np.random.Generator) -> None:
    """Run rounds whose size goes with the number of `finals`, until they gain nothing."""
    model, climbers, k = race.model, race.climbers, race.model.n_classes
    if (model.owners < 0).all():
        return
    pilot = _reseeded(model, race.thetas[race.leader], np.arange(PILOT * k) % k, rng)
    medians = np.sort(ranks(climbers, pilot, SECOND_LOOK)[1].reshape(PILOT, k), axis=0)[PILOT // 2]
    # The class that is missed least gets three starts in four, and the next gets the others.
    classes = np.argsort(-medians, kind="stable")[np.resize([0, 0, 1, 0], 2 * finals // 3)]
    left = 1 if race.n_at_best >= finals / 4 else PATIENCE
    for _ in range(MAX_ROUNDS):
        thetas = _reseeded(model, race.thetas[race.leader], classes, rng)
        for kept in len(classes) // 2, finals // 5:
            thetas = screened(climbers, thetas, SECOND_LOOK)[:kept]
        left = PATIENCE if race.challenge(thetas, RACING) else left - 1
        if not left:
            return


def _reseeded(model: Mixture, theta: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
    """Return a start for each of `classes`, in which that class is random, small and tight."""
    drawn = model.draw(rng, len(classes), small=True)
    thetas = np.where(model.owners == classes[:, None], drawn, model.loosened(theta))
    low, high = np.log(SHARES)
    model.prior.resize(thetas, classes, np.exp(rng.uniform(low, high, len(classes))))
    return model.constraints.project(thetas)
