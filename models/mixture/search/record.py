"""What a search leaves behind."""

from dataclasses import dataclass

import numpy as np

from ....kernels.arrays import Bools, Floats

SAME_OPTIMUM = 0.01


@dataclass(frozen=True, eq=False)
class Starts:
    """Where the final starts ended, best first."""

    loglik: Floats  # (final,): the admissible ones
    converged: Bools  # (final,)
    n_drawn: int
    n_finals: int  # asked for
    n_discarded: int  # collapsed or emptied a class, at either stage
    n_passes: int  # over the data, in all
    thetas: Floats | None = None  # (final, parameter), with the classes in any order
    threads: int | None = 1  # that the search was given, and that the standard errors may use

    @property
    def n_at_best(self) -> int:
        """How many final starts reached the best log-likelihood, to within 0.01."""
        return int(np.sum(self.loglik >= self.loglik[0] - SAME_OPTIMUM))
