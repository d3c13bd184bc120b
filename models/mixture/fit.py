"""What every fitted mixture reports: its fit, its search, and who belongs to which class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import xlogy

from ...kernels.arrays import Floats, Ints
from ..display import notebook, rounded
from ..indices import fit_indices
from .inference import Inference, infer, intervals, tabulate
from .likelihood import Likelihood
from .model import Mixture
from .search import Starts, search

TINY_CLASS = 0.01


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
class MixtureFit:
    """Classes are numbered from 1."""

    model: Any
    theta: Floats
    starts: Starts
    cluster: Ints | None = None  # each person's, for the sandwich

    @classmethod
    def search(cls, model: Mixture, *arguments: Any, cluster: Ints | None = None) -> Self:
        """Fit a model; the arguments are those of `search.search`."""
        theta, starts = search(model, *arguments)
        return cls(model, model.ordered(theta), starts, cluster)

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
    def indices(self) -> dict[str, float]:
        return fit_indices(self.loglik, self.n_parameters, self.n)

    @cached_property
    def casewise(self) -> tuple[Floats, Floats]:
        return Likelihood(self.model).casewise(self.theta)

    @cached_property
    def entropy(self) -> float:
        """Relative entropy of whole paths, as Mplus reports it; NaN for one class."""
        return path_entropy(*self.casewise, self.model.chain(self.theta)[1])

    @property
    def smallest_class(self) -> float:
        """The smallest class's expected share of persons, averaged over waves."""
        return float(self.casewise[0].mean(axis=(0, 1)).min())

    @cached_property
    def inference(self) -> Inference:
        """Casewise scores and the observed information, in the working parameters."""
        return infer(self.model, self.theta)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each parameter with its ML and sandwich standard error; none if held on a boundary."""
        return tabulate(self.model, self.theta, self.inference, self.cluster)

    def intervals(self, level: float = 0.95, *, robust: bool = True) -> pd.DataFrame:
        """Wald intervals, formed on the logit scale for probabilities and the log for variances."""
        return intervals(self.estimates, self.model.describe(), level, robust)

    @property
    def flags(self) -> list[str]:
        """Reasons for caution, as sentences."""
        units = max(self.casewise[0].shape[:2])  # persons, or the waves of one long series
        checks = {
            "The best start did not converge.": not self.converged,
            "Only one start reached the best log-likelihood; run more starts.": (
                self.n_classes > 1 and self.starts.n_at_best == 1
            ),
            f"The smallest class is tiny: {self.smallest_class:.1%} of persons.": (
                self.smallest_class < max(TINY_CLASS, 5 / units) and self.n_classes > 1
            ),
        }
        return [sentence for sentence, holds in checks.items() if holds]

    def _repr_html_(self) -> str:
        return notebook(repr(self).partition("\n\n")[0], rounded(self.estimates))

    def _labelled(self, values: Any, *dims: str, **labels: Any) -> xr.DataArray:
        """Label an array; a dimension without `labels` runs over persons, waves or classes."""
        panel, classes = self.model.panel, np.arange(1, self.n_classes + 1)
        labels = {"person": panel.persons, "wave": panel.waves} | labels
        return xr.DataArray(values, {dim: labels.get(dim, classes) for dim in dims}, dims)

    def _summary(self, title: str, tables: dict[str, xr.DataArray]) -> str:
        dropped = len(self.model.panel.dropped)
        lines = [
            title,
            f"{self.n} persons" + (f" ({dropped} more had no values)" if dropped else ""),
            f"log-likelihood {self.loglik:.3f}, {self.n_parameters} parameters",
            ", ".join(f"{name} {value:.1f}" for name, value in self.indices.items()),
        ]
        if self.n_classes > 1:
            starts = self.starts
            lines.append(
                f"entropy {self.entropy:.3f}; {starts.n_at_best} of {len(starts.loglik)} final "
                f"starts at the best ({starts.n_drawn} drawn, {starts.n_discarded} degenerate)"
            )
        lines += [f"Caution: {flag}" for flag in self.flags]
        for name, table in tables.items():
            series = table.to_series()
            frame = series.to_frame().T if table.ndim == 1 else series.unstack(sort=False)
            digits = "{:.3f}" if 0.01 < float(abs(table).max()) < 1e7 else "{:.3g}"
            lines += ["", name, frame.to_string(float_format=digits.format, index=table.ndim > 1)]
        return "\n".join(lines)
