"""The sections on a mixture: the number of classes, the classes, and who is in them."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...errors import LimitError
from ...models.display import PROBABILITY, with_lowest_starred
from ...models.gmm.fit import GmmFit
from ...models.lta.fit import LtaFit
from ...models.mixture.fit import MixtureFit
from ...models.selection.comparison import Comparison
from ...models.selection.enumeration import Enumeration, IndexTable
from ..page import Note, Plot, Section, Table
from . import plots as fit_plots
from .data import MAX_LISTED, count

LEGEND = {
    "probability": "probability: by the calibrated rule",
    "smallest": "smallest: the smallest class's share of persons",
    "at_best": "at_best: how many starts reached the best log-likelihood",
    "discarded": "discarded: how many starts emptied a class or collapsed one onto a few values",
    "p_lmr": "p_vlmr, p_lmr: the Lo-Mendell-Rubin test of the added class, plain and adjusted",
    "p_bootstrap": "p_bootstrap: the bootstrap test against the next smaller model",
    "p_invariance": "p_invariance: the test that the classes are the same at every wave, which "
    "assumes that their number is right",
}


def enumeration_section(result: Enumeration, shown: int | None = None) -> Section:
    table = result.table
    legend = "; ".join(text for name, text in LEGEND.items() if name in table)
    caption = "Fit by number of classes" + (f" ({legend})." if legend else ".")
    items: list[Any] = [Note(text) for text in result.verdict]
    items += [Note(caution.anonymous, caution=True) for caution in result.cautions]
    items.append(Table("enumeration", caption, table, show=with_lowest_starred))
    choices = pd.DataFrame({"classes": result.choices}).rename_axis("index")
    if isinstance(result, Comparison | IndexTable):
        choices["weighed"] = choices.index.isin(result.guideline.indices)
    if table["loglik"].count() > 1:
        caption = "The fit indices by number of classes. A ring marks each one's choice."
        items.append(Plot("indices", caption, partial(fit_plots.indices, table=table)))
    if isinstance(result, Comparison):
        items += _doubts(result, shown)
    items.append(Table("choices", "Each index's choice.", choices, "file"))
    return Section("Number of classes", items)


def _doubts(result: Comparison, shown: int | None) -> list[Any]:
    items: list[Any] = [
        Note(f"{test.failed} bootstrap draws for {k} classes had no admissible fit.", caution=True)
        for k, test in result.tests.get("bootstrap", {}).items()
        if test.failed
    ]
    if result.favourite > 1:
        caption = "Are there classes at all? Rivals without them; a lower BIC is better."
        items.append(Table("rivals", caption, result.rivals))
    if len(result.fits) > 1 and shown is not None:
        why = "the likeliest" if shown == result.favourite else "as asked"
        why = "as suggested" if shown == result.suggested else why
        text = (
            f"The results below are for {count(shown, 'class', 'classes')}, {why}. Theory should "
            "have a say too: for another model use --show K, or classes=K in lc.results."
        )
        items.append(Note(text))
    return items


def mixture_sections(fit: Any) -> list[Section]:
    summary = f"Log-likelihood {fit.loglik:.3f} with {fit.n_parameters} parameters"
    summary += f"; entropy {fit.entropy:.3f}." if fit.n_classes > 1 else "."
    items = [
        Note(summary),
        *map(Note, fit.remarks),
        *(Note(flag.anonymous, caution=True) for flag in fit.flags),
    ]
    is_gmm = isinstance(fit, GmmFit)
    title = f"The {fit.n_classes}-class model"
    sections = [Section(title, [*items, *(_trajectories(fit) if is_gmm else _profiles(fit))])]
    if fit.n_classes > 1:
        if not is_gmm and len(fit.model.panel.waves) > 1:
            sections.append(_transitions(fit))
        sections.append(_classification(fit))
    if len(fit.bivariate_residuals):
        caption = (
            "Bivariate residuals: the correlation within classes that the model leaves "
            "unexplained, largest first. A statistic over about 10 is more than chance."
        )
        sections[0].items.append(Table("residuals", caption, fit.bivariate_residuals, "page"))
    return [*sections, _estimates(fit)]


def _by_class(array: xr.DataArray) -> pd.DataFrame:
    """Put the classes in columns, so that the user's names, which may be long, are in rows."""
    others = [dim for dim in array.dims if dim != "class"]
    array = array.transpose(*others, "class")
    index = pd.MultiIndex.from_product([array[dim].to_numpy() for dim in others], names=others)
    columns = [f"class {k}" for k in array["class"].to_numpy()]
    return pd.DataFrame(array.to_numpy().reshape(len(index), -1), index, columns)


def _profiles(fit: LtaFit) -> list[Any]:
    model, options = fit.model, fit.model.options
    spread = {"class": "by class", "equal": "equal over classes", "wave": "by wave"}
    traits = [f"variances {spread[options.variances]}"] * bool(model.scores.indicators)
    traits += ["covariances within classes"] * model.measurement.correlated
    if len(model.panel.waves) > 1:
        traits.append(f"classes that {'are invariant' if options.invariant else 'vary'} over waves")
        traits.append(f"{options.transitions} transitions")
    order = f"Classes are numbered by their mean on {model.panel.indicators[0]}, lowest first."
    items: list[Any] = [Note(f"The model has {', '.join(traits)}. {order}" if traits else order)]
    if model.scores.indicators:
        items += [
            Plot("profiles", "The classes' profiles.", partial(fit_plots.means, fit=fit)),
            Table("means", "Means.", _by_class(fit.means)),
            Table("variances", "Variances.", _by_class(fit.variances), "page"),
        ]
    if model.measurement.correlated:
        items.append(Table("covariances", "Covariances.", _by_class(fit.covariances), "page"))
    if model.items.indicators:
        tables = {name: _by_class(each) for name, each in fit.probabilities.items()}
        table, caption = pd.concat(tables, names=["indicator"]), "Response probabilities."
        items += [
            Plot("probabilities", caption, partial(fit_plots.probabilities, fit=fit)),
            Table("probabilities", caption, table, every=PROBABILITY),
        ]
    shares = _by_class(fit.shares)
    reach: Any = "text" if len(shares) <= MAX_LISTED else "file"
    return [*items, Table("shares", "The classes' shares of persons.", shares, reach, PROBABILITY)]


def _trajectories(fit: GmmFit) -> list[Any]:
    model, options = fit.model, fit.model.options
    values = np.column_stack([fit.proportions, fit.curves])
    labels = {"class": fit.proportions["class"], "parameter": ["share", *model.curve.names]}
    spread = {"equal": "equal over classes", "class": "free by class", "none": "fixed at zero"}
    names = [f"Class {k} ({share:.0%})" for k, share in enumerate(fit.proportions.values, 1)]
    groups = dict(zip(names, model.curves(fit.theta), strict=True))
    return [
        Note(
            f"Curves of degree {options.degree} at times {model.curve.when}, with the "
            f"factors' variances and covariances {spread[options.factor_covariance]}. Classes are "
            "numbered by their mean intercept, lowest first."
        ),
        Plot(
            "trajectories",
            "The classes' mean curves.",
            partial(fit_plots.trajectories, panel=model.panel, curve=model.curve, groups=groups),
        ),
        Table("classes", "The classes.", _by_class(xr.DataArray(values, labels))),
    ]


def _transitions(fit: LtaFit) -> Section:
    moves, when = fit.model.parameters["kind"] == "transition", "that wave"
    vacant = fit.vacant[moves].reshape(-1, fit.n_classes, fit.n_classes)
    matrices = fit.transitions[: len(vacant)].rename(origin="from", target="class")
    matrices = matrices.copy(data=np.where(vacant, np.nan, matrices))
    if fit.model.options.transitions == "stationary":
        matrices, when = matrices.isel(wave=0, drop=True), "the next wave"
    table = _by_class(matrices).rename(columns=lambda name: name.replace("class", "to"))
    caption = f"The chance of each class at {when}, given the class at the wave before."
    caption += " A row is blank where nobody was in that class." * bool(vacant.any())
    flows = "How the classes flow into each other: each band's height is its share of persons."
    if len(fit.model.panel.waves) > fit_plots.MAX_WAVES:
        flows += f" These are the first {fit_plots.MAX_WAVES} waves."
    plot = Plot("transitions", flows, partial(fit_plots.flows, fit=fit))
    return Section("Transitions", [plot, Table("transitions", caption, table, every=PROBABILITY)])


def _classification(fit: MixtureFit[Any]) -> Section:
    panel, posterior = fit.model.panel, fit.casewise.posterior
    n, n_waves, n_classes = posterior.shape
    names, modal = [f"p{k}" for k in range(1, n_classes + 1)], posterior.argmax(axis=2)
    persons = pd.DataFrame({"person": panel.persons.repeat(n_waves)})
    caption = "Each person's most likely class and posterior probabilities."
    if n_waves > 1:
        persons["wave"] = np.tile(panel.waves, n)
        persons["observed"] = ~np.isnan(panel.values).all(axis=2).ravel()
        persons["path"] = fit.paths.to_numpy().ravel()  # type: ignore[attr-defined]
        caption += " The column path holds the most likely sequence of classes as a whole."
    persons["class"] = modal.ravel() + 1
    persons[names] = posterior.reshape(-1, n_classes).round(8)

    assigned = modal[..., None] == np.arange(n_classes)
    sizes = assigned.sum(axis=0)
    means = (
        np.einsum("ntj,ntk->tjk", assigned, posterior) / np.where(sizes, sizes, np.nan)[..., None]
    )
    index = pd.MultiIndex.from_product([panel.waves[:n_waves], range(1, n_classes + 1)])
    quality = pd.DataFrame(means.reshape(-1, n_classes), index.set_names(["wave", "class"]), names)
    quality.insert(0, "n", sizes.ravel())
    about = (
        "How many persons have each class as their most likely one, and their mean posterior "
        "probabilities. Where the classes are well separated, a class's own is near 1."
    )
    quality = quality if n_waves > 1 else quality.droplevel("wave")
    tables: list[Any] = [
        Table("classification", about, quality, "page", PROBABILITY),
        Table("persons", caption, persons, "file", personal=True),
    ]
    return Section("Classification", tables)


def _estimates(fit: MixtureFit[Any]) -> Section:
    try:
        table = fit.estimates.join(fit.intervals())
    except LimitError as error:
        return Section("Estimates", [Note(str(error), caution=True)])
    held = table.pop("boundary")
    table.loc[held, "estimate"] = table.loc[held, "estimate"].round(3)
    table[fit.vacant] = np.nan
    caption = (
        "Estimates with maximum-likelihood and robust (MLR) standard errors, and 95% intervals "
        "from the latter."
    )
    caption += " An estimate on a boundary, such as 0 or 1, has none." * bool(held.any())
    if fit.rounded and not fit.model.blurs:
        caption += " Latent means and variances are those of the scores before they are rounded."
    caption += " Only se_robust and the intervals allow for clusters." * (fit.cluster is not None)
    return Section("Estimates", [Table("estimates", caption, table, "page")])
