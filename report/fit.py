"""From a user's fit to its report."""

from typing import Any

import pandas as pd

from ..models.compare import Comparison
from ..models.enumeration import Enumeration
from ..models.errors import check_choice
from ..models.gmm import GmmFit
from ..models.growth import GrowthFit
from ..models.mixture import MixtureFit
from ..models.tree_fit import Tree
from .fit_data import data_section
from .fit_growth import growth_sections, tree_sections
from .fit_mixture import enumeration_section, mixture_sections
from .page import Report


def results(
    result: Enumeration | MixtureFit | GrowthFit | Tree,
    y: Any = None,
    *,
    covariates: pd.DataFrame | None = None,
    classes: int | None = None,
) -> Report:
    """Gather the tables and figures of a fit, a tree or a comparison.

    Args:
        y: the panel from `read_panel`, which knows the covariates and whom the reader dropped.
            A comparison remembers its own.
        covariates: those to describe, in place of the panel's.
        classes: which of a comparison's models to show in detail; by default its suggestion.
    """
    if classes is not None and not isinstance(result, Comparison):
        raise ValueError("classes= picks a model from the result of compare; this is not one.")
    if isinstance(result, Comparison):
        shown = result.suggested if classes is None else classes
        check_choice("classes", shown, result.table.index)
        shown = shown if shown in result.fits else result.suggested  # The table says why it failed.
        y, fit = result.data if y is None else y, result.fits[shown]
        sections = [enumeration_section(result, shown), *mixture_sections(fit)]
        title, panel = _title(fit), fit.model.panel
    elif isinstance(result, Enumeration):
        return Report("Fit indices", [enumeration_section(result)])
    elif isinstance(result, MixtureFit):
        title, panel, sections = _title(result), result.model.panel, mixture_sections(result)
    elif isinstance(result, GrowthFit):
        title, panel, sections = "Latent growth curve", result.panel, growth_sections(result)
    elif isinstance(result, Tree):
        root = result.nodes[0].root
        sections = [*growth_sections(root), *tree_sections(result)]
        title, panel = "Growth-curve tree", root.panel
    else:
        raise ValueError(f"Pass a fit, a tree or a comparison, not {type(result).__name__}.")
    data = data_section(panel, y, covariates, plot=isinstance(result, GrowthFit | Tree))
    return Report(title, [data, *sections])


def _title(fit: MixtureFit) -> str:
    if isinstance(fit, GmmFit):
        return "Growth mixture"
    if len(fit.model.panel.waves) > 1:
        return "Latent transition analysis"
    return f"Latent {'profile' if fit.model.continuous else 'class'} analysis"
