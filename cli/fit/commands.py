"""`latentcube fit` and `latentcube indices`: a researcher's own data."""

from itertools import chain
from pathlib import Path
from typing import Any, Literal

from cyclopts import App, Group

from ...cautions import quietly
from ...errors import InputError
from ...models.options import Effort, GmmOptions, GrowthOptions, LtaOptions
from ..options import Listed, Switch, counts, numbers
from .classes import CLASSES, STORED, Search, Searches
from .data import Data
from .flags import columns_of, flags_of, keywords
from .session import Output, session
from .steps import Steps, run_steps

app = App(
    name="fit",
    help="Fit a model to your own data file. latentcube fit ANALYSIS.toml takes the model, the "
    "file and the options from an analysis file, and flags after it replace its keys.",
)
MODEL = Group("Model", sort_key=2)


Lta: Any = flags_of(LtaOptions, MODEL)
Growth: Any = flags_of(GrowthOptions, MODEL)
Gmm: Any = flags_of(GmmOptions, MODEL)
Starts: Any = flags_of(Effort, CLASSES)
DATA, OUTPUT, SEARCH, STEPS = Data(), Output(), Search(), Steps()
LTA, GROWTH, GMM, STARTS = Lta(), Growth(), Gmm(), Starts()


@app.command
def lta(
    file: Path,
    /,
    *,
    data: Data = DATA,
    model: Lta = LTA,
    search: Search = SEARCH,
    effort: Starts = STARTS,
    steps: Steps = STEPS,
    out: Output = OUTPUT,
) -> None:
    """Latent transition analysis; with one wave, latent profile or class analysis."""
    _mixture("lta", file, out, data, model, search, effort, steps)


@app.command
def gmm(
    file: Path,
    /,
    *,
    data: Data = DATA,
    model: Gmm = GMM,
    search: Search = SEARCH,
    effort: Starts = STARTS,
    steps: Steps = STEPS,
    out: Output = OUTPUT,
) -> None:
    """Growth mixture: hidden classes, each with its own trajectory."""
    _mixture("gmm", file, out, data, model, search, effort, steps)


def _mixture(
    kind: str,
    file: Path,
    out: Output,
    data: Data,
    model: Any,
    search: Search,
    effort: Any,
    steps: Steps,
) -> None:
    model = search.settled(model)
    with session(kind, file, out, data, model, search, effort, steps) as deliver:
        from ...models.stored import file_bytes
        from ...panels.read.reader import read_covariates
        from ...report.fits.results import results, shown_fit
        from ...report.page import Note, Section

        labels, variants = search.check(), search.variants(model)
        read = data.read if kind == "lta" else data.read_outcome
        y, declared, survey = read(file, model, *variants.values(), also=steps.columns)
        named = (name for each in (model, *variants.values()) for name in chain(*columns_of(each)))
        terms = [*steps.columns, *named, *filter(None, [survey.get("times")])]
        remedy = "To relate it to the classes, use $predictors or $distal."
        data.refuse_idle(declared, terms, remedy, predictors=..., distal=...)
        waves = y["wave"].to_numpy().tolist() if kind == "lta" else []
        given = (LtaOptions if kind == "lta" else GmmOptions)(**keywords(model)).given()
        later = steps.plan(y, waves, labels, given)
        searches = Searches(y, kind, search, survey, effort)
        searches.open(out.output)
        comparison = searches.compare(model, search.candidates, search.tests)
        fit, faults = shown_fit(comparison, search.shown), []
        if search.labels:
            try:
                fit = fit.relabel(search.labels) if fit.n_classes == search.shown else fit
            except InputError as error:  # The search is not lost.
                faults.append(f"--class-names: {error}")
        done, failed_steps = run_steps(later, fit)
        versus, failed_variants = searches.versus(variants, fit)
        design = [name for name in survey.values() if name not in terms]
        covariates = read_covariates(y).drop(columns=design, errors="ignore")
        report = results(
            comparison, y, covariates=covariates, classes=fit, steps=done, versus=versus
        )
        if faults := [*faults, *failed_steps, *failed_variants]:
            report.sections.insert(1, Section("Not done", [Note(each, True) for each in faults]))
        report.files[STORED] = file_bytes(searches.records)
        deliver(report)


@app.command
def growth(
    file: Path, /, *, data: Data = DATA, model: Growth = GROWTH, out: Output = OUTPUT
) -> None:
    """Latent growth curve, with linear against quadratic and equal against free residuals."""
    with session("growth", file, out, data, model) as deliver:
        from ...models.growth.fit import fit_growth
        from ...report.fits.results import results

        y, covariates, survey = data.read_outcome(file, model)
        remedy = "To find subgroups by covariates, use latentcube fit tree."
        data.refuse_idle(covariates, chain(*columns_of(model), survey.values()), remedy)
        result = fit_growth(y, **survey, **keywords(model))
        deliver(results(result, y, covariates=covariates))


def indices(
    *,
    loglik: Listed,
    parameters: Listed,
    n: int,
    classes: str | None = None,
    entropy: float | None = None,
    waves: int | None = None,
    attrition: Switch = False,
    abic: Literal["sclove", "paper"] = "sclove",
    out: Output = OUTPUT,
) -> None:
    """Compute five fit indices for models fitted elsewhere, and say which to weigh.

    Args:
        loglik: Each model's log-likelihood, as -1513,-1350,-1278.
        parameters: Each model's number of free parameters.
        n: The number of persons.
        classes: Each model's number of classes; by default 1, 2, ...
        entropy: The entropy of the likely model, for the guideline.
        waves: The number of waves, for the guideline.
        attrition: Persons dropped out, for the guideline.
        abic: aBIC with (n + 2) / 24, as Sclove and Mplus have it, or the paper's (n - 2) / 24.
    """
    out.check()
    with quietly():
        from ...models.selection.enumeration import compare_indices
        from ...report.fits.results import results

        result = compare_indices(
            numbers("loglik", loglik),
            numbers("parameters", parameters),
            n,
            classes=None if classes is None else counts(classes),
            entropy=entropy,
            n_waves=waves,
            attrition=attrition,
            abic=abic,
        )
        out.deliver(results(result))
