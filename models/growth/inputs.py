"""What a growth model reads beside the scores: times, and covariates."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ...errors import InputError
from ...kernels.arrays import Floats
from ...panels.covariates import align_terms, align_waves, by_wave
from ...panels.panel import Panel, Roster
from ...panels.times import DAYS, elapsed, given_dates, time_scores
from ..options import GrowthOptions
from ..terms import Terms

SOURCES = ("times", "factors_on", "outcome_on")


@dataclass(frozen=True, eq=False)
class Inputs:
    """The options as they were given, and the coding that the fitted persons decided."""

    times: Any = None  # None unless each person has their own
    factors_on: Any = None
    outcome_on: Any = None
    roster: Roster | None = None
    factor_terms: Terms | None = None
    outcome_terms: Terms | None = None
    typical: Any = None  # (term, wave): the means of `on_outcome`

    @classmethod
    def of(cls, panel: Panel, times: Any, options: GrowthOptions) -> Self:
        own = times if _personal(times, panel) else None
        return cls(own, _given(options.factors_on), _given(options.outcome_on), panel.roster)

    @property
    def personal(self) -> bool:
        return self.times is not None

    @property
    def any(self) -> bool:
        return not (self.times is self.factors_on is self.outcome_on is None)

    @property
    def factor_names(self) -> list[str]:
        return self.factor_terms.names[1:] if self.factor_terms else []

    @property
    def outcome_names(self) -> list[str]:
        return self.outcome_terms.names[1:] if self.outcome_terms else []

    @cached_property
    def outcome_units(self) -> Floats:
        return self.outcome_terms.values[1:].std(axis=1) if self.outcome_terms else np.empty(0)

    def usable(self, panel: Panel) -> tuple[Panel, int]:
        """Leave out the persons who lack a covariate, and the scores that lack one or a time.

        Return the number of those scores too.
        """
        if not self.any:
            return panel, 0
        self._check_known(panel)
        if self.factors_on is not None:
            lacking = self._table("factors_on", panel).isna().any(axis=1).to_numpy()
            panel = panel.without(lacking, "lack a covariate of the growth factors")
        scores = panel.values[..., 0]
        unusable = np.zeros(scores.shape, dtype=bool)
        if self.personal:
            unusable |= np.isnan(self.own_times(panel))
        if self.outcome_on is not None:
            lacking = self._table("outcome_on", panel).isna().any(axis=1).to_numpy()
            unusable |= lacking.reshape(scores.shape)
        if not (count := int(np.sum(unusable & ~np.isnan(scores)))):
            return panel, 0
        scores = np.where(unusable, np.nan, scores)
        panel = replace(panel, values=scores[..., None], origin=panel.origin or panel)
        panel = replace(panel, rows=np.arange(len(scores)) if panel.rows is None else panel.rows)
        reason = "have no score with a time and every covariate"
        return panel.without(np.sum(~np.isnan(scores), axis=1) == 0, reason), count

    def coded(self, panel: Panel) -> Self:
        """Decide the covariates' terms, from persons who are `usable`."""
        if self.factors_on is not None:
            table = self._table("factors_on", panel)
            self = replace(self, factor_terms=Terms.of(table, "Covariate"))
        if self.outcome_on is not None:
            seen = ~np.isnan(panel.values[..., 0])
            table = self._table("outcome_on", panel)[seen.ravel()]
            self = replace(self, outcome_terms=Terms.of(table, "Covariate"))
            totals = np.where(seen.T, self.on_outcome(panel), 0).sum(axis=2)
            self = replace(self, typical=totals / seen.sum(axis=0).clip(1))
        return self

    def own_times(self, panel: Panel) -> Floats:
        """(person, wave)."""
        return align_waves(self.times, panel, "times")

    def unit(self, panel: Panel) -> str:
        return "days" if by_wave(self.times, panel, "times").dtype.kind in "mM" else ""

    def on_factors(self, panel: Panel) -> Floats:
        """Return (term, person): orthonormal over the fitted persons, without the constant."""
        if (terms := self.factor_terms) is None:
            return np.empty((0, len(panel.values)))
        return terms.basis[1:] @ terms.read(self._table("factors_on", panel))

    def on_outcome(self, panel: Panel) -> Floats:
        """Return (term, wave, person), in SDs; NaN if missing."""
        persons, waves, _ = panel.values.shape
        if (terms := self.outcome_terms) is None:
            return np.empty((0, waves, persons))
        values = terms.read(self._table("outcome_on", panel))[1:] / self.outcome_units[:, None]
        return values.reshape(-1, persons, waves).swapaxes(1, 2)

    def _table(self, name: str, panel: Panel) -> pd.DataFrame:
        return align_terms(getattr(self, name), panel, name, varying=name == "outcome_on")

    def _check_known(self, panel: Panel) -> None:
        """Values that were passed for the fitted persons must not be matched to others."""
        for name in SOURCES:
            source = getattr(self, name)
            if not (source is None or _named(source) or panel.roster is self.roster):
                raise InputError(
                    f"The model got the values of {name} for the fitted persons only.",
                    f"To use it on others, read {name} with both panels and give its names.",
                )


def wave_times(panel: Panel, times: Any, timeless: bool) -> tuple[Floats, str]:
    """Return time scores that everyone shares, and their unit. A `timeless` curve needs none."""
    unit = ""
    if times is None and timeless:
        with suppress(InputError):
            return time_scores(panel)
        times = range(len(panel.waves))
    elif times is None or isinstance(times, str):
        times, unit = time_scores(panel, times)
    elif (dates := given_dates(times)) is not None:
        times, unit = elapsed(dates, "days"), "days"
    try:
        scores = np.array(times, dtype=float)
    except (TypeError, ValueError):
        scores = np.array(np.nan)
    if scores.shape != panel.waves.shape or not np.isfinite(scores).all():
        raise InputError(
            f"times is {times!r:.80}.",
            f"It must be one number for each of the {len(panel.waves)} waves, or one for each "
            "person and wave.",
            option="times",
        )
    return scores, unit


def _given(source: Any) -> Any:
    return None if isinstance(source, list | tuple) and not source else source


def _named(source: Any) -> bool:
    words = isinstance(source, list | tuple) and all(isinstance(each, str) for each in source)
    return words or isinstance(source, str)


def _personal(times: Any, panel: Panel) -> bool:
    if isinstance(times, str):
        return times in panel.varying or times not in DAYS
    if _named(times):
        return bool(times) and times[0] in panel.columns
    if isinstance(times, pd.Series):
        return times.index.nlevels == 2
    return times is not None and np.asarray(times, dtype=object).ndim == 2
