"""Growth mixtures: classes of persons, each with its own polynomial trajectory."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...cautions import Caution, warn
from ...errors import InputError
from ...kernels.arrays import Floats
from ...panels.panel import as_panel
from ...panels.sampling import sampled
from ..growth.basis import FACTORS
from ..growth.fit import improper_cautions
from ..mixture.fit import MixtureFit
from ..mixture.residuals import bivariate_residuals
from ..options import Effort, GmmOptions, Sampling, takes
from .model import GmmModel
from .outcome import Outcome


class GmmFit(MixtureFit[GmmModel]):
    """Classes are numbered from 1, by their mean intercept, lowest first."""

    @classmethod
    def specify(cls, y: Any, times: ArrayLike | None = None, **options: Any) -> GmmModel:
        panel = sampled(as_panel(y, "wave"), **Sampling.take(options))
        how = GmmOptions(**options)
        outcome = Outcome.of(panel, times, how)
        curve = outcome.sample.curve
        if curve.inputs.any or curve.basis.latent or curve.ties or how.knots is not None:
            raise InputError("A growth mixture takes only polynomials at common times.")
        return GmmModel(outcome, 1, how)

    def _by_class(self, values: Any, *dims: str) -> xr.DataArray:
        factors = list(FACTORS[: self.model.n_factors])
        return self._labelled(
            np.array(values), "class", *dims, factor=factors, other_factor=factors
        )

    @cached_property
    def curves(self) -> Floats:
        """(class, parameter): each class's estimates, in the order of a growth curve's."""
        return self.model.curve.reported(self.model.recorded(self.theta))

    @property
    def times(self) -> Floats:
        return self.model.curve.times

    @property
    def proportions(self) -> xr.DataArray:
        """(class,)."""
        return self._by_class(self.model.chain(self.theta)[0])

    @property
    def means(self) -> xr.DataArray:
        """(class, factor): the mean intercept, slope and so on."""
        return self._by_class(self.curves[:, : self.model.n_factors], "factor")

    @property
    def factor_covariance(self) -> xr.DataArray:
        """(class, factor, other_factor)."""
        matrices = [self.model.curve.factor_covariance(each) for each in self.curves]
        return self._by_class(matrices, "factor", "other_factor")

    @property
    def residual_variances(self) -> xr.DataArray:
        """(class, wave)."""
        slots = self.model.curve.model.slots[0, -len(self.times) :]
        return self._by_class(self.curves[:, slots], "wave")

    @property
    def posterior(self) -> xr.DataArray:
        """(person, class)."""
        return self._labelled(self.casewise.posterior[:, 0], "person", "class")

    @property
    def classes(self) -> xr.DataArray:
        """(person,): each person's most likely class."""
        modal = self.casewise.posterior[:, 0].argmax(axis=1)
        return self._labelled(np.array(self.class_labels)[modal], "person")

    @property
    def improper(self) -> list[str]:
        """Negative variances and the like, in words; empty for a proper solution."""
        faults = [self.model.curve.improper(each) for each in self.model.recorded(self.theta)]
        common = [fault for fault in faults[0] if all(fault in each for each in faults)]
        return common + [
            f"in class {k}, {fault}"
            for k, each in zip(self.class_labels, faults, strict=True)
            for fault in each
            if fault not in common
        ]

    @cached_property
    def bivariate_residuals(self) -> pd.DataFrame:
        model, posterior = self.model, self.casewise.posterior
        implied = model.normals(self.theta).covariances
        return bivariate_residuals(model.standardised(), model.panel.waves, posterior, implied)

    @property
    def quick_flags(self) -> list[Caution]:
        return super().quick_flags + improper_cautions(self.improper)

    def trajectories(self, times: ArrayLike | None = None) -> Floats:
        """Return (class, time): the mean curves at the waves, or at other time scores."""
        curves = self.model.curves(self.theta)
        return np.array([self.model.curve.trajectory(each, times) for each in curves])

    @property
    def analysis(self) -> str:
        return "Growth mixture"

    @property
    def title(self) -> str:
        times = self.model.curve.when
        curve = f"degree {self.model.options.degree} at times {times}"
        return f"{self.analysis}: {self.n_classes} classes, {curve}"

    def _tables(self) -> dict[str, xr.DataArray]:
        options = self.model.options
        tables = {"Proportions": self.proportions, "Means": self.means}
        if options.factor_covariance == "class":
            tables["Factor covariances"] = self.factor_covariance
        elif options.factor_covariance == "equal":
            tables["Factor covariance"] = self.factor_covariance[0]
        residuals = self.residual_variances
        tables["Residual variances"] = residuals if options.class_residuals else residuals[0]
        return tables


@takes(GmmOptions, Sampling)
def fit_gmm(
    y: Any,
    n_classes: int,
    times: ArrayLike | None = None,
    degree: int = GmmOptions.degree,
    residuals: Any = GmmOptions.residuals,
    *,
    starts: int = Effort.starts,
    finals: int = Effort.finals,
    seed: Any = 0,
    threads: int | None = None,
    **options: Any,
) -> GmmFit:
    """Fit a growth mixture by full-information maximum likelihood.

    Args:
        y, times: As in `fit_growth`.
        starts, finals, seed, threads: As in `fit_lta`.

    Raises:
        FitError: if no start reaches an admissible solution.
    """
    options |= {"times": times, "degree": degree, "residuals": residuals}
    fit = GmmFit.of(y, n_classes, options, starts, finals, seed, threads)
    warn(fit.quick_flags)
    return fit
