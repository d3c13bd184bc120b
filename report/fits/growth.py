"""The sections on a growth curve and on the tree that is grown from it."""

from functools import partial
from typing import Any

import pandas as pd
from scipy.special import ndtr

from ...models.display import with_lowest_starred
from ...models.growth.fit import GrowthFit, describe
from ...models.growth.shapes import GOODNESS, compare_growth
from ..page import Note, Plot, Section, Table
from . import plots as fit_plots

ESTIMATES = "with maximum-likelihood and robust (MLR) standard errors; p rests on the latter."


def growth_sections(fit: GrowthFit) -> list[Section]:
    panel, curve = fit.panel, fit.curve
    shapes = compare_growth(fit.data, fit.times, sorted({1, 2, curve.degree}))
    people = (
        f"{min(fit.n, fit_plots.SPAGHETTI)} randomly chosen persons, and everyone's mean curve."
    )
    about = (
        "Rival growth curves, with one residual variance (equal) or one for each wave. Each index "
        "chooses its lowest value (*)."
    )
    rivals: list[Any] = [
        Plot("spaghetti", people, partial(fit_plots.spaghetti, fit=fit)),
        Table("shapes", about, shapes.drop(columns=GOODNESS), show=with_lowest_starred),
        Table("goodness", "Their goodness of fit.", shapes[GOODNESS]),
    ]
    notes = shapes["note"][shapes["note"] != ""]
    rivals += [
        Note(f"Degree {degree}, residuals {kind}: {note}", caution=True)
        for (degree, kind), note in notes.items()
    ]
    proper = shapes["BIC"].drop(notes.index)
    if len(proper) and (best := proper.idxmin()) != (curve.degree, curve.residuals):
        rivals.append(
            Note(
                "Among the proper solutions, BIC prefers another shape than the one below: "
                f"--degree {best[0]} --residuals {best[1]}."
            )
        )
    model = describe(fit).replace("\n", "; ")
    items: list[Any] = [Note(f"A curve of {model}. Log-likelihood {fit.loglik:.3f}.")]
    if curve.unit:
        items.append(Note(f"Time is in {curve.unit} since the first wave."))
    items += [Note(flag.anonymous, caution=True) for flag in fit.flags]
    if fit.cluster is not None:
        text = "se_robust allows for the clusters; se, chi-square and the indices do not."
        items.append(Note(text))
    items += [
        Plot(
            "curve",
            "The expected outcome over time.",
            partial(fit_plots.trajectories, panel=panel, curve=curve, groups={"": fit.theta}),
        ),
        Table("estimates", f"Estimates {ESTIMATES}", tested(fit.estimates)),
    ]
    return [Section("The shape of growth", rivals), Section("The growth curve", items)]


def tested(estimates: pd.DataFrame) -> pd.DataFrame:
    return estimates.assign(p=2 * ndtr(-abs(estimates["estimate"] / estimates["se_robust"])))
