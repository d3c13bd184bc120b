"""Growth mixtures: classes of persons, each with its own polynomial trajectory."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ...errors import FitError, check_choice, check_count
from ...kernels.arrays import Floats
from ...panels.panel import as_panel
from ...panels.persons import cluster_codes
from ..growth.curve import FACTORS
from ..mixture.fit import MixtureFit
from ..mixture.search import MAX_CLASSES, check_search
from .model import GmmModel, GmmOptions


class GmmFit(MixtureFit):
    """Classes are numbered from 1, by their mean intercept, lowest first."""

    model: GmmModel

    def _by_class(self, values: Any, *dims: str) -> xr.DataArray:
        factors = list(FACTORS[: self.model.n_factors])
        return self._labelled(
            np.array(values), "class", *dims, factor=factors, other_factor=factors
        )

    @cached_property
    def curves(self) -> Floats:
        """(class, parameter): each class's estimates, in the order of a growth curve's."""
        return self.model.curve.reported(self.model.curves(self.theta))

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
        return self._labelled(self.casewise[0][:, 0], "person", "class")

    @property
    def classes(self) -> xr.DataArray:
        """(person,): each person's most likely class."""
        return self._labelled(self.casewise[0][:, 0].argmax(axis=1) + 1, "person")

    @property
    def improper(self) -> list[str]:
        """Negative variances and the like, in words; empty for a proper solution."""
        faults = [self.model.curve.improper(each) for each in self.model.curves(self.theta)]
        common = [fault for fault in faults[0] if all(fault in each for each in faults)]
        return common + [
            f"in class {k}, {fault}"
            for k, each in enumerate(faults, 1)
            for fault in each
            if fault not in common
        ]

    @property
    def flags(self) -> list[str]:
        return super().flags + [f"Improper solution: {fault}." for fault in self.improper]

    def trajectories(self, times: ArrayLike | None = None) -> Floats:
        """Return (class, time): the mean curves at the waves, or at other time scores."""
        curves = self.model.curves(self.theta)
        return np.array([self.model.curve.trajectory(each, times) for each in curves])

    def __repr__(self) -> str:
        options = self.model.options
        tables = {"Proportions": self.proportions, "Means": self.means}
        if options.factor_covariance == "class":
            tables["Factor covariances"] = self.factor_covariance
        elif options.factor_covariance == "equal":
            tables["Factor covariance"] = self.factor_covariance[0]
        residuals = self.residual_variances
        tables["Residual variances"] = residuals if options.class_residuals else residuals[0]
        times = ", ".join(f"{time:.10g}" for time in self.times)
        title = (
            f"Growth mixture: {self.n_classes} classes, degree {options.degree} at times {times}"
        )
        return self._summary(title, tables)


def fit_gmm(
    y: Any,
    n_classes: int,
    times: ArrayLike | None = None,
    degree: int = 1,
    residuals: Literal["wave", "equal"] = "wave",
    *,
    factor_covariance: Literal["equal", "class", "none"] = "equal",
    class_residuals: bool = False,
    cluster: Any = None,
    starts: int = 400,
    finals: int = 100,
    seed: Any = 0,
    threads: int | None = None,
) -> GmmFit:
    """Fit a growth mixture by full-information maximum likelihood.

    `y`, `times`, `degree`, `residuals` and `cluster` are as in `fit_growth`, and the search's
    options as in `fit_lta`.

    Args:
        factor_covariance: equal over classes, free in each class, or none, which makes this a
            latent class growth analysis.
        class_residuals: give each class its own residual variances.

    Raises:
        FitError: if no start reaches an admissible solution.
    """
    check_count("n_classes", n_classes, high=MAX_CLASSES)
    check_choice("factor_covariance", factor_covariance, ("equal", "class", "none"))
    check_choice("class_residuals", class_residuals, (False, True))
    check_search(starts, finals, threads)
    panel = as_panel(y, "wave")
    codes = cluster_codes(cluster, panel)
    if len(panel.persons) <= n_classes:
        raise FitError(f"{len(panel.persons)} persons cannot support {n_classes} classes.")
    options = GmmOptions(times, degree, residuals, factor_covariance, class_residuals)
    model = GmmModel(panel, int(n_classes), options)
    return GmmFit.search(model, starts, finals, seed, threads, cluster=codes)
