"""The effects of predictors on classes and transitions, in the predictors' own units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import helmert

from ...errors import InputError, check_choice
from ...kernels.arrays import Floats
from ..display import PROBABILITY, number
from .logits import Logits, probabilities, rows_into
from .steps import Estimates, Listing, Step
from .terms import INTERCEPT, Terms

UNBOUNDED = 5.0  # a standard error, in logits per SD; the interval then spans a factor of 10^8
NOBODY = 0.1  # expected persons


@dataclass(frozen=True, eq=False, repr=False)
class PredictorFit(Step):
    method: str
    reference: int | None
    n: int  # persons who have every predictor
    n_missing: pd.Series  # by predictor
    n_unassigned: int  # observations that have values, but too few to be given a class
    terms: Terms
    logits: Logits
    converged: bool
    bread: Floats  # the inverse information, which shows separation; a sandwich hides it
    working: Estimates  # the logits' coefficients, with the earlier steps' uncertainty

    @property
    def _origins(self) -> list[tuple[Any, int]]:
        """Label the rows after the first by the wave that they lead into, and their origin."""
        model = self.fit.model
        waves = model.panel.waves[1:].tolist()
        waves = waves if model.n_matrices == len(waves) else ["all"] * model.n_matrices
        return [(wave, k) for wave in waves for k in range(1, model.n_classes + 1)]

    def _contrasts(self, rows: Sequence[int], classes: Floats, terms: Floats) -> Floats:
        """Cross rows with contrasts of classes and contrasts of the reported terms."""
        chosen = np.eye(len(self.logits.prior))[list(rows)]
        return np.kron(np.kron(chosen, classes[:, 1:]), terms @ self.terms.basis.T)

    def _odds(self, row: int, reference: int) -> pd.DataFrame:
        classes, names = np.eye(self.fit.n_classes), self.terms.names
        targets = np.delete(np.arange(len(classes)), reference - 1)
        against = classes[targets] - classes[reference - 1]
        contrasts = self._contrasts([row], against, np.eye(len(names)))
        index = pd.MultiIndex.from_product([targets + 1, names])
        table = self.working.table(contrasts, self.level, index)
        with np.errstate(over="ignore"):
            table[["odds_ratio", "low", "high"]] = np.exp(table[["estimate", "low", "high"]])
        spread = np.sqrt(np.sum(contrasts @ self.bread * contrasts, axis=1))
        unbounded = spread > UNBOUNDED * np.tile(self.terms.units, len(targets))
        counts = self.logits.counts[row]
        empty = np.repeat(np.minimum(counts[targets], counts[reference - 1]) < NOBODY, len(names))
        table[empty | unbounded] = np.nan
        table["note"] = np.select([empty, unbounded], ["empty", "separated"], "")
        return table[["estimate", "se", "p", "odds_ratio", "low", "high", "note"]]

    @cached_property
    def odds(self) -> pd.DataFrame:
        """By (class, term): the log odds of that class against the reference, at the first wave.

        `low` and `high` bound the odds ratio. A row without numbers has a `note`: "separated" if
        the data set no bound on it, or "empty" if nobody is in the class or in the reference.
        """
        return self._odds(0, self.reference or 1).rename_axis(["class", "term"])

    @cached_property
    def transition_odds(self) -> pd.DataFrame:
        """As `odds`, by (wave, origin, target, term); the wave is the one that is moved into."""
        self._check_transitions()
        rows = enumerate(self._origins, 1)
        tables = {label: self._odds(row, self.reference or label[1]) for row, label in rows}
        return pd.concat(tables, names=["wave", "origin", "target", "term"])

    @cached_property
    def tests(self) -> pd.DataFrame:
        """By (predictor, effect_on): the joint Wald test, over classes and categories.

        `omitted` counts the degrees of freedom that are left out as separated or empty.
        """
        parts = {"initial class" if self._origins else "class": [0]}
        if origins := dict(enumerate(self._origins, 1)):
            parts["transitions"] = list(origins)
            parts |= {f"wave {wave} from {k}": [row] for row, (wave, k) in origins.items()}
        classes, tests = helmert(self.fit.n_classes), {}
        for name in self.terms.predictors:
            terms = np.diag(1 / self.terms.units)[self.terms.of_predictor(name)]
            for part, rows in parts.items():
                contrasts = self._contrasts(rows, classes, terms)
                variances, axes = np.linalg.eigh(contrasts @ self.bread @ contrasts.T)
                bounded = variances < UNBOUNDED**2 / 2  # A difference of two has twice this.
                test = self.working.wald(axes.T[bounded] @ contrasts)
                tests[name, part] = test | {"omitted": int(np.sum(~bounded))}
        index = pd.MultiIndex.from_tuples(tests, names=["predictor", "effect_on"])
        return pd.DataFrame(tests.values(), index)

    def _check_transitions(self) -> None:
        if not self._origins:
            raise InputError("The fit has one class for each person, so it has no transitions.")

    def _flows(self, by: Any, at: Sequence[Any] | None) -> xr.DataArray:
        """Return (group, wave, origin, target): the predicted share who make each move."""
        check_choice("by", by, self.terms.predictors)
        typical = self.terms.typical(by)
        groups = typical if at is None else np.ravel(np.array(at, dtype=object)).tolist()
        n_waves, n_classes, n = self.logits.evidence.shape
        flows = np.zeros((len(groups), n_waves, n_classes, n_classes))
        for group, value in zip(flows, groups, strict=True):
            if self.terms.predictors[by].kind != "numeric":
                check_choice(f"A value of {by!r}", value, typical)
            prior = probabilities(self.logits.coefficients, self.terms.holding(by, value))
            origin = np.ones((1, n))
            for wave in range(n_waves):
                joint = origin[:, None] * prior[rows_into(wave, prior)]
                group[wave, : len(joint)], origin = joint.mean(axis=2), joint.sum(axis=0)
        waves = self.fit.model.panel.waves[:n_waves]
        return self.fit._labelled(
            flows, "group", "wave", "origin", "target", group=groups, wave=waves
        )

    def shares(self, by: Any, at: Sequence[Any] | None = None) -> xr.DataArray:
        """Return (group, [wave,] class): the predicted shares if everyone were in each group.

        The groups are the predictor's categories, the values in `at`, or a number's mean and one
        SD either side. Each person keeps their own values of the other predictors.
        """
        shares = self._flows(by, at).sum("origin").rename(target="class")
        return shares if self._origins else shares.isel(wave=0, drop=True)

    def transitions(self, by: Any, at: Sequence[Any] | None = None) -> xr.DataArray:
        """Return (group, wave, origin, target), as `shares`; NaN from an origin with nobody."""
        self._check_transitions()
        flows = self._flows(by, at)[:, 1:]
        origins = flows.sum("target")
        return flows / origins.where(origins * self.n > NOBODY)

    @property
    def description(self) -> str:
        lacking = ", ".join(f"{name}: {count}" for name, count in self.n_missing.items() if count)
        left_out = f"; {self.fit.n - self.n} more lack a predictor ({lacking})" if lacking else ""
        method = "ML three-step" if self.method == "three-step" else self.method
        text = f"Predictors of {self.fit.n_classes} classes by the {method} method, for "
        text += f"{self.n} persons{left_out}. "
        if self.n_unassigned:
            text += (
                f"{self.n_unassigned} observations enter with their own likelihood in place of an "
                "assigned class, because of missing values. "
            )
        return text + self._allowance

    @property
    def flags(self) -> list[str]:
        notes = self.odds["note"]
        if self._origins:
            notes = pd.concat([notes, self.transition_odds["note"].droplevel([0, 1])])
        notes = notes.drop(INTERCEPT, level=1)
        flags = ["The regression did not converge."] * (not self.converged)
        if separated := ", ".join(notes[notes == "separated"].index.unique(1)):
            flags.append(
                f"Separation on {separated}: a class or transition has nobody at some values, so "
                "the data set no bound on the odds ratios marked separated. The Wald tests omit "
                "them, and may so miss a strong effect; see the predicted tables."
            )
        if (notes == "empty").any():
            flags.append("Odds ratios marked empty compare a class or transition that has nobody.")
        return flags + self._few_clusters

    @property
    def tables(self) -> dict[str, Listing]:
        first = "each class" + " at the first wave" * bool(self._origins)
        ratios = "The estimate is a log odds ratio; low and high bound the odds ratio."
        average = "if everyone had this value, and their own values of any other predictors."
        tables = {
            "predictor_tests": Listing(
                "Joint Wald tests. omitted counts the separated or empty degrees of freedom.",
                self.tests,
            ),
            "class_odds": Listing(
                f"The odds of {first}, against class {self.reference or 1}. {ratios}", self.odds
            ),
            "predicted_shares": Listing(
                f"The classes' shares {average}", self._predicted(self.shares, "class"), PROBABILITY
            ),
        }
        if self._origins:
            against = f"going to class {self.reference}" if self.reference else "staying"
            tables["transition_odds"] = Listing(
                f"The odds of each transition, against {against}. {ratios}", self.transition_odds
            )
            tables["predicted_transitions"] = Listing(
                f"The transitions {average}", self._predicted(self.transitions, "to"), PROBABILITY
            )
        return tables

    def _predicted(self, predict: Callable[[Any], xr.DataArray], prefix: str) -> pd.DataFrame:
        def label(value: Any) -> str:
            return number(value).removesuffix(".000") if isinstance(value, float) else str(value)

        tables = {}
        for by in self.terms.predictors:
            values = predict(by)
            index = values[..., 0].to_series().index
            table = pd.DataFrame(values.to_numpy().reshape(len(index), -1), index)
            tables[by] = table.rename(label, level=0).rename(columns=lambda k: f"{prefix} {k + 1}")
        return pd.concat(tables, names=["predictor"])
