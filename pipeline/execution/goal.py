"""How many replications each condition needs: a fixed number, or enough for a precision."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...errors import InputError
from ...kernels.arrays import Bools, Floats, Ints
from ..cube.pooling import Pool
from ..cube.summary import estimate
from ..cube.view import chooses, view
from ..kind import SELECTION
from ..study import Study, check_size

ROUND = 10, 100  # the least and the most replications; between these, the study's own number


class Rounds(NamedTuple):
    """The least replications, and then rounds of more until accuracy has at most this error.

    Rounds end at fixed counts and are judged only when whole, so neither the workers nor an
    interruption changes where a condition stops.
    """

    least: int
    mcse: float

    @property
    def most(self) -> int:
        """The replications that suffice for any accuracy; one half needs the most."""
        return int(self._end_of_round(math.ceil(0.25 / max(self.mcse, 1e-9) ** 2) + 1))

    def wanted(self, done: Bools, part: Callable[[Any], xr.Dataset]) -> Ints:
        """Return how many replications each condition should have next.

        `part` returns the cube of the rows of `done` that a mask picks.
        """
        reached = np.where(done.any(axis=1), done.shape[1] - done[:, ::-1].argmax(axis=1), 0)
        wanted = self._end_of_round(reached)
        if (whole := done.sum(axis=1) == wanted).any():
            error = _error_of_accuracy(part(whole), wanted[whole])
            wanted[whole] += self._round * (error > self.mcse)
        return wanted

    @property
    def _round(self) -> int:
        return int(np.clip(self.least, *ROUND))

    def _end_of_round(self, count: Any) -> Any:
        beyond = np.maximum(count - self.least, 0)
        return self.least + -(-beyond // self._round) * self._round


@dataclass(frozen=True)
class Goal:
    """What one run is asked for: the study's replications or, with `mcse`, rounds of them."""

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
    def rounds(self) -> Rounds | None:
        return None if self.mcse is None else Rounds(self.study.replications, float(self.mcse))

    @property
    def most(self) -> int:
        return self.rounds.most if self.rounds else self.study.replications

    def wanted(self, path: Path, places: list[int], done: Bools) -> Ints:
        """Return how many replications each of the study's conditions should have next."""
        if self.rounds is None:
            return np.full(len(places), self.study.replications)
        return self.rounds.wanted(
            done[places], lambda rows: view(path).isel(condition=np.array(places)[rows])
        )


def unfinished(cube: xr.Dataset) -> Bools:
    """Mark the conditions of a `view` that lack replications. One that is precise lacks none."""
    done = cube["done"].to_numpy()
    lacking: Any = ~done.all(axis=1)
    if (rounds := json.loads(cube.attrs.get("rounds", "null"))) and lacking.any() and chooses(cube):
        if "fit_index" in cube.dims:  # An index that was added later had no say in the run.
            stored = json.loads(cube.attrs["labels"])["fit_index"]
            cube = cube.isel(fit_index=cube.indexes["fit_index"].isin(stored))
        wanted = Rounds(*rounds).wanted(done, lambda rows: cube.isel(condition=rows))
        lacking &= done.sum(axis=1) < wanted
    return lacking


def _error_of_accuracy(cube: xr.Dataset, counts: Ints) -> Floats:
    """Return each condition's largest standard error over the fit indices.

    Two hits and two misses are added (Agresti and Coull), or a lucky run of hits would pass for
    perfect precision.
    """
    found = estimate(cube, "selected", Pool(cube, None))["accuracy"]
    accuracy, reported = (
        each.transpose("condition", ...).to_numpy().reshape(len(counts), -1)
        for each in (found.mean, found.mcse)
    )
    n = counts[:, None]
    share = (accuracy * n + 2) / (n + 4)
    error = np.fmax(np.sqrt(share * (1 - share) / np.maximum(n - 1, 1e-9)), reported)
    # Where no accuracy is claimed, none is awaited.
    return np.nan_to_num(error).max(axis=1, initial=0)
