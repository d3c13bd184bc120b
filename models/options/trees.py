"""The options of growth-curve trees."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal

from ...errors import InputError, check_count
from .base import Names
from .growth import GrowthOptions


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
