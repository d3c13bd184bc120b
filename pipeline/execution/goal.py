"""How many replications each condition needs: a fixed number, or enough for a precision."""

import math
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..cube.summary import summary
from ..kind import SELECTION
from ..study import Study, check_size

ROUND = 10, 100  # the least and the most replications; between these, the study's own number


@dataclass(frozen=True)
class Goal:
    """The study's replications and, with `mcse`, rounds of more until accuracy is that precise.

    Rounds end at fixed counts and are judged only when whole, so neither the workers nor an
    interruption changes where a condition stops.
    """

    study: Study
    mcse: float | None = None

    def __post_init__(self) -> None:
        if self.mcse is None:
            return
        if not isinstance(self.mcse, Real) or not 0 < self.mcse < 0.5:
            remedy = "It is the standard error of a share, between 0 and 0.5, as in $mcse."
            raise InputError(f"mcse is {self.mcse!r}.", remedy, mcse=0.01)
        if not SELECTION.keys() <= self.study.kind.variables.keys():
            cause = "$mcse concerns accuracy, and this study chooses no number of classes."
            raise InputError(cause, "Set $replications instead.", mcse=..., replications=...)
        check_size(len(self.study.conditions) * self.most)

    @property
    def round(self) -> int:
        return int(np.clip(self.study.replications, *ROUND))

    @property
    def most(self) -> int:
        """The replications that suffice for any accuracy; one half needs the most."""
        enough = 0 if self.mcse is None else math.ceil(0.25 / max(self.mcse, 1e-9) ** 2) + 1
        return int(self._end_of_round(enough))

    def wanted(self, path: Path, places: list[int], done: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Return how many replications each of the study's conditions should have next."""
        if self.mcse is None:
            return np.full(len(places), self.study.replications)
        done = done[places]
        reached = np.where(done.any(axis=1), done.shape[1] - done[:, ::-1].argmax(axis=1), 0)
        wanted = self._end_of_round(reached)
        whole = done.sum(axis=1) == wanted
        if whole.any():
            error = _error_of_accuracy(path, np.array(places)[whole], wanted[whole])
            wanted[whole] += self.round * (error > self.mcse)
        return wanted

    def _end_of_round(self, count: Any) -> Any:
        beyond = np.maximum(count - self.study.replications, 0)
        return self.study.replications + -(-beyond // self.round) * self.round


def _error_of_accuracy(path: Path, places: Any, counts: Any) -> NDArray[np.float64]:
    """Return each condition's largest standard error over the fit indices.

    Two hits and two misses are added (Agresti and Coull), or a lucky run of hits would pass for
    perfect precision.
    """
    found = summary(path).isel(condition=places)
    accuracy, reported = (
        found[name].transpose("condition", ...).to_numpy().reshape(len(places), -1)
        for name in ("accuracy", "accuracy_mcse")
    )
    n = counts[:, None]
    share = (accuracy * n + 2) / (n + 4)
    error = np.fmax(np.sqrt(share * (1 - share) / np.maximum(n - 1, 1e-9)), reported)
    return np.nan_to_num(error).max(axis=1)  # Where no accuracy is claimed, none is awaited.
