"""Counts, with a Poisson rate in each class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln, pdtr

from ...errors import InputError
from ...kernels.arrays import Floats
from ...kernels.mixture import counts
from ...kernels.mixture.simplex import TINY
from ..mixture.parameters import DERIVED, Parameter
from .family import (
    AT_ZERO,
    Family,
    Latent,
    Place,
    Setting,
    Shape,
    Sharing,
    over_trait,
    own_shifts,
    shifts,
)

MAX_COUNT = 10**6


@dataclass(eq=False)
class Counts(Family):
    """The table holds the roots of the rates, (set, class, indicator), at a trait of 0."""

    def __post_init__(self) -> None:
        self.check(self.panel.values)

    def check(self, values: Floats) -> None:
        own = np.nan_to_num(values[..., self.indicators])
        for *where, d in np.argwhere(own != own.round().clip(0, MAX_COUNT))[:1]:
            raise InputError(
                f"{self.names.tolist()[d]!r} is among the $counts, but it has {own[*where, d]:g}.",
                f"A count is a whole number from 0 to {MAX_COUNT:,}.",
                counts=...,
            )

    @property
    def n_features(self) -> int:
        return 2 * len(self.indicators)

    @cached_property
    def offset(self) -> float:
        logs = gammaln(1 + np.nan_to_num(self.numbers(self.panel.values)))
        return -float(self.panel.survey.weighted(logs).sum())

    def shapes(self, sharing: Sharing) -> list[Shape]:
        return [(sharing.n_sets, sharing.n_classes, len(self.indicators))]

    def features(self, values: Floats) -> list[Any]:
        return [~np.isnan(self.numbers(values)), np.nan_to_num(self.numbers(values))]

    def kernel(self, sharing: Sharing, place: Place, setting: Setting) -> Any:
        n_loadings = sharing.n_traits * len(self.indicators)
        set_of, shape = place.stage_of % sharing.n_sets, self.shapes(sharing)[0]
        return counts.Counts(
            set_of, place.first, setting.nodes, shape, n_loadings, np.zeros(n_loadings)
        )

    def draw(self, tables: list[Floats], seeds: Floats, rng: np.random.Generator) -> None:
        mean, own = np.nanmean(self.numbers(self.panel.values), axis=(0, 1)), self.numbers(seeds)
        pull = rng.uniform(0.1, 0.6, own.shape)
        tables[0][:] = np.sqrt(np.where(np.isnan(own), mean, own) * (1 - pull) + pull * mean)

    def emit(self, tables: list[Floats], latent: Latent, rng: np.random.Generator) -> Floats:
        rates = tables[0][latent.stages % len(tables[0]), latent.classes] ** 2
        return rng.poisson(rates * np.exp(own_shifts(tables, latent))).astype(float)

    def expected(self, tables: list[Floats]) -> Floats:
        return (tables[0][..., None, :] ** 2 + TINY) * np.exp(shifts(tables))

    def numbers(self, values: Floats) -> Floats:
        return values[..., self.indicators]

    def responses(self, tables: list[Floats]) -> list[Floats]:
        """The categories are the sample's tenths."""
        rates, found = self.expected(tables), []
        for d, own in enumerate(self.numbers(self.panel.values).T):
            cuts = np.unique(np.nanquantile(own, np.arange(1, 10) / 10, method="lower"))
            found.append(
                np.diff(over_trait(pdtr(cuts, rates[..., [d]])), prepend=0, append=1).clip(0)
            )
        return found

    def reported(self, tables: list[Floats]) -> list[Floats]:
        at_zero = [tables[0] ** 2 + TINY]
        return [over_trait(self.expected(tables)), *at_zero] if tables[-1].shape[-3] else at_zero

    def parameters(self, slots: list[Any]) -> Iterator[Parameter]:
        tables = [(np.full(slots[0].shape, DERIVED), ""), (slots[0], AT_ZERO)]
        for table, given in tables if len(slots[-1]) else [(slots[0], "")]:
            for stage, k, fields in self.cells(table.shape):
                for name, d, slot in zip(self.names, self.indicators, table[stage, k], strict=True):
                    yield Parameter(f"mean({name}{given})", "rate", slot, indicator=d, **fields)
