"""A fitted latent transition model, in the data's units and with its labels."""

from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from ...cautions import Caution
from ...errors import InputError, as_list
from ...kernels.arrays import Floats
from ...panels.panel import as_panel
from ...panels.sampling import sampled
from ..mixture.casewise import LatticeCasewise
from ..mixture.fit import MixtureFit
from ..mixture.prior import SECOND_ORDER
from ..mixture.residuals import bivariate_residuals
from ..options import LtaOptions, Sampling
from . import cautions
from .checks import check_classes_by_wave
from .family import at_stages, over_trait
from .measurement import Measurement
from .model import LtaModel

SHOWN_TRANSITIONS = 6


class LtaFit(MixtureFit[LtaModel]):
    """Classes are numbered from 1, by the first indicator's mean, lowest first."""

    table_axis = "indicator"

    @classmethod
    def specify(cls, y: Any, **options: Any) -> LtaModel:
        panel = sampled(as_panel(y, "indicator"), **Sampling.take(options))
        how = LtaOptions(**options)
        return LtaModel(Measurement.of(panel, how), 1, how)

    @classmethod
    def prepare(cls, y: Any, classes: list[Any], options: dict[str, Any]) -> LtaModel:
        by_wave = [
            list(each) for each in classes if np.iterable(each) and not isinstance(each, str)
        ]
        if not by_wave:
            return super().prepare(y, classes, options)
        check_classes_by_wave(options)
        counts = [count for each in classes for count in as_list(each)]
        model = super().prepare(y, counts, options | {"invariant": False})
        for each in by_wave:
            if len(each) != len(model.panel.waves):
                raise InputError(f"There are {len(model.panel.waves)} waves, but classes {each}.")
        return model

    def _by_stage(self, values: Floats, *dims: str, **labels: Any) -> xr.DataArray:
        """Label (stage or fewer, class or 1, ...), keeping waves and groups only if they differ."""
        model, n_groups = self.model, self.model.measurement.n_groups
        labels = dict.fromkeys(["indicator", "other_indicator"], model.scores.names) | labels
        values = np.repeat(values, self.n_classes // values.shape[1], axis=1)
        values[~model.present[: len(values)]] = np.nan
        values = values.reshape(len(values) // n_groups, n_groups, *values.shape[1:])
        return self._squeezed(values.swapaxes(0, 1), ["group", "wave"], "class", *dims, **labels)

    def _squeezed(
        self, values: Floats, optional: list[str], *dims: str, **labels: Any
    ) -> xr.DataArray:
        """Label an array, and drop those of its leading, `optional` axes that have one entry."""
        prior, lengths = self.model.prior, dict(zip(optional, values.shape, strict=False))
        labels |= {
            "group": list(prior.conditions.group_labels),
            "chain": list(map(str, prior.chain_labels)) if prior.stayers else prior.chain_labels,
        }
        values = values[tuple(slice(None) if n > 1 else 0 for n in lengths.values())]
        return self._labelled(
            values, *(dim for dim, n in lengths.items() if n > 1), *dims, **labels
        )

    def _moments(self, *, latent: bool) -> tuple[Floats, Floats]:
        scores = self.model.scores
        tables = self.model.tables(self.theta, scores)
        means, spreads = scores.latent(tables) if latent else scores.recorded(tables)
        return means, scores.matrices(spreads)

    def _with_counts(self, values: Floats) -> xr.DataArray:
        """Label the scores' values, beside the counts' rates: each is a mean and a variance."""
        model, counts = self.model, self.model.measurement.counts
        if not counts.indicators:
            return self._by_stage(values, "indicator")
        rates = over_trait(counts.expected(model.tables(self.theta, counts)))
        n_stages, places = max(len(rates), len(values)), model.scores.indicators + counts.indicators
        values = np.repeat(at_stages(values, n_stages), self.n_classes // values.shape[1], axis=1)
        both = np.dstack([values, at_stages(rates, n_stages)])[..., np.argsort(places)]
        return self._by_stage(both, "indicator", indicator=model.panel.indicators[sorted(places)])

    @property
    def means(self) -> xr.DataArray:
        """([group,] [wave,] class, indicator), for scores as they are recorded, and counts."""
        return self._with_counts(self._moments(latent=False)[0])

    @property
    def variances(self) -> xr.DataArray:
        """Like `means`. What a random intercept explains is left out."""
        return self._with_counts(self._moments(latent=False)[1].diagonal(0, 2, 3))

    @property
    def covariances(self) -> xr.DataArray:
        """([group,] [wave,] class, indicator, other_indicator)."""
        return self._by_stage(self._moments(latent=False)[1], "indicator", "other_indicator")

    @property
    def latent_means(self) -> xr.DataArray:
        """Like `means`, for the normal variables before they are rounded to tied scores."""
        return self._by_stage(self._moments(latent=True)[0], "indicator")

    @property
    def latent_variances(self) -> xr.DataArray:
        """Like `variances`, for the normal variables before they are rounded to tied scores."""
        return self._by_stage(self._moments(latent=True)[1].diagonal(0, 2, 3), "indicator")

    @property
    def probabilities(self) -> dict[Any, xr.DataArray]:
        """Each categorical indicator's probabilities, ([group,] [wave,] class, category)."""
        items = self.model.items
        return {
            items.names[item]: self._by_stage(table, "category", category=items.categories(item))
            for item, table in enumerate(items.responses(self.model.tables(self.theta, items)))
        }

    @property
    def loadings(self) -> xr.DataArray:
        """([group,] indicator): on the random intercept, in scores, logits or log rates."""
        model = self.model
        self._require(model.sharing.n_traits, "random_intercept")
        values = np.empty((model.sharing.n_traits, len(model.panel.indicators)))
        for family in model.blocks:
            own = model.tables(self.theta, family)[-1][:, 0]
            values[:, family.indicators] = own * family.loading_unit
        return self._squeezed(values, ["group"], "indicator", indicator=model.panel.indicators)

    @property
    def trait(self) -> xr.DataArray:
        """(person,): the posterior mean of the random intercept."""
        self._require(self.model.sharing.n_traits, "random_intercept")
        return self._labelled(cast(LatticeCasewise, self.casewise).trait, "person")

    @property
    def initial(self) -> xr.DataArray:
        """([group,] [chain,] class) at the first wave. Covariates are averaged over."""
        initial = self.model.prior.marginal(self.theta, pooled=False)[0]
        return self._squeezed(
            np.where(self.present[0], initial, np.nan), ["group", "chain"], "class"
        )

    @property
    def transitions(self) -> xr.DataArray:
        """([group,] [chain,] wave, origin, target), labelled by the wave that is entered.

        Covariates, and classes two waves back, are averaged over the persons in each origin.
        """
        matrices = self.model.prior.marginal(self.theta, pooled=False)[1]
        matrices = np.where(self.present[:-1, :, None] & self.present[1:, None], matrices, np.nan)
        dims = "wave", "origin", "target"
        return self._squeezed(matrices, ["group", "chain"], *dims, wave=self.model.panel.waves[1:])

    @property
    def second_order(self) -> xr.DataArray:
        """([group,] [chain,] wave, before, origin, target): given the classes at two waves."""
        prior, waves = self.model.prior, self.model.panel.waves
        self._require(prior.second_order, "order")
        tables = prior.tables(prior.probabilities(self.theta))[SECOND_ORDER]
        tables = tables[:, [prior.place(wave)[1] for wave in range(2, len(waves))]].swapaxes(1, 2)
        dims = "wave", "before", "origin", "target"
        return self._squeezed(tables, ["group", "chain"], *dims, wave=waves[2:])

    @property
    def chain_shares(self) -> xr.DataArray:
        """([group,] chain): the latent types of persons, such as movers and stayers."""
        self._require(self.model.prior.n_chains > 1, "chains or stayers")
        return self._squeezed(self.model.prior.chain_shares(self.theta), ["group"], "chain")

    @property
    def chain_posterior(self) -> xr.DataArray:
        """(person, chain)."""
        self._require(self.model.prior.n_chains > 1, "chains or stayers")
        return self._squeezed(cast(LatticeCasewise, self.casewise).chains, [], "person", "chain")

    def _require(self, has: Any, option: str) -> None:
        if not has:
            raise AttributeError(f"Only a model with {option} has this.")

    @property
    def posterior(self) -> xr.DataArray:
        """(person, wave, class): given all of a person's data."""
        return self._labelled(self.casewise.posterior, "person", "wave", "class")

    @property
    def shares(self) -> xr.DataArray:
        """(wave, class): the mean posterior."""
        return self._labelled(self.class_shares, "wave", "class")

    @cached_property
    def bivariate_residuals(self) -> pd.DataFrame:
        model, scores = self.model, self.model.scores.indicators
        expected = model.expected(self.theta)
        deviations = expected - over_trait(expected)[..., None, :]
        products = deviations[..., None] * deviations[..., None, :]
        size = len(model.panel.indicators)
        implied = at_stages(over_trait(products.reshape(*products.shape[:3], -1)), model.n_stages)
        implied = implied.reshape(model.n_stages, self.n_classes, size, size)
        within = model.normals(self.theta).covariances
        implied[:, :, np.array(scores, int)[:, None], scores] += within
        posterior = self.survey.weighted(self.casewise.posterior)
        return bivariate_residuals(
            model.numbers(), model.panel.indicators, posterior, implied, model.stages
        )

    @property
    def remarks(self) -> list[str]:
        if binary := ", ".join(map(str, self.model.measurement.undeclared)):
            return [*super().remarks, f"Fitted as categorical, having two values: {binary}."]
        return super().remarks

    @property
    def quick_flags(self) -> list[Caution]:
        return super().quick_flags + cautions.of_model(self)

    @property
    def flags(self) -> list[Caution]:
        return super().flags + cautions.vacant_classes(self) + self._one_answer

    @property
    def proper(self) -> bool:
        return super().proper and not any(flag.serious for flag in self._one_answer)

    @cached_property
    def _one_answer(self) -> list[Caution]:
        return cautions.one_answer(self)

    @cached_property
    def paths(self) -> xr.DataArray:
        """(person, wave): each person's most likely sequence of classes (Viterbi)."""
        return self._labelled(np.array(self.class_labels)[self.casewise.paths()], "person", "wave")

    @property
    def analysis(self) -> str:
        if len(self.model.panel.waves) > 1:
            trait = self.model.sharing.n_traits
            return f"{'Random-intercept latent' if trait else 'Latent'} transition analysis"
        return f"Latent {'profile' if self.model.scores.indicators else 'class'} analysis"

    @property
    def title(self) -> str:
        prior = self.model.prior
        classes = ", ".join(map(str, prior.sizes)) if prior.unequal else self.n_classes
        return f"{self.analysis}: {classes} classes, {len(prior.sizes)} waves"

    def _tables(self) -> dict[str, xr.DataArray]:
        model, n_waves = self.model, len(self.model.panel.waves)
        tables = {"Chains": self.chain_shares} if model.prior.n_chains > 1 else {}
        tables["Initial probabilities"] = self.initial
        if model.scores.indicators or model.measurement.counts.indicators:
            tables |= {"Means": self.means, "Variances": self.variances}
        if model.measurement.correlated:
            tables["Covariances"] = self.covariances
        tables |= {f"Probabilities of {name}": p for name, p in self.probabilities.items()}
        if model.sharing.n_traits:
            tables["Loadings"] = self.loadings
        if n_waves > 1 and self.n_classes > 1:
            tables["Transitions"] = self._first_waves(self.transitions)
        if model.prior.second_order:
            tables["Transitions, given two waves"] = self._first_waves(self.second_order)
        return tables

    def _first_waves(self, table: xr.DataArray) -> xr.DataArray:
        prior = self.model.prior
        averaged = prior.n_slopes or (prior.second_order and "before" not in table.dims)
        if self.model.options.transitions == "stationary" and not averaged:
            return table.isel(wave=0, drop=True)
        return table.isel(wave=slice(SHOWN_TRANSITIONS))
