"""What a mixture says of each person: the posterior of the classes, and of paths through them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from ...kernels.arrays import Floats, Ints
from ...panels.survey import Survey


@dataclass(frozen=True, eq=False)
class Casewise(ABC):
    """A path is taken step by step, each class given the one before and all of the data.

    That is exact unless a trait, a latent chain or a second order links waves that lie further
    apart. Then entropy and paths leave those links out.
    """

    posterior: Floats  # (person, wave, class)

    @property
    @abstractmethod
    def own(self) -> Floats:
        """(person, wave, class): the likelihood of each wave's own values, summing to 1."""

    @abstractmethod
    def moves(self, wave: int) -> Floats:
        """Return (person, origin, target): the posterior of a wave's class given the one before."""

    def step_uncertainty(self, wave: int) -> Floats:
        """Return (person, origin): the entropy of `moves`."""
        moves = self.moves(wave)
        return -xlogy(moves, moves).sum(axis=2)

    def entropy(self, sizes: Ints, survey: Survey) -> float:
        """Return 1 - H / (n log of the number of paths), where H sums the paths' entropies."""
        if sizes.max() == 1:
            return float("nan")
        total = -survey.weighted(xlogy(self.posterior[:, 0], self.posterior[:, 0])).sum()
        for wave in range(1, len(sizes)):
            total += survey.weighted(
                self.posterior[:, wave - 1] * self.step_uncertainty(wave)
            ).sum()
        return float(1 - total / (len(self.posterior) * np.log(sizes).sum()))

    def paths(self) -> Ints:
        """Return (person, wave): the most likely sequence of classes (Viterbi)."""
        n, n_waves, n_classes = self.posterior.shape
        best, origins = self.posterior[:, 0], np.zeros((n_waves, n, n_classes), np.int8)
        for wave in range(1, n_waves):
            routes = best[..., None] * self.moves(wave)
            origins[wave], best = routes.argmax(axis=1), routes.max(axis=1)
            best /= best.max(axis=1, keepdims=True)
        path = np.empty((n, n_waves), np.int64)
        path[:, -1] = best.argmax(axis=1)
        for wave in range(n_waves - 1, 0, -1):
            path[:, wave - 1] = origins[wave, np.arange(n), path[:, wave]]
        return path


@dataclass(frozen=True, eq=False)
class DenseCasewise(Casewise):
    evidence: Floats  # (person, wave, class): in proportion to p(this and later waves | class)
    transitions: Floats  # (wave, origin, target)

    @property
    def own(self) -> Floats:
        own = np.moveaxis(self.evidence, 0, -1).copy()
        own[:-1] /= self.transitions @ own[1:]
        return np.moveaxis(own / own.sum(axis=1, keepdims=True), -1, 0)

    def moves(self, wave: int) -> Floats:
        moves = self.transitions[wave - 1] * self.evidence[:, wave, None]
        return moves / moves.sum(axis=2, keepdims=True)

    def step_uncertainty(self, wave: int) -> Floats:
        """This takes a logarithm for each class, and not one for each pair."""
        ahead, matrix = self.evidence[:, wave], self.transitions[wave - 1]
        mass = ahead @ matrix.T
        logs = ahead @ xlogy(matrix, matrix).T + xlogy(ahead, ahead) @ matrix.T
        return np.log(mass) - logs / mass


@dataclass(frozen=True, eq=False)
class LatticeCasewise(Casewise):
    emission: Floats  # as `own`
    pairs: Floats  # (person, wave less the first, origin, target): their joint posterior
    chains: Floats  # (person, chain)
    trait: Floats  # (person,): its posterior mean

    @property
    def own(self) -> Floats:
        return self.emission

    def moves(self, wave: int) -> Floats:
        pairs = self.pairs[:, wave - 1]
        return pairs / pairs.sum(axis=2, keepdims=True).clip(1e-300)
