"""Growth mixtures whose densities are no products of features: see `growth/persons.py`.

The E-step takes each person's densities from `personal`, and leaves their posteriors there.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..growth import core as growth
from ..growth.filter import NARROWEST
from ..growth.maximum import scoring_step
from ..growth.persons import DENSITIES, PIVOTS, Persons, distribute, sweep
from ..jit import inner
from ..linalg import cholesky
from .measure import COLLAPSED, NARROW, NARROWNESS, WIDE, coefficients, implements, maximise
from .trajectories import HALVINGS, populated


class Personal(NamedTuple):
    model: growth.Model
    persons: Persons
    personal: Floats  # that of `persons`
    work: growth.Work
    moved: Floats  # (parameter,)


@inner
def proper(model: growth.Model, persons: Persons, terms: Floats, spare: Floats) -> bool:
    """Return whether all variances are, which shows without a pass that no class collapses."""
    distribute(model, persons.layout.terms, terms, persons.sums)
    (waves, q), result = model.loadings.shape, True
    for k in range(len(model.slots)):
        for t in range(waves):
            result &= persons.sums.values[k, -1 - t] > 2 * growth.FLOOR
        for a in range(q):
            for b in range(a + 1):
                spare[a, b] = persons.sums.covariance[k, a, b]
            spare[a, a] += 1e-14  # A factor may have no variance.
        result &= cholesky(spare, q, 0.0)
    return result


@implements(coefficients, Personal)
def _coefficients(measure: Personal, theta: Floats, coef: Floats) -> int:
    model, work = measure.model, measure.work
    growth.expand(model.ties, theta, work.spare[0])
    if math.isnan(sweep(model, measure.persons, work.spare[0], np.int64(DENSITIES), work)):
        return COLLAPSED
    for pivot in measure.persons.room.totals[NARROWEST]:
        if -pivot < NARROWNESS:
            return NARROW
    return WIDE


@implements(maximise, Personal)
def _maximise(
    measure: Personal, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    """Take one Fisher-scoring step, shortened if it overshoots to a collapsed covariance."""
    model, persons, work, terms = (
        measure.model,
        measure.persons,
        measure.work,
        measure.work.spare[0],
    )
    if not populated(stats):
        return False
    growth.evaluate(model, persons, theta, False, work)
    if math.isnan(scoring_step(work)):
        return False
    for halving in range(HALVINGS + 1):
        for i in range(len(theta)):
            gradient[i], step[i] = work.gradient[i], work.step[i] / (1 << halving)
            measure.moved[i] = theta[i] + step[i]
        growth.expand(model.ties, measure.moved, terms)
        if proper(model, persons, terms, work.precision):
            break
        if not math.isnan(sweep(model, persons, terms, np.int64(PIVOTS), work)):
            break
    return True
