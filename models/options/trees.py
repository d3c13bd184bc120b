"""The options of growth-curve trees and forests."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal

from ...errors import InputError, check_count
from .base import Names, Options
from .growth import GrowthOptions

SUBSAMPLE = 0.632  # as many distinct persons as a bootstrap sample has
MAX_TREES = 100_000


@dataclass(frozen=True, kw_only=True)
class NodeOptions(GrowthOptions):
    """How nodes are tested, in a tree or a forest.

    Args:
        ordinal_test: The test for ordered covariates.
        min_size: The fewest persons in a leaf; by default ten values for each parameter, and in a
            forest at least 30 persons.
        max_depth: The depth at which nodes are leaves; the root's is 1.
        focus: Test only these parameters, such as mean(slope). The words mean, var, cov, effect,
            loading and residual stand for all of their kind.
    """

    ordinal_test: Literal["maxlm", "wdm", "lm"] = "maxlm"
    min_size: int | None = None
    max_depth: int | None = None
    focus: Names = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_counts(min_size=self.min_size, max_depth=self.max_depth)


@dataclass(frozen=True, kw_only=True)
class TreeOptions(NodeOptions):
    """How a tree is grown.

    Args:
        prune: Prune the grown tree by AIC, BIC, aBIC, AIC3 or CAIC.
        alpha: The level of each node's test, over all covariates together.
        look_ahead: Also test for pairs of covariates that matter only together. Single covariates
            and pairs then get half of alpha each.
        convention: partykit reproduces that R package, faults included.
    """

    prune: str | None = None
    alpha: float = 0.05
    look_ahead: bool = False
    convention: Literal["default", "partykit"] = "default"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.alpha, Real) and 0 < float(self.alpha) <= 1):
            remedy = "It must be above 0 and at most 1."
            raise InputError(f"$alpha is {self.alpha!r}.", remedy, alpha=...)
        if self.look_ahead and self.convention == "partykit":
            raise InputError("partykit has no $look_ahead.", "Leave out one.", look_ahead=...)


@dataclass(frozen=True, kw_only=True)
class Draws(Options):
    """How subsamples are drawn.

    Args:
        seed: The seed of the subsamples.
        threads: Cores to use; by default all. The result is the same on any number.
    """

    seed: int = 0
    threads: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("seed", self.seed, low=0)
        _check_counts(threads=self.threads)


@dataclass(frozen=True, kw_only=True)
class Resampling(Draws):
    """How a tree's stability is judged.

    Args:
        resamples: Grow so many more trees on subsamples, to see how often the splits recur.
    """

    resamples: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("resamples", self.resamples, 0, MAX_TREES // 10)


@dataclass(frozen=True, kw_only=True)
class ForestOptions(NodeOptions, Draws):
    """How a forest is grown.

    Args:
        n_trees: The number of trees.
        candidates: The covariates that are drawn in each node; by default the square root of
            their number, rounded up.
        subsample: The share of the persons, or of the clusters, that each tree is grown on.
    """

    n_trees: int = 500
    candidates: int | None = None
    subsample: float = SUBSAMPLE

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n_trees", self.n_trees, high=MAX_TREES)
        _check_counts(candidates=self.candidates)
        if not (isinstance(self.subsample, Real) and 0 < float(self.subsample) < 1):
            remedy = "It must lie between 0 and 1: importance is judged on those who are left out."
            raise InputError(f"$subsample is {self.subsample!r}.", remedy, subsample=...)


def _check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None:
            check_count(name, count)
