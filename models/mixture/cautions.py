"""Reasons to doubt any fitted mixture."""

from typing import TYPE_CHECKING, Any

from ...cautions import Caution
from ...panels.sampling import left_out_cautions
from ..sandwich import few_clusters
from ..wild import wild_cautions
from .model import Mixture
from .soundness import copies

if TYPE_CHECKING:
    from .fit import MixtureFit

TINY_CLASS = 0.01
UNIDENTIFIED = Caution(
    "unidentified",
    "The model is not identified: other estimates fit these data as well, so there are no standard "
    "errors. Use fewer classes or more indicators, and see that persons are observed at "
    "neighbouring waves.",
    serious=True,
)


def of_data(model: Mixture) -> list[Caution]:
    panel = model.panel
    wild = wild_cautions(panel, model.wild)
    return [*left_out_cautions(panel), *wild, *few_clusters(panel.survey.n_clusters)]


def of_search(fit: "MixtureFit[Any]") -> list[Caution]:
    flags = []
    if not fit.converged:
        flags.append(Caution("not_converged", "The best start did not converge.", serious=True))
    if fit.n_classes > 1 and fit.starts.n_at_best == 1:
        text = "Only one start reached the best log-likelihood; run more starts."
        flags.append(Caution("not_replicated", text, serious=True))
    for a, b in copies(fit.model, fit.theta):
        one, other = fit.class_labels[a], fit.class_labels[b]
        text = f"Classes {one} and {other} coincide: one is a copy, and no further class."
        flags.append(Caution("copied_class", text, serious=True))
    return flags


def of_estimates(fit: "MixtureFit[Any]") -> list[Caution]:
    if not fit.identified:
        return [UNIDENTIFIED]
    if not fit.model.prior.n_slopes:
        return []
    slopes = fit.parameters[fit.parameters["kind"] == "slope"]
    adrift = slopes.index[fit.inference.adrift[slopes["slot"]]]
    if adrift.empty:
        return []
    text = (
        f"Some slopes, such as {adrift[0]}, have no finite estimate: at some values of a "
        "covariate nobody makes that move. They have no standard errors."
    )
    return [Caution("separation", text)]


def tiny_class(fit: "MixtureFit[Any]") -> list[Caution]:
    units = max(fit.casewise.posterior.shape[:2])  # persons, or the waves of one long series
    if fit.n_classes == 1 or fit.smallest_class >= max(TINY_CLASS, 5 / units):
        return []
    text = f"The smallest class is tiny: {fit.smallest_class:.1%} of persons."
    return [Caution("tiny_class", text)]
