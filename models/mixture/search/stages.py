"""The stages of a search: screen the starts, race the best to their optima, and polish the winner.

A first few finals show what the surface is like. If they agree, the rest has only to confirm them.
If not, the starts are screened further and raced gently, since the best optimum may be rare.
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
from .race import GLANCE, SCREEN, Race
from .record import SAME_OPTIMUM, Starts

SCOUTS = 10  # the first finals
FEW_PERSONS = 300  # With fewer, a rare optimum can be the best although all scouts agree.
# A final ends once what seems left to gain is this share of its distance from the best.
CONFIRMING, EXPLORING = 0.01, 0.001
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
    precision. `extra` holds starting values that go straight to the final stage.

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
    race, starts, share = Race(model, drawn.copy(), threads), len(drawn), EXPLORING
    if min(starts, finals) < 2 * SCOUTS or len(model.panel.values) < FEW_PERSONS:
        race.screen(SCREEN)
        race.finish(race.waiting[: min(SCOUTS, finals)], 0.0)
    else:
        sampled = race.glance(rng)
        race.finish(race.waiting[:SCOUTS], 0.0)
        if np.sum(race.logliks[race.done] > race.best - SAME_OPTIMUM) == SCOUTS:
            share = CONFIRMING
        else:
            if sampled:  # Which rare optimum is best depends on every person.
                race.thetas[race.waiting] = drawn[race.waiting]
            race.screen(SCREEN if sampled else SCREEN - GLANCE)
    wanted = finals + race.enter(extra)
    while True:
        if len(rows := race.waiting[: max(0, wanted - race.done.sum())]):
            race.finish(rows, share)
        elif not race.done.any():
            raise model.no_fit(
                f"None of the {starts} starts reached an admissible {model.n_classes}-class "
                "solution: in each a class emptied, or its variance collapsed."
            )
        elif race.polished[best := race.leader]:
            return race.thetas[best], race.record(starts, finals)
        else:
            race.polish(best)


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
    # EM cannot leave a zero, which the constraints may need it to.
    assigned[:, : model.bounds[-1]] += 0.03
    return np.concatenate([model.constraints.project(assigned), thetas])
