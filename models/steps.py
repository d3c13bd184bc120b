"""What the analyses that follow a mixture share: assignments, their errors, and uncertainty."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from ..kernels.jit import Bools, Floats, Ints
from .align import cluster_codes
from .display import Format, notebook, rounded
from .errors import FitError
from .inference import STEP
from .likelihood import Likelihood
from .mixture import MixtureFit
from .sandwich import inverse_information

FEW_CLUSTERS = 30


def check_step(fit: Any, cluster: Any, level: float) -> Ints | None:
    """Check what every later step takes, and return each person's cluster."""
    if not isinstance(fit, MixtureFit):
        raise ValueError(f"fit is a {type(fit).__name__}; pass a result of fit_lta or fit_gmm.")
    if fit.n_classes == 1:
        raise ValueError("The fit has one class, so there are no classes to compare.")
    if not 0 < level < 1:
        raise ValueError(f"level is {level!r}, but it must lie between 0 and 1, as 0.95 does.")
    return fit.cluster if cluster is None else cluster_codes(cluster, fit.model.panel)


def observed(fit: MixtureFit) -> Bools:
    """Return (wave, person, value). A growth mixture has one wave, which holds all its values."""
    n, n_waves, _ = fit.casewise[0].shape
    return ~np.isnan(fit.model.panel.values).reshape(n, n_waves, -1).transpose(1, 0, 2)


def beliefs(likelihood: Likelihood, theta: Floats) -> tuple[Floats, Floats]:
    """Return the posterior, and the likelihood of each wave's own values: (wave, class, person)."""
    posterior, own = (
        np.ascontiguousarray(a.transpose(1, 2, 0)) for a in likelihood.casewise(theta)
    )
    own[:-1] /= likelihood.model.chain(theta)[1] @ own[1:]
    return posterior, own / own.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Assignment:
    """Modal classes, each from one wave's values alone, and how often they are wrong.

    Assignments from whole-path posteriors would share their errors over waves, which neither
    correction allows. A stage is a set of waves with one measurement model and one error table.
    """

    fit: MixtureFit
    assigned: Bools  # (wave, person): who is given a class
    counted: Bools  # (wave, person): of whom the error tables give shares

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.fit.model)

    @cached_property
    def beliefs(self) -> tuple[Floats, Floats]:
        return beliefs(self.likelihood, self.fit.theta)

    @cached_property
    def stages(self) -> Floats:
        """(wave, stage): 1 where the wave belongs. Stages with no assignments are left out."""
        n_stages = getattr(self.fit.model, "stage_of", np.zeros(1, int)).max() + 1
        stages = np.eye(n_stages)[np.arange(len(self.assigned)) % n_stages]
        return stages[:, self.assigned.any(axis=1) @ stages > 0]

    @cached_property
    def classes(self) -> Floats:
        """(wave, class, person): 1 at the assigned class."""
        posterior, own = self.beliefs
        shares = self.stages @ (self.stages.T @ posterior.mean(axis=2))
        modal = (shares[..., None] * own).argmax(axis=1, keepdims=True)
        return 1.0 * (modal == np.arange(own.shape[1])[:, None]) * self.assigned[:, None]

    def _sizes(self, posterior: Floats) -> Floats:
        return self.stages.T @ np.einsum("tkn,tn->tk", posterior, self.counted)

    def errors(self, posterior: Floats) -> Floats:
        """Return (stage, class, assigned class): the chance of each assignment in each class."""
        joint = np.tensordot(self.stages.T, posterior @ self.classes.transpose(0, 2, 1), 1)
        return joint / self._sizes(posterior)[..., None]

    def indistinct(self) -> int | None:
        """Return a class that the assignments cannot tell from the others, if there is one."""
        for table in self.errors(self.beliefs[0]):
            _, values, vectors = np.linalg.svd(table)
            if values[-1] < 1e-6 * values[0]:
                return int(np.abs(vectors[-1]).argmax()) + 1
        return None

    def carry(self, equations: Callable[[Floats, Floats], Floats]) -> Floats:
        """Return (person, equation): what each adds to a later step through the earlier ones.

        `equations(errors, own)` sums that step's estimating equations over persons. Adding the
        result to its own scores is the sandwich of the stacked equations. The assignments are
        held still: the equations are unbiased under any rule, so the rule's noise has no effect.
        """
        inference, (posterior, own) = self.fit.inference, self.beliefs
        if np.isnan(covariance := inference.covariance).any():
            raise FitError(
                f"The fit with {self.fit.n_classes} classes is not identified (its information "
                "matrix is singular), so nothing can be related to its classes. Use fewer."
            )
        errors = self.errors(posterior)
        here = equations(errors, own)

        def moved(position: int) -> Floats:
            theta = self.fit.theta.copy()
            theta[position] += STEP
            posterior, own = beliefs(self.likelihood, theta)
            return equations(self.errors(posterior), own)

        slopes = (np.array([moved(position) for position in inference.free]) - here) / STEP
        result = inference.scores @ (covariance @ slopes)
        sizes = self._sizes(posterior)
        for stage, k, w in np.ndindex(errors.shape):
            nudged = errors.copy()
            nudged[stage, k, w] += STEP
            excess = self.classes[:, w] - errors[stage, k, w] * self.counted
            influence = self.stages[:, stage] @ (posterior[:, k] * excess) / sizes[stage, k]
            result += np.outer(influence, (equations(nudged, own) - here) / STEP)
        return result


def count_clusters(cluster: Ints | None, used: Bools) -> float:
    """Return how many clusters these persons are in; infinity if they are independent."""
    count = np.inf if cluster is None else len(np.unique(cluster[used]))
    if count == 1:
        raise ValueError(
            "The persons who can be used are all in one cluster; robust errors need many."
        )
    return count


class Estimates(NamedTuple):
    """A covariance from few clusters is itself uncertain, so tests then use t and F."""

    values: Floats
    covariance: Floats
    n_clusters: float

    def wald(self, contrasts: Floats) -> dict[str, float]:
        """Test that linearly independent contrasts are all zero."""
        values, df, count = contrasts @ self.values, len(contrasts), self.n_clusters
        if not 0 < df < count:
            return {"statistic": np.nan, "df": df, "p": np.nan}
        statistic = values @ inverse_information(contrasts @ self.covariance @ contrasts.T) @ values
        if count == np.inf:
            p = chdtrc(df, statistic)
        else:
            p = fdtrc(df, count - df, statistic * (count - df) / (count - 1) / df)
        return {"statistic": statistic, "df": df, "p": p}

    def table(self, contrasts: Floats, level: float, index: pd.Index) -> pd.DataFrame:
        """Tabulate each contrast with its standard error, interval and two-sided test of zero."""
        value = pd.Series(contrasts @ self.values, index)
        se = np.sqrt(np.sum(contrasts @ self.covariance * contrasts, axis=1).clip(0))
        reach = se * stdtrit(self.n_clusters - 1, (1 + level) / 2)
        p = 2 * stdtr(self.n_clusters - 1, -abs(value / se))
        return pd.DataFrame(
            {"estimate": value, "se": se, "low": value - reach, "high": value + reach, "p": p}
        )


class Listing(NamedTuple):
    caption: str
    frame: pd.DataFrame
    every: Format | None = None  # one format for all numbers


@dataclass(frozen=True, eq=False, repr=False)
class Step(ABC):
    """The result of a later step, which prints itself and makes a section of a report."""

    fit: MixtureFit
    level: float
    n_clusters: float  # the fewest behind any estimate; infinite without clusters

    @property
    @abstractmethod
    def description(self) -> str:
        """What was fitted, and to whom."""

    @property
    @abstractmethod
    def flags(self) -> list[str]:
        """Reasons for caution, as sentences."""

    @property
    @abstractmethod
    def tables(self) -> dict[str, Listing]:
        """Every table, by the name of its file."""

    @property
    def _allowance(self) -> str:
        also = " and for the clusters" * (self.n_clusters < np.inf)
        return (
            f"Standard errors, tests and {100 * self.level:g}% intervals allow for the estimation "
            f"of the classes{also}."
        )

    @property
    def _few_clusters(self) -> list[str]:
        text = f"With only {self.n_clusters} clusters, standard errors tend to be too small."
        return [text] * (self.n_clusters < FEW_CLUSTERS)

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
