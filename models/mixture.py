"""What every fitted mixture reports: its fit, its search, and who belongs to which class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import xlogy

from ..kernels.jit import Floats
from .indices import fit_indices
from .likelihood import Likelihood
from .search import Starts

TINY_CLASS = 0.01


def path_entropy(posterior: Floats, evidence: Floats, transitions: Floats) -> float:
    """Return 1 - H / (n log K^T), where H sums the entropy of each person's whole path.

    Given the data the path is still a Markov chain, with step probabilities proportional to
    transition times evidence, so the chain rule gives H without listing the K^T paths.
    """
    n, n_waves, n_classes = posterior.shape
    if n_classes == 1:
        return float("nan")
    total = -xlogy(posterior[:, 0], posterior[:, 0]).sum()
    for wave, matrix in enumerate(transitions, 1):
        ahead = evidence[:, wave]
        mass = ahead @ matrix.T
        logs = ahead @ xlogy(matrix, matrix).T + xlogy(ahead, ahead) @ matrix.T
        total += np.sum(posterior[:, wave - 1] * (np.log(mass) - logs / mass))
    return float(1 - total / (n * n_waves * np.log(n_classes)))


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit:
    """Classes are numbered from 1."""

    model: Any
    theta: Floats
    starts: Starts

    @property
    def loglik(self) -> float:
        return float(self.starts.loglik[0])

    @property
    def converged(self) -> bool:
        return bool(self.starts.converged[0])

    @property
    def n(self) -> int:
        """The number of persons with at least one value."""
        return len(self.model.panel.persons)

    @property
    def n_classes(self) -> int:
        return int(self.model.n_classes)

    @property
    def n_parameters(self) -> int:
        return int(self.model.n_parameters)

    @property
    def indices(self) -> dict[str, float]:
        return fit_indices(self.loglik, self.n_parameters, self.n)

    @cached_property
    def casewise(self) -> tuple[Floats, Floats]:
        return Likelihood(self.model).casewise(self.theta)

    @cached_property
    def entropy(self) -> float:
        """Relative entropy of whole paths, as Mplus reports it; NaN for one class."""
        return path_entropy(*self.casewise, self.model.chain(self.theta)[1])

    @property
    def smallest_class(self) -> float:
        """The smallest class's expected share of persons, averaged over waves."""
        return float(self.casewise[0].mean(axis=(0, 1)).min())

    @property
    def flags(self) -> list[str]:
        """Reasons for caution, as sentences."""
        checks = {
            "The best start did not converge.": not self.converged,
            "Only one start reached the best log-likelihood; run more starts.": (
                self.n_classes > 1 and self.starts.n_at_best == 1
            ),
            f"The smallest class is tiny: {self.smallest_class:.1%} of persons.": (
                self.smallest_class < max(TINY_CLASS, 5 / self.n) and self.n_classes > 1
            ),
        }
        return [sentence for sentence, holds in checks.items() if holds]

    def headline(self) -> str:
        dropped = len(self.model.panel.dropped)
        lines = [
            f"{self.n} persons" + (f" ({dropped} more had no values)" if dropped else ""),
            f"log-likelihood {self.loglik:.3f}, {self.n_parameters} parameters",
            ", ".join(f"{name} {value:.1f}" for name, value in self.indices.items()),
        ]
        if self.n_classes > 1:
            starts = self.starts
            lines.append(
                f"entropy {self.entropy:.3f}; {starts.n_at_best} of {len(starts.loglik)} final "
                f"starts at the best ({starts.n_drawn} drawn, {starts.n_discarded} degenerate)"
            )
        return "\n".join([*lines, *(f"Caution: {flag}" for flag in self.flags)])
