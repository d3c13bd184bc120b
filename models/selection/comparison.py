"""The result of `compare`: the fits, the number of classes that they suggest, and the doubts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from ...cautions import Caution
from ..display import label
from ..indices import fit_indices
from ..lta.fit import LtaFit
from .enumeration import LARGEST_WON, ONLY_ONE, SMALLEST_WON, Enumeration
from .guideline import Guideline, guideline
from .rivals import Rival, rivals_of
from .rule import uncalibrated
from .suggestion import Suggestion

RIVAL = 0.05  # the probability from which another number is named
SETTLED = 0.7  # the probability under which the evidence is split
DEPENDENT = 0.1  # a residual correlation that matters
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
    suggestion: Suggestion

    @property
    def probabilities(self) -> pd.Series:
        """Each candidate's probability under the rule's populations; 0 for a failed one."""
        return self.suggestion.probabilities.reindex(self.table.index, fill_value=0.0)

    @property
    def suggested(self) -> int | None:
        """The likeliest number of classes among the sound fits; None if that cannot be trusted."""
        return self.suggestion.classes

    @property
    def favourite(self) -> int:
        """The suggested number of classes, or else the likeliest, or else AIC3's."""
        if self.probabilities.isna().any():
            return self.choices["AIC3"]
        return self.suggested or int(self.probabilities.idxmax())

    @cached_property
    def rivals(self) -> pd.DataFrame:
        """The favourite beside models without classes, which have only correlation or skew."""
        fit = self.fits[self.favourite]
        rows = {_classes(fit.n_classes): Rival(fit.loglik, fit.n_parameters), **rivals_of(fit)}
        table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="model"))
        return table.assign(BIC=fit_indices(table.loglik, table.parameters, fit.sample_size)["BIC"])

    @property
    def verdict(self) -> list[str]:
        remarks = self.fits[self.favourite].remarks
        if self.suggested is None:
            answer = "No number of classes is suggested."
        elif len(self.fits) == 1:
            return [ONLY_ONE, *remarks]
        else:
            others = self.probabilities.drop(self.suggested).sort_values(ascending=False)
            rivals = [f"{_classes(k)} ({_chance(p)})" for k, p in others[others >= RIVAL].items()]
            answer = (
                f"The data suggest {_classes(self.suggested)}, with probability "
                f"{_chance(self.probabilities[self.suggested])}. "
            )
            if rivals:
                answer += f"The {'rivals are' if rivals[1:] else 'rival is'} {', '.join(rivals)}."
            else:
                answer += f"No other number reaches {RIVAL:.2f}."
        return [answer, self._listed_choices, *remarks]

    @property
    def answer_cautions(self) -> list[Caution]:
        """The cautions about the data and the answer, which leave out those on single models."""
        fit, k, chances = self.fits[self.favourite], self.suggested, self.probabilities
        cautions = [*fit.data_flags]
        if k is None:
            text = f"There is no suggestion, because {self.suggestion.doubt}."
            return [*cautions, Caution("no_suggestion", text, serious=True)]
        if len(self.fits) == 1:
            return cautions
        if k > 1:
            cautions += self._without_classes()
        if chances[k] < SETTLED:
            text = "The evidence is split, so let theory decide among the likely numbers."
            cautions.append(Caution("split_evidence", text))
        cautions += [LARGEST_WON] * (k == max(self.fits)) + [SMALLEST_WON] * (
            k == min(self.fits) > 1
        )
        if beyond := uncalibrated(fit):
            text = f"The rule was not calibrated on {' or '.join(beyond)}, so hold it lightly."
            cautions.append(Caution("uncalibrated", text))
        return cautions

    @property
    def cautions(self) -> list[Caution]:
        return [*self.answer_cautions, *self._model_cautions]

    def _without_classes(self) -> list[Caution]:
        cautions, bic = [], self.rivals["BIC"]
        if bic.argmin() > 0:
            text = (
                f"There may be no classes at all: {bic.idxmin()}, fits as well by BIC "
                f"({bic.min():.1f} against {bic.iloc[0]:.1f})."
            )
            cautions.append(Caution("no_classes", text, serious=True))
        residuals = self.fits[self.favourite].bivariate_residuals
        large = residuals[residuals["correlation"].abs() > DEPENDENT]
        if len(large) and large["statistic"].iloc[0] > chdtri(1, 0.01 / len(residuals)):
            (first, second), excess = map(label, large.index[0]), large["correlation"].iloc[0]
            text = (
                f"Within classes, {first} and {second} correlate {excess:.2f} "
                "more than the model allows. Further classes can stand in for such correlation."
            )
            cautions.append(Caution("local_dependence", text))
        return cautions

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
        others = first.model.options.given() - {"categorical", "rounded"}
        if first.probabilities or first.rounded or others:
            other = (
                "The paper studied another model: continuous, uncorrelated indicators with "
                "variances by class, invariant profiles and free transitions."
            )
            return replace(advice, caveats=(*advice.caveats, other))
        return advice


def _classes(count: Any) -> str:
    return "1 class" if count == 1 else f"{count} classes"


def _chance(probability: float) -> str:
    return "over 0.99" if probability > 0.99 else f"{probability:.2f}"
