"""Growth mixtures whose densities are no products of features: see `growth/persons.py`.

The E-step takes each person's densities from `personal`, and leaves their posteriors there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..growth import core as growth
from ..growth.filter import NARROWEST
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
def swept(measure: Personal, theta: Floats, level: Any) -> bool:
    """Return whether every person's covariance is positive definite in every class."""
    model, persons, work = measure.model, measure.persons, measure.work
    growth.expand(model.ties, theta, work.spare[0])
    if level == PIVOTS:  # Proper variances need no pass over the data.
        distribute(model, persons.layout.terms, work.spare[0], persons.sums)
        (waves, q), proper = model.loadings.shape, True
        for k in range(len(model.slots)):
            for t in range(waves):
                proper &= persons.sums.values[k, -1 - t] > 2 * growth.FLOOR
            for a in range(q):
                for b in range(a + 1):
                    work.precision[a, b] = persons.sums.covariance[k, a, b]
                work.precision[a, a] += 1e-14  # A factor may have no variance.
            proper &= cholesky(work.precision, q, 0.0)
        if proper:
            return True
    return not math.isnan(sweep(model, persons, work.spare[0], level, work))


@implements(coefficients, Personal)
def _coefficients(measure: Personal, theta: Floats, coef: Floats) -> int:
    if not swept(measure, theta, np.int64(DENSITIES)):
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
    work = measure.work
    if not populated(stats):
        return False
    growth.evaluate(measure.model, measure.persons, theta, False, work)
    if math.isnan(growth.scoring_step(work)):
        return False
    for halving in range(HALVINGS + 1):
        for i in range(len(theta)):
            gradient[i], step[i] = work.gradient[i], work.step[i] / (1 << halving)
            measure.moved[i] = theta[i] + step[i]
        if swept(measure, measure.moved, np.int64(PIVOTS)):
            break
    return True
