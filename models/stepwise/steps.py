"""What the analyses that follow a mixture share: checks, tests and the form of a result."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri, fdtrc

from ...cautions import Caution
from ...errors import InputError
from ...kernels.arrays import Bools, Floats
from ...panels.sampling import sampled
from ...panels.survey import Survey
from ..display import Format, notebook, rounded
from ..mixture.fit import MixtureFit
from ..sandwich import inverse_information, wald
from ..terms import Terms
from .scope import check_fit, own_covariates


def check_step(fit: Any, cluster: Any, level: float) -> Survey:
    """Check what every later step takes, and return the fit's survey with these clusters."""
    if not isinstance(fit, MixtureFit):
        raise InputError(f"fit is a {type(fit).__name__}; pass a result of fit_lta or fit_gmm.")
    if fit.n_classes == 1:
        raise InputError("The fit has one class, so there are no classes to compare.")
    check_fit(fit)
    if not 0 < level < 1:
        raise InputError(f"level is {level!r}, but it must lie between 0 and 1, as 0.95 does.")
    return sampled(fit.model.panel, cluster=cluster).survey


def survey_of(survey: Survey, used: Bools) -> Survey:
    """Return the survey of these persons, which sets the degrees of freedom."""
    own = survey.take(used)
    if own.degrees_of_freedom < 1:
        where = "one cluster" if own.n_clusters == 1 else "one cluster of each stratum"
        raise InputError(f"The persons who can be used are all in {where}; errors need many.")
    return own


def deviations(survey: Survey, weighted: Floats) -> Floats:
    """As `Survey.deviations`, for (person, any) values that have the weights in them.

    Persons who are left out stay, with zeros: how many of them a cluster has is a matter of chance.
    """
    return survey.deviations((weighted.T / survey.weighted(np.ones(len(weighted)))).T)


def chi_square(statistic: float, df: int) -> dict[str, float]:
    """Return a row of a table of tests, in which p always follows from the other two."""
    return {"statistic": statistic, "df": df, "p": chdtrc(df, statistic)}


class Estimates(NamedTuple):
    """A covariance from few clusters is itself uncertain, so tests then use t and F."""

    values: Floats
    covariance: Floats
    freedom: float  # clusters less strata; infinite without clusters

    def wald(self, contrasts: Floats) -> dict[str, float]:
        """Test that linearly independent contrasts are all zero."""
        values, df, count = contrasts @ self.values, len(contrasts), self.freedom + 1
        if not 0 < df < count:
            return chi_square(np.nan, df)
        statistic = values @ inverse_information(contrasts @ self.covariance @ contrasts.T) @ values
        if count < np.inf:  # Show the chi-square that has the p of Hotelling's F.
            p = fdtrc(df, count - df, statistic * (count - df) / (count - 1) / df)
            statistic = min(statistic, chdtri(df, p))
        return chi_square(float(statistic), df)

    def table(self, contrasts: Floats, level: float, index: pd.Index) -> pd.DataFrame:
        """Tabulate each contrast with its standard error, interval and two-sided test of zero."""
        value = pd.Series(contrasts @ self.values, index)
        se = np.sqrt(np.sum(contrasts @ self.covariance * contrasts, axis=1).clip(0))
        return wald(value, se, self.freedom, level)


class Listing(NamedTuple):
    caption: str
    frame: pd.DataFrame
    every: Format | None = None  # one format for all numbers


@dataclass(frozen=True, eq=False, repr=False)
class Step(ABC):
    """The result of a later step, which prints itself and makes a section of a report."""

    fit: MixtureFit
    level: float
    survey: Survey  # of the persons behind the estimate that has the fewest clusters

    @property
    def n_clusters(self) -> float:
        return self.survey.n_clusters

    @property
    @abstractmethod
    def description(self) -> str:
        """What was fitted, and to whom."""

    @property
    @abstractmethod
    def flags(self) -> list[Caution]:
        """Reasons for caution, as sentences."""

    @property
    @abstractmethod
    def tables(self) -> dict[str, Listing]:
        """Every table, by the name of its file."""

    def _unadjusted(self, terms: Terms | None) -> str:
        """A later step takes only the classes from a fit, which a reader may not expect."""
        used = terms.predictors if terms else ()
        if names := ", ".join(str(name) for name in own_covariates(self.fit) if name not in used):
            return f"The results are not adjusted for {names}, which the model itself has. "
        return ""

    @property
    def _allowance(self) -> str:
        also = "" if self.survey.simple else f" and for the {self.survey.features}"
        return (
            f"Standard errors, tests and {100 * self.level:g}% intervals allow for the estimation "
            f"of the classes{also}."
        )

    def _parts(self) -> Iterator[Any]:
        yield self.description
        yield from (f"Caution: {flag}" for flag in self.flags)
        for caption, frame, every in self.tables.values():
            yield from (caption, rounded(frame, every))

    def __repr__(self) -> str:
        return "\n".join(
            f"\n{textwrap.fill(part, 100)}" if isinstance(part, str) else part.to_string()
            for part in self._parts()
        ).lstrip()

    def _repr_html_(self) -> str:
        return notebook(*self._parts())
