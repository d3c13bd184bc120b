"""The sections on a growth curve."""

from functools import partial
from typing import Any

import pandas as pd

from ...errors import FitError, InputError
from ...models.display import with_lowest_starred
from ...models.growth.fit import GrowthFit, describe
from ...models.growth.proper import BOUNDARY
from ...models.growth.shapes import GOODNESS, compare_growth
from ...models.sandwich import wald
from ..page import Note, Plot, Section, Table
from . import curves
from .data import Labels

ESTIMATES = "with maximum-likelihood and robust (MLR) standard errors; p rests on the latter."


def growth_sections(fit: GrowthFit, labels: Labels) -> list[Section]:
    return [
        Section("The shape of growth", _rivals(fit, labels)),
        Section("The growth curve", _curve(fit, labels)),
    ]


def _rivals(fit: GrowthFit, labels: Labels) -> list[Any]:
    curve, options = fit.curve, fit.curve.options
    kept = {name: getattr(options, name) for name in ("basis", "factors_on", "outcome_on")}
    times = curve.inputs.times if curve.personal else curve.times
    degrees, knots = sorted({1, 2, curve.degree}), curve.basis.knots or None
    people = f"{min(fit.n, curves.PERSONS)} randomly chosen persons, and everyone's mean curve."
    items: list[Any] = [
        Plot("spaghetti", people, partial(curves.spaghetti, fit=fit, labels=labels))
    ]
    try:
        shapes = compare_growth(fit.panel, times, degrees, knots=knots, **kept)
    except (FitError, InputError):  # Only its constraints identify the user's own model.
        return items
    about = (
        "Rival growth curves, with one residual variance (equal) or one for each wave. Each index "
        "chooses its lowest value (*)."
    )
    if constrained := curve.ties is not None or curve.random != curve.factors:
        about += " All factors vary in them, and nothing is fixed or held equal."
    items.append(Table("shapes", about, shapes.drop(columns=GOODNESS), show=with_lowest_starred))
    if shapes["chi_square"].notna().any():
        items.append(Table("goodness", "Their goodness of fit.", shapes[GOODNESS]))
    notes = shapes["note"][shapes["note"] != ""]
    items += [
        Note(f"{_name(shape)}, residuals {kind}: {note}", caution=True)
        for (shape, kind), note in notes.items()
    ]
    proper = shapes["BIC"].drop(notes.index)
    own = "pieces" if knots else "latent" if curve.basis.latent else curve.degree
    better = len(proper) and (not constrained or proper.min() < fit.indices["BIC"])
    if better and (best := proper.idxmin()) != (own, curve.residuals):
        flag = f"--degree {best[0]} " * (best[0] in degrees) + f"--residuals {best[1]}"
        text = "Among the proper solutions, BIC prefers another shape than the one below"
        items.append(Note(f"{text}: {flag}."))
    return items


def _name(shape: Any) -> str:
    return {"pieces": "Straight pieces", "latent": "Latent basis"}.get(shape, f"Degree {shape}")


def _curve(fit: GrowthFit, labels: Labels) -> list[Any]:
    curve, model = fit.curve, describe(fit).replace("\n", "; ")
    items: list[Any] = [Note(f"A curve of {model}. Log-likelihood {fit.loglik:.3f}.")]
    if curve.unit:
        first = "each person's first wave" if curve.personal else "the first wave"
        items.append(Note(f"Time is in {curve.unit} since {first}."))
    items += [*(Note(flag.anonymous, caution=True) for flag in fit.flags), *map(Note, fit.remarks)]
    caption = (
        "The expected outcome over time. The band is a 95% interval, and open symbols are the "
        "observed means" + ", in spans of time." * curve.personal + "." * (not curve.personal)
    )
    if curve.inputs.factor_names or curve.inputs.outcome_names:
        caption += " The curve holds the covariates at their means, and the observed means do not."
    items += [
        Plot("curve", caption, partial(curves.mean_curve, fit=fit, labels=labels)),
        *curves.effect_plots(fit.panel, curve, {"": fit.theta}, labels),
        Table("estimates", f"Estimates {ESTIMATES}", tested(fit.estimates)),
    ]
    if len(goodness := fit.goodness.drop("df").dropna()):
        table = pd.DataFrame({"value": [fit.goodness["df"], *goodness]}, ["df", *goodness.index])
        caption = "Its goodness of fit. Scaled values allow for non-normality and the sampling."
        items.append(Table("curve_goodness", caption, table.rename_axis("measure"), "page"))
    if fit.improper and (proper := fit.best_proper) is not None:
        caption = f"The best proper solution. {BOUNDARY.partition('. ')[2]}"
        items.append(Table("proper_estimates", caption, tested(proper.estimates)))
    return items


def tested(estimates: pd.DataFrame) -> pd.DataFrame:
    return estimates.assign(p=wald(estimates["estimate"], estimates["se_robust"])["p"])
