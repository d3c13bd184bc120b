"""Latent transition analysis: the public function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...cautions import warn
from ...panels.panel import as_panel
from ..mixture.likelihood import Likelihood
from ..options import Effort, LtaOptions, Sampling, takes
from .fit import LtaFit
from .measurement import Measurement
from .model import LtaModel


@takes(LtaOptions, Sampling)
def fit_lta(
    y: Any,
    n_classes: int | Sequence[int],
    *,
    starts: int = Effort.starts,
    finals: int = Effort.finals,
    seed: Any = 0,
    threads: int | None = None,
    **options: Any,
) -> LtaFit:
    """Fit a latent transition model by full-information maximum likelihood.

    Indicators are given by name, or for an array by position; True is all and False is none.

    Args:
        y: (person, wave, indicator), with NaN for missing. A table is one wave of indicators,
            which makes this a latent profile or latent class analysis.
        n_classes: One number, or one for each wave, which then has its own measurement.
        starts: Random starts, each run for up to 10 EM iterations.
        finals: How many of the best of those run to convergence.
        threads: All cores by default. The result is the same with any number.

    Raises:
        FitError: if no start reaches an admissible solution.
    """
    fit = LtaFit.of(y, n_classes, options, starts, finals, seed, threads)
    warn(fit.quick_flags)
    return fit


def entropy_at(
    y: ArrayLike, means: ArrayLike, variances: ArrayLike, initial: ArrayLike, transitions: ArrayLike
) -> float:
    """Return the path entropy of data at given parameters, shaped as a fit reports them."""
    options = LtaOptions(rounded=False)
    model = LtaModel(Measurement.of(as_panel(y, "indicator"), options), np.size(initial), options)
    theta, scores = np.empty(model.size), model.scores
    theta[: model.prior.n_roots] = np.sqrt(np.r_[initial, np.ravel(transitions)])
    centres, spreads, _ = model.tables(theta, scores)
    centres[:], spreads[:] = (means - scores.centre) / scores.scale, variances / scores.scale**2
    return Likelihood(model).casewise(theta).entropy(model.prior.sizes, model.panel.survey)
