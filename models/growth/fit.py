"""Latent growth curves: one trajectory for everyone, with random coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...cautions import Caution, warn
from ...errors import check_choice
from ...kernels.arrays import Floats, Ints
from ...panels.panel import Panel, as_panel
from ...panels.sampling import left_out_cautions, sampled
from ...panels.survey import Survey
from ..display import notebook, rounded
from ..indices import fit_indices
from ..options import GrowthOptions, Sampling, takes
from ..sandwich import estimates_table, few_clusters, inverse_information, sandwich
from ..wild import wild_cautions, wild_cells
from .constraints import in_words
from .curve import Curve
from .goodness import goodness_of_fit
from .nesting import nested
from .prepare import prepare
from .proper import BOUNDARY, Cone, held_covariance, proper_maximum
from .sample import Sample


@dataclass(frozen=True, eq=False, repr=False)
class GrowthFit:
    """A fitted growth curve. Tables are worked out when first read."""

    sample: Sample  # the panel's persons that were fitted: all, or those of a tree's node
    theta: Floats  # working parameters; `estimates` has the user's
    loglik: float
    information: str = "observed"
    bounded: bool = False  # whether it was held to a proper solution

    @property
    def panel(self) -> Panel:
        return self.sample.panel

    @cached_property
    def survey(self) -> Survey:
        """Of the fitted persons, in the panel's order."""
        return self.panel.survey.take(np.sort(self.sample.rows))

    @property
    def cluster(self) -> Ints | None:
        """Over the panel's persons."""
        return self.panel.survey.cluster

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
        return self._by_person(self.panel.values[np.sort(self.sample.rows), :, 0], self.panel.waves)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each parameter's estimate, with its ML and its sandwich standard error, unless fixed."""
        curve, ml, robust = self.curve, self._bread[0], self.working_covariance
        if self.survey.weights is not None:  # A weighted likelihood's curvature is no precision.
            ml = robust
        elif self.information == "expected":
            ml = self._inverted(observed=False)[0]
        jacobian = np.where(curve.jacobian.any(axis=1, keepdims=True), curve.jacobian, np.nan)
        return estimates_table(curve.names, curve.reported(self.theta), ml, robust, jacobian)

    @cached_property
    def working_covariance(self) -> Floats:
        """The robust sampling covariance of `theta`."""
        return sandwich(self._bread[0], self._working_scores, self.survey)

    @cached_property
    def scaling(self) -> float:
        """The MLR correction factor, near 1 if the model is right and the sample a simple one."""
        deviations, (bread, size) = self.survey.deviations(self._working_scores), self._bread
        return float(np.vdot(deviations @ bread, deviations)) / size

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The gradient of each person's log-likelihood at the estimates, by the free parameters."""
        names = [self.curve.names[i] for i in self.curve.free]
        return self._by_person(self._working_scores @ self.curve.inverse_jacobian, names)

    @cached_property
    def goodness(self) -> pd.Series:
        """The chi-square test, plain and scaled, CFI, TLI, RMSEA with its interval, and SRMR."""
        return goodness_of_fit(self.sample, self.theta, self.loglik, self.scaling)

    @property
    def indices(self) -> dict[str, float]:
        """The information criteria, by name."""
        return fit_indices(self.loglik, self.n_parameters, self.n)

    @property
    def improper(self) -> list[str]:
        """Negative variances and the like, in words; empty for a proper solution."""
        return self.curve.improper(self.theta)

    @cached_property
    def best_proper(self) -> "GrowthFit | None":
        """The best fit without negative variances or correlations past 1; None if there is none."""
        if not self.improper:
            return self
        sample, theta, cone = self.sample, self.theta, self._cone
        information = sample.information(theta, observed=True)
        found = proper_maximum(sample.derivatives, cone, theta, np.eye(len(theta)), information)
        if found is None or self.curve.improper(found):
            return None
        loglik = sample.derivatives(found)[0]
        return (
            replace(self, theta=found, loglik=loglik, bounded=True) if np.isfinite(loglik) else None
        )

    def trajectory(self, times: ArrayLike | None = None) -> Floats:
        """Return the mean curve at the waves, or at other time scores."""
        return self.curve.trajectory(self.theta, times)

    def nested_in(self, other: "GrowthFit") -> bool:
        """Whether this model is a special case of the other, on the same persons and scores."""
        ours, theirs = (each.panel.values[each.sample.rows] for each in (self, other))
        same = np.array_equal(ours, theirs, equal_nan=True)
        return same and nested((self.sample, self.theta), (other.sample, other.theta))

    def _inverted(self, observed: bool) -> tuple[Floats, int]:
        """Return the inverse information, and its rank."""
        # `survey` has the weights at a mean of 1, and those of a tree's node are not.
        information = self.sample.information(self.theta, observed)
        information = information * self.n / self.sample.totals.sum()
        if not self.bounded:
            return inverse_information(information), len(information)
        return held_covariance(information, self._cone, self.theta, np.eye(len(self.theta)))

    @cached_property
    def _bread(self) -> tuple[Floats, int]:
        return self._inverted(observed=True)

    @property
    def _cone(self) -> Cone:
        return Cone.of(self.curve, lambda x: self.curve.terms(x)[:, None], len(self.theta))

    @property
    def _working_scores(self) -> Floats:
        return self.sample.scores(self.theta).T[np.argsort(self.sample.rows)]

    def _by_person(self, values: Floats, columns: Any) -> pd.DataFrame:
        persons = pd.Index(self.panel.persons[np.sort(self.sample.rows)], name="person")
        return pd.DataFrame(values, persons, columns)[~persons.duplicated()]

    @property
    def flags(self) -> list[Caution]:
        """Reasons for caution: sentences, each with a `code`."""
        count: Any = np.inf if self.cluster is None else self.survey.n_clusters
        wild = wild_cautions(self.panel, wild_cells(self.panel, [0]))
        return [
            *improper_cautions(self.improper),
            *[BOUNDARY] * self.bounded,
            *left_out_cautions(self.panel),
            *few_clusters(count),
            *wild,
        ]

    def _repr_html_(self) -> str:
        return notebook("\n".join(self._head()), rounded(self.estimates), *self._remarks())

    def __repr__(self) -> str:
        table = self.estimates.to_string(float_format="{:.4g}".format, index_names=False)
        return "\n".join([*self._head(), "", table, *self._remarks()])

    def _remarks(self) -> list[str]:
        return [*self.remarks, *self.flags]

    @property
    def remarks(self) -> list[str]:
        """What a reader of the estimates should know, as sentences."""
        robust = "se_robust" if self.survey.weights is None else "the standard errors"
        design = f"Only {robust} and the scaled test allow for the {self.survey.features}."
        asked = in_words(self.curve.options.fixed, self.curve.options.equal)
        return asked + [design] * (not self.survey.simple) + proper_remarks(self)

    def _head(self) -> list[str]:
        fit = self.goodness
        lines = [
            f"Latent growth curve of {describe(self)}",
            f"Log-likelihood {self.loglik:.3f} with {self.n_parameters} parameters",
            "  ".join(f"{name} {value:.2f}" for name, value in self.indices.items()),
        ]
        if self.curve.personal:
            lines.append("No chi-square test: with personal times there is no saturated model.")
        elif np.isnan(fit["chi_square"]):
            lines.append("No chi-square test: these data cannot support a saturated model.")
        elif fit["df"] == 0:
            lines.append("No chi-square test: the model is saturated.")
        else:
            lines.append(
                "Chi-square {chi_square:.3f} on {df:.0f} df, p = {p:.4f}  CFI {CFI:.3f}  "
                "TLI {TLI:.3f}  RMSEA {RMSEA:.3f} [{RMSEA_low:.3f}, {RMSEA_high:.3f}]  "
                "SRMR {SRMR:.3f}".format_map(fit.to_dict())
            )
        if np.isfinite(fit["p_scaled"]):
            lines.append(
                "Scaled (MLR) {chi_square_scaled:.3f}, p = {p_scaled:.4f}  CFI {CFI_scaled:.3f}  "
                "TLI {TLI_scaled:.3f}  RMSEA {RMSEA_scaled:.3f}".format_map(fit.to_dict())
            )
        return lines


def improper_cautions(faults: list[str]) -> list[Caution]:
    return [Caution("improper", f"Improper solution: {fault}.", serious=True) for fault in faults]


def proper_remarks(fit: Any) -> list[str]:
    """Say what an improper curve or mixture has beside it."""
    if not fit.improper:
        return []
    if (proper := fit.best_proper) is None:
        return ["No proper solution was found."]
    return [
        f"The best proper solution has a log-likelihood of {proper.loglik:.3f}, which is "
        f"{fit.loglik - proper.loglik:.3f} lower."
    ]


def describe(fit: GrowthFit) -> str:
    """Say which model was fitted to whom."""
    curve, persons = fit.curve, f"{fit.n:,} persons"
    if fit.cluster is not None:
        persons += f" in {fit.survey.n_clusters:,} clusters"
    gaps = {"without any outcome were left out": len(fit.panel.dropped)}
    gaps |= {f"more {reason}": count for reason, count in fit.panel.left_out.items()}
    gaps["scores without a time or a covariate were left out"] = fit.sample.unused
    persons += "".join(f"; {count:,} {what}" for what, count in gaps.items() if count)
    return f"{curve.shape}, with {'; '.join(curve.structure)}\n{persons}"


@takes(GrowthOptions, Sampling)
def fit_growth(
    y: Any,
    times: Any = None,
    degree: int = GrowthOptions.degree,
    residuals: Any = GrowthOptions.residuals,
    *,
    information: Literal["observed", "expected"] = "observed",
    **options: Any,
) -> GrowthFit:
    """Fit a latent growth curve by full-information maximum likelihood.

    Args:
        y: (person, wave), with NaN for missing.
        times: One time score a wave; by default the waves' numbers or dates, less the first. For
            dates it may be a unit, such as "months". Everyone's own times are (person, wave)
            values, or the name of a varying column.
        information: The matrix behind `se`. Mplus uses the "observed" one, and so does lavaan,
            except for complete data.
    """
    check_choice("information", information, ("observed", "expected"))
    panel = sampled(as_panel(y, "wave"), **Sampling.take(options))
    sample = prepare(panel, times, GrowthOptions(degree=degree, residuals=residuals, **options))
    fit = GrowthFit(sample, *sample.fit(), information)
    warn(fit.flags)
    return fit
