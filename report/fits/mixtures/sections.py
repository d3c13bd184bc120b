"""The sections on a mixture, in the order in which a paper reports them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ....errors import LimitError
from ....models.diagnostics import classification, entropy_by_wave
from ....models.display import PROBABILITY, rounded
from ....models.gmm.fit import GmmFit
from ....models.mixture.fit import MixtureFit
from ....models.selection.comparison import Comparison
from ....models.stepwise.steps import Step
from ...page import Note, Plot, Section, Table
from ..data import MAX_LISTED, Labels
from .classes import titles_with_shares
from .enumeration import enumeration_section
from .methods import classes_in_words, methods_section
from .profiles import profile_items
from .steps import step_section
from .trajectories import checklist, curves_by_model, trajectory_items
from .transitions import transitions_section
from .versus import versus_section


def mixture_sections(
    fit: Any,
    comparison: Comparison | None,
    steps: Sequence[Step],
    versus: Mapping[str, MixtureFit[Any]],
    labels: Labels,
    sample: list[Note],
    data: list[Section],
) -> list[Section]:
    is_gmm = isinstance(fit, GmmFit)
    items = trajectory_items(fit, labels) if is_gmm else profile_items(fit, labels)
    picture = next(item for item in items if isinstance(item, Plot))
    items.remove(picture)
    sections = [Section("Summary", [*_answer(fit, comparison, sample), picture])]
    if comparison is not None:
        sections.append(enumeration_section(comparison))
        sections[-1].items.extend(_other_models(fit, comparison))
        if is_gmm and len(comparison.fits) > 1:
            sections[-1].items.append(curves_by_model(comparison.fits, labels))
    if len(fit.bivariate_residuals):
        caption = (
            "Bivariate residuals. These are the correlations within classes that the model leaves "
            "unexplained, largest first. A statistic over about 10 is more than chance."
        )
        items.append(Table("residuals", caption, fit.bivariate_residuals, "page"))
    sections += [versus_section(fit, versus)] if versus else []
    sections.append(Section("The classes", items))
    if fit.n_classes > 1 and len(fit.labels_by_wave) > 1:
        sections.append(transitions_section(fit))
    if fit.n_classes > 1 and fit.model.prior.n_slopes:
        sections.append(_effects(fit))
    sections += [step_section(step, labels) for step in steps]
    if fit.n_classes > 1:
        sections.append(_classification(fit))
    sections += [*data, _estimates(fit), methods_section(fit, comparison, steps, versus, labels)]
    if is_gmm:
        sections[-1].items.append(checklist(sections, fit, versus))
    return sections


def _answer(fit: MixtureFit[Any], comparison: Comparison | None, sample: list[Note]) -> list[Note]:
    shown = f"The results below are for {classes_in_words(fit)}"
    notes, cautions = [], fit.flags
    if comparison is not None and len(comparison.table) > 1:
        notes = [Note(text) for text in comparison.verdict if text not in fit.remarks]
        best = "the likeliest" if comparison.probabilities.notna().all() else "the best by AIC3"
        why = best if fit.n_classes == comparison.favourite else "as asked"
        shown += ", as suggested" if fit.n_classes == comparison.suggested else f", {why}"
    if comparison is not None:
        cautions = [*comparison.answer_cautions, *comparison.notes[fit.n_classes]]
    if fit.n_classes > 1:
        waves = len(fit.labels_by_wave) > 1
        shown += f": {'; '.join(titles_with_shares(fit, 0))}" + " at the first wave" * waves
    shown += f". Log-likelihood {fit.loglik:.3f} with {fit.n_parameters} parameters"
    shown += f"; entropy {fit.entropy:.3f}." if fit.n_classes > 1 else "."
    if comparison is not None and len(comparison.fits) > 1:
        shown += " Theory should have a say too: for another model use --show K, or classes=K."
    notes.insert(min(1, len(notes)), Note(shown))
    notes += [*sample, *map(Note, fit.remarks)]
    return notes + [Note(each.anonymous, caution=True) for each in cautions]


def _other_models(fit: MixtureFit[Any], comparison: Comparison) -> list[Note]:
    return [
        Note(caution.about(f"{k}-class model").anonymous, caution=True)
        for k, cautions in comparison.notes.items()
        if k != fit.n_classes
        for caution in cautions
    ]


def _effects(fit: MixtureFit[Any]) -> Section:
    try:
        effects = fit.effects
    except LimitError as error:
        return Section("Covariates", [Note(str(error), caution=True)])
    rows, labels = fit.parameters.loc[effects.index], np.array([*fit.class_labels, "any"], object)
    rows = rows.assign(**{"from": labels[rows["k"]], "class": labels[rows["target"]]})
    rows["wave"] = np.array([*fit.model.panel.waves[1:], "all"], object)[rows["wave"]]
    table = rows[["wave", "from", "class", "term"]].join(effects)
    moves = rows.index.str.startswith("transition")
    ratios = "The estimate is a log odds ratio, and the 95% interval is the odds ratio's."
    items: list[Any] = []
    if (~moves).any():
        first = " at the first wave" * (len(fit.labels_by_wave) > 1)
        own = table[~moves].drop(columns=["wave", "from"]).set_index(["class", "against", "term"])
        items.append(Table("class_effects", f"Effects on the class{first}. {ratios}", own))
    if moves.any():
        own = table[moves].rename(columns={"class": "to"})
        own = own.set_index(["wave", "from", "to", "against", "term"])
        caption = f"Effects on the transitions. The wave is the one that is entered. {ratios}"
        items.append(Table("transition_effects", caption, own))
    return Section("Covariates", items)


def _classification(fit: MixtureFit[Any]) -> Section:
    quality, n_waves = classification(fit), len(fit.labels_by_wave)
    about = (
        "Classification. The n persons who have a class as their most likely one have the mean "
        "posterior probabilities p1, p2 and so on; a well separated class's own is near 1. "
        "The share is the estimated one. OCC, the odds of correct classification, should exceed 5."
    )
    quality = quality if n_waves > 1 else quality.droplevel("wave")
    reach: Any = "page" if n_waves <= MAX_LISTED else "file"
    items: list[Any] = [Table("classification", about, quality, reach, show=_quality)]
    if n_waves > 1:
        caption = f"Entropy by wave. That of the whole paths is {fit.entropy:.3f}."
        items.append(Table("entropy", caption, entropy_by_wave(fit).to_frame(), reach))
    return Section("Classification", [*items, _persons(fit)])


def _quality(table: pd.DataFrame) -> pd.DataFrame:
    odds = rounded(table[["OCC"]], "{:.1f}".format)["OCC"].mask(table["OCC"] > 999, ">999")
    return rounded(table, PROBABILITY).assign(share=rounded(table[["share"]]), OCC=odds)


def _persons(fit: MixtureFit[Any]) -> Table:
    panel, posterior = fit.model.panel, fit.casewise.posterior
    n, n_waves, n_classes = posterior.shape
    persons = pd.DataFrame({"person": panel.persons.repeat(n_waves)})
    caption = "Each person's most likely class and posterior probabilities."
    if n_waves > 1:
        persons["wave"] = np.tile(panel.waves, n)
        persons["observed"] = ~np.isnan(panel.values).all(axis=2).ravel()
        persons["path"] = np.array(fit.class_labels)[fit.casewise.paths()].ravel()
        caption += " The column path holds the most likely sequence of classes as a whole."
    persons["class"] = np.array(fit.class_labels)[posterior.argmax(axis=2)].ravel()
    persons[[f"p{k + 1}" for k in range(n_classes)]] = posterior.reshape(-1, n_classes).round(8)
    if fit.model.prior.n_chains > 1:
        for chain, own in zip(fit.model.prior.chain_labels, fit.casewise.chains.T, strict=True):  # type: ignore[attr-defined]
            persons[f"p_chain_{chain}"] = own.repeat(n_waves).round(8)
    if len(fit.model.trait.nodes) > 1:
        persons["trait"] = fit.casewise.trait.repeat(n_waves).round(8)  # type: ignore[attr-defined]
    rows = np.arange(n * n_waves).reshape(n, n_waves)[panel.distinct].ravel()
    return Table("persons", caption, persons.iloc[rows], "file", personal=True)


def _estimates(fit: MixtureFit[Any]) -> Section:
    try:
        table = fit.estimates.join(fit.intervals())
    except LimitError as error:
        return Section("Estimates", [Note(str(error), caution=True)])
    held = table.pop("boundary")
    table.loc[held, "estimate"] = table.loc[held, "estimate"].round(3)
    table[fit.vacant] = np.nan
    caption = "Estimates. The 95% intervals come from the robust (MLR) standard errors."
    caption += " An estimate on a boundary, such as 0 or 1, has none." * bool(held.any())
    if fit.rounded and not fit.model.blurs:
        caption += " Latent means and variances are those of the scores before they are rounded."
    if fit.survey.weights is not None:
        table = table.drop(columns="se")
    elif not fit.survey.simple:
        caption += f" Only the robust errors and the intervals allow for the {fit.survey.features}."
    return Section("Estimates", [Table("estimates", caption, table, "page")])
