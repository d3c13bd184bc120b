"""`latentcube plan`: which index to trust, and how many persons it takes."""

from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Group, Parameter

from ..cautions import quietly
from ..errors import InputError
from .fit.commands import DATA, GMM, LTA, Gmm, Lta
from .fit.data import Data
from .fit.flags import columns_of, keywords
from .options import Listed, counts, numbers, parse_where, split
from .run import RUN, Run

app = App(name="plan", help="Find the N for a power, or which index to trust for data like yours.")


@Parameter(name="*", group=Group("Plan", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Question:
    accuracy: float = 0.8
    """The share of right choices that you want."""
    effect: str | None = None
    """Search for the N that gives this parameter its power, as in "initial(2) on treated"."""
    power: float = 0.8
    """The power that you want for the effect."""
    n: Listed = ()
    """The sizes to try, or to search from, as 200,400,800. By default some around yours."""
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
        from ..pipeline.planning.result import check_targets

        check_targets(self.accuracy, self.power)
        options = asdict(self) | {
            "accuracy": None,
            "power": None,
            "n": numbers("n", self.n),
            "classes": self.classes and list(counts(self.classes)),
            "tests": split(self.tests),
        }
        return {name: value for name, value in options.items() if value not in (None, [])}


Assume = Annotated[
    str | None,
    Parameter(
        group="Plan",
        help="The numbers of classes to take as the truth, each in turn, as 3 or 3,4. "
        "By default the one that is suggested among 1 to 6.",
    ),
]
QUESTION = Question()
CUBE = Path("plan.zarr")


@app.default
def from_study(study: str, /, *, question: Question = QUESTION, where_to: Run = RUN) -> None:
    """Plan from a population or study file, or read the plan that a cube holds.

    Args:
        study: A population or study file, or a cube to read. For a data file, use a command.
    """
    from ..pipeline.cube.reader import is_cube
    from ..pipeline.planning.plan import plan

    options = question.options()
    if Path(study).is_file() and Path(study).suffix.lower() != ".toml":
        raise InputError(f"{study} is no .toml file. For data, use plan lta FILE or plan gmm FILE.")
    if not is_cube(study):
        _answer(study, question, where_to, where_to.pool())
    elif options.keys() - {"effect"} or where_to != RUN:
        raise InputError(
            "A cube takes only --accuracy, --effect and --power.",
            "To extend it, repeat the first command.",
        )
    else:
        print(plan(study, accuracy=question.accuracy, effect=question.effect, power=question.power))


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
    pool = where_to.pool()  # A fault here should not wait for the fits.
    fits = _fitted("lta", file, data, model, assume, question)
    _answer(fits, question, where_to, pool)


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
    pool = where_to.pool()  # A fault here should not wait for the fits.
    fits = _fitted("gmm", file, data, model, assume, question)
    _answer(fits, question, where_to, pool)


@quietly()
def _fitted(
    kind: Any, file: Path, data: Data, flags: Any, assume: str | None, question: Question
) -> Any:
    from ..models.selection.compare import compare
    from ..pipeline.planning.plan import assumed

    y, covariates, survey = (data.read if kind == "lta" else data.read_outcome)(file, flags)
    data.refuse_idle(covariates, chain(*columns_of(flags), survey.values()), "Leave it out.")
    model, options = keywords(flags), question.options()
    effort = {name: options[name] for name in ("starts", "finals") if name in options}
    if assume is None:
        result = compare(y, model=kind, **survey, **effort, **model)
        rivals = [assumed(result)]
    else:
        rivals = list(dict.fromkeys(counts(assume, "assume")))
    # Each alone, so that a population does not depend on which rivals are named with it.
    fits = [compare(y, k, kind, **survey, **effort, **model).fits[k] for k in rivals]
    for fit in fits:
        print(
            f"{fit.n_classes} classes, fitted to {fit.n} persons: log-likelihood {fit.loglik:.3f}"
        )
        print(*(f"Caution: {flag}\n" for flag in fit.flags), sep="", flush=True)
    return fits


def _answer(source: Any, question: Question, where_to: Run, pool: Any) -> None:
    from ..pipeline.planning.plan import plan_study
    from ..pipeline.planning.power import search
    from ..pipeline.planning.result import Plan

    output = where_to.output or CUBE
    study = plan_study(source, output, **question.options())
    if question.effect and where_to.mcse:
        raise InputError("--mcse concerns accuracy. For a more precise N, raise --replications.")
    if question.effect and not where_to.dry_run:
        run = partial(where_to.fill, output, pool)
        print(search(study, question.effect, question.power, parse_where(where_to.where), run))
        return
    where_to.start(study, output, pool)
    if not where_to.dry_run:
        print(f"\n{Plan.of(output, question.accuracy)}")
