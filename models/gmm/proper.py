"""The best proper solution of a growth mixture, and standard errors on its boundary."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...kernels.arrays import Floats
from ...panels.survey import Survey
from ..growth.proper import Cone, held_covariance, proper_maximum
from ..mixture.inference import SINGULAR, Inference, infer
from ..mixture.likelihood import Likelihood
from ..mixture.search import SAME_OPTIMUM, Starts
from .model import GmmModel

MAX_OPTIMA = 12  # improper ones that are followed to the boundary


def cone_of(model: GmmModel) -> Cone:
    return Cone.of(model.curve, model.recorded, model.size)


def is_proper(model: GmmModel, theta: Floats) -> bool:
    return not any(map(model.curve.improper, model.recorded(theta)))


def best_proper(
    model: GmmModel, theta: Floats, starts: Starts
) -> tuple[Any, Floats, Starts] | None:
    """Follow the final starts' optima, best first, to the proper maximum nearest to each.

    That can only lower an optimum, so the first that lies below the best result ends the search.
    """
    thetas = [theta, *([] if starts.thetas is None else starts.thetas[1:])]
    logliks, found = np.full(len(thetas), -np.inf), dict[int, Any]()
    followed = 0
    for i, (own, height) in enumerate(zip(thetas, starts.loglik, strict=False)):
        if i and starts.loglik[i - 1] - height < SAME_OPTIMUM / 10:
            logliks[i] = logliks[i - 1]
            continue
        if height < logliks.max() - SAME_OPTIMUM:
            break
        if followed < MAX_OPTIMA or is_proper(model, own):
            followed += 1
            logliks[i], *found[i] = _nearest(model, own)
    if not np.isfinite(logliks.max()):
        return None
    order = np.argsort(-logliks, kind="stable")[: np.isfinite(logliks).sum()]
    record = replace(
        starts, loglik=logliks[order], converged=np.ones(len(order), bool), thetas=None
    )
    model, theta = found[int(order[0])]
    return model, theta, record


def _nearest(model: GmmModel, theta: Floats) -> tuple[float, GmmModel, Floats]:
    likelihood = Likelihood(model)

    def objective(theta: Floats) -> tuple[float, Floats]:
        return likelihood.at(theta), likelihood.gradient.copy()

    # The move can change the classes' order, and what blurring adds to them.
    for _ in range(4 if model.grids else 2):
        theta = model.ordered(theta)
        model = model.settled(lambda theta=theta: likelihood.casewise(theta).posterior)  # type: ignore[misc]
        inference = infer(model, theta, casewise=False)
        directions = model.constraints.directions(inference.free)
        found = proper_maximum(objective, cone_of(model), theta, directions, inference.information)
        if found is None or not is_proper(model, found):
            return -np.inf, model, theta
        theta, before = model.constraints.canonical(found), theta
        in_order = np.allclose(model.curves(model.ordered(theta)), model.curves(theta))
        if in_order and (not model.grids or abs(theta - before).max() < 1e-4):
            break
    return likelihood.at(theta), model, theta


@dataclass(frozen=True, eq=False)
class HeldInference(Inference):
    """Inference along the boundary of the proper solutions."""

    model: GmmModel
    theta: Floats

    @cached_property
    def _inverted(self) -> tuple[Floats, int]:
        cone, directions = cone_of(self.model), self.model.constraints.directions(self.free)
        return held_covariance(self.information, cone, self.theta, directions, SINGULAR)

    @cached_property
    def covariance(self) -> Floats:
        return self._inverted[0]

    def scaling(self, survey: Survey) -> float:
        return super().scaling(survey) * len(self.free) / self._inverted[1]
