"""Each model's options, declared once for Python, the command line and study files.

A class's docstring is the help of all three. Nothing heavy is imported, so `--help` is quick.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Real
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from ..errors import InputError, check_choice, check_count

Function = TypeVar("Function", bound=Callable[..., Any])
# Some of the indicators or parameters: their names, True for all or False for none.
Names = Annotated[Any, "names"]
MAX_DEGREE = 5
MAX_CLASSES = 20
MAX_STARTS = 100_000
MAX_DRAWS = 100_000
ESCALATION = 8  # by default, the starts of a comparison may grow to this many times the first


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for field in fields(self):
            if get_origin(field.type) is Literal:
                check_choice(field.name, getattr(self, field.name), get_args(field.type))
            elif field.type is bool:
                check_choice(field.name, getattr(self, field.name), (False, True))


@dataclass(frozen=True, kw_only=True)
class LtaOptions(Options):
    """The structure of a latent transition model.

    Args:
        variances: Free over classes, equal, or equal over classes and free over waves.
        covariances: Let continuous indicators covary within a class, shared as the variances are.
        transitions: A matrix for each pair of waves, or one for all.
        invariant: Hold the classes equal over waves.
        categorical: The categorical indicators, or all.
        rounded: The indicators whose scores stand for intervals, or all. By default, those with
            ties that matter, such as Likert items. Turn it off for the likelihood of Mplus.
    """

    variances: Literal["class", "equal", "wave"] = "class"
    covariances: bool = False
    transitions: Literal["free", "stationary"] = "free"
    invariant: bool = True
    categorical: Names = ()
    rounded: Names = None


@dataclass(frozen=True, kw_only=True)
class GrowthOptions(Options):
    """The shape of a growth curve.

    Args:
        degree: 1 for a line, 2 for a quadratic.
        residuals: A residual variance for each wave, or one for all.
    """

    degree: int = 1
    residuals: Literal["wave", "equal"] = "wave"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("degree", self.degree, 0, MAX_DEGREE)


@dataclass(frozen=True, kw_only=True)
class GmmOptions(GrowthOptions):
    """What the classes of a growth mixture share.

    Args:
        factor_covariance: Equal over classes, free in each, or none (latent class growth analysis).
        class_residuals: Give each class its own residual variances.
        rounded: Whether the scores stand for intervals. By default they do if their ties matter,
            as on a Likert scale. If not, the likelihood is that of Mplus.
    """

    factor_covariance: Literal["equal", "class", "none"] = "equal"
    class_residuals: bool = False
    rounded: Names = None


@dataclass(frozen=True, kw_only=True)
class TreeOptions(GrowthOptions):
    """How a tree is grown.

    Args:
        ordinal_test: The test for ordered covariates.
        min_size: The fewest persons in a leaf; by default ten values for each parameter.
        prune: Prune the grown tree by AIC, BIC, aBIC, AIC3 or CAIC.
        alpha: The level of each node's test, over all covariates together.
        max_depth: The depth at which nodes are leaves; the root's is 1.
        convention: partykit reproduces that R package, faults included.
        focus: Test only these parameters, such as mean(slope). The words mean, var, cov and
            residual stand for all of their kind.
    """

    ordinal_test: Literal["maxlm", "wdm", "lm"] = "maxlm"
    min_size: int | None = None
    prune: str | None = None
    alpha: float = 0.05
    max_depth: int | None = None
    convention: Literal["default", "partykit"] = "default"
    focus: Names = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, count in (("min_size", self.min_size), ("max_depth", self.max_depth)):
            if count is not None:
                check_count(name, count)
        if not (isinstance(self.alpha, Real) and 0 < float(self.alpha) <= 1):
            remedy = "It must be above 0 and at most 1."
            raise InputError(f"$alpha is {self.alpha!r}.", remedy, alpha=...)


@dataclass(frozen=True, kw_only=True)
class Effort(Options):
    """How hard to search for each number of classes.

    Args:
        starts: Random starts, each run for 10 EM iterations.
        finals: How many of the best of those run to convergence.
        max_starts: While only one start has reached a model's best fit, the starts are doubled,
            up to this many in all; by default eight times the first.
        draws: The most data sets that a bootstrap test draws.
    """

    starts: int = 400
    finals: int = 100
    max_starts: int | None = None
    draws: int = 99

    def __post_init__(self) -> None:
        check_count("starts", self.starts, high=MAX_STARTS)
        check_count("finals", self.finals)
        check_count("max_starts", self.most_starts, self.starts, MAX_STARTS)
        check_count("draws", self.draws, high=MAX_DRAWS)

    @property
    def most_starts(self) -> int:
        usual = min(ESCALATION * self.starts, MAX_STARTS)
        return usual if self.max_starts is None else self.max_starts

    def finals_for(self, starts: int) -> int:
        return -(-starts * self.finals // self.starts)


def described(options: type[Options]) -> str:
    """Return the help on every option, inherited ones too, as a docstring's `Args` section."""
    texts = (inspect.cleandoc(each.__doc__ or "") for each in reversed(options.__mro__))
    return "Args:" + "".join(text.partition("Args:")[2] for text in texts)


def takes(options: type[Options]) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature and its help."""

    def spell_out(function: Any) -> Any:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        declared = inspect.signature(options).parameters
        more = [each for name, each in declared.items() if name not in signature.parameters]
        function.__signature__ = signature.replace(parameters=[*own, *more])
        function.__doc__ = inspect.cleandoc(function.__doc__).replace("Args:", described(options))
        return function

    return spell_out
