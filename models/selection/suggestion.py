"""From the rule's probabilities to a suggestion, for users and studies alike."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..mixture.fit import MixtureFit
from . import rule
from .evidence import Evidence

PLAUSIBLE = 0.1  # A sound fit that is less likely does not stand in for an unsound favourite.


@dataclass(frozen=True, eq=False)
class Suggestion:
    probabilities: pd.Series  # by number of classes, for the fitted candidates
    classes: int | None
    doubt: str = ""  # why there are none


def suggest(fits: Mapping[int, MixtureFit[Any]], failed: Collection[int]) -> Suggestion:
    """Return the likeliest of the sound fits, unless the evidence cannot be trusted."""
    counts = np.array(list(fits))
    if len(fits) > 1 and (uncovered := rule.uncovered(fits[counts[-1]])):
        doubt = f"the rule does not cover {uncovered}"
        return Suggestion(pd.Series(np.nan, counts, name="probability"), None, doubt)
    evidence = Evidence(*np.array([Evidence.of(fit) for fit in fits.values()]).T)
    chances = pd.Series(rule.probabilities(counts, evidence), counts, name="probability")
    ranked = chances.sort_values(ascending=False, kind="stable")

    def nothing(doubt: str) -> Suggestion:
        return Suggestion(chances, None, doubt)

    if len(fits) > 1 and fits[counts[0]].swayed:
        return nothing("a score that is far from all others can decide the fits")
    # Identification takes passes over the data, so it is tested only as far as needed.
    plausible = ranked.index[(ranked >= PLAUSIBLE) | (ranked.index == ranked.index[0])]
    best = next((k for k in plausible if fits[k].proper and fits[k].identified), None)
    if best is None:
        fault = (
            "is not identified"
            if fits[ranked.index[0]].proper
            else "is not sound, as its cautions say"
        )
        if getattr(fits[ranked.index[0]], "improper", None):
            fault += "; with the option solution set to proper, only proper solutions compete"
        return nothing(f"the evidence favours the {ranked.index[0]}-class model, but that {fault}")
    if best == counts[-1] and any(k > best for k in failed):
        return nothing(
            f"no model with more than {best} could be fitted, so more cannot be ruled out"
        )
    return Suggestion(chances, int(best))
