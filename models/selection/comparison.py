"""The result of `compare`: the fits, the number of classes that they suggest, and the doubts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...cautions import Caution
from ..lta.fit import LtaFit
from ..options import LtaOptions
from .enumeration import Enumeration
from .guideline import Guideline, guideline

GMM_GUIDELINE = Guideline(
    ("BIC",),
    "The guideline for latent transition models does not cover growth mixtures, for which BIC is "
    "the usual index.",
    (),
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Enumeration):
    """The enumeration table, with the fits behind it."""

    fits: dict[int, Any]  # by number of classes; a failed model has none
    tests: dict[str, dict[int, Any]]  # each test's full result, by name and number of classes
    data: Any  # as passed

    @property
    def warnings(self) -> list[Caution]:
        return [*self.fits[min(self.fits)].data_flags, *self.notes[self.suggested]]

    @cached_property
    def guideline(self) -> Guideline:
        """The paper's advice, at the entropy of aBIC's choice, since most of it names aBIC."""
        first = self.fits[min(self.fits)]
        if not isinstance(first, LtaFit):
            return GMM_GUIDELINE
        mixtures = self.table.dropna(subset="entropy")
        entropy = (
            None if mixtures.empty else max(0.0, mixtures["entropy"][mixtures["aBIC"].idxmin()])
        )
        values = first.model.panel.values
        attrition = np.isnan(values[:, -1]).all(axis=1).mean() >= 0.05
        advice = guideline(len(values), entropy, values.shape[1], bool(attrition))
        options = replace(first.model.options, categorical=(), rounded=None)
        if first.probabilities or first.rounded or options != LtaOptions():
            other = (
                "The paper studied another model: continuous, uncorrelated indicators with "
                "variances by class, invariant profiles and free transitions."
            )
            return replace(advice, caveats=(*advice.caveats, other))
        return advice
