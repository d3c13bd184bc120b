"""The effects of predictors on classes and transitions, in the predictors' own units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...cautions import Caution
from ...errors import InputError, check_choice
from ...kernels.arrays import Floats
from ..display import CLASSES, PROBABILITY, number
from ..labels import column
from ..sandwich import few_clusters, with_odds
from ..terms import INTERCEPT, Terms
from .effects import Effects
from .logits import rows_into
from .ratio import RatioTests
from .regression import Regression
from .steps import Estimates, Listing, Step

UNBOUNDED = 5.0  # a standard error, in logits per SD; the interval then spans a factor of 10^8
FEWEST = 0.1  # expected persons


@dataclass(frozen=True, eq=False, repr=False)
class PredictorFit(Step):
    method: str
    reference: int | None
    n: int  # persons who are used
    n_missing: pd.Series  # by predictor
    n_unassigned: int  # observations that have values, but too few to be given a class
    effects: Effects
    regression: Regression  # at the maximum likelihood
    predicting: Floats  # the coefficients for predictions
    shrunk: bool  # whether those have a prior, for the sake of rare moves
    converged: bool
    working: Estimates  # the regression's values, with the earlier steps' uncertainty
    ratios: RatioTests

    @property
    def terms(self) -> Terms:
        return self.effects.terms

    @property
    def _waves(self) -> list[Any]:
        """Label each transition matrix by the wave that it leads into."""
        waves, count = self.fit.model.panel.waves[1:].tolist(), self.fit.model.prior.n_matrices
        return list(waves if count == len(waves) else ["all"] * count)

    @property
    def _origins(self) -> dict[tuple[Any, Any], list[int]]:
        """The rows of the transitions that share their slopes, by wave and origin."""
        places = ((divmod(rows[0] - 1, self.fit.n_classes), rows) for rows in self.effects.groups)
        return {
            (self._waves[matrix], origin + 1 if self.effects.by_origin else "all"): rows
            for (matrix, origin), rows in places
        }

    @property
    def _against(self) -> int | None:
        """The class that the odds of transitions are against; None for staying."""
        stays = self.effects.by_origin and not self.fit.model.prior.unequal
        return self.reference or (None if stays else 1)

    def _contrasts(self, rows: Sequence[int], classes: Floats, terms: Sequence[int]) -> Floats:
        """Cross rows with contrasts of classes and with reported terms, as (contrast, free)."""
        axes = self.regression.axes[list(rows)]
        reported = self.terms.basis.T[list(terms)]
        crossed = reported @ np.einsum("ck,rktf->rctf", classes[:, 1:], axes)
        return crossed.reshape(-1, axes.shape[3])

    def _odds(
        self, row: int, against: dict[Any, Floats], fewest: Floats, terms: Sequence[int]
    ) -> pd.DataFrame:
        """Tabulate named contrasts of classes, whose smaller sides hold `fewest` persons."""
        contrasts = self._contrasts([row], np.array(list(against.values())), terms)
        index = pd.MultiIndex.from_product([against, [self.terms.names[i] for i in terms]])
        table = with_odds(self.working.table(contrasts, self.level, index))
        # The information shows separation; a sandwich hides it.
        spread = np.linalg.norm(contrasts @ self.regression.root, axis=1)
        unbounded = spread > UNBOUNDED * np.tile(self.terms.units[list(terms)], len(against))
        empty = np.repeat(fewest < FEWEST, len(terms))
        table[empty | unbounded] = np.nan
        table["note"] = np.select([empty, unbounded], ["empty", "separated"], "")
        for i in np.flatnonzero(unbounded & ~empty & (np.tile(terms, len(against)) > 0)):
            table.loc[index[i], "p"] = self.ratios.test(contrasts[[i]])["p"]
        return table[["estimate", "se", "p", "odds_ratio", "low", "high", "note"]]

    def _label(self, number: Any) -> Any:
        return number if number == "all" else self.fit.class_labels[number - 1]

    def _class_odds(self, rows: list[int], reference: int, terms: Sequence[int]) -> pd.DataFrame:
        classes, counts = np.eye(self.fit.n_classes), self.regression.counts[rows].sum(axis=0)
        targets = np.setdiff1d(
            np.flatnonzero(self.effects.movable[rows].any(axis=0)), reference - 1
        )
        against = {
            self._label(k + 1): classes[k] - classes[reference - 1] for k in targets.tolist()
        }
        return self._odds(rows[0], against, counts[targets].clip(max=counts[reference - 1]), terms)

    def _moving_odds(self, rows: list[int], terms: Sequence[int]) -> pd.DataFrame:
        classes, counts = np.eye(self.fit.n_classes), self.regression.counts[rows]
        origins = (np.array(rows) - 1) % len(classes)
        stay = np.sum(counts * classes[origins])
        against = {"any other": classes[origins[0] - 1] - classes[origins[0]]}
        return self._odds(rows[0], against, np.array([min(stay, counts.sum() - stay)]), terms)

    @cached_property
    def odds(self) -> pd.DataFrame:
        """By (class, term): the log odds of that class against the reference, at the first wave.

        `low` and `high` bound the odds ratio. A row without an estimate has a `note`: "separated"
        if the data set no bound on it, or "empty" if nobody is in the class or in the reference.
        """
        table = self._class_odds([0], self.reference or 1, range(len(self.terms.names)))
        return table.rename_axis(["class", "term"])

    @cached_property
    def transition_odds(self) -> pd.DataFrame:
        """As `odds`, by (wave, origin, target, term); the wave is the one that is moved into."""
        self._check_transitions()
        if not self._origins:
            raise InputError("The predictors act on the first wave only, not on the transitions.")
        tables, slopes = {}, self.effects.on_transitions
        for (wave, origin), rows in self._origins.items():
            if self.effects.stay_or_move:
                table = self._moving_odds(rows, slopes)
            elif self.effects.by_origin:
                table = self._class_odds(rows, self._against or origin, [0, *slopes])
            else:
                table = self._class_odds(rows, self._against or 1, slopes)
            tables[wave, self._label(origin)] = table
        return pd.concat(tables, names=["wave", "origin", "target", "term"])

    @cached_property
    def tests(self) -> pd.DataFrame:
        """By (predictor, effect_on): the likelihood-ratio test, joint over classes and categories.

        `omitted` counts the degrees of freedom on which the data say nothing, as for empty moves.
        """
        first = {"initial class" if self._waves else "class": [0]}
        later = {"transitions": [row for rows in self._origins.values() for row in rows]}
        if len(self._origins) > 1:
            later |= {
                f"wave {wave} from {self._label(k)}": rows
                for (wave, k), rows in self._origins.items()
            }
        classes, tests = np.eye(self.fit.n_classes)[1:], {}
        for name in self.terms.effects:
            terms = self.terms.of_predictor(name)
            parts = first | later if terms[0] in self.effects.on_transitions else first
            for part, rows in parts.items():
                units = np.tile(self.terms.units[terms], len(rows) * len(classes))[:, None]
                tests[name, part] = self.ratios.test(self._contrasts(rows, classes, terms) / units)
        index = pd.MultiIndex.from_tuples(tests, names=["predictor", "effect_on"])
        return pd.DataFrame(tests.values(), index)

    def _check_transitions(self) -> None:
        if not self._waves:
            raise InputError("The fit has one class for each person, so it has no transitions.")

    def _flows(self, by: Any, at: Sequence[Any] | None) -> xr.DataArray:
        """Return (group, wave, origin, target): the predicted share who make each move."""
        check_choice("by", by, self.terms.predictors)
        typical = self.terms.predictors[by].typical
        groups = typical if at is None else np.ravel(np.array(at, dtype=object)).tolist()
        n_waves, n_classes, _ = self.regression.evidence.shape
        flows = np.zeros((len(groups), n_waves, n_classes, n_classes))
        for group, value in zip(flows, groups, strict=True):
            if self.terms.predictors[by].levels is not None:
                check_choice(f"A value of {by!r}", value, typical)
            for part in self.regression.parts:
                x = self.terms.holding(by, value, part.x)
                prior = replace(part, coefficients=self.predicting, x=x).prior
                origin = part.case_weights[None] / self.regression.counts[0].sum()
                for wave in range(n_waves):
                    joint = origin[:, None] * prior[rows_into(wave, prior)]
                    group[wave, : len(joint)] += joint.sum(axis=2)
                    origin = joint.sum(axis=0)
        waves = self.fit.model.panel.waves[:n_waves]
        flows = np.where(self.fit.present[:, None], flows, np.nan)
        return self.fit._labelled(
            flows, "group", "wave", "origin", "target", group=groups, wave=waves
        )

    def shares(self, by: Any, at: Sequence[Any] | None = None) -> xr.DataArray:
        """Return (group, [wave,] class): the predicted shares if everyone were in each group.

        The groups are the predictor's categories, the values in `at`, or a number's mean and one
        SD either side. Each person keeps their own values of the other predictors.
        """
        shares = self._flows(by, at).sum("origin", skipna=False).rename(target="class")
        return shares if self._waves else shares.isel(wave=0, drop=True)

    def transitions(self, by: Any, at: Sequence[Any] | None = None) -> xr.DataArray:
        """Return (group, wave, origin, target), as `shares`; NaN from an origin with nobody."""
        self._check_transitions()
        flows = self._flows(by, at)[:, 1:]
        origins = flows.sum("target")
        return flows / origins.where(origins * self.n > FEWEST)

    @property
    def description(self) -> str:
        lacking = ", ".join(f"{name}: {count}" for name, count in self.n_missing.items() if count)
        left_out = ""
        if self.n < self.fit.n:
            left_out = f"; {self.fit.n - self.n} more lack a predictor ({lacking})"
        elif lacking:
            left_out = f", with those who lack a predictor ({lacking})"
        method = "ML three-step" if self.method == "three-step" else self.method
        text = f"Predictors of {self.fit.n_classes} classes by the {method} method, for "
        text += f"{self.n} persons{left_out}. "
        if self._waves and not self._origins:
            text += "The predictors act on the first wave only. "
        if self.n_unassigned:
            text += (
                f"{self.n_unassigned} observations enter with their own likelihood in place of an "
                "assigned class, because of missing values. "
            )
        return text + self._unadjusted(self.terms) + self._allowance

    @property
    def flags(self) -> list[Caution]:
        notes = self.odds["note"]
        if self._origins:
            notes = pd.concat([notes, self.transition_odds["note"].droplevel([0, 1])])
        notes = notes[notes.index.get_level_values(1) != INTERCEPT]
        flags = []
        if not self.converged:
            flags.append(Caution("not_converged", "The regression did not converge.", serious=True))
        if separated := ", ".join(notes[notes == "separated"].index.unique(1)):
            text = (
                f"Separation on {separated}: a class or transition has nobody at some values, so "
                "the data set no bound on the odds ratios marked separated. Their p is from the "
                "likelihood-ratio test, and the predicted tables show their size."
            )
            flags.append(Caution("separation", text))
        if (notes == "empty").any():
            text = "Odds ratios marked empty compare a class or transition that has nobody."
            flags.append(Caution("empty_odds", text))
        return flags + few_clusters(self.n_clusters)

    @property
    def tables(self) -> dict[str, Listing]:
        first = "each class" + " at the first wave" * bool(self._waves)
        ratios = "The estimate is a log odds ratio, and the interval is the odds ratio's."
        average = "They are predicted with everyone at this value, and at their own values of "
        average += "any other predictors."
        first_class = column(self._label(self.reference or 1))
        average += " Effects on rare classes or moves are shrunk toward none." * self.shrunk
        tables = {
            "predictor_tests": Listing(
                "Tests of the predictors. These are joint penalised likelihood-ratio tests, as "
                "chi-squares. Degrees of freedom on which the data say nothing are omitted.",
                self.tests,
            ),
            "class_odds": Listing(
                f"The odds of {first}, against {first_class}. {ratios}", self.odds
            ),
            "predicted_shares": Listing(
                f"The classes' shares by predictor. {average}",
                self._predicted(self.shares, column),
                PROBABILITY,
            ),
        }
        if self._origins:
            against = (
                f"going to {column(self._label(self._against))}" if self._against else "staying"
            )
            what = f"each transition, against {against}"
            if self.effects.stay_or_move:
                what = "moving, against staying"
            tables["transition_odds"] = Listing(
                f"The odds of {what}. {ratios}", self.transition_odds
            )
            tables["predicted_transitions"] = Listing(
                f"The transitions by predictor. {average}",
                self._predicted(self.transitions, "to {}".format),
                PROBABILITY,
            )
        return tables

    def _predicted(
        self, predict: Callable[[Any], xr.DataArray], heading: Callable[[Any], str]
    ) -> pd.DataFrame:
        def label(value: Any) -> str:
            return number(value).removesuffix(".000") if isinstance(value, float) else str(value)

        tables = {}
        for by in self.terms.predictors:
            values = predict(by)
            index = values[..., 0].to_series().index
            table = pd.DataFrame(values.to_numpy().reshape(len(index), -1), index)
            tables[by] = table.rename(label, level=0).rename(
                columns=lambda k: heading(self._label(k + 1))
            )
        return pd.concat(tables, names=["predictor"]).rename_axis(columns=CLASSES)
