"""`latentcube fit tree` and `latentcube fit forest`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Group

from ...errors import InputError
from ...models.options.trees import ForestOptions, Resampling, TreeOptions
from ..options import split
from .commands import DATA, MODEL, OUTPUT
from .data import Data, factors
from .flags import flags_of, keywords
from .session import Output, session


@dataclass(frozen=True, kw_only=True)
class Reported(Resampling):
    """A report says how far its tree can be trusted."""

    resamples: int = 100


Tree: Any = flags_of(TreeOptions, MODEL)
Forest: Any = flags_of(ForestOptions, MODEL)
Stability: Any = flags_of(Reported, Group("Stability", sort_key=3))
TREE, FOREST, STABILITY = Tree(), Forest(), Stability()


def tree(
    file: Path,
    /,
    *,
    data: Data = DATA,
    model: Tree = TREE,
    stability: Stability = STABILITY,
    out: Output = OUTPUT,
) -> None:
    """Growth-curve tree: subgroups, defined by covariates, whose trajectories differ."""
    with session("tree", file, out, data, model, stability) as deliver:
        from ...models.trees.grow import fit_tree

        deliver(_report(fit_tree, file, data, model, **keywords(stability)))


def forest(
    file: Path, /, *, data: Data = DATA, model: Forest = FOREST, out: Output = OUTPUT
) -> None:
    """Growth-curve forest: which covariates matter for the trajectories, and how."""
    with session("forest", file, out, data, model) as deliver:
        from ...models.forests.grow import fit_forest

        deliver(_report(fit_forest, file, data, model))


def _report(fit: Any, file: Path, data: Data, model: Any, **options: Any) -> Any:
    from ...report.fits.results import results

    y, covariates, survey = data.read_outcome(file, model)
    options |= keywords(model)
    terms = [*(options["factors_on"] or ()), *(options["outcome_on"] or ())]
    remedy = "A tree splits on covariates that do not vary over waves."
    data.refuse_idle([], [*terms, *survey.values()], remedy)
    # --unordered may only say how a covariate of the curve is to be read.
    modelled = {name for term in terms for name in (term, *factors(term))}
    candidates = covariates.drop(columns=[*modelled - {*split(data.covariates)}], errors="ignore")
    if not candidates.shape[1]:
        raise InputError("Name what to split on, with --covariates, --ordered or --unordered.")
    result = fit(y, candidates, **survey, **options)
    return results(result, y, covariates=covariates)
