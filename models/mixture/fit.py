"""What every fitted mixture reports: its fit, its search, and who belongs to which class."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import xlogy

from ...cautions import Caution, warn
from ...errors import LimitError, check_count
from ...kernels.arrays import Bools, Floats, Ints
from ...panels.survey import Survey
from ..display import notebook, rounded
from ..indices import fit_indices
from ..options import MAX_CLASSES, Effort
from ..sandwich import few_clusters
from ..ties import describe_ties
from ..wild import wild_cautions
from .inference import VACANT, Inference, infer, intervals, persons_behind, tabulate
from .likelihood import Casewise, Likelihood
from .model import Mixture
from .search import Starts, check_threads, search
from .soundness import copies

Model = TypeVar("Model", bound=Mixture)
TINY_CLASS = 0.01
LONG_SERIES, FEW_SERIES = 10, 50  # waves and persons
SMALL_SCORES = 10**7  # persons x parameters; so few may as well be kept for the standard errors
UNIDENTIFIED = Caution(
    "unidentified",
    "The model is not identified: other estimates fit these data as well, so there are no standard "
    "errors. Use fewer classes or more indicators, and see that persons are observed at "
    "neighbouring waves.",
    serious=True,
)


def path_entropy(posterior: Floats, evidence: Floats, transitions: Floats) -> float:
    """Return 1 - H / (n log K^T), where H sums the entropy of each person's whole path.

    Given the data the path is still a Markov chain, with step probabilities proportional to
    transition times evidence, so the chain rule gives H without listing the K^T paths.
    """
    n, n_waves, n_classes = posterior.shape
    if n_classes == 1:
        return float("nan")
    total = -xlogy(posterior[:, 0], posterior[:, 0]).sum()
    for wave, matrix in enumerate(transitions, 1):
        ahead = evidence[:, wave]
        mass = ahead @ matrix.T
        logs = ahead @ xlogy(matrix, matrix).T + xlogy(ahead, ahead) @ matrix.T
        total += np.sum(posterior[:, wave - 1] * (np.log(mass) - logs / mass))
    return float(1 - total / (n * n_waves * np.log(n_classes)))


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit(ABC, Generic[Model]):
    """Classes are numbered from 1."""

    model: Model
    theta: Floats
    starts: Starts

    @classmethod
    @abstractmethod
    def specify(cls, y: Any, **options: Any) -> Model:
        """Check the data and the options, and return their model with one class."""

    @classmethod
    def of(
        cls,
        y: Any,
        n_classes: int,
        options: dict[str, Any],
        starts: int,
        finals: int,
        seed: Any,
        threads: int | None,
    ) -> Self:
        """Check a user's arguments, and fit."""
        check_count("n_classes", n_classes, high=MAX_CLASSES)
        Effort(starts=starts, finals=finals)
        check_threads(threads)
        model = cls.specify(y, **options).with_classes(int(n_classes))
        return cls.search(model, starts, finals, seed, threads)

    @classmethod
    def search(cls, model: Model, *arguments: Any) -> Self:
        """Fit a model; the arguments are those of `search.search`."""
        theta, starts = search(model, *arguments)
        theta = model.ordered(theta)
        settled = model.settled(lambda: Likelihood(model).casewise(theta).posterior)
        return cls(settled, theta, starts)

    @property
    def survey(self) -> Survey:
        return self.model.panel.survey

    @property
    def cluster(self) -> Ints | None:
        return self.survey.cluster

    @property
    def loglik(self) -> float:
        return float(self.starts.loglik[0])

    @property
    def converged(self) -> bool:
        return bool(self.starts.converged[0])

    @property
    def n(self) -> int:
        """The number of persons with at least one value."""
        return len(self.model.panel.persons)

    @property
    def n_classes(self) -> int:
        return int(self.model.n_classes)

    @property
    def n_parameters(self) -> int:
        return int(self.model.n_parameters)

    @property
    def few_series(self) -> bool:
        """Whether the evidence lies in the length of the series, and not in their number."""
        n_waves = self.model.packed.exact.slot.shape[1]
        return self.n < n_waves or (n_waves >= LONG_SERIES and self.n < FEW_SERIES)

    @cached_property
    def sample_size(self) -> int:
        """The N of the fit indices: persons or, with few long series, observed person-waves."""
        if self.few_series:
            return int(np.sum(~np.isnan(self.model.panel.values).all(axis=2)))
        return self.n

    @property
    def indices(self) -> dict[str, float]:
        return fit_indices(self.loglik, self.n_parameters, self.sample_size)

    @property
    def rounded(self) -> list[Any]:
        """The indicators whose tied scores stand for intervals."""
        return list(self.model.grids)

    @property
    def remarks(self) -> list[str]:
        """What the data decided about the model, as sentences."""
        remarks = [describe_ties(self.model.grids, exact=not self.model.blurs)]
        if self.few_series:
            remarks.append(
                f"With so few series, the indices count {self.sample_size:,} observations, and "
                "there are no robust standard errors: intervals use the ordinary ones."
            )
        return [remark for remark in remarks if remark]

    @cached_property
    def casewise(self) -> Casewise:
        return Likelihood(self.model).casewise(self.theta)

    @cached_property
    def entropy(self) -> float:
        """Relative entropy of whole paths, as Mplus reports it; NaN for one class."""
        return path_entropy(*self.casewise, self.model.chain(self.theta)[1])

    @property
    def smallest_class(self) -> float:
        """The smallest class's expected share of persons, averaged over waves."""
        return float(self.casewise.posterior.mean(axis=(0, 1)).min())

    @cached_property
    def inference(self) -> Inference:
        """Casewise scores and the observed information, in the working parameters."""
        return infer(self.model, self.theta)

    @property
    def scaling(self) -> float:
        """The MLR correction factor, near 1 if the model is right and the sample a simple one."""
        return self.inference.scaling(self.survey)

    @cached_property
    def identified(self) -> bool:
        """Whether the estimates are a strict maximum. A model too large to tell passes."""
        with suppress(LimitError):
            if self.n * self.model.size <= SMALL_SCORES:
                return self.inference.identified
            return infer(self.model, self.theta, casewise=False).identified
        return True

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each parameter with its ML and sandwich standard error; none if held on a boundary."""
        warn([] if self.inference.identified else [UNIDENTIFIED])
        table = tabulate(self.model, self.theta, self.inference)
        # The sandwich takes its spread from the persons' scores, which for one person is zero.
        return table.assign(se_robust=np.nan) if self.few_series else table

    def intervals(self, level: float = 0.95, *, robust: bool = True) -> pd.DataFrame:
        """Wald intervals: on the log scale for variances, and Wilson's kind for probabilities."""
        robust = robust and not self.few_series
        return intervals(self.estimates, self.model.parameters["kind"], self._behind, level, robust)

    @cached_property
    def _behind(self) -> Floats:
        return persons_behind(self.model, self.casewise.posterior)

    @property
    def vacant(self) -> Bools:
        """For each parameter, whether it is a transition out of a class that nobody is in."""
        return (self.model.parameters["kind"] == "transition").to_numpy() & (self._behind < VACANT)

    @property
    def quick_flags(self) -> list[Caution]:
        """The cautions that take no pass over the data, which a fit warns of as it returns."""
        flags = [*self.data_flags]
        if not self.converged:
            flags.append(Caution("not_converged", "The best start did not converge.", True))
        if self.n_classes > 1 and self.starts.n_at_best == 1:
            text = "Only one start reached the best log-likelihood; run more starts."
            flags.append(Caution("not_replicated", text, serious=True))
        for a, b in copies(self.model, self.theta):
            text = f"Classes {a + 1} and {b + 1} coincide: one is a copy, and no further class."
            flags.append(Caution("copied_class", text, serious=True))
        return flags

    @property
    def data_flags(self) -> list[Caution]:
        """The cautions that hold for any number of classes."""
        count = self.survey.n_clusters
        return [*wild_cautions(self.model.panel, self.model.wild), *few_clusters(count)]

    @property
    def flags(self) -> list[Caution]:
        """Reasons for caution: sentences, each with a `code`."""
        flags = self.quick_flags + [UNIDENTIFIED] * (not self.identified)
        units = max(self.casewise.posterior.shape[:2])  # persons, or the waves of one long series
        if self.n_classes > 1 and self.smallest_class < max(TINY_CLASS, 5 / units):
            text = f"The smallest class is tiny: {self.smallest_class:.1%} of persons."
            flags.append(Caution("tiny_class", text))
        return flags

    @property
    def swayed(self) -> bool:
        """Whether a wild score enters as it is. On a tied scale it is only the last level."""
        names, grids = self.model.panel.indicators[self.model.wild[:, 2]], self.model.grids
        return any(name not in grids or not grids[name].whole for name in names.tolist())

    @property
    def proper(self) -> bool:
        """Whether no variance is negative or the like, and no class is a copy or one answer."""
        return not any(flag.code in ("improper", "copied_class") for flag in self.quick_flags)

    @property
    @abstractmethod
    def bivariate_residuals(self) -> pd.DataFrame:
        """For each pair of variables, the correlation within classes that is left unexplained."""

    @property
    @abstractmethod
    def analysis(self) -> str:
        """The model's name in the field."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def _tables(self) -> dict[str, xr.DataArray]:
        """Return what is printed, by its heading."""

    def _repr_html_(self) -> str:
        return notebook("\n".join(self._head()), rounded(self.estimates))

    def _labelled(self, values: Any, *dims: str, **labels: Any) -> xr.DataArray:
        """Label an array; a dimension without `labels` runs over persons, waves or classes."""
        panel, classes = self.model.panel, np.arange(1, self.n_classes + 1)
        labels = {"person": panel.persons, "wave": panel.waves} | labels
        return xr.DataArray(values, {dim: labels.get(dim, classes) for dim in dims}, dims)

    def _head(self) -> list[str]:
        dropped = len(self.model.panel.dropped)
        lines = [
            self.title,
            f"{self.n} persons" + (f" ({dropped} more had no values)" if dropped else ""),
            f"log-likelihood {self.loglik:.3f}, {self.n_parameters} parameters",
            ", ".join(f"{name} {value:.1f}" for name, value in self.indices.items()),
        ]
        if self.n_classes > 1:
            starts = self.starts
            lines.append(
                f"entropy {self.entropy:.3f}; {starts.n_at_best} of {len(starts.loglik)} final "
                f"starts at the best ({starts.n_drawn} drawn, {starts.n_discarded} discarded)"
            )
        return [*lines, *self.remarks, *(f"Caution: {flag}" for flag in self.flags)]

    def __repr__(self) -> str:
        lines = self._head()
        for name, table in self._tables().items():
            series = table.to_series()
            frame = series.to_frame().T if table.ndim == 1 else series.unstack(sort=False)
            digits = "{:.3f}" if 0.01 < float(abs(table).max()) < 1e7 else "{:.3g}"
            lines += ["", name, frame.to_string(float_format=digits.format, index=table.ndim > 1)]
        return "\n".join(lines)
