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


@dataclass(frozen=True, eq=False, repr=False)
class Enumeration(ABC):
    """`table` has a row for each number of classes; a failed model's holds only its `note`."""

    table: pd.DataFrame
    notes: dict[int, list[Caution]]  # what is wrong with each model

    @property
    @abstractmethod
    def guideline(self) -> Guideline:
        """The advice of the paper on fit indices for LTA."""

    @property
    def choices(self) -> dict[str, int]:
        """The number of classes at which each index is lowest."""
        return {name: int(self.table[name].idxmin()) for name in INDICES}

    @property
    def suggested(self) -> int:
        """The choice of the indices that the guideline weighs; the smallest if they differ."""
        return min(self.choices[name] for name in self.guideline.indices)

    @property
    def verdict(self) -> list[str]:
        """The choices and the guideline, as paragraphs."""
        if self.table["loglik"].count() == 1:
            return ["There is only one fitted model, so the indices have nothing to choose from."]
        choices, weighed = self.choices, self.guideline.indices
        listed = ", ".join(f"{name} {count}" for name, count in choices.items())
        picked = sorted({choices[name] for name in weighed})
        points = f" That points to {' or '.join(map(str, picked))} "
        points += "class." if picked == [1] else "classes."
        return [
            f"Each index chooses its lowest value (*): {listed}.",
            self.guideline.advice + points,
        ]

    @property
    def cautions(self) -> list[str]:
        """What is wrong with particular models, and the limits of the guideline."""
        cautions = [f"{k}-class model: {note}" for k, note in self.table["note"].items() if note]
        fitted = self.table["loglik"].dropna().index
        if len(fitted) == 1:
            return cautions
        if any(self.choices[name] == fitted[-1] for name in self.guideline.indices):
            cautions.append("The largest fitted model is chosen; a larger may be better still.")
        if self.suggested == fitted[0] > 1:
            cautions.append("The smallest fitted model is chosen; a smaller may be better still.")
        return [*cautions, *self.guideline.caveats]

    def __repr__(self) -> str:
        paragraphs = [*self.verdict, *(f"Caution: {each}" for each in self.cautions)]
        table = with_lowest_starred(self.table).reset_index().to_string(index=False)
        return "\n".join([table, "", *(textwrap.fill(each, 100) for each in paragraphs)])

    def _repr_html_(self) -> str:
        cautions = (f"Caution: {each}" for each in self.cautions)
        return notebook(with_lowest_starred(self.table), *self.verdict, *cautions)


@dataclass(frozen=True, eq=False, repr=False)
class IndexTable(Enumeration):
    """Models that were fitted elsewhere, read by the guideline."""

    advice: Guideline

    @property
    def guideline(self) -> Guideline:
        return self.advice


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
