"""Which logits a predictor acts on, and the prior that steadies its slopes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...kernels.arrays import Bools, Floats
from ..terms import Terms
from .regression import RIDGE, Cases, Regression, climb

ENOUGH = 5  # persons' worth of information for each coefficient of a move
STRONGEST = 10  # the most that a prior adds to it


@dataclass(frozen=True, eq=False)
class Effects:
    """An effect is a set of logits that rise together, with a slope for each term that acts on it.

    The free coefficients are the rows' intercepts, and then each effect's slopes.
    """

    start: Floats  # (row, class): the fit's own probabilities
    barred: Bools  # (row, class): those that it fixes at zero
    terms: Terms
    on_transitions: list[int]  # terms
    by_origin: bool
    stay_or_move: bool

    @property
    def movable(self) -> Bools:
        """(row, class): the probabilities that a predictor can move."""
        return ~self.barred & (np.sum(~self.barred, axis=1, keepdims=True) > 1)

    @property
    def groups(self) -> list[list[int]]:
        """The rows of transitions that share their slopes, if they have any."""
        rows = np.arange(1, len(self.start) if self.on_transitions else 1)
        groups = rows.reshape(-1, 1 if self.by_origin else self.start.shape[1]).tolist()
        return [rows for rows in groups if len(self._patterns(rows))]

    def _patterns(self, rows: list[int]) -> Floats:
        """Return (effect, row, class less the first): how far each effect raises each logit."""
        n_classes, movable = self.start.shape[1], self.movable[rows]
        if self.stay_or_move and rows != [0]:
            stays = np.eye(n_classes, dtype=bool)[(np.array(rows) - 1) % n_classes]
            rises = 1.0 * ~stays[None][: int((movable & stays).any())]
        else:  # Against the most common class, so that no prior depends on the classes' order.
            targets: Any = movable.any(axis=0)
            targets[(self.start[rows].sum(axis=0) * targets).argmax()] = False
            rises = np.eye(n_classes)[targets, None]
        patterns = np.zeros((len(rises), *self.start.shape))
        patterns[:, rows] = rises
        return patterns[..., 1:] - patterns[..., :1]

    @cached_property
    def _each(self) -> list[tuple[Floats, Floats]]:
        """Each effect's pattern, and (term, slope): the orthonormal terms that act on it."""
        first, later = np.eye(len(self.terms.names))[:, 1:], self.terms.span(self.on_transitions)
        spans = [([0], first), *((rows, later) for rows in self.groups)]
        return [(pattern, span) for rows, span in spans for pattern in self._patterns(rows)]

    @property
    def _n_intercepts(self) -> int:
        return self.start.size - len(self.start)

    @property
    def _n_slopes(self) -> list[int]:
        return [span.shape[1] for _, span in self._each]

    def regression(self, blocks: list[Cases], evidence: Floats, weights: Floats) -> Regression:
        """Return the model at the fit's probabilities, with no effects and no prior on them."""
        n_terms = len(self.terms.names)
        intercepts = np.kron(np.eye(self._n_intercepts), np.eye(n_terms, 1))
        slopes = [np.kron(pattern.reshape(-1, 1), span) for pattern, span in self._each]
        axes = np.hstack([intercepts, *slopes])
        logs = np.log(self.start + 0.02)  # At zero a probability has no slope to leave by.
        values = np.r_[(logs[:, 1:] - logs[:, :1]).ravel(), np.zeros(sum(self._n_slopes))]
        axes = axes.reshape(len(logs), -1, n_terms, len(values))
        return Regression(values, axes, self.precision(0.0), blocks, evidence, weights, self.barred)

    def precision(self, by_effect: Floats | float) -> Floats:
        """Return (free,): the precision of a prior that has this one for each effect's slopes."""
        slopes = np.repeat(by_effect * np.ones(len(self._each)), self._n_slopes)
        return RIDGE + np.r_[np.zeros(self._n_intercepts), slopes]

    def information(self, regression: Regression) -> Floats:
        """Return (effect,): what the data hold on each, judged with no look at the predictors."""
        count = self._n_intercepts
        plain = replace(
            regression,
            values=regression.values[:count],
            axes=regression.axes[..., :count],
            precision=regression.precision[:count],
        )
        patterns = np.array([pattern.ravel() for pattern, _ in self._each])
        crossed = patterns @ climb(plain)[0].information @ patterns.T
        return np.asarray(1 / np.diag(np.linalg.inv(crossed)))

    def lacking(self, information: Floats) -> Floats:
        """Return (effect,): the precision of a prior that makes up for a move's rarity, or 0.

        Maximum likelihood pins a rare move on the few persons at one edge of the predictors, and
        then predicts it for everyone who is given their values.
        """
        return np.clip(ENOUGH * np.add(self._n_slopes, 1) - information, 0, STRONGEST)

    def signal(self, penalised: Regression, information: Floats) -> Floats:
        """Return (effect,): how many times its slopes' chi-square exceeds that of noise, or 1."""
        firsts = self._n_intercepts + np.cumsum([0, *self._n_slopes[:-1]])
        slopes, roots = (np.split(each, firsts)[1:] for each in (penalised.values, penalised.root))
        squares = [b @ np.linalg.solve(r @ r.T, b) for b, r in zip(slopes, roots, strict=True)]
        noise = self._n_slopes / (1 + penalised.precision[firsts] / information.clip(1))
        return np.maximum(squares / noise, 1)
