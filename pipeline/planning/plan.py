"""Which index can I trust for data like mine, and how many persons do I need?"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...conditions.design import Design, Source, read_design
from ...conditions.populations.fitted import describe_fit
from ...errors import InputError, as_list, check_choice
from ...models.gmm.fit import GmmFit
from ...models.lta.fit import LtaFit
from ...models.options import MAX_CLASSES, Effort
from ...models.selection.comparison import Comparison
from ..cube.reader import CubePath, design_of, is_cube, open_cube
from ..kind import find_kind
from ..run import run_study
from .power import PowerPlan, search
from .result import FEWEST, RIVAL, Plan, check_targets

MULTIPLES = (0.25, 0.5, 1, 2, 4)  # of the user's N, tried by default
REPLICATIONS, POWER_REPLICATIONS = 200, 400
FITTED = (
    "The population is the fitted model, and values go missing in the data's patterns, completely "
    "at random. A fit tends to show its classes as more distinct than they are."
)
COVARIATES = " Covariates are drawn as categories or as normal variables, like those of the data."
CLUSTERED = " Persons are drawn independently, so clustered data will need more of them."
Counts = int | Iterable[int]


def plan(
    source: Any,
    path: CubePath | None = None,
    *,
    accuracy: float = 0.8,
    effect: str | None = None,
    power: float = 0.8,
    n: Counts | None = None,
    assume: Counts | None = None,
    replications: int | None = None,
    seed: int | None = None,
    where: Mapping[str, Any] | None = None,
    workers: Any = None,
    client: Any = None,
    progress: bool = True,
    **analysis: Any,
) -> Plan | PowerPlan:
    """Simulate from a population over a range of N, and count how often each index is right.

    With `effect`, search for the N at which that estimate is significant often enough.

    Args:
        source: a fit of `fit_lta` or `fit_gmm`, a list of rival fits, a result of `compare`, or a
            study as `run_study` takes it. A cube, given without `path`, is only read.
        path: the cube to fill or resume.
        accuracy: the share of right choices that is wanted.
        effect: the name of a parameter, or a formula of such names in braces.
        power: the share of significant estimates of the effect that is wanted.
        n: the sizes to try. By default a study's own, or a quarter to four times the data's.
        assume: the numbers of classes of a comparison to take as the truth, each in turn. By
            default the suggested one.
        analysis: keys of the study's analysis, such as `classes`, `tests` and `starts`. The
            candidates run by default from one class to one more than the truth.

    The other arguments are those of `run_study`.
    """
    check_targets(accuracy, power)
    if path is None:
        if not is_cube(source):
            raise InputError('Name a cube for the results, as in lc.plan(fit, "plan.zarr").')
        return PowerPlan.of(source, effect, power) if effect else Plan.of(source, accuracy)
    study = plan_study(source, path, n=n, assume=assume, seed=seed, effect=effect, **analysis)
    options = {"replications": replications, "workers": workers, "client": client}

    def run(study: Source, where: Any) -> Any:
        return run_study(study, path, where=where, progress=progress, **options)

    return (
        search(study, effect, power, where, run) if effect else Plan.of(run(study, where), accuracy)
    )


def plan_study(
    source: Any,
    path: CubePath | None = None,
    *,
    n: Counts | None = None,
    assume: Counts | None = None,
    seed: int | None = None,
    effect: str | None = None,
    **analysis: Any,
) -> dict[str, Any]:
    """Return the ordinary study that `plan` runs into the cube at `path`, or starts from."""
    if isinstance(source, Comparison):
        counts = _listed(assumed(source) if assume is None else assume)
        for count in counts:
            check_choice("assume", count, list(source.fits))
        source = [source.fits[count] for count in counts]
    elif assume is not None:
        raise InputError("assume picks models from the result of compare; this is not one.")
    if "classes" in analysis:
        analysis["classes"] = _listed(analysis["classes"])
    if "tests" in analysis:
        analysis["tests"] = _listed(analysis["tests"])
    sizes = None if n is None else _listed(n)
    if isinstance(source, str | os.PathLike | Mapping):
        study = _from_study(source, sizes, analysis, effect)
    else:
        study = _from_fits(
            source if isinstance(source, Sequence) else [source], sizes, analysis, effect
        )
        if path is not None and is_cube(path):
            _keep_stored(study["factors"][RIVAL], path)
    return study if seed is None else study | {"seed": seed}


def assumed(comparison: Comparison) -> int:
    """Return the number of classes that a plan takes as the truth by default."""
    if comparison.suggested is None:
        raise InputError(
            f"The data suggest no number of classes, because {comparison.suggestion.doubt}.",
            "Say which to plan for, as in $assume.",
            assume=comparison.favourite,
        )
    return comparison.suggested


def _from_fits(
    fits: Sequence[Any], sizes: list[int] | None, analysis: Any, effect: str | None
) -> dict[str, Any]:
    if not fits or not all(isinstance(fit, LtaFit | GmmFit) for fit in fits):
        raise InputError("A plan starts from fits of fit_lta or fit_gmm, a comparison or a study.")
    levels, first = {}, fits[0]
    if effect and first.cluster is not None:
        raise InputError(
            "Power depends on how alike the persons of a cluster are, which a fit does not say.",
            "Write a study file with cluster_size, class_icc and score_icc.",
        )
    for fit in fits:
        kind, population, options = describe_fit(fit, by_name=bool(effect))
        name = f"{fit.n_classes}_classes"
        if type(fit) is not type(first) or name in levels:
            raise InputError("Rival fits must be of one kind, each with its own number of classes.")
        options |= _candidates(fit, effect) | analysis | _derived(effect or "", analysis)
        options.setdefault("max_starts", _most_starts(options))
        if not effect:
            _check_candidates(options["classes"], fit.n_classes)
        # Each rival is a level, so that another can join the cube later.
        levels[name] = {f"population.{key}": value for key, value in population.items()}
        levels[name] |= {f"analysis.{key}": value for key, value in options.items()}
    return {
        "kind": kind,
        "name": "plan",
        "description": FITTED
        + COVARIATES * bool(population.get("covariates"))
        + CLUSTERED * (first.cluster is not None),
        "replications": POWER_REPLICATIONS if effect else REPLICATIONS,
        "factors": {
            RIVAL: levels,
            "n": sorted({first.n, *(sizes or (() if effect else _around(first.n)))}),
        },
    }


def _candidates(fit: LtaFit | GmmFit, effect: str | None) -> dict[str, Any]:
    if effect:
        prior = fit.model.prior
        return (
            {"classes_by_wave": [prior.sizes.tolist()]}
            if prior.unequal
            else {"classes": [fit.n_classes]}
        )
    if fit.model.prior.unequal or fit.model.relaxed() is not None:
        raise InputError(
            "This model's constraints, or its classes by wave, suit no other number of classes.",
            "Plan for the power of an $effect, or fit the model without them.",
            effect=...,
        )
    return {"classes": list(range(1, fit.n_classes + 2))}


def _most_starts(analysis: dict[str, Any]) -> int:
    """A plan searches as hard as `compare` will on the real data."""
    return Effort(starts=analysis.get("starts", Effort.starts)).most_starts


def _keep_stored(rivals: dict[str, Any], path: CubePath) -> None:
    """Take the cube's own copy of each fit that it holds, so that the plan resumes.

    A fit's last digits change with the processor and the version, and they would make it
    another population with other data sets.
    """
    for name, stored in design_of(open_cube(path)).named_levels.get(RIVAL, {}).items():
        if name in rivals and _alike(rivals[name], stored):
            rivals[name] = stored


def _alike(a: Any, b: Any) -> bool:
    """Whether two tables are equal, but for estimates that agree to about three digits."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_alike(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list) and not all(isinstance(x, float) for x in a + b):
        return len(a) == len(b) and all(map(_alike, a, b))
    if not all(np.asarray(x).dtype.kind == "f" for x in (a, b)) or np.shape(a) != np.shape(b):
        return bool(a == b)
    return np.allclose(a, b, rtol=1e-3, atol=1e-5 * np.abs(b).max(initial=0))


def _from_study(
    source: Source, sizes: list[int] | None, analysis: Any, effect: str | None
) -> dict[str, Any]:
    try:
        design = read_design(source)
        study = design.model_dump()
        study["analysis"] |= analysis
        factors, own = study["factors"], study["population"].get("n")
        if both := analysis.keys() & {key.removeprefix("analysis.") for key in factors}:
            raise InputError(f"{min(both)} is a factor of the study; change it there.")
        if sizes or not any("n" in each for each in [factors, *design.conditions]):
            if not (sizes or isinstance(own, int)):
                raise InputError("A plan needs sizes: give n, in the population or as a factor.")
            factors["n"] = sizes or ([own] if effect else _around(own))
        kind = find_kind(design.kind)
        if effect:
            if "derived" not in kind.analysis.model_fields or "n" not in factors:
                raise InputError(
                    "A plan for power needs the kind lta or gmm, and n in no conditions."
                )
            if "replications" not in design.model_fields_set:
                study["replications"] = POWER_REPLICATIONS
            study["analysis"] |= _derived(effect, study["analysis"])
            # Only the true model is needed, whatever else the study compares.
            for key in {"classes", "tests"} - analysis.keys():
                study["analysis"].pop(key, None)
        if "classes" in kind.analysis.model_fields and "classes_by_wave" not in study["analysis"]:
            if "starts" not in design.analysis and "starts" not in factors:
                study["analysis"].setdefault("max_starts", _most_starts(study["analysis"]))
            _settle_candidates(study, kind.tables, rivals=not effect)
    except InputError as error:
        raise error if isinstance(source, Mapping) else error.about(source) from None
    return study


def _derived(effect: str, analysis: dict[str, Any]) -> dict[str, Any]:
    """A formula is estimated under its own text."""
    return {"derived": analysis.get("derived", {}) | {effect: effect}} if "{" in effect else {}


def _settle_candidates(study: dict[str, Any], tables: Any, rivals: bool) -> None:
    """Supply the candidates that a mere population lacks, and check that they hold the truth."""
    trial = Design(**study | {"analysis": {"classes": [MAX_CLASSES + 1]} | study["analysis"]})
    conditions = trial.cross(tables)
    for each in conditions:
        if each.analysis.classes == [MAX_CLASSES + 1]:
            true = sorted({other.population.true_classes for other in conditions})
            study["analysis"]["classes"] = list(range(1, true[-1] + 2)) if rivals else true
        elif rivals:
            _check_candidates(each.analysis.classes, each.population.true_classes)


def _check_candidates(classes: list[int], true: int) -> None:
    if true not in classes or true == max(classes):
        raise InputError(
            f"classes is {classes}, but it must hold the true number, {true}, and a larger one; "
            "otherwise no index could choose too many."
        )


def _around(n: Any) -> list[int]:
    return sorted({n, *(size for m in MULTIPLES if (size := round(n * m)) >= FEWEST)})


def _listed(values: Any) -> list[Any]:
    return [v.item() if isinstance(v, np.generic) else v for v in as_list(values)]
