"""Multinomial logits for a chain of classes that are known only through evidence about them.

A row is one set of probabilities: the initial class, then each origin of each transition matrix.
Coefficients are (row, class less the first, term). Cases lie on the last axis of every array. A
person is one case or, if a predictor is missing, several adjacent ones: one for each guess at it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...kernels.arrays import Bools, Floats

FLOOR = 1e-40  # of a probability, so that no path is impossible


class Move(NamedTuple):
    """The way into one wave. The first wave is entered from a single origin."""

    rows: slice
    origin: Floats  # (origin, case): the weighted posterior at the wave before
    chance: Floats  # (origin, target, case): of each target, given the origin and all evidence


def probabilities(coefficients: Floats, x: Floats, barred: Bools) -> Floats:
    """Return (row, class, person), for terms `x` (term, person); 0 where (row, class) is barred."""
    odds = np.zeros((len(coefficients), coefficients.shape[1] + 1, x.shape[1]))
    odds[:, 1:] = coefficients @ x
    odds[barred] = -np.inf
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
    """The likelihood of some persons, at one value of the coefficients."""

    coefficients: Floats
    x: Floats  # (term, case)
    evidence: Floats  # (wave, class, case): the likelihood of each class, up to a factor
    barred: Bools  # (row, class): the probabilities that are fixed at zero
    weights: Floats  # (person,)
    copies: int = 1  # cases a person, whose likelihood is the mean of theirs

    @cached_property
    def prior(self) -> Floats:
        return probabilities(self.coefficients, self.x, self.barred)

    @cached_property
    def _backward(self) -> tuple[Floats, list[Floats]]:
        """Return the log-likelihoods (person, copy), and each wave's `Move.chance`."""
        logliks, chances, future = np.zeros(self.x.shape[1]), [], np.ones(1)
        for wave in reversed(range(len(self.evidence))):
            joint = self.prior[rows_into(wave, self.prior)] * (self.evidence[wave] * future)
            mass = joint.sum(axis=1)
            joint /= mass[:, None]
            chances.append(joint)
            scale = mass.sum(axis=0)
            logliks, future = logliks + np.log(scale), mass / scale
        return logliks.reshape(-1, self.copies), chances[::-1]

    @cached_property
    def _casewise(self) -> Floats:
        return np.logaddexp.reduce(self._backward[0], axis=1, keepdims=True)

    @property
    def loglik(self) -> float:
        return float(self.weights @ (self._casewise[:, 0] - np.log(self.copies)))

    @cached_property
    def case_weights(self) -> Floats:
        """(case,): each person's weight, shared among their cases by the posterior."""
        return (self.weights[:, None] * np.exp(self._backward[0] - self._casewise)).ravel()

    @cached_property
    def moves(self) -> list[Move]:
        chances, origins = self._backward[1], [self.case_weights[None]]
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
        return (self._residuals @ self.x.T).ravel()

    @property
    def scores(self) -> Floats:
        """(coefficient, person), with the weights in them."""
        by_case = self._by_term(self._residuals).reshape(self.coefficients.size, -1, self.copies)
        return by_case.sum(axis=2)

    def _by_term(self, values: Floats) -> Floats:
        """Spread (..., class, case) to (..., class and term, case)."""
        return (values[..., None, :] * self.x).reshape(*values.shape[:-2], -1, self.x.shape[1])

    @property
    def information(self) -> Floats:
        """The observed information: that of known classes, less the variance of their score."""
        (n_terms, n), n_classes = self.x.shape, self.prior.shape[1]
        size, width = self.coefficients.size, self.coefficients[0].size
        half = np.zeros((size, size))
        # (origin, coefficient, case): the expected score of earlier moves, times being there.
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
        return scores / self.weights @ scores.T - half - half.T
