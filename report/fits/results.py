"""From a user's fit to its report."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ...errors import InputError, check_choice
from ...models.growth.fit import GrowthFit
from ...models.mixture.fit import MixtureFit
from ...models.selection.comparison import Comparison
from ...models.selection.enumeration import Enumeration
from ...models.stepwise.steps import Step
from ...models.trees.fit import Tree
from ..page import Report
from .data import data_section
from .growth import growth_sections
from .mixture import enumeration_section, mixture_sections
from .steps import step_section
from .trees import tree_sections


def results(
    result: Enumeration | MixtureFit[Any] | GrowthFit | Tree,
    y: Any = None,
    *,
    covariates: pd.DataFrame | None = None,
    classes: int | None = None,
    steps: Sequence[Step] = (),
) -> Report:
    """Gather the tables and figures of a fit, a tree or a comparison.

    Args:
        y: the panel from `read_panel`, which knows the covariates and whom the reader dropped.
            A comparison remembers its own.
        covariates: those to describe, in place of the panel's.
        classes: which of a comparison's models to show in detail; by default its suggestion.
        steps: results of `fit_predictors` and `fit_distal` for that model.
    """
    if classes is not None and not isinstance(result, Comparison):
        raise InputError(
            "$classes picks a model from the result of compare; this is not one.", classes=...
        )
    detailed = shown_fit(result, classes) if isinstance(result, Comparison) else result
    if any(step.fit is not detailed for step in steps):
        raise InputError("steps must come from the fit that is shown, or their classes differ.")
    if isinstance(result, Comparison):
        y, fit = result.data if y is None else y, shown_fit(result, classes)
        sections = [enumeration_section(result, fit.n_classes), *mixture_sections(fit)]
        title, panel = fit.analysis, fit.model.panel
    elif isinstance(result, Enumeration):
        return Report("Fit indices", [enumeration_section(result)], labels={})
    elif isinstance(result, MixtureFit):
        title, panel, sections = result.analysis, result.model.panel, mixture_sections(result)
    elif isinstance(result, GrowthFit):
        title, panel, sections = "Latent growth curve", result.panel, growth_sections(result)
    elif isinstance(result, Tree):
        root = result.nodes[0].root
        sections = [*growth_sections(root), *tree_sections(result)]
        title, panel = "Growth-curve tree", root.panel
    else:
        raise InputError(f"Pass a fit, a tree or a comparison, not {type(result).__name__}.")
    data = data_section(panel, y, covariates, plot=isinstance(result, GrowthFit | Tree))
    return Report(title, [data, *sections, *map(step_section, steps)], labels={})


def shown_fit(result: Comparison, classes: int | None) -> Any:
    """Return the model asked for, or else the favourite. The table says why one failed."""
    if classes is not None:
        check_choice("classes", classes, result.table.index)
    return result.fits[classes if classes in result.fits else result.favourite]
