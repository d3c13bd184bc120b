"""A fitted latent transition model, in the data's units and with its labels."""

from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ...kernels.arrays import Floats
from ..mixture.fit import MixtureFit
from ..mixture.inference import NOBODY
from .model import LtaModel

SHOWN_TRANSITIONS = 6


class LtaFit(MixtureFit):
    """Classes are numbered from 1, by the first indicator's mean, lowest first."""

    model: LtaModel

    def _by_class(self, values: Floats, *dims: str, **labels: Any) -> xr.DataArray:
        """Label (wave or 1, class or 1, ...), keeping the waves only if they differ."""
        names = self.model.panel.indicators[self.model.continuous]
        labels |= {"indicator": names, "other_indicator": names}
        values = np.repeat(values, self.n_classes // values.shape[1], axis=1)
        if len(values) == 1:
            return self._labelled(values[0], "class", *dims, **labels)
        return self._labelled(values, "wave", "class", *dims, **labels)

    @property
    def means(self) -> xr.DataArray:
        """([wave,] class, indicator), for the continuous indicators."""
        model = self.model
        return self._by_class(
            model.parts(self.theta).means * model.scale + model.centre, "indicator"
        )

    @property
    def variances(self) -> xr.DataArray:
        """([wave,] class, indicator)."""
        return self._by_class(self._covariances().diagonal(axis1=2, axis2=3), "indicator")

    @property
    def covariances(self) -> xr.DataArray:
        """([wave,] class, indicator, other_indicator)."""
        return self._by_class(self._covariances(), "indicator", "other_indicator")

    def _covariances(self) -> Floats:
        return self.model.covariances(self.theta) * np.outer(self.model.scale, self.model.scale)

    @property
    def probabilities(self) -> dict[Any, xr.DataArray]:
        """Each categorical indicator's response probabilities, ([wave,] class, category)."""
        model = self.model
        return {
            model.panel.indicators[d]: self._by_class(p, "category", category=model.categories(d))
            for d, p in zip(model.levels, model.item_probabilities(self.theta), strict=True)
        }

    @property
    def initial(self) -> xr.DataArray:
        """(class,): the probabilities at the first wave."""
        return self._labelled(self.model.chain(self.theta)[0], "class")

    @property
    def transitions(self) -> xr.DataArray:
        """(wave, origin, target): the chance of each class at that wave, given the one before."""
        matrices, waves = self.model.chain(self.theta)[1], self.model.panel.waves[1:]
        return self._labelled(matrices, "wave", "origin", "target", wave=waves)

    @property
    def posterior(self) -> xr.DataArray:
        """(person, wave, class): given all of a person's data."""
        return self._labelled(self.casewise[0], "person", "wave", "class")

    @property
    def shares(self) -> xr.DataArray:
        """(wave, class): the mean posterior."""
        return self.posterior.mean("person")

    @property
    def flags(self) -> list[str]:
        counts, model = self.casewise[0].sum(axis=0)[:-1], self.model
        empty: Any = np.argwhere(counts < NOBODY) if model.n_matrices == len(counts) else []
        return super().flags + [
            f"Nobody is in class {k + 1} at wave {model.panel.waves[wave]}, so the transitions "
            "out of it are arbitrary."
            for wave, k in empty
        ]

    @cached_property
    def paths(self) -> xr.DataArray:
        """(person, wave): each person's most likely sequence of classes (Viterbi)."""
        posterior, evidence = self.casewise
        n, n_waves, n_classes = posterior.shape
        best = posterior[:, 0]
        origins = np.zeros((n_waves, n, n_classes), np.int8)
        for wave, matrix in enumerate(self.model.chain(self.theta)[1], 1):
            leave = best / (evidence[:, wave] @ matrix.T)
            best = np.empty((n, n_classes))
            for target in range(n_classes):
                routes = leave * matrix[:, target]
                origins[wave, :, target], best[:, target] = (
                    routes.argmax(axis=1),
                    routes.max(axis=1),
                )
            best *= evidence[:, wave]
            best /= best.max(axis=1, keepdims=True)
        path = np.empty((n, n_waves), np.int64)
        path[:, -1] = best.argmax(axis=1)
        for wave in range(n_waves - 1, 0, -1):
            path[:, wave - 1] = origins[wave, np.arange(n), path[:, wave]]
        return self._labelled(path + 1, "person", "wave")

    def __repr__(self) -> str:
        model, n_waves = self.model, len(self.model.panel.waves)
        kind = "profile" if model.continuous else "class"
        title = f"Latent {kind} analysis" if n_waves == 1 else "Latent transition analysis"
        tables = {"Initial probabilities": self.initial}
        if model.continuous:
            tables |= {"Means": self.means, "Variances": self.variances}
        if model.correlated:
            tables["Covariances"] = self.covariances
        tables |= {f"Probabilities of {name}": p for name, p in self.probabilities.items()}
        if n_waves > 1 and self.n_classes > 1:
            shown = self.transitions[: min(model.n_matrices, SHOWN_TRANSITIONS)]
            stationary = model.options.transitions == "stationary"
            tables["Transitions"] = shown.isel(wave=0, drop=True) if stationary else shown
        return self._summary(f"{title}: {self.n_classes} classes, {n_waves} waves", tables)
