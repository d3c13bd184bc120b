"""`--predictors` and `--distal`: the steps that follow a mixture."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from ...errors import FitError, InputError, check_choice, check_count
from ..options import Listed, as_flag, split, typed


@Parameter(name="*", group=Group("Predictors and outcomes", sort_key=3.5))
@dataclass(frozen=True, kw_only=True)
class Steps:
    predictors: Listed = ()
    """Columns that predict the classes and the transitions."""
    reference: str | None = None
    """The class that odds are against; by default the first, and for transitions staying."""
    method: Literal["two-step", "three-step"] | None = None
    """For predictors; by default two-step, which selective dropout does not bias."""
    predictors_on_transitions: Listed = ()
    """The predictors that act on the transitions; by default all."""
    first_wave_only: Annotated[bool | None, Parameter(negative=())] = None
    """No predictor acts on the transitions."""
    same_for_all_origins: Annotated[bool | None, Parameter(negative=())] = None
    """The predictors' effects are the same whichever class is left."""
    stay_or_move: Annotated[bool | None, Parameter(negative=())] = None
    """Predictors act on moving against staying, wherever the move leads."""
    keep_incomplete: Annotated[bool | None, Parameter(negative=())] = None
    """Keep the persons who lack a predictor."""
    distal: Listed = ()
    """Later outcomes, whose class means are compared by the BCH method."""
    distal_covariates: Listed = ()
    """Columns that those means are adjusted for."""
    distal_wave: str | None = None
    """The wave of an LTA whose classes those are; by default the last."""

    @property
    def columns(self) -> list[str]:
        return split(self.predictors + self.distal + self.distal_covariates)

    def plan(self, y: Any, waves: list[Any], labels: list[Any], given: set[str]) -> dict[str, Any]:
        """Return each step as a function of a fit, by its title. Fail now, not after the search.

        `given` names the model's options that are not at their defaults.
        """
        from ...models.stepwise.scope import check_first_order, check_measurement
        from ...panels.panel import as_panel

        panel = as_panel(y, "indicator")
        for option, value in asdict(self).items():
            needed = "distal" if option.startswith("distal") else "predictors"
            if value not in (None, ()) and not (
                self.distal if needed == "distal" else self.predictors
            ):
                raise InputError(f"{as_flag(option, value is not False)} needs --{needed}.")
        steps: dict[str, Any] = {}
        if self.columns:
            check_measurement(given)
        if self.predictors:
            check_first_order(given)
            steps["Predictors"] = self._predictors(panel, waves, labels)
        if self.distal:
            steps["Distal outcomes"] = self._distal(panel, waves)
        return steps

    def _predictors(self, panel: Any, waves: list[Any], labels: list[Any]) -> Any:
        from ...models.stepwise.predictors import fit_predictors, on_transitions
        from ...models.terms import Terms

        reference: Any = self.reference
        if reference is not None and reference not in labels:
            if not isinstance(reference := typed(reference), int):
                check_choice("--reference", reference, labels)
            check_count("--reference", reference, high=len(labels))
        if self.first_wave_only and self.predictors_on_transitions:
            raise InputError("Choose either --first-wave-only or --predictors-on-transitions.")
        predictors = _table(panel, self.predictors, "predictors")
        terms = Terms.of(predictors)
        if self.keep_incomplete:
            terms.read(predictors)
        effects: Any = {
            "transitions_on": []
            if self.first_wave_only
            else split(self.predictors_on_transitions) or None,
            "by_origin": not self.same_for_all_origins,
            "stay_or_move": bool(self.stay_or_move),
        }
        try:
            on_transitions(terms, len(waves) > 1, **effects)
        except InputError as error:
            raise InputError(error.worded(_as_step_flag)) from None
        return partial(
            fit_predictors,
            predictors=split(self.predictors),
            reference=reference,
            method=self.method or "two-step",
            keep_incomplete=bool(self.keep_incomplete),
            **effects,
        )

    def _distal(self, panel: Any, waves: list[Any]) -> Any:
        from ...models.stepwise.distal import fit_distal, outcome_columns
        from ...models.terms import Terms

        wave: Any = self.distal_wave
        if wave is not None:
            if len(waves) < 2:
                raise InputError("--distal-wave needs an LTA with several waves.")
            check_choice("--distal-wave", wave := wave if wave in waves else typed(wave), waves)
        outcomes, covariates = split(self.distal), split(self.distal_covariates) or None
        for name, column in _table(panel, self.distal, "distal").items():
            outcome_columns(name, column.dropna())
        if covariates:
            Terms.of(_table(panel, self.distal_covariates, "distal_covariates"), "Covariate")
        return partial(fit_distal, outcomes=outcomes, covariates=covariates, wave=wave)


def _as_step_flag(option: str, value: Any) -> str:
    """The model's own covariates have the flags --transitions-on and --by-origin."""
    if option == "by_origin":
        return "--same-for-all-origins"
    return as_flag("predictors_on_transitions" if option == "transitions_on" else option, value)


def _table(panel: Any, names: Listed, option: str) -> Any:
    from ...panels.covariates import align_terms

    return align_terms(split(names), panel, option, varying=False)


def run_steps(steps: dict[str, Any], fit: Any) -> tuple[list[Any], list[str]]:
    """Return the results, and why other steps failed, so that the search is not lost."""
    results, faults = [], []
    for title, step in steps.items():
        try:
            results.append(step(fit))
        except (FitError, InputError) as error:
            faults.append(f"{title}: Not estimated. {error.worded(_as_step_flag)}")
    return results, faults
