"""From a user's fit to its report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from ...errors import InputError, check_choice
from ...models.forests.fit import Forest
from ...models.growth.fit import GrowthFit
from ...models.mixture.fit import MixtureFit
from ...models.selection.comparison import Comparison
from ...models.selection.enumeration import Enumeration
from ...models.stepwise.steps import Step
from ...models.trees.fit import Tree
from ...panels.read.reader import read_covariates
from ..page import Note, Report, Section
from .data import data_sections, sample_notes, variable_labels
from .forests import forest_sections
from .growth import growth_sections
from .mixtures.enumeration import enumeration_section
from .mixtures.sections import mixture_sections
from .trees import tree_sections


def results(
    result: Enumeration | MixtureFit[Any] | GrowthFit | Tree | Forest,
    y: Any = None,
    *,
    covariates: pd.DataFrame | None = None,
    classes: int | MixtureFit[Any] | None = None,
    steps: Sequence[Step] = (),
    versus: Mapping[str, MixtureFit[Any]] | None = None,
    labels: Mapping[Any, str] | None = None,
) -> Report:
    """Gather the tables and figures of a fit, a tree or a comparison.

    Args:
        y: the panel from `read_panel`, which knows the covariates and whom the reader dropped.
            A comparison remembers its own.
        covariates: those to describe, in place of the panel's.
        classes: which of a comparison's models to show in detail; by default its suggestion.
            It is a number of classes, or a relabelled copy of one of the comparison's fits.
        steps: results of `fit_predictors` and `fit_distal` for that model.
        versus: other mixtures to set against that model, by what to call them.
        labels: what to call variables in figures and printed tables, by their names. By default
            they have the labels of an SPSS or Stata file.
    """
    if classes is not None and not isinstance(result, Comparison):
        raise InputError(
            "$classes picks a model from the result of compare; this is not one.", classes=...
        )
    comparison = result if isinstance(result, Comparison) else None
    if comparison is not None:
        if isinstance(classes, MixtureFit):
            comparison, classes = _with_fit(comparison, classes), classes.n_classes
        y, result = comparison.data if y is None else y, shown_fit(comparison, classes)
    if any(step.fit is not result for step in steps):
        raise InputError("steps must come from the fit that is shown, or their classes differ.")
    if versus and not isinstance(result, MixtureFit):
        raise InputError("$versus sets mixtures against a mixture; this is not one.", versus=...)
    if isinstance(result, Enumeration):
        cautions = (Note(each, caution=True) for each in result.cautions)
        summary = Section("Summary", [*map(Note, result.verdict), *cautions])
        return Report("Fit indices", [summary, enumeration_section(result)], labels={})
    if isinstance(result, MixtureFit):
        title, panel = result.analysis, result.model.panel
    elif isinstance(result, GrowthFit):
        title, panel = "Latent growth curve", result.panel
    elif isinstance(result, Tree):
        title, panel = "Growth-curve tree", result.nodes[0].root.panel
    elif isinstance(result, Forest):
        title, panel = "Growth-curve forest", result.root.panel
    else:
        raise InputError(f"Pass a fit, a tree or a comparison, not {type(result).__name__}.")
    if covariates is None and isinstance(y, xr.DataArray):
        covariates = read_covariates(y)
    labels, sample = variable_labels(panel, labels), sample_notes(panel, y)
    if isinstance(result, MixtureFit):
        items = getattr(result, "probabilities", ())
        data = data_sections(panel, y, covariates, labels, categorical=items, plot=False)
        sections = mixture_sections(result, comparison, steps, versus or {}, labels, sample, data)
    else:
        data = data_sections(panel, y, covariates, labels, plot=True)
        sections = [Section("Sample", sample), *_curve_sections(result, labels), *data]
    return Report(title, sections, labels=labels)


def _curve_sections(result: GrowthFit | Tree | Forest, labels: Mapping[Any, str]) -> list[Section]:
    """Subgroups come first, and then everyone's curve."""
    if isinstance(result, Tree):
        return [*tree_sections(result, labels), *growth_sections(result.nodes[0].root, labels)]
    if isinstance(result, Forest):
        return [*forest_sections(result, labels), *growth_sections(result.root, labels)]
    return growth_sections(result, labels)


def shown_fit(result: Comparison, classes: int | None) -> Any:
    """Return the model asked for, or else the favourite. The table says why one failed."""
    if classes is not None:
        check_choice("classes", classes, result.table.index)
    return result.fits[classes if classes in result.fits else result.favourite]


def _with_fit(comparison: Comparison, fit: MixtureFit[Any]) -> Comparison:
    """Put a relabelled fit in the place of the original, and its cautions too."""
    k = fit.n_classes
    if k not in comparison.fits or (old := comparison.fits[k]).starts is not fit.starts:
        raise InputError("classes is a fit, but no copy of one of this comparison's.")
    notes = [flag for flag in fit.flags if flag not in fit.data_flags]
    notes += [note for note in comparison.notes[k] if note not in old.flags]
    return replace(comparison, fits=comparison.fits | {k: fit}, notes=comparison.notes | {k: notes})
