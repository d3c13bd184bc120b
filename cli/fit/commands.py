"""`latentcube fit` and `latentcube indices`: a researcher's own data."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from cyclopts import App, Group, Parameter

from ...cautions import quietly
from ...errors import InputError, check_count
from ...models.options import Effort, GmmOptions, GrowthOptions, LtaOptions
from ..options import Listed, Switch, counts, numbers, split
from .data import Data, Output
from .flags import columns_of, flags_of, keywords
from .steps import Steps, step_sections

app = App(name="fit", help="Fit a model to your own data file.")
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
    with session(out):
        y, covariates, survey = steps.needs(data).read(file, model)
        _refuse_idle(covariates, steps, model)
        later = steps.plan(covariates, y["wave"].to_numpy().tolist(), max(counts(search.classes)))
        result = search.compare(y, "lta", **survey, **keywords(model), **keywords(effort))
        report = report_of(
            file, result, y, covariates, search.show, data, model, search, effort, steps
        )
        report.sections.extend(step_sections(later, result, search.show))
        out.deliver(report)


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
    with session(out):
        y, covariates, survey = read_outcome(steps.needs(data), file, model)
        _refuse_idle(covariates, steps, model)
        later = steps.plan(covariates, [], max(counts(search.classes)))
        result = search.compare(y, "gmm", **survey, **keywords(model), **keywords(effort))
        report = report_of(
            file, result, y, covariates, search.show, data, model, search, effort, steps
        )
        report.sections.extend(step_sections(later, result, search.show))
        out.deliver(report)


@app.command
def growth(
    file: Path, /, *, data: Data = DATA, model: Growth = GROWTH, out: Output = OUTPUT
) -> None:
    """Latent growth curve, with linear against quadratic and equal against free residuals."""
    with session(out):
        from ...models.growth.fit import fit_growth

        y, covariates, survey = read_outcome(data, file, model)
        if idle := [name for name in covariates if name not in columns_of(model)[0]]:
            raise InputError(
                f"No part of the model names {idle[0]!r}, so it would go unused.",
                "To find subgroups by covariates, use latentcube fit tree.",
                option="covariates",
            )
        result = fit_growth(y, **survey, **keywords(model))
        out.deliver(report_of(file, result, y, covariates, None, data, model))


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
    with session(out):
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


@contextmanager
def session(out: Output) -> Iterator[None]:
    """Check the output first, and show progress on a terminal."""
    if sys.stderr.isatty():
        logging.basicConfig(format="%(message)s")
        logging.getLogger("latentcube.models").setLevel(logging.INFO)
    with quietly():  # They are printed.
        out.check()
        yield


def _refuse_idle(covariates: Any, steps: Steps, model: Any) -> None:
    """A column that is read but enters no model would pass for one that was controlled for."""
    used = [*split(steps.needs(DATA).covariates), *chain(*columns_of(model))]
    if idle := [name for name in covariates if name not in used]:
        raise InputError(
            f"No part of the model names {idle[0]!r}, so it would go unused.",
            "To relate it to the classes, use $predictors or $distal.",
            predictors=idle,
            distal=idle,
        )


def read_outcome(data: Data, file: Path, *flags: Any) -> tuple[Any, Any, dict[str, Any]]:
    y, covariates, survey = data.read(file, *flags)
    if y.sizes["indicator"] > 1:
        raise InputError(
            f"A growth model has one outcome, but {y.sizes['indicator']} are named. Wide data: "
            "--waves y1,y2,y3. Long data: --id id --wave wave --outcome y."
        )
    return y, covariates, survey


def report_of(
    file: Path, result: Any, y: Any, covariates: Any, show: int | None, *options: Any
) -> Any:
    """Record the file's name and the options, so that the results can be made again."""
    from ...report.fits.results import results

    report = results(result, y, covariates=covariates, classes=show)
    report.about["file"] = file.name
    for name, value in (item for each in options for item in asdict(each).items()):
        if value not in (None, (), []):
            report.about[name] = "; ".join(value) if isinstance(value, tuple) else value
    return report
