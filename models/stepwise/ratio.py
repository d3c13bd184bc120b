"""Penalised likelihood-ratio tests of predictors, which hold for rare and for separated moves.

A Wald test loses its power as an effect nears separation. The plain likelihood ratio keeps it, but
is no chi-square when moves are rare or empty. With a prior on the slopes it is a weighted sum of
chi-squares, whose weights are the shares of the information that come from the data.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth
from scipy.optimize import minimize

from ...kernels.arrays import Floats
from ...panels.survey import Survey
from .regression import Regression
from .steps import chi_square, deviations

EMPTY = 0.01  # a weight under which the data say nothing
LEAST = 0.02  # of a weight. At a probability of zero the curvature understates what a slope gains.


@dataclass(frozen=True, eq=False)
class RatioTests:
    full: Regression  # at its maximum, with a prior on every slope
    carried: Floats  # (person, free): the scores that come through the earlier steps
    survey: Survey
    freedom: float  # clusters less strata, among the persons who are used

    def test(self, contrasts: Floats) -> dict[str, float]:
        """Test that `contrasts` (any, free) of the slopes are all zero."""
        full, root = self.full, self.full.root
        tested = orth(root.T @ orth(contrasts.T, 1e-9))
        null, directions = self._without(tested), root @ tested
        ratio = max(2 * (full.objective - null.objective), 0)

        weights, axes = np.linalg.eigh(
            np.eye(tested.shape[1]) - directions.T * full.precision @ directions
        )
        df, directions = int(np.sum(weights > EMPTY)), directions @ axes
        scores = null.scores(directions)
        scores *= np.sqrt(LEAST + (1 - LEAST) * weights.clip(0))
        scores += self.carried @ directions
        # The scores' total is zero on average if there is no effect, so it counts as spread too.
        spread, total = deviations(self.survey, scores), scores.sum(axis=0)
        variance = spread.T @ spread + np.outer(total, total) / self.freedom
        # Rao and Scott's correction: the chi-square with the same mean and variance.
        mean = np.trace(variance)
        freedom = mean**2 / np.sum(variance**2)
        statistic = _on_df(ratio / mean, freedom, df) if df else np.nan
        return chi_square(statistic, df) | {"omitted": len(weights) - df}

    def _without(self, tested: Floats) -> Regression:
        """Climb with some columns of `full.root` held at zero; its curvature spares new ones."""
        root = self.full.root
        held = root @ tested @ tested.T
        start, others = self.full.moved(-held @ self.full.whitened), root - held

        def loss(position: Floats) -> tuple[float, Floats]:
            here = start.moved(others @ position)
            return -here.objective, -here.gradient @ others

        options = {"ftol": 0, "gtol": 1e-4}
        best = minimize(loss, np.zeros(len(root)), jac=True, method="L-BFGS-B", options=options)
        return start.moved(others @ best.x)


def _on_df(relative: float, freedom: float, df: int) -> float:
    """Turn a chi-square over its `freedom` into the one on `df` with the same p.

    Their cube roots are close to normal (Wilson and Hilferty), and no p underflows on the way.
    """
    old, new = 2 / (9 * freedom), 2 / (9 * df)
    z = (np.cbrt(relative) - 1 + old) / np.sqrt(old)
    return float(df * max(1 - new + z * np.sqrt(new), 0) ** 3)
