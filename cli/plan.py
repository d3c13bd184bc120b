"""`latentcube plan`: which index to trust, and how many persons it takes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Group, Parameter

from .fit import DATA, GMM, LTA, Gmm, Lta, Switch, read_outcome
from .fit_options import Data, Listed, counts, in_flags, numbers, split
from .options import Where
from .run import run

app = App(name="plan", help="Find which index to trust for data like yours, and at what N.")
TESTS = {"lmr": "LMR", "vlmr": "VLMR", "bootstrap": "BLRT", "blrt": "BLRT", "bic+lmr": "BIC+LMR"}


@Parameter(name="*", group=Group("Plan", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Question:
    accuracy: float = 0.8
    """The share of right choices that you want."""
    n: Listed = ()
    """The sizes to try, as 200,400,800. By default a quarter to four times yours."""
    classes: str | None = None
    """The candidates, as 2-5. By default from 1 to one more than the truth."""
    tests: Listed = ()
    """Tests that choose beside the indices: LMR, VLMR, BLRT or BIC+LMR."""
    draws: int | None = None
    """The most data sets that a bootstrap test draws; by default 99."""
    starts: int | None = None
    """Random starts for each model; by default 400."""
    finals: int | None = None
    """How many of them run to convergence; by default 100."""
    seed: int | None = None
    """The seed of the simulated data."""

    def options(self) -> dict[str, Any]:
        """Return the arguments of `plan_study` that were given."""
        from ..pipeline.plan import check_target

        check_target(self.accuracy)
        options = asdict(self) | {
            "accuracy": None,
            "n": numbers("n", self.n),
            "classes": self.classes and list(counts(self.classes)),
            "tests": [TESTS.get(name.lower(), name) for name in split(self.tests)],
        }
        return {name: value for name, value in options.items() if value not in (None, [])}


@Parameter(name="*", group=Group("Run", sort_key=4))
@dataclass(frozen=True, kw_only=True)
class Run:
    output: Annotated[Path, Parameter(alias="-o")] = Path("plan.zarr")
    """The cube to fill or resume."""
    replications: int | None = None
    """Data sets for each size; by default 200, or as a study file says."""
    where: Where = None
    workers: int | None = None
    """Local processes. By default, one for each core."""
    slurm: Path | None = None
    """Submit worker jobs to SLURM. This and the next four are as for `latentcube run`."""
    jobs: int | None = None
    """How many worker jobs to keep going."""
    adapt: Switch = False
    """Submit only as many as the work left can use."""
    allocation: Switch = False
    """Start workers in the current SLURM allocation."""
    interface: str | None = None
    """The network interface between its nodes."""
    dry_run: Switch = False
    """Show the conditions and the estimated cost."""

    def answer(self, study: Any, accuracy: float) -> None:
        from ..pipeline.plan import Plan

        run(study, **asdict(self))
        if not self.dry_run:
            print(f"\n{Plan.of(self.output, accuracy)}")


Assume = Annotated[
    str | None,
    Parameter(
        group="Plan",
        help="The numbers of classes to take as the truth, each in turn, as 3 or 3,4. "
        "By default the one that the indices suggest among 1 to 6.",
    ),
]
QUESTION, RUN = Question(), Run()


@app.default
def from_study(study: str, /, *, question: Question = QUESTION, where_to: Run = RUN) -> None:
    """Plan from a population or study file, or read the plan that a cube holds.

    Args:
        study: A population or study file, or a cube to read. For a data file, use a command.
    """
    from ..pipeline.plan import Plan, is_cube, plan_study

    options = question.options()
    if Path(study).is_file() and Path(study).suffix.lower() != ".toml":
        raise ValueError(f"{study} is no .toml file. For data, use plan lta FILE or plan gmm FILE.")
    if not is_cube(study):
        where_to.answer(plan_study(study, **options), question.accuracy)
    elif options or where_to != RUN:
        raise ValueError("A cube takes only --accuracy. To extend it, repeat the first command.")
    else:
        print(Plan.of(study, question.accuracy))


@app.command
def lta(
    file: Path,
    /,
    *,
    assume: Assume = None,
    data: Data = DATA,
    model: Lta = LTA,
    question: Question = QUESTION,
    where_to: Run = RUN,
) -> None:
    """Fit a latent transition model to your data file, and plan from that."""
    with in_flags():
        study = _fitted(data.read(file), "lta", model.options(), assume, question)
    where_to.answer(study, question.accuracy)


@app.command
def gmm(
    file: Path,
    /,
    *,
    assume: Assume = None,
    data: Data = DATA,
    model: Gmm = GMM,
    question: Question = QUESTION,
    where_to: Run = RUN,
) -> None:
    """Fit a growth mixture to your data file, and plan from that."""
    with in_flags():
        study = _fitted(read_outcome(data, file), "gmm", asdict(model), assume, question)
    where_to.answer(study, question.accuracy)


def _fitted(read: Any, kind: Any, model: Any, assume: str | None, question: Question) -> Any:
    from ..models.compare import compare
    from ..pipeline.plan import plan_study

    (y, _, cluster), options = read, question.options()
    effort = {name: options[name] for name in ("starts", "finals") if name in options}
    if assume is None:
        result = compare(y, model=kind, cluster=cluster, **effort, **model)
        rivals = [result.suggested]
    else:
        try:
            rivals = list(dict.fromkeys(counts(assume)))
        except ValueError as error:
            raise ValueError(str(error).replace("--classes", "--assume")) from None
    # Each alone, so that a population does not depend on which rivals are named with it.
    fits = [compare(y, k, kind, cluster=cluster, **effort, **model).fits[k] for k in rivals]
    for fit in fits:
        print(
            f"{fit.n_classes} classes, fitted to {fit.n} persons: log-likelihood {fit.loglik:.3f}"
        )
        print(*(f"Caution: {flag}\n" for flag in fit.flags), sep="", flush=True)
    return plan_study(fits, **options)
