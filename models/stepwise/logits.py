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
from ...kernels.logits import Details, sweep
from ...kernels.simd.lanes import FOLDED, LANES


class Move(NamedTuple):
    """The way into one wave. The first wave is entered from a single origin."""

    rows: slice
    origin: Floats  # (origin, case): the weighted posterior at the wave before
    chance: Floats  # (origin, target, case): of each target, given the origin and all evidence


class Swept(NamedTuple):
    logliks: Floats  # (person, copy)
    gradient: Floats
    details: Details


def _tiled(values: Floats, padding: float) -> Floats:
    """Lay (..., case) out as (..., tile, lane)."""
    if lacking := -values.shape[-1] % LANES:
        values = np.concatenate([values, np.full((*values.shape[:-1], lacking), padding)], axis=-1)
    return np.ascontiguousarray(values).reshape(*values.shape[:-1], -1, LANES)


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

    def _sweep(self, case_weights: Floats, *, keep: bool) -> Swept:
        """Unless they are to `keep`, the details pass through one tile, and stay in the cache."""
        x, evidence = _tiled(self.x, 0.0), _tiled(self.evidence, 1.0)
        (rows, k), waves, tiles = self.barred.shape, len(evidence), x.shape[1] if keep else 1
        shapes = (rows, k), (waves, k, k), (waves, k), (rows, k - 1)
        details = Details(*(np.zeros((*shape, tiles, LANES)) for shape in shapes))
        logliks, gradient = np.empty(x.shape[1:]), np.empty(self.coefficients.shape)
        given = np.ascontiguousarray(self.coefficients), np.ascontiguousarray(self.barred), x
        sums, weights = np.zeros((*gradient.shape, FOLDED)), _tiled(case_weights, 0.0)
        sweep(*given, evidence, weights, details, sums, logliks, gradient)
        return Swept(self._cases(logliks).reshape(-1, self.copies), gradient.ravel(), details)

    def _cases(self, tiles: Floats) -> Floats:
        return tiles.reshape(*tiles.shape[:-2], -1)[..., : self.x.shape[1]]

    @cached_property
    def _even(self) -> Swept:
        """With each person's weight for each of their cases."""
        return self._sweep(self.weights.repeat(self.copies), keep=False)

    @cached_property
    def _details(self) -> Details:
        return Details(*map(self._cases, self._sweep(self.case_weights, keep=True).details))

    @property
    def prior(self) -> Floats:
        """(row, class, case): the probabilities, given the terms alone."""
        return self._details.prior

    @cached_property
    def _casewise(self) -> Floats:
        logliks = self._even.logliks
        return logliks if self.copies == 1 else np.logaddexp.reduce(logliks, axis=1, keepdims=True)

    @property
    def loglik(self) -> float:
        return float(self.weights @ (self._casewise[:, 0] - np.log(self.copies)))

    @cached_property
    def case_weights(self) -> Floats:
        """(case,): each person's weight, shared among their cases by the posterior."""
        if self.copies == 1:
            return self.weights
        return (self.weights[:, None] * np.exp(self._even.logliks - self._casewise)).ravel()

    @property
    def moves(self) -> list[Move]:
        prior, chances, origins, _ = self._details
        sizes = [1] + [prior.shape[1]] * (len(chances) - 1)
        return [
            Move(rows_into(wave, prior), origins[wave, :n] * self.case_weights, chances[wave, :n])
            for wave, n in enumerate(sizes)
        ]

    @cached_property
    def counts(self) -> Floats:
        """(row, class): how often each move was made, in expectation."""
        counts = np.zeros(self.prior.shape[:2])
        for rows, origin, chance in self.moves:
            counts[rows] += np.einsum("jn,jkn->jk", origin, chance)
        return counts

    @property
    def gradient(self) -> Floats:
        swept = self._even if self.copies == 1 else self._sweep(self.case_weights, keep=False)
        return swept.gradient

    @property
    def scores(self) -> Floats:
        """(coefficient, person), with the weights in them."""
        by_case = self._by_term(self._details.residuals * self.case_weights)
        return by_case.reshape(self.coefficients.size, -1, self.copies).sum(axis=2)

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
