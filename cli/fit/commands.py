"""`latentcube fit` and `latentcube indices`: a researcher's own data."""

import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Group, Parameter

from ...errors import InputError, check_count
from ..options import Listed, Switch, counts, numbers, split
from .data import Data, Output
from .steps import Steps, step_sections

app = App(name="fit", help="Fit a model to your own data file.")
MODEL = Group("Model", sort_key=2)


@Parameter(name="*", group=Group("Number of classes", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Search:
    classes: str = "1-6"
    """The numbers of classes to compare, as 4, 1-6 or 2,3,5."""
    show: int | None = None
    """The number of classes to show in detail; by default the one that the indices suggest."""
    tests: Listed = ()
    """Any of lmr and bootstrap, against one class fewer, and for an LTA invariance."""
    draws: int = 99
    """The most data sets that a bootstrap test draws."""
    starts: int = 400
    """Random starts for each model."""
    finals: int = 100
    """How many of them run to convergence."""
    max_starts: int | None = None
    """The most starts for a model whose best fit has not recurred; by default 8 x starts."""
    seed: int = 0
    """The seed of the starts and the bootstrap."""
    threads: int | None = None
    """Cores to use; by default all."""

    def compare(self, y: Any, model: Any, **options: Any) -> Any:
        from ...models.selection.compare import compare

        classes, effort = list(counts(self.classes)), asdict(self)
        if self.show not in (None, *classes):
            raise InputError(f"--show {self.show} is not among --classes {self.classes}.")
        check_count("--seed", self.seed, low=0)
        del effort["show"], effort["classes"], effort["tests"]
        return compare(y, classes, model, split(self.tests), **effort, **options)


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Lta:
    variances: Literal["class", "equal", "wave"] = "class"
    """Free over classes, equal, or equal over classes and free over waves."""
    covariances: Switch = False
    """Let continuous indicators covary within a class."""
    transitions: Literal["free", "stationary"] = "free"
    """A matrix for each pair of waves, or one for all."""
    invariant: Annotated[bool, Parameter(negative="--no-invariant")] = True
    """Hold the classes equal over waves."""
    categorical: Listed = ()
    """The categorical indicators, or all."""

    def options(self) -> dict[str, Any]:
        names = split(self.categorical)
        return asdict(self) | {"categorical": names == ["all"] or names}


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Growth:
    degree: int = 1
    """1 for a line, 2 for a quadratic."""
    residuals: Literal["wave", "equal"] = "wave"
    """A residual variance for each wave, or one for all."""


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Gmm(Growth):
    factor_covariance: Literal["equal", "class", "none"] = "equal"
    """Equal over classes, free in each, or none (latent class growth analysis)."""
    class_residuals: Switch = False
    """Give each class its own residual variances."""


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Tree(Growth):
    ordinal_test: Literal["maxlm", "wdm", "lm"] = "maxlm"
    """The test for ordered covariates."""
    min_size: int | None = None
    """The fewest persons in a leaf; by default ten values for each parameter."""
    prune: str | None = None
    """Prune by AIC, BIC, aBIC, AIC3 or CAIC."""
    alpha: float = 0.05
    """The level of each node's test."""
    max_depth: int | None = None
    """The depth at which nodes are leaves; the root's is 1."""
    convention: Literal["default", "partykit"] = "default"
    """partykit reproduces that R package."""
    focus: Listed = ()
    """Test only these parameters, such as mean or mean(slope)."""


DATA, OUTPUT, SEARCH, STEPS = Data(), Output(), Search(), Steps()
LTA, GROWTH, GMM, TREE = Lta(), Growth(), Gmm(), Tree()


@app.command
def lta(
    file: Path,
    /,
    *,
    data: Data = DATA,
    model: Lta = LTA,
    search: Search = SEARCH,
    steps: Steps = STEPS,
    out: Output = OUTPUT,
) -> None:
    """Latent transition analysis; with one wave, latent profile or class analysis."""
    with _session(out):
        y, covariates, cluster = steps.needs(data).read(file)
        later = steps.plan(covariates, y["wave"].to_numpy().tolist(), max(counts(search.classes)))
        result = search.compare(y, "lta", cluster=cluster, **model.options())
        report = _report(file, result, y, covariates, search.show, data, model, search, steps)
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
    steps: Steps = STEPS,
    out: Output = OUTPUT,
) -> None:
    """Growth mixture: hidden classes, each with its own trajectory."""
    with _session(out):
        y, covariates, cluster = read_outcome(steps.needs(data), file)
        later = steps.plan(covariates, [], max(counts(search.classes)))
        result = search.compare(y, "gmm", cluster=cluster, **asdict(model))
        report = _report(file, result, y, covariates, search.show, data, model, search, steps)
        report.sections.extend(step_sections(later, result, search.show))
        out.deliver(report)


@app.command
def growth(
    file: Path, /, *, data: Data = DATA, model: Growth = GROWTH, out: Output = OUTPUT
) -> None:
    """Latent growth curve, with linear against quadratic and equal against free residuals."""
    with _session(out):
        from ...models.growth.fit import fit_growth

        y, covariates, cluster = read_outcome(data, file)
        result = fit_growth(y, cluster=cluster, **asdict(model))
        out.deliver(_report(file, result, y, covariates, None, data, model))


@app.command
def tree(file: Path, /, *, data: Data = DATA, model: Tree = TREE, out: Output = OUTPUT) -> None:
    """Growth-curve tree: subgroups, defined by covariates, whose trajectories differ."""
    with _session(out):
        from ...models.trees.grow import fit_tree

        y, covariates, cluster = read_outcome(data, file)
        if not covariates.shape[1]:
            raise InputError("Name what to split on, with --covariates, --ordered or --unordered.")
        options: Any = asdict(model) | {"focus": split(model.focus) or None}
        result = fit_tree(y, covariates, cluster=cluster, **options)
        out.deliver(_report(file, result, y, covariates, None, data, model))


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
    with _session(out):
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
def _session(out: Output) -> Iterator[None]:
    """Start quickly, check the output first, show progress on a terminal, and speak in flags."""
    if sys.stderr.isatty():
        logging.basicConfig(format="%(message)s")
        logging.getLogger("latentcube.models").setLevel(logging.INFO)
    if sys.argv[1:2] == ["fit"]:  # The process is ours, and will not need Dask.
        # xarray would import it only to check a type, in a fifth of a quick fit's time.
        sys.modules.setdefault("dask", None)  # type: ignore[arg-type]
    # The imports make many lasting objects, which the collector would walk again and again.
    gc.disable()
    try:
        out.check()
        yield
    finally:
        gc.freeze()
        gc.enable()


def read_outcome(data: Data, file: Path) -> tuple[Any, Any, Any]:
    y, covariates, cluster = data.read(file)
    if y.sizes["indicator"] > 1:
        raise InputError(
            f"A growth model has one outcome, but {y.sizes['indicator']} are named. Wide data: "
            "--waves y1,y2,y3. Long data: --id id --wave wave --outcome y."
        )
    return y, covariates, cluster


def _report(
    file: Path, result: Any, y: Any, covariates: Any, show: int | None, *options: Any
) -> Any:
    """Record the file's name and the options, so that the results can be made again."""
    from ...report.fits.results import results

    report = results(result, y, covariates=covariates, classes=show)
    report.about["file"] = file.name
    for name, value in (item for each in options for item in asdict(each).items()):
        if value not in (None, ()):
            report.about[name] = "; ".join(value) if isinstance(value, tuple) else value
    return report
