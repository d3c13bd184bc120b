"""The logits of a whole sample, under constraints and a normal prior, and their maximum."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...kernels.arrays import Bools, Floats, Ints
from .logits import Logits

RIDGE = 1e-4  # a prior SD of 100 logits per SD, which keeps separated coefficients finite
TOLERANCE = 1e-7
FLAT = 0.05  # persons' worth of information
MAX_ITERATIONS = 300
# Cases, in whole tiles. Their arrays stay in the cache, where rows of 1024 would evict one another.
BLOCK = 1088


class Cases(NamedTuple):
    """Some persons' terms, which are orthonormal over the sample, with the constant first."""

    persons: Ints
    x: Floats  # (term, person, copy)
    chances: Floats  # (person, copy): how likely each guess is beforehand, with a mean of 1

    @classmethod
    def known(cls, persons: Ints, x: Floats) -> Self:
        return cls(persons, x[..., None], np.ones((len(persons), 1)))

    def blocks(self) -> list["Cases"]:
        size = max(BLOCK // self.x.shape[2], 1)
        cuts = (slice(first, first + size) for first in range(0, len(self.persons), size))
        return [Cases(self.persons[cut], self.x[:, cut].copy(), self.chances[cut]) for cut in cuts]

    def logits(self, model: "Regression") -> Logits:
        copies = self.x.shape[2]
        evidence = model.evidence.take(self.persons.repeat(copies), axis=2)
        evidence[0] *= self.chances.ravel()
        x, weights = self.x.reshape(len(self.x), -1), model.weights[self.persons]
        return Logits(model.coefficients, x, evidence, model.barred, weights, copies)


@dataclass(frozen=True, eq=False)
class Regression:
    """The model at one value of its free coefficients, by which all derivatives are taken."""

    values: Floats  # (free,)
    axes: Floats  # (row, class less the first, term, free): the coefficients that each stands for
    precision: Floats  # (free,): of the prior
    blocks: list[Cases]
    evidence: Floats  # (wave, class, person)
    weights: Floats  # (person,)
    barred: Bools  # (row, class): the probabilities that are fixed at zero

    def moved(self, step: Floats) -> Self:
        return replace(self, values=self.values + step)

    @property
    def flat_axes(self) -> Floats:
        return self.axes.reshape(-1, len(self.values))

    @cached_property
    def coefficients(self) -> Floats:
        return (self.flat_axes @ self.values).reshape(self.axes.shape[:3])

    @cached_property
    def parts(self) -> list[Logits]:
        return [block.logits(self) for block in self.blocks]

    @cached_property
    def objective(self) -> float:
        penalty = self.precision @ self.values**2 / 2
        return float(sum(part.loglik for part in self.parts) - penalty)

    @property
    def gradient(self) -> Floats:
        total = np.sum([part.gradient for part in self.parts], axis=0)
        return total @ self.flat_axes - self.precision * self.values

    @cached_property
    def information(self) -> Floats:
        """The observed information, with the prior's."""
        total = sum((part.information for part in self.parts), np.zeros(1))
        return self.flat_axes.T @ total @ self.flat_axes + np.diag(self.precision)

    @cached_property
    def root(self) -> Floats:
        """Return (free, free): directions with unit information, and none between them."""
        # Not `inverse_information`: separation leaves some axes flat; the rest must stay usable.
        curvature, axes = np.linalg.eigh(self.information)
        return axes / np.sqrt(np.maximum(curvature, RIDGE))

    @cached_property
    def whitened(self) -> Floats:
        """The values as multiples of the columns of `root`."""
        return np.linalg.solve(self.root, self.values).astype(np.float64)

    def scores(self, directions: Floats) -> Floats:
        """Return weighted (person, direction) scores, for directions that have unit information.

        In large samples their variance is that information. But a rare transition rests on a few
        persons, whose raw scores understate it. So they are rescaled, with the least rotation.
        """
        along = self.flat_axes @ directions
        scores = np.zeros((self.evidence.shape[2], along.shape[1]))
        for block, part in zip(self.blocks, self.parts, strict=True):
            scores[block.persons] = part.scores.T @ along
        ratios, turn = np.linalg.eigh(scores.T / self.weights @ scores)
        return scores @ (turn / np.sqrt(np.maximum(ratios, 1e-12)) @ turn.T)

    @cached_property
    def counts(self) -> Floats:
        """(row, class): how often each move was made, in expectation."""
        return np.sum([part.counts for part in self.parts], axis=0)


def climb(here: Regression) -> tuple[Regression, bool]:
    """Take Newton steps to a maximum; say if they converged."""
    for _ in range(MAX_ITERATIONS):
        curvature, axes = np.linalg.eigh(here.information)
        slope = here.gradient @ axes
        # Go uphill where the surface bends upward too, and not far along an axis that is flat.
        step = slope / np.maximum(np.abs(curvature), RIDGE)
        if slope @ step < TOLERANCE:
            return here, True
        reach = 1 + np.abs(here.values @ axes) / 2
        step = step.clip(-reach, reach)
        for length in 0.5 ** np.arange(30):
            if (trial := here.moved(axes @ step * length)).objective > here.objective:
                break
        else:
            break
        # Newton's step shrinks a vanishing probability only e-fold, so try a longer one there.
        further = trial.moved(axes @ (3 * length * step * (np.abs(curvature) < FLAT)))
        here = further if further.objective > trial.objective else trial
    return here, False
