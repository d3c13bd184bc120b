"""Assigned classes, how often they are wrong, and the uncertainty that later steps inherit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...errors import FitError
from ...kernels.arrays import Bools, Floats
from ..mixture.fit import MixtureFit
from ..mixture.inference import STEP
from ..mixture.likelihood import Likelihood

# Sums a later step's estimating equations over persons, given the error tables and `own`.
Equations = Callable[[Floats, Floats], Floats]


class Classifier:
    """Modal classes, each from one wave's values alone. Arrays are (wave, class, person).

    Assignments from whole-path posteriors would share their errors over waves, which neither
    correction allows. A stage is a set of waves with one measurement model and one error table.
    """

    def __init__(self, fit: MixtureFit) -> None:
        self.fit, self.likelihood = fit, Likelihood(fit.model)
        self.absent = ~fit.present
        self.posterior, self.own = self.beliefs(fit.theta)
        n_waves, n_classes, n = self.own.shape
        n_stages = fit.model.n_stages
        self.stages = np.eye(n_stages)[np.arange(n_waves) % n_stages]  # (wave, stage)
        self.weights = fit.survey.weighted(np.ones(n))
        shares = self.stages @ (self.stages.T @ (self.posterior @ self.weights))
        modal = (shares[..., None] * self.own).argmax(axis=1, keepdims=True)
        self.modal = 1.0 * (modal == np.arange(n_classes)[:, None])
        # (wave, person, value). A growth mixture has one wave, which holds all its values.
        self.observed = ~np.isnan(fit.model.panel.values).reshape(n, n_waves, -1).swapaxes(0, 1)

    def beliefs(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the posterior, and the likelihood of each wave's own values."""
        casewise = self.likelihood.casewise(theta)
        posterior, own = (
            np.ascontiguousarray(a.transpose(1, 2, 0)) for a in (casewise.posterior, casewise.own)
        )
        own[self.absent] = 0
        return posterior, own / own.sum(axis=1, keepdims=True).clip(1e-300)

    def carry(self, steps: Sequence[tuple["Assignment", Equations]]) -> Iterator[Floats]:
        """Yield (person, equation): what each adds to a later step through the earlier ones.

        Adding the result to the step's own weighted scores is the sandwich of the stacked
        equations. The assignments are held still: the equations are unbiased under any rule, so the
        rule's noise has no effect. Steps come together so that they share the passes over the data.
        """
        inference = self.fit.inference
        if np.isnan(covariance := inference.covariance).any():
            raise FitError(
                f"The fit with {self.fit.n_classes} classes is not identified (its information "
                "matrix is singular), so nothing can be related to its classes. Use fewer."
            )
        model, theta, moved = self.fit.model, self.fit.theta, []
        sizes = STEP * model.units(theta)[inference.free]
        for slot, size in zip(inference.free, sizes, strict=True):
            posterior, own = self.beliefs(theta + size * model.constraints.directions(slot))
            moved.append([equations(each.errors_at(posterior), own) for each, equations in steps])
        for (each, equations), *by_theta in zip(steps, *moved, strict=True):
            here = equations(each.errors, self.own)
            nudges = STEP * np.eye(each.errors.size).reshape(each.errors.size, *each.errors.shape)
            by_errors = [equations(each.errors + nudge, self.own) for nudge in nudges]
            result = inference.scores @ (covariance @ ((by_theta - here) / sizes[:, None]))
            result += each.influence().T @ ((np.reshape(by_errors, (-1, len(here))) - here) / STEP)
            yield self.fit.survey.weighted(result)


@dataclass(frozen=True, eq=False)
class Assignment:
    """Those who are given their modal class, and how often it is wrong."""

    classifier: Classifier
    assigned: Bools  # (wave, person)
    counted: Bools  # (wave, person): of whom the error tables give shares

    @cached_property
    def stages(self) -> Floats:
        """(wave, stage): 1 where the wave belongs. Stages with no assignments are left out."""
        stages = self.classifier.stages
        return stages[:, self.assigned.any(axis=1) @ stages > 0]

    @cached_property
    def errors(self) -> Floats:
        """(stage, class, assigned class): the chance of each assignment in each class."""
        return self.errors_at(self.classifier.posterior)

    def errors_at(self, posterior: Floats) -> Floats:
        posterior = posterior * self.classifier.weights
        joint = np.zeros((*posterior.shape[:2], posterior.shape[1]))
        for wave in np.flatnonzero(self.assigned.any(axis=1)):
            joint[wave] = posterior[wave] * self.assigned[wave] @ self.classifier.modal[wave].T
        joint = np.tensordot(self.stages.T, joint, 1)
        joint += self._absent[..., None] * np.eye(joint.shape[-1])
        return joint / self._sizes(posterior)[..., None]

    @property
    def _absent(self) -> Floats:
        """(stage, class): one faultless assignment stands in for a class that a stage lacks."""
        return self.stages.T @ self.classifier.absent

    def _sizes(self, posterior: Floats) -> Floats:
        return self.stages.T @ (posterior @ self.counted[..., None])[..., 0] + self._absent

    def influence(self) -> Floats:
        """Return (entry of `errors`, person): how far each unit of a person's weight moves it."""
        posterior = self.classifier.posterior
        classes = self.classifier.modal * self.assigned[:, None]
        sizes = self._sizes(posterior * self.classifier.weights)
        out = np.empty((self.errors.size, posterior.shape[2]))
        for row, (stage, k, w) in zip(out, np.ndindex(self.errors.shape), strict=True):
            excess = classes[:, w] - self.errors[stage, k, w] * self.counted
            row[:] = self.stages[:, stage] @ (posterior[:, k] * excess) / sizes[stage, k]
        return out

    def indistinct(self) -> int | None:
        """Return a class that the assignments cannot tell from the others, if there is one."""
        for table in self.errors:
            _, values, vectors = np.linalg.svd(table)
            if values[-1] < 1e-6 * values[0]:
                return int(np.abs(vectors[-1]).argmax()) + 1
        return None
