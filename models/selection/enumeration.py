"""A table of rival numbers of classes, and what the fit indices make of it."""

import textwrap
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...cautions import Caution
from ...errors import InputError, check_count
from ..display import notebook, with_lowest_starred
from ..indices import INDICES, fit_indices
from .guideline import Guideline, guideline

LARGEST_WON = Caution(
    "largest_won", "The largest fitted model is chosen; a larger may be better still."
)
SMALLEST_WON = Caution(
    "smallest_won", "The smallest fitted model is chosen; a smaller may be better still."
)
ONLY_ONE = "There is only one fitted model, so there is nothing to choose from."


@dataclass(frozen=True, eq=False, repr=False)
class Enumeration(ABC):
    """`table` has a row for each number of classes; a failed model's holds only its `note`."""

    table: pd.DataFrame
    notes: dict[int, list[Caution]]  # what is wrong with each model

    @property
    def choices(self) -> dict[str, int]:
        """The number of classes at which each index is lowest."""
        return {name: int(self.table[name].idxmin()) for name in INDICES}

    @property
    @abstractmethod
    def verdict(self) -> list[str]:
        """The answer, as paragraphs."""

    @property
    @abstractmethod
    def cautions(self) -> list[Caution]:
        """Reasons to doubt the answer or a model: sentences, each with a `code`."""

    @property
    def _listed_choices(self) -> str:
        listed = ", ".join(f"{name} {count}" for name, count in self.choices.items())
        return f"Each index chooses its lowest value (*): {listed}."

    @property
    def _model_cautions(self) -> list[Caution]:
        return [note.about(f"{k}-class model") for k, own in self.notes.items() for note in own]

    def __repr__(self) -> str:
        paragraphs = [*self.verdict, *(f"Caution: {each}" for each in self.cautions)]
        table = with_lowest_starred(self.table).reset_index().to_string(index=False)
        return "\n".join([*(textwrap.fill(each, 100) for each in paragraphs), "", table])

    def _repr_html_(self) -> str:
        cautions = (f"Caution: {each}" for each in self.cautions)
        return notebook(*self.verdict, *cautions, with_lowest_starred(self.table))


@dataclass(frozen=True, eq=False, repr=False)
class IndexTable(Enumeration):
    """Models that were fitted elsewhere. The rule needs the fits, so the guideline reads these."""

    guideline: Guideline

    @property
    def suggested(self) -> int:
        """The choice of the indices that the guideline weighs; the smallest if they differ."""
        return min(self.choices[name] for name in self.guideline.indices)

    @property
    def verdict(self) -> list[str]:
        if len(self.table) == 1:
            return [ONLY_ONE]
        picked = sorted({self.choices[name] for name in self.guideline.indices})
        points = f" That points to {' or '.join(map(str, picked))} "
        points += "class." if picked == [1] else "classes."
        return [self._listed_choices, self.guideline.advice + points]

    @property
    def cautions(self) -> list[Caution]:
        cautions, counts = self._model_cautions, self.table.index
        if len(counts) == 1:
            return cautions
        if any(self.choices[name] == counts[-1] for name in self.guideline.indices):
            cautions.append(LARGEST_WON)
        if self.suggested == counts[0] > 1:
            cautions.append(SMALLEST_WON)
        return [*cautions, *(Caution("guideline", text) for text in self.guideline.caveats)]


def compare_indices(
    loglik: ArrayLike,
    n_parameters: ArrayLike,
    n: int,
    *,
    classes: Any = None,
    entropy: float | None = None,
    n_waves: int | None = None,
    attrition: bool = False,
    abic: Literal["sclove", "paper"] = "sclove",
) -> IndexTable:
    """Compare models that were fitted elsewhere, from their log-likelihoods and sizes.

    `classes` labels the models, by default 1, 2, ... `entropy`, `n_waves` and `attrition` serve
    the guideline, and `abic` is as in `fit_indices`.
    """
    advice = guideline(n, entropy, n_waves, attrition)
    logliks, sizes = np.array(loglik, float, ndmin=1), np.array(n_parameters, ndmin=1)
    labels = list(range(1, len(logliks) + 1) if classes is None else classes)
    if not 0 < len(logliks) == len(sizes) == len(labels) == len(set(labels)):
        raise InputError(
            f"There are {len(logliks)} log-likelihoods, {len(sizes)} parameter counts and "
            f"{len(set(labels))} numbers of classes; give one of each for every model."
        )
    if not np.isfinite(logliks).all():
        raise InputError(f"The log-likelihoods must be finite, but they are {logliks.tolist()}.")
    for size, label in zip(sizes.tolist(), labels, strict=True):
        check_count("A parameter count", size, low=0)
        check_count("A number of classes", label)
    columns = {"loglik": logliks, "parameters": sizes, **fit_indices(logliks, sizes, n, abic=abic)}
    table = pd.DataFrame(columns, pd.Index(labels, name="classes")).sort_index()
    worse = "It fits worse than a smaller model: a local maximum, or -2LL given in place of LL."
    table["note"] = np.where(table["loglik"] < table["loglik"].cummax(), worse, "")
    notes = {k: [Caution("worse_fit", note)] * bool(note) for k, note in table["note"].items()}
    return IndexTable(table, notes, advice)
