"""Latent growth curves: one polynomial trajectory for everyone, with random coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...cautions import Caution, warn
from ...errors import check_choice
from ...kernels.arrays import Floats, Ints
from ...kernels.growth.core import workspace
from ...panels.panel import Panel, as_panel
from ...panels.persons import cluster_codes
from ...panels.survey import Survey
from ..display import notebook, rounded
from ..indices import fit_indices
from ..options import GrowthOptions
from ..sandwich import estimates_table, few_clusters, inverse_information, sandwich
from ..wild import wild_cautions, wild_cells
from .curve import Curve, Sample, prepare
from .goodness import goodness_of_fit


@dataclass(frozen=True, eq=False, repr=False)
class GrowthFit:
    """A fitted growth curve. Tables are worked out when first read."""

    panel: Panel
    sample: Sample  # the panel's persons that were fitted: all, or those of a tree's node
    theta: Floats  # working parameters; `estimates` has the user's
    loglik: float
    cluster: Ints | None = None  # over the panel's persons
    information: str = "observed"

    @property
    def curve(self) -> Curve:
        return self.sample.curve

    @property
    def n(self) -> int:
        return len(self.sample)

    @property
    def n_parameters(self) -> int:
        return len(self.theta)

    @property
    def times(self) -> Floats:
        return self.curve.times

    @property
    def data(self) -> pd.DataFrame:
        """The outcomes that were fitted, by person and wave."""
        rows = np.sort(self.sample.rows)
        persons = pd.Index(self.panel.persons[rows], name="person")
        return pd.DataFrame(self.panel.values[rows, :, 0], persons, self.panel.waves)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each parameter's estimate, with its ML and its sandwich standard error."""
        sample, curve = self.sample, self.curve
        ml = inverse_information(sample.information(self.theta, observed=True))
        cluster = None if self.cluster is None else self.cluster[sample.rows]
        robust = sandwich(ml, self._working_scores(), Survey(cluster=cluster).take(slice(None)))
        if self.information == "expected":
            ml = inverse_information(sample.information(self.theta, observed=False))
        return estimates_table(curve.names, curve.reported(self.theta), ml, robust, curve.jacobian)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The gradient of each person's log-likelihood at the estimates."""
        scores = self._working_scores()[np.argsort(self.sample.rows)] @ self.curve.inverse_jacobian
        return pd.DataFrame(scores, self.data.index, self.curve.names)

    @cached_property
    def goodness(self) -> pd.Series:
        """The chi-square test, CFI, TLI, RMSEA with its 90% interval, and SRMR."""
        return goodness_of_fit(
            self.sample.moments[0],
            self.curve.model.observed,
            self.curve.implied(self.theta),
            self.loglik - self.sample.loglik_shift,
            self.n_parameters,
        )

    @property
    def indices(self) -> dict[str, float]:
        """The information criteria, by name."""
        return fit_indices(self.loglik, self.n_parameters, self.n)

    @property
    def improper(self) -> list[str]:
        """Negative variances and the like, in words; empty for a proper solution."""
        return self.curve.improper(self.theta)

    def trajectory(self, times: ArrayLike | None = None) -> Floats:
        """Return the mean curve at the waves, or at other time scores."""
        return self.curve.trajectory(self.theta, times)

    def _working_scores(self) -> Floats:
        return self.sample.scores(self.theta, workspace(self.curve.model)).T[: self.n]

    @property
    def flags(self) -> list[Caution]:
        """Reasons for caution: sentences, each with a `code`."""
        count = np.inf if self.cluster is None else len(np.unique(self.cluster[self.sample.rows]))
        wild = wild_cautions(self.panel, wild_cells(self.panel, [0]))
        return [*improper_cautions(self.improper), *few_clusters(count), *wild]

    def _repr_html_(self) -> str:
        return notebook("\n".join(self._head()), rounded(self.estimates), *self._remarks())

    def __repr__(self) -> str:
        table = self.estimates.to_string(float_format="{:.4g}".format, index_names=False)
        return "\n".join([*self._head(), "", table, *self._remarks()])

    def _remarks(self) -> list[str]:
        return ["Only se_robust allows for the clusters."] * (self.cluster is not None) + [
            *self.flags
        ]

    def _head(self) -> list[str]:
        fit = self.goodness
        lines = [
            f"Latent growth curve of {describe(self)}",
            f"Log-likelihood {self.loglik:.3f} with {self.n_parameters} parameters",
            "  ".join(f"{name} {value:.2f}" for name, value in self.indices.items()),
        ]
        if np.isnan(fit["chi_square"]):
            lines.append("No chi-square test: these data cannot support a saturated model.")
        elif fit["df"] == 0:
            lines.append("No chi-square test: the model is saturated.")
        else:
            lines.append(
                "Chi-square {chi_square:.3f} on {df:.0f} df, p = {p:.4f}  CFI {CFI:.3f}  "
                "TLI {TLI:.3f}  RMSEA {RMSEA:.3f} [{RMSEA_low:.3f}, {RMSEA_high:.3f}]  "
                "SRMR {SRMR:.3f}".format_map(fit.to_dict())
            )
        return lines


def improper_cautions(faults: list[str]) -> list[Caution]:
    return [Caution("improper", f"Improper solution: {fault}.", serious=True) for fault in faults]


def describe(fit: GrowthFit) -> str:
    """Say which model was fitted to whom."""
    curve, persons = fit.curve, f"{fit.n:,} persons"
    if fit.cluster is not None:
        persons += f" in {len(np.unique(fit.cluster[fit.sample.rows])):,} clusters"
    if len(fit.panel.dropped):
        persons += f"; {len(fit.panel.dropped):,} without any outcome were left out"
    residuals = "one residual variance" + (" a wave" if curve.residuals == "wave" else "")
    times = curve.when
    return f"degree {curve.degree} at times {times}, with {residuals}\n{persons}"


def fit_growth(
    y: Any,
    times: ArrayLike | None = None,
    degree: int = GrowthOptions.degree,
    residuals: Any = GrowthOptions.residuals,
    *,
    cluster: Any = None,
    information: Literal["observed", "expected"] = "observed",
) -> GrowthFit:
    """Fit a polynomial latent growth curve by full-information maximum likelihood.

    y: (person, wave), with NaN for missing.
    times: one time score a wave; by default the waves' numbers or dates, less the first. For dates
        it may be a unit, such as "months".
    degree: 1 for a line, 2 for a quadratic, and so on.
    residuals: one residual variance for each "wave", or one that is "equal" over waves.
    cluster: a label for each person, such as the school, that `se_robust` allows for.
    information: the matrix behind `se`. Mplus uses the "observed" one, and so does lavaan,
        except for complete data.
    """
    check_choice("information", information, ("observed", "expected"))
    panel = as_panel(y, "wave")
    codes = cluster_codes(cluster, panel)
    sample = prepare(panel, times, degree, residuals)
    theta, loglik = sample.fit(workspace(sample.curve.model))
    fit = GrowthFit(panel, sample, theta, loglik, codes, information)
    warn(fit.flags)
    return fit
