"""`--predictors` and `--distal`: the steps that follow a mixture."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from cyclopts import Group, Parameter

from ...errors import FitError, InputError, check_choice, check_count
from ..options import Listed, split, typed
from .data import Data


@Parameter(name="*", group=Group("Predictors and outcomes", sort_key=3.5))
@dataclass(frozen=True, kw_only=True)
class Steps:
    predictors: Listed = ()
    """Columns that predict the classes and the transitions."""
    reference: int | None = None
    """The class that odds are against; by default class 1, and for transitions staying."""
    method: Literal["three-step", "two-step"] | None = None
    """For predictors; by default the ML three-step method."""
    distal: Listed = ()
    """Later outcomes, whose class means are compared by the BCH method."""
    distal_wave: str | None = None
    """The wave of an LTA whose classes those are; by default the last."""

    def needs(self, data: Data) -> Data:
        """Have these columns read too."""
        return replace(data, covariates=data.covariates + self.predictors + self.distal)

    def plan(self, table: Any, waves: list[Any], most_classes: int) -> dict[str, Any]:
        """Return each step as a function of a fit, by its title. Fail now, not after the search."""
        from ...models.stepwise.distal import fit_distal, outcome_columns
        from ...models.stepwise.predictors import fit_predictors
        from ...models.stepwise.terms import Terms

        steps: dict[str, Any] = {}
        if self.predictors:
            predictors = table[list(dict.fromkeys(split(self.predictors)))]
            Terms.of(predictors)
            if self.reference is not None:
                check_count("--reference", self.reference, high=most_classes)
            options: Any = {"reference": self.reference, "method": self.method or "three-step"}
            steps["Predictors"] = partial(fit_predictors, predictors=predictors, **options)
        elif self.reference is not None or self.method:
            raise InputError("--reference and --method need --predictors.")
        wave: Any = self.distal_wave
        if wave is not None:
            if not self.distal or len(waves) < 2:
                raise InputError("--distal-wave needs --distal, and an LTA with several waves.")
            check_choice("--distal-wave", wave := wave if wave in waves else typed(wave), waves)
        if self.distal:
            outcomes = table[list(dict.fromkeys(split(self.distal)))]
            for name, column in outcomes.items():
                outcome_columns(name, column.dropna())
            steps["Distal outcomes"] = partial(fit_distal, outcomes=outcomes, wave=wave)
        return steps


def step_sections(steps: dict[str, Any], result: Any, show: int | None) -> list[Any]:
    """Run the steps on the model shown. One that fails says why, so the search is not lost."""
    from ...report.fits.results import shown_fit
    from ...report.fits.steps import step_section
    from ...report.page import Note, Section

    sections = []
    for title, step in steps.items():
        try:
            sections.append(step_section(step(shown_fit(result, show))))
        except (FitError, ValueError) as error:
            text = str(error).replace('method="two-step"', "--method two-step")
            sections.append(Section(title, [Note(f"Not estimated. {text}", caution=True)]))
    return sections
