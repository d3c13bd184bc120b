"""Categorical indicators, with a free probability for each category in each class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ...kernels.arrays import Floats, Ints
from ...kernels.mixture import items
from ..mixture.model import draw_categories, normalised
from ..mixture.parameters import Parameter
from .family import Family, Place, Shape, Sharing


@dataclass(eq=False)
class Items(Family):
    """The one table holds the roots of the probabilities, (set, class, category)."""

    values: list[Floats]  # each item's sorted values

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, self.values)]))]

    @property
    def n_features(self) -> int:
        return sum(map(len, self.values))

    def categories(self, item: int) -> list[Any]:
        """Return an item's labels, or else its values."""
        values = [int(v) if v.is_integer() else v for v in self.values[item].tolist()]
        labels = self.panel.categories.get(self.names[item])
        return values if labels is None else [labels[value] for value in values]

    def shapes(self, sharing: Sharing) -> list[Shape]:
        return [(sharing.n_sets, sharing.n_classes, self.n_features)]

    def set_sizes(self, sharing: Sharing) -> list[int]:
        return [*map(len, self.values)] * (sharing.n_sets * sharing.n_classes)

    def features(self, values: Floats) -> list[Any]:
        return [
            values[..., [d]] == own for d, own in zip(self.indicators, self.values, strict=True)
        ]

    def kernel(self, sharing: Sharing, place: Place) -> Any:
        return items.Items(place.stage_of % sharing.n_sets, sharing.n_sets, self.n_features)

    def draw(self, tables: list[Floats], seeds: Floats, rng: np.random.Generator) -> None:
        for span, answers in zip(self.spans, self.features(seeds), strict=True):
            weights = rng.uniform(0.2, 1, answers.shape) + answers
            tables[0][..., span] = np.sqrt(weights / weights.sum(axis=-1, keepdims=True))

    def emit(self, tables: list[Floats], classes: Ints, rng: np.random.Generator) -> Floats:
        values = np.empty((*classes.shape, len(self.values)))
        sets = np.arange(classes.shape[1]) % len(tables[0])
        for item, chances in enumerate(self.reported(tables)):
            values[..., item] = self.values[item][draw_categories(chances[sets, classes], rng)]
        return values

    def centres(self, tables: list[Floats]) -> Floats:
        ranks = np.empty((*tables[0].shape[:2], len(self.values)))
        for item, chances in enumerate(self.reported(tables)):
            ranks[..., item] = chances @ np.arange(chances.shape[-1])
        return ranks

    def reported(self, tables: list[Floats]) -> list[Floats]:
        return [normalised(tables[0][..., span]) for span in self.spans]

    def parameters(self, slots: list[Any]) -> Iterator[Parameter]:
        for item, (d, span) in enumerate(zip(self.indicators, self.spans, strict=True)):
            for wave, k, suffix, fields in self.cells(slots[0].shape):
                for category, slot in zip(
                    self.categories(item), slots[0][wave, k, span], strict=True
                ):
                    name = f"P({self.names[item]} = {category}){suffix}"
                    yield Parameter(name, "response", slot, indicator=d, **fields)
