"""The options of a latent transition model."""

from dataclasses import dataclass
from typing import Literal

from .base import Names, Options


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
