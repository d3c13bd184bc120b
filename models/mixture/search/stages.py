"""The stages of a search: screen the starts, race the best, reseed the winner and polish it.

The first finals show what the surface is like. If they agree, the rest has only to confirm them.
If not, more are raced gently, since the best optimum may be rare.
"""

import math
from contextlib import suppress
from itertools import permutations
from typing import Any

import numpy as np

from ....errors import FitError, check_count
from ....kernels.arrays import Floats
from ..model import Mixture
from ..soundness import copies
from .climbers import Climbers
from .race import Race
from .record import SAME_OPTIMUM, Starts
from .reseeding import reseed
from .screening import screened, shortlisted

PACERS, SCOUTS = 4, 10  # the first finals: those that run in full, and those that must agree
FEW_FINALS, THOROUGH = 20, 10  # With fewer, every start gets so many EM iterations.
# A final ends once what seems left to gain is this share of its distance from the best.
CAREFUL, GENTLE, CONFIRMING, HASTY = 0.001, 0.01, 0.03, 0.2
MAX_START_VALUES = 100_000_000  # starts x parameters
ASSIGNMENTS = 720  # of numbers to classes; with more than six, a random sample of them


def check_threads(threads: int | None) -> None:
    if threads is not None:
        check_count("threads", threads)


def search(
    model: Mixture,
    starts: int,
    finals: int,
    seed: Any,
    threads: int | None,
    extra: Floats | None = None,
) -> tuple[Floats, Starts]:
    """Return the best admissible `theta`, and the record of the final starts.

    Every start takes a few EM steps and the best `finals` climb on, all in single precision.
    The next in rank replaces a final that degenerates. The winner is polished in double
    precision. `extra` holds starting values that are finals besides.

    Where most starts collapse, the survivors may all be poor. The model's simpler special case is
    then searched too, and the result must not fall below it.
    """
    try:
        theta, record = _search(model, starts, finals, seed, threads, extra)
        if record.n_discarded <= starts / 2:
            return theta, record
    except FitError:
        if model.simpler() is None:
            raise
    if (simpler := model.simpler()) is None:
        return theta, record
    nested, floor = _search(simpler, starts, finals, seed, threads, None)
    same = np.arange(model.n_classes)[None]
    more = [model.adopt(simpler, nested, same), *([] if extra is None else extra)]
    with suppress(FitError):
        theta, record = _search(model, starts, finals, seed, threads, np.array(more))
        if record.loglik[0] >= floor.loglik[0] - SAME_OPTIMUM and not copies(model, theta):
            return theta, record
    raise model.no_fit(
        f"Every {model.n_classes}-class solution either collapses a class onto a few values, "
        "copies one, or fits worse than classes that share their variances."
    )


def _search(
    model: Mixture, starts: int, finals: int, seed: Any, threads: int | None, extra: Floats | None
) -> tuple[Floats, Starts]:
    if model.n_classes == 1:  # There is one optimum, unless a trait can stand for several things.
        starts = 1 if model.finer() is None else min(starts, 8)
    check_count("starts, for a model this large,", starts, high=MAX_START_VALUES // model.size)
    rng = np.random.default_rng(seed)
    drawn = _starting_values(model, starts, finals, rng, threads)
    climbers, starts = Climbers(model, threads), len(drawn)
    if few := min(starts, finals) < FEW_FINALS:
        race, share = Race(climbers, screened(climbers, drawn, THOROUGH), starts), CAREFUL
        race.fill(min(finals, SCOUTS), 0.0)
    else:
        race, share = _scouted(climbers, drawn, finals, rng)
    race.fill(finals, share)
    if len(race) and not few:
        reseed(race, min(starts, finals), rng)
    if extra is not None:  # Last, so that a search which reaches one of them does so unaided.
        race.enter(model.constraints.project(extra).copy(), CAREFUL)
    while len(race) and not race.polished[race.leader]:
        race.polish(race.leader)
        race.fill(finals, share)
    if not len(race):
        raise model.no_fit(
            f"None of the {starts} starts reached an admissible {model.n_classes}-class "
            "solution: in each a class emptied, or its variance collapsed."
        )
    most = finals + (0 if extra is None else len(extra))
    return race.thetas[race.leader], race.record(starts, finals, most, threads)


def _scouted(
    climbers: Climbers, drawn: Floats, finals: int, rng: np.random.Generator
) -> tuple[Race, float]:
    """Begin a race; return it, and how hard the finals that are still to come should be raced."""
    sample = climbers.on_sample(rng)
    race = Race(climbers, shortlisted(sample or climbers, drawn, finals), len(drawn))
    race.fill(PACERS, 0.0)
    race.fill(SCOUTS, CAREFUL)
    if race.n_at_best < SCOUTS:
        if not climbers.model.reseeds_well:
            return race, GENTLE
        race.fill(finals // 5, GENTLE)
    if race.n_discarded >= len(race):  # A final that is cut short cannot show a collapse.
        return race, GENTLE
    if race.n_at_best < len(race) / 3:
        return race, HASTY
    if sample is not None and 3 * sample.pass_work < climbers.pass_work:
        race.rehearse(sample, finals, CONFIRMING)
    return race, CONFIRMING


def _starting_values(
    model: Mixture, starts: int, finals: int, rng: np.random.Generator, threads: int | None
) -> Floats:
    """Draw them. If constraints name classes, add each numbering of the unconstrained solution."""
    thetas, relaxed, k = model.draw(rng, starts), model.relaxed(), model.n_classes
    if relaxed is None:
        return thetas
    try:
        theta = relaxed.ordered(_search(relaxed, starts, finals, rng, threads, None)[0])
    except FitError:
        if model.keeps_order:
            raise
        return thetas
    orders: Any = [range(k)]
    if not model.keeps_order:
        few = math.factorial(k) <= ASSIGNMENTS
        orders = (
            permutations(range(k)) if few else [*orders, *rng.random((ASSIGNMENTS, k)).argsort()]
        )
    assigned = np.array([model.adopt(relaxed, theta, np.array([order])) for order in orders])
    if model.keeps_order:
        pull = np.linspace(0, 0.2, min(starts, finals))[:, None]
        assigned, thetas = assigned + pull * (thetas[: len(pull)] - assigned), thetas[:0]
    return np.concatenate([model.loosened(assigned), thetas])
