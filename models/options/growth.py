"""The options of growth curves and their mixtures."""

from dataclasses import dataclass
from typing import Literal

from ...errors import check_count
from .base import Columns, Names, Numbers, Options, Sets, Values

MAX_DEGREE = 5


@dataclass(frozen=True, kw_only=True)
class GrowthOptions(Options):
    """The shape of a growth curve, and its structure.

    Args:
        degree: 1 for a line, 2 for a quadratic.
        residuals: A residual variance for each wave, or one for all.
        basis: With latent, the data decide the shape: the slope's loadings are 0 at the first
            wave, 1 at the last, and free between.
        knots: The times at which straight pieces join.
        random: The growth factors that vary between persons; by default all.
        factors_on: Covariates of the growth factors.
        outcome_on: Covariates that vary over waves, each with an effect on its own wave's score.
        fixed: Values for parameters, which are named as in the table of estimates.
        equal: Sets of parameters that are held equal.
    """

    degree: int = 1
    residuals: Literal["wave", "equal"] = "wave"
    basis: Literal["polynomial", "latent"] = "polynomial"
    knots: Numbers = None
    random: Names = True
    factors_on: Columns = None
    outcome_on: Columns = None
    fixed: Values = None
    equal: Sets = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("degree", self.degree, 0, MAX_DEGREE)


@dataclass(frozen=True, kw_only=True)
class GmmOptions(GrowthOptions):
    """What the classes of a growth mixture share.

    Args:
        factor_covariance: Equal over classes, free in each, or none (latent class growth analysis).
        class_residuals: Give each class its own residual variances.
        by_class: Single parameters that differ between classes, such as var(intercept). The words
            var, cov, effect, loading and residual stand for all of their kind.
        classes_on: Covariates of the class.
        keep_order: Let constraints name the classes as the unconstrained model numbers them. By
            default every assignment of the numbers is tried, and the best fit is kept.
        solution: The best one, or the best without negative variances or correlations past 1.
        rounded: Whether the scores stand for intervals. By default they do if their ties matter,
            as on a Likert scale. If not, the likelihood is that of Mplus.
    """

    factor_covariance: Literal["equal", "class", "none"] = "equal"
    class_residuals: bool = False
    by_class: Names = ()
    classes_on: Columns = None
    keep_order: bool = False
    solution: Literal["best", "proper"] = "best"
    rounded: Names = None
