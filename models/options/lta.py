"""The options of a latent transition model."""

from dataclasses import dataclass
from typing import Literal

from ...errors import check_choice, check_count
from .base import Column, Columns, Matrix, Names, Options, Sets, Values

MAX_CHAINS = 10


@dataclass(frozen=True, kw_only=True)
class ChainOptions(Options):
    """How persons come into classes, and move between them.

    Args:
        transitions: A matrix for each pair of waves, or one for all.
        allowed: A row for each class that is left, with 0 for each transition that is impossible.
        order: With 2, the class depends on the two waves before.
        chains: The number of latent types of persons, each with its own probabilities.
        stayers: Add a latent type that never moves. With shared, it starts as the movers do.
        groups: A column of known groups, each with its own initial and transition probabilities.
        initial_on: Covariates of the class at the first wave.
        transitions_on: Covariates of the transitions. One that varies counts at the wave entered.
        by_origin: Give each class that is left its own slopes.
    """

    transitions: Literal["free", "stationary"] = "free"
    allowed: Matrix = None
    order: int = 1
    chains: int = 1
    stayers: Literal[False, True, "shared"] = False
    groups: Column = None
    initial_on: Columns = None
    transitions_on: Columns = None
    by_origin: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("order", self.order, (1, 2))
        check_count("chains", self.chains, high=MAX_CHAINS)


@dataclass(frozen=True, kw_only=True)
class LtaOptions(ChainOptions):
    """The structure of a latent transition model.

    Args:
        variances: Free over classes, equal, or equal over classes and free over waves.
        covariances: Let continuous indicators covary within a class, shared as the variances are.
        invariant: The indicators that measure the classes alike at every wave; by default all.
        group_invariant: Those that measure them alike in every group; by default all.
        categorical: The categorical indicators, or all.
        counts: The indicators that are Poisson counts, or all.
        rounded: The indicators whose scores stand for intervals, or all. By default, those with
            ties that matter, such as Likert items. Turn it off for the likelihood of Mplus.
        random_intercept: Give each person a stable trait, on which every indicator loads.
        fixed: Values for parameters, which are named as in the table of estimates.
        equal: Sets of parameters that are held equal.
        keep_order: Let constraints name the classes as the unconstrained model numbers them. By
            default every assignment of the numbers is tried, and the best fit is kept.
    """

    variances: Literal["class", "equal", "wave"] = "class"
    covariances: bool = False
    invariant: Names = True
    group_invariant: Names = True
    categorical: Names = ()
    counts: Names = ()
    rounded: Names = None
    random_intercept: bool = False
    fixed: Values = None
    equal: Sets = None
    keep_order: bool = False
