"""The section on the number of classes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ....models.diagnostics import classification, further_indices
from ....models.display import label, rounded, with_lowest_starred
from ....models.indices import INDICES
from ....models.selection.comparison import Comparison
from ....models.selection.enumeration import Enumeration
from ...page import Note, Plot, Section, Table
from ..data import MAX_LISTED
from . import figures

# The other columns have tables of their own, so that this one fits a page.
SHOWN = ["probability", "loglik", "parameters", *INDICES, "entropy", "smallest"]
SHOWN += ["p_lmr", "p_bootstrap"]
LEGEND = {
    "probability": "The probability is the calibrated rule's.",
    "smallest": "The smallest class is given as a share of persons.",
    "p_lmr": "LMR is the adjusted Lo-Mendell-Rubin test of the added class.",
    "p_bootstrap": "BLRT is the bootstrap test of the added class.",
}
HYPOTHESES = {
    "invariance": "that the classes are the same at every wave (invariance)",
    "stationarity": "that the transitions are the same between all waves (stationarity)",
    "groups": "that the groups do not differ",
    "group_invariance": "that the classes are the same in every group",
    "covariates": "that the covariates have no effect",
    "constraints": "that the constraints hold",
}


def enumeration_section(result: Enumeration) -> Section:
    """Leave the answer and its cautions to the summary, which leads the page."""
    table = result.table
    legend = [text for name, text in LEGEND.items() if name in _columns(table)]
    caption = " ".join(
        ["Fit by number of classes. A star marks each index's lowest value.", *legend]
    )
    for k, fit in getattr(result, "fits", {}).items():
        if fit.model.prior.unequal:
            caption += f" Row {k} has {', '.join(map(str, fit.model.prior.sizes))} classes by wave."
    items: list[Any] = [Table("enumeration", caption, table, show=_fit)]
    choices = pd.DataFrame({"classes": result.choices}).rename_axis("index")
    choices["weighed"] = choices.index.isin(result.guideline.indices)  # type: ignore[attr-defined]
    if table["loglik"].count() > 1:
        caption = "The fit indices by number of classes. A ring marks each one's choice."
        drawn, rest = table[list(INDICES)].dropna(), table[list(INDICES)].dropna().to_numpy()[1:]
        if len(rest) > 2 and drawn.iloc[0].min() - rest.max() > 3 * np.ptp(rest):
            caption += f" The {drawn.index[0]}-class model lies far above, and is left out."
            drawn = drawn[1:]
        items.append(Plot("indices", caption, partial(figures.indices, table=drawn)))
    if isinstance(result, Comparison):
        items += [*_tests(result), *_details(result)]
    items.append(Table("choices", "Each index's choice.", choices, "file"))
    return Section("Number of classes", items)


def _columns(table: pd.DataFrame) -> list[str]:
    """A lone model has no probability to speak of."""
    filled = table.columns[table.notna().any()].drop(["probability"] * (len(table) == 1), "ignore")
    return [name for name in SHOWN if name in filled]


def _fit(table: pd.DataFrame) -> pd.DataFrame:
    return with_lowest_starred(table[_columns(table)])


def _tests(result: Comparison) -> list[Any]:
    rows, notes = dict[Any, Any](), []
    for k, test in result.tests.get("lmr", {}).items():
        rows["VLMR", k] = test.statistic, test.df, test.p_vlmr, test.adjusted, test.p_lmr, None
    for k, test in result.tests.get("bootstrap", {}).items():
        smaller = result.fits[max(each for each in result.fits if each < k)]
        df = result.fits[k].n_parameters - smaller.n_parameters
        rows["bootstrap", k] = test.statistic, df, test.p, np.nan, np.nan, test.draws
        if test.failed:
            text = f"{test.failed} bootstrap draws for {k} classes had no admissible fit."
            notes.append(Note(text, caution=True))
    for name in filter(result.tests.__contains__, HYPOTHESES):
        for k, test in result.tests[name].items():
            scaled = (test.scaled, test.p_scaled) if test.larger.survey.simple else (np.nan, np.nan)
            rows[name, k] = test.statistic, test.df, test.p, *scaled, None
    if not rows:
        return notes
    index = pd.MultiIndex.from_tuples(rows, names=["test", "classes"])
    columns = ["statistic", "df", "p", "adjusted", "p_adjusted", "draws"]
    table = pd.DataFrame(rows.values(), index, columns)
    table = table.astype({"draws": "Int64"}).dropna(axis=1, how="all")
    survey = result.fits[result.favourite].survey
    caption = "Likelihood-ratio tests. The df is the difference in parameters."
    if set(result.tests) - set(HYPOTHESES):
        caption += (
            " A test of an added class is against the next smaller model, and its statistic is no "
            "chi-square."
        )
    caption += " The adjusted VLMR is the LMR test." * ("lmr" in result.tests)
    if asked := [text for name, text in HYPOTHESES.items() if name in result.tests]:
        caption += (
            f" A small p rejects {'; '.join(asked)}. Such a test assumes that the number of "
            "classes is right. "
        )
        design = f"Its statistic is scaled for the {survey.features}."
        caption += "Its adjustment is Satorra and Bentler's." if survey.simple else design
    return [Table("tests", caption, table), *notes]


def _details(result: Comparison) -> list[Any]:
    items: list[Any] = []
    if len(result.fits) > 1:
        caption = (
            "Further indices. ICL adds twice the classification entropy to BIC. AWE charges "
            "2 (ln N + 1.5) for a parameter. BF is the approximate Bayes factor of a model against "
            "the next, and cmP the approximate probability that it is the right one; both rest on "
            "BIC."
        )
        table = further_indices(result.fits)
        items += [Table("further_indices", caption, table, "page", show=_further), _counts(result)]
    caption = (
        "The search. Of the starts, this many reached the best log-likelihood, and this many were "
        "discarded because they emptied a class or collapsed one onto a few values."
    )
    items.append(Table("search", caption, result.table[["starts", "at_best", "discarded"]], "page"))
    if result.favourite > 1 and len(result.rivals) > 1:
        caption = "Rivals without classes. Are there classes at all? A lower BIC is better."
        items.append(Table("rivals", caption, result.rivals, "page"))
    return items


def _further(table: pd.DataFrame) -> pd.DataFrame:
    shown = with_lowest_starred(table, ["ICL", "AWE"])
    factors = rounded(table[["BF"]], "{:.2f}".format)["BF"]
    return shown.assign(
        BF=factors.mask(table["BF"] > 100, ">100").mask(table["BF"] < 0.01, "<0.01")
    )


def _counts(result: Comparison) -> Table:
    parts = {}
    for k, fit in result.fits.items():
        own = classification(replace(fit, names=None) if fit.names else fit)
        columns = {"count": own["share"] * fit.n, "share": own["share"], "assigned": own["n"]}
        parts[k] = pd.DataFrame(columns)
    table = pd.concat(parts, names=["classes"])
    n_waves = len(table.index.unique("wave"))
    table = table if n_waves > 1 else table.droplevel("wave")
    caption = "Class sizes in each model. These are the estimated counts and shares."
    for k, fit in result.fits.items():
        if fit.names:
            caption += f" In the {k}-class model, the classes are in order: {'; '.join(fit.names)}."
    if n_waves > MAX_LISTED:
        return Table("class_counts", caption, table, "file")
    cells = table["count"].map("{:.0f}".format) + table["share"].map(" ({:.1%})".format)
    wide = cells.unstack(sort=False).fillna("").rename(columns="Class {}".format, index=label)
    view = wide.rename_axis(index=str.capitalize, columns=None)
    return Table("class_counts", caption, table, "page", view=view)
