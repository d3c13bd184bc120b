"""Categorical indicators, with a free probability for each category in each class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ...errors import InputError
from ...kernels.arrays import Floats
from ...kernels.mixture import items
from ..mixture.parameters import DERIVED, Parameter, normalised
from ..mixture.prior import draw_categories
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


@dataclass(eq=False)
class Items(Family):
    """The table holds the roots of the probabilities, (set, class, category), at a trait of 0."""

    values: list[Floats]  # each item's sorted values
    usual_loading = 2.0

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

    def check(self, values: Floats) -> None:
        for name, d, own in zip(self.names.tolist(), self.indicators, self.values, strict=True):
            for value in np.setdiff1d(values[..., d][~np.isnan(values[..., d])], own)[:1]:
                raise InputError(f"{name!r} has the answer {value:g}, which the model has not met.")

    def features(self, values: Floats) -> list[Any]:
        return [
            values[..., [d]] == own for d, own in zip(self.indicators, self.values, strict=True)
        ]

    def kernel(self, sharing: Sharing, place: Place, setting: Setting) -> Any:
        constant = np.where(setting.present, 0.0, items.ABSENT)
        plain = items.Items(place.stage_of % sharing.n_sets, constant, self.n_features)
        if not (sharing.n_traits and self.indicators):
            return plain
        n_items, n_nodes = len(self.values), len(setting.nodes)
        return items.OrdinalItems(
            plain,
            setting.nodes,
            first=np.cumsum([0, *map(len, self.values)]),
            odds=np.zeros((sharing.n_traits, n_items, n_nodes)),
            reciprocals=np.zeros((sharing.n_stages, sharing.n_classes, self.n_features, n_nodes)),
            information=np.zeros(sharing.n_traits * n_items),
        )

    def draw(self, tables: list[Floats], seeds: Floats, rng: np.random.Generator) -> None:
        for span, answers in zip(self.spans, self.features(seeds), strict=True):
            weights = rng.uniform(0.2, 1, answers.shape) + answers
            tables[0][..., span] = np.sqrt(weights / weights.sum(axis=-1, keepdims=True))

    def emit(self, tables: list[Floats], latent: Latent, rng: np.random.Generator) -> Floats:
        values = np.empty((*latent.classes.shape, len(self.values)))
        sets, shift = latent.stages % len(tables[0]), own_shifts(tables, latent)
        for item, span in enumerate(self.spans):
            chances = normalised(tables[0][..., span])[sets, latent.classes]
            chances = _shifted(chances, shift[..., [item]])
            values[..., item] = self.values[item][draw_categories(chances, rng)]
        return values

    def _by_node(self, tables: list[Floats]) -> Iterator[Floats]:
        """Yield each item's (set, class, node, category) probabilities."""
        shift = shifts(tables)
        for item, span in enumerate(self.spans):
            yield _shifted(normalised(tables[0][..., None, span]), shift[..., [item]])

    def expected(self, tables: list[Floats]) -> Floats:
        ranks = np.empty((*tables[0].shape[:2], shifts(tables).shape[2], len(self.values)))
        for item, chances in enumerate(self._by_node(tables)):
            ranks[..., item] = chances @ np.arange(chances.shape[-1])
        return ranks

    def numbers(self, values: Floats) -> Floats:
        ranks = values[..., self.indicators]
        for item, own in enumerate(self.values):
            ranks[..., item] = np.interp(ranks[..., item], own, np.arange(len(own)))
        return ranks

    def responses(self, tables: list[Floats]) -> list[Floats]:
        return [over_trait(chances) for chances in self._by_node(tables)]

    def reported(self, tables: list[Floats]) -> list[Floats]:
        at_zero = [normalised(tables[0][..., span]) for span in self.spans]
        return [*self.responses(tables), *at_zero] if tables[-1].shape[-3] else at_zero

    def parameters(self, slots: list[Any]) -> Iterator[Parameter]:
        if len(slots[-1]):
            yield from self._rows(np.full(slots[0].shape, DERIVED), "")
        yield from self._rows(slots[0], AT_ZERO * bool(len(slots[-1])))

    def _rows(self, slots: Any, given: str) -> Iterator[Parameter]:
        for item, (d, span) in enumerate(zip(self.indicators, self.spans, strict=True)):
            for stage, k, fields in self.cells(slots.shape):
                for category, slot in zip(
                    self.categories(item), slots[stage, k, span], strict=True
                ):
                    name = f"P({self.names[item]} = {category}{given})"
                    yield Parameter(name, "response", slot, indicator=d, **fields)


def _shifted(chances: Floats, shift: Floats) -> Floats:
    """Add to the logit of being above each category; see `kernels.mixture.items.OrdinalItems`."""
    if not shift.any():
        return chances + shift
    below, odds = chances.cumsum(axis=-1), np.exp(shift.clip(-300, 300))
    above = chances[..., ::-1].cumsum(axis=-1)[..., ::-1]
    return chances * odds / ((below + odds * (above - chances)) * (below - chances + odds * above))
