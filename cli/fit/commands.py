"""`latentcube fit` and `latentcube indices`: a researcher's own data."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from cyclopts import App, Group, Parameter

from ...cautions import quietly
from ...errors import InputError, check_count
from ...models.options import Effort, GmmOptions, GrowthOptions, LtaOptions
from ..options import Listed, Switch, counts, numbers, split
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


CLASSES = Group("Number of classes", sort_key=3)


@Parameter(name="*", group=CLASSES)
@dataclass(frozen=True, kw_only=True)
class Search:
    classes: str = "1-6"
    """The numbers of classes to compare, as 4, 1-6 or 2,3,5."""
    show: int | None = None
    """The number of classes to show in detail; by default the suggested one."""
    tests: Listed = ()
    """Any of lmr and bootstrap, against the next smaller model, and for an LTA invariance."""
    seed: int = 0
    """The seed of the starts and the bootstrap."""
    threads: int | None = None
    """Cores to use; by default all."""

    def compare(self, y: Any, model: Any, **options: Any) -> Any:
        from ...models.selection.compare import compare

        classes = list(counts(self.classes))
        if self.show not in (None, *classes):
            raise InputError(f"--show {self.show} is not among --classes {self.classes}.")
        check_count("--seed", self.seed, low=0)
        options |= {"seed": self.seed, "threads": self.threads}
        return compare(y, classes, model, split(self.tests), **options)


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
    with session(kind, file, out, data, model, search, effort, steps) as deliver:
        from ...panels.read.reader import read_covariates
        from ...report.fits.results import results, shown_fit

        read = data.read if kind == "lta" else data.read_outcome
        y, declared, survey = read(file, model, also=steps.columns)
        remedy = "To relate it to the classes, use $predictors or $distal."
        terms = [*steps.columns, *chain(*columns_of(model))]
        data.refuse_idle(declared, terms, remedy, predictors=..., distal=...)
        waves = y["wave"].to_numpy().tolist() if kind == "lta" else []
        given = (LtaOptions if kind == "lta" else GmmOptions)(**keywords(model)).given()
        later = steps.plan(y, waves, max(counts(search.classes)), given)
        result = search.compare(y, kind, **survey, **keywords(model), **keywords(effort))
        done, failures = run_steps(later, shown_fit(result, search.show))
        covariates = read_covariates(y).drop(columns=list(set(survey.values()) - set(terms)))
        report = results(result, y, covariates=covariates, classes=search.show, steps=done)
        report.sections[1:1] = failures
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
        data.refuse_idle(covariates, chain(*columns_of(model)), remedy)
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
