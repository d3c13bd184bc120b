"""A fitted latent transition model, in the data's units and with its labels."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...cautions import Caution
from ...kernels.arrays import Floats
from ...panels.panel import as_panel
from ...panels.sampling import sampled
from ..mixture.fit import MixtureFit
from ..mixture.parameters import SHARED
from ..mixture.residuals import bivariate_residuals
from ..options import LtaOptions, Sampling
from ..ties import HEAPED_LEVELS
from .measurement import Measurement
from .model import LtaModel

SHOWN_TRANSITIONS = 6
SMALL_CLASS = 0.1
ONE_ANSWER = 0.97  # of a class's scores


class LtaFit(MixtureFit[LtaModel]):
    """Classes are numbered from 1, by the first indicator's mean, lowest first."""

    @classmethod
    def specify(cls, y: Any, **options: Any) -> LtaModel:
        panel = sampled(as_panel(y, "indicator"), **Sampling.take(options))
        how = LtaOptions(**options)
        return LtaModel(Measurement.of(panel, how), 1, how)

    def _by_class(self, values: Floats, *dims: str, **labels: Any) -> xr.DataArray:
        """Label (wave or 1, class or 1, ...), keeping the waves only if they differ."""
        names = self.model.scores.names
        labels |= {"indicator": names, "other_indicator": names}
        values = np.repeat(values, self.n_classes // values.shape[1], axis=1)
        if len(values) == 1:
            return self._labelled(values[0], "class", *dims, **labels)
        return self._labelled(values, "wave", "class", *dims, **labels)

    def _moments(self, *, latent: bool) -> tuple[Floats, Floats]:
        scores = self.model.scores
        tables = self.model.tables(self.theta, scores)
        means, spreads = scores.latent(tables) if latent else scores.recorded(tables)
        return means, scores.matrices(spreads)

    @property
    def means(self) -> xr.DataArray:
        """([wave,] class, indicator), for the continuous indicators, as they are recorded."""
        return self._by_class(self._moments(latent=False)[0], "indicator")

    @property
    def variances(self) -> xr.DataArray:
        """([wave,] class, indicator)."""
        return self._by_class(self._moments(latent=False)[1].diagonal(0, 2, 3), "indicator")

    @property
    def covariances(self) -> xr.DataArray:
        """([wave,] class, indicator, other_indicator)."""
        return self._by_class(self._moments(latent=False)[1], "indicator", "other_indicator")

    @property
    def latent_means(self) -> xr.DataArray:
        """Like `means`, for the normal variables before they are rounded to tied scores."""
        return self._by_class(self._moments(latent=True)[0], "indicator")

    @property
    def latent_variances(self) -> xr.DataArray:
        """Like `variances`, for the normal variables before they are rounded to tied scores."""
        return self._by_class(self._moments(latent=True)[1].diagonal(0, 2, 3), "indicator")

    @property
    def probabilities(self) -> dict[Any, xr.DataArray]:
        """Each categorical indicator's response probabilities, ([wave,] class, category)."""
        items = self.model.items
        return {
            items.names[item]: self._by_class(table, "category", category=items.categories(item))
            for item, table in enumerate(self.model.responses(self.theta))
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
        return self._labelled(self.casewise.posterior, "person", "wave", "class")

    @property
    def shares(self) -> xr.DataArray:
        """(wave, class): the mean posterior."""
        return self.posterior.mean("person")

    @cached_property
    def bivariate_residuals(self) -> pd.DataFrame:
        model, items = self.model, self.model.items.indicators
        values = np.dstack([model.standardised(), model.panel.values[..., items]])
        widths = [(0, 0), (0, 0), (0, len(items)), (0, len(items))]
        implied = np.pad(model.normals(self.theta).covariances, widths)
        names = model.panel.indicators[model.scores.indicators + items]
        return bivariate_residuals(values, names, self.casewise.posterior, implied)

    @property
    def remarks(self) -> list[str]:
        model = self.model
        binary = ", ".join(map(str, model.measurement.undeclared))
        return super().remarks + [f"Fitted as categorical, having two values: {binary}."] * bool(
            binary
        )

    @property
    def flags(self) -> list[Caution]:
        flags, waves = super().flags, self.model.panel.waves
        for wave, k in (
            self.model.parameters[self.vacant][["wave", "k"]].drop_duplicates().to_numpy()
        ):
            when = "before the last wave" if wave == SHARED else f"at wave {waves[wave]}"
            text = f"Nobody is in class {k + 1} {when}, so the transitions out of it are arbitrary."
            flags.append(Caution("vacant_class", text))
        return flags + self._one_answer

    @property
    def proper(self) -> bool:
        return super().proper and not any(flag.serious for flag in self._one_answer)

    @cached_property
    def _one_answer(self) -> list[Caution]:
        """Point out a class that sits on one level. A large one at a floor or ceiling is usual."""
        flags, scores, posterior = [], self.model.scores, self.casewise.posterior
        small = posterior.mean(axis=(0, 1)) < SMALL_CLASS
        for d in np.flatnonzero(scores.bounded).tolist():
            grid = scores.grids[d]
            codes = grid.codes(self.model.panel.values[..., scores.indicators[d]])
            inner, fine = np.isfinite(grid.high - grid.low), grid.used[0].sum() >= HEAPED_LEVELS
            for k in range(self.n_classes):
                counts = np.bincount(codes[codes >= 0], posterior[codes >= 0, k])
                level = counts.argmax()
                if counts[level] > ONE_ANSWER * counts.sum() and (inner[level] or small[k]):
                    text = (
                        f"Nearly all of class {k + 1} answer {grid.values[level]:g} on "
                        f"{scores.names[d]}, which may be a way of answering and no subgroup."
                    )
                    # Among few levels, a real class can do so.
                    flags.append(Caution("one_answer", text, serious=bool(fine)))
        return flags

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

    @property
    def analysis(self) -> str:
        if len(self.model.panel.waves) > 1:
            return "Latent transition analysis"
        return f"Latent {'profile' if self.model.scores.indicators else 'class'} analysis"

    @property
    def title(self) -> str:
        return f"{self.analysis}: {self.n_classes} classes, {len(self.model.panel.waves)} waves"

    def _tables(self) -> dict[str, xr.DataArray]:
        model, n_waves = self.model, len(self.model.panel.waves)
        tables = {"Initial probabilities": self.initial}
        if model.scores.indicators:
            tables |= {"Means": self.means, "Variances": self.variances}
        if model.measurement.correlated:
            tables["Covariances"] = self.covariances
        tables |= {f"Probabilities of {name}": p for name, p in self.probabilities.items()}
        if n_waves > 1 and self.n_classes > 1:
            shown = self.transitions[: min(model.n_matrices, SHOWN_TRANSITIONS)]
            stationary = model.options.transitions == "stationary"
            tables["Transitions"] = shown.isel(wave=0, drop=True) if stationary else shown
        return tables
