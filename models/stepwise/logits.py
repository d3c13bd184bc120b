"""Multinomial logits for a chain of classes that are known only through evidence about them.

A row is one set of probabilities: the initial class, then each origin of each transition matrix.
Coefficients are (row, class less the first, term). Persons lie on the last axis of every array.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...kernels.arrays import Floats

FLOOR = 1e-40  # of a probability, so that no path is impossible
RIDGE = 1e-4  # a prior SD of 100 logits per SD, which keeps separated coefficients finite
TOLERANCE = 1e-7
FLAT = 0.05  # persons' worth of information
MAX_ITERATIONS = 300
BLOCK = 1024  # persons; working arrays then stay in the processor's cache


class Move(NamedTuple):
    """The way into one wave. The first wave is entered from a single origin."""

    rows: slice
    origin: Floats  # (origin, person): the posterior at the wave before
    chance: Floats  # (origin, target, person): of each target, given the origin and all evidence


def probabilities(coefficients: Floats, x: Floats) -> Floats:
    """Return (row, class, person), for terms `x` (term, person)."""
    odds = np.zeros((len(coefficients), coefficients.shape[1] + 1, x.shape[1]))
    odds[:, 1:] = coefficients @ x
    odds -= odds.max(axis=1, keepdims=True)
    np.exp(np.maximum(odds, np.log(FLOOR), out=odds), out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def rows_into(wave: int, prior: Floats) -> slice:
    """Return the rows that lead into a wave; stationary transitions have one matrix for all."""
    n_rows, n_classes = prior.shape[:2]
    stop = min(1 + wave * n_classes, n_rows)
    return slice(max(stop - n_classes, 0), stop)


@dataclass(frozen=True, eq=False)
class Logits:
    """The model at one value of its coefficients."""

    coefficients: Floats
    x: Floats  # (term, person)
    evidence: Floats  # (wave, class, person): the likelihood of each class, up to a factor
    prior: Floats  # (row, class, person)

    def moved(self, step: Floats) -> Self:
        coefficients = self.coefficients + step.reshape(self.coefficients.shape)
        return replace(self, coefficients=coefficients, prior=probabilities(coefficients, self.x))

    @property
    def blocks(self) -> list[slice]:
        return [slice(first, first + BLOCK) for first in range(0, self.x.shape[1], BLOCK)]

    def part(self, persons: slice, evidence: Floats) -> "Logits":
        return Logits(self.coefficients, self.x[:, persons], evidence, self.prior[..., persons])

    @cached_property
    def _backward(self) -> tuple[float, list[Floats]]:
        loglik, chances, future = 0.0, [], np.ones(1)
        for wave in reversed(range(len(self.evidence))):
            joint = self.prior[rows_into(wave, self.prior)] * (self.evidence[wave] * future)
            mass = joint.sum(axis=1)
            joint /= mass[:, None]
            chances.append(joint)
            scale = mass.sum(axis=0)
            loglik, future = loglik + np.log(scale).sum(), mass / scale
        return loglik, chances[::-1]

    @property
    def objective(self) -> float:
        return float(self._backward[0] - RIDGE / 2 * np.sum(self.coefficients**2))

    @cached_property
    def moves(self) -> list[Move]:
        chances, origins = self._backward[1], [np.ones((1, self.x.shape[1]))]
        for chance in chances[:-1]:
            origins.append(np.einsum("jn,jkn->kn", origins[-1], chance))
        rows = [rows_into(wave, self.prior) for wave in range(len(chances))]
        return list(map(Move, rows, origins, chances))

    @cached_property
    def counts(self) -> Floats:
        """(row, class): how often each move was made, in expectation."""
        counts = np.zeros(self.prior.shape[:2])
        for rows, origin, chance in self.moves:
            counts[rows] += np.einsum("jn,jkn->jk", origin, chance)
        return counts

    @property
    def _residuals(self) -> Floats:
        residuals = np.zeros_like(self.prior[:, 1:])
        for rows, origin, chance in self.moves:
            residuals[rows] += origin[:, None] * (chance[:, 1:] - self.prior[rows, 1:])
        return residuals

    @property
    def gradient(self) -> Floats:
        return (self._residuals @ self.x.T - RIDGE * self.coefficients).ravel()

    @property
    def scores(self) -> Floats:
        """(coefficient, person)."""
        return self._by_term(self._residuals).reshape(self.coefficients.size, -1)

    def _by_term(self, values: Floats) -> Floats:
        """Spread (..., class, person) to (..., class and term, person)."""
        return (values[..., None, :] * self.x).reshape(*values.shape[:-2], -1, self.x.shape[1])

    @cached_property
    def information(self) -> Floats:
        parts = (self.part(rows, self.evidence[..., rows]) for rows in self.blocks)
        return sum((part._information() for part in parts), RIDGE * np.eye(self.coefficients.size))

    def _information(self) -> Floats:
        """The observed information: that of known classes, less the variance of their score."""
        (n_terms, n), n_classes = self.x.shape, self.prior.shape[1]
        size, width = self.coefficients.size, self.coefficients[0].size
        half = np.zeros((size, size))
        # (origin, coefficient, person): the expected score of earlier moves, times being there.
        past = np.zeros((1, 0, n))
        own_class = np.kron(np.eye(n_classes - 1), np.ones((n_terms, n_terms)))
        for wave, (rows, origin, chance) in enumerate(self.moves, 1):
            prior = self.prior[rows, 1:]
            surprise, expected = self._by_term(chance[:, 1:] - prior), self._by_term(prior)
            blocks = [slice(row * width, (row + 1) * width) for row in range(rows.start, rows.stop)]
            for j, block in enumerate(blocks):
                half[: past.shape[1], block] += past[j] @ surprise[j].T
                score = origin[j] * surprise[j]
                half[block, block] += np.tile(score @ self.x.T, n_classes - 1) * own_class / 2
                half[block, block] -= score @ expected[j].T
            if wave < len(self.evidence):
                carried, past = past, np.zeros((n_classes, rows.stop * width, n))
                np.einsum("jkn,jcn->kcn", chance, carried, out=past[:, : carried.shape[1]])
                for j, block in enumerate(blocks):
                    score = np.eye(n_classes)[:, 1:, None] - prior[j]
                    past[:, block] += self._by_term((origin[j] * chance[j])[:, None] * score)
        scores = self.scores
        return scores @ scores.T - half - half.T


def fit_logits(start: Floats, x: Floats, evidence: Floats) -> tuple[Logits, bool]:
    """Climb by Newton steps from `start` (row, class) probabilities; say if it converged.

    The terms must be orthonormal over persons, with the constant first.
    """
    logs = np.log(start + 0.02)  # At zero a probability has no slope to leave by.
    coefficients = np.zeros((len(start), start.shape[1] - 1, len(x)))
    coefficients[..., 0] = logs[:, 1:] - logs[:, :1]
    here = Logits(coefficients, x, evidence, probabilities(coefficients, x))
    for _ in range(MAX_ITERATIONS):
        curvature, axes = np.linalg.eigh(here.information)
        slope = here.gradient @ axes
        # Go uphill where the surface bends upward too, and not far along an axis that is flat.
        step = slope / np.maximum(np.abs(curvature), RIDGE)
        if slope @ step < TOLERANCE:
            return here, True
        reach = 1 + np.abs(here.coefficients.ravel() @ axes) / 2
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
