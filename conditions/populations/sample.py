"""One data set of a study, with the truth behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ...kernels.arrays import Floats, Ints
from ...panels.panel import Panel, as_panel

CLUSTER, WEIGHT = "cluster", "weight"  # the names of those columns


@dataclass(frozen=True, eq=False)
class Sample:
    y: Floats  # (person, wave, indicator); NaN where missing
    classes: Ints  # (person, wave), or (person, 1) in a growth population; from 0
    waves: Sequence[Any]
    indicators: Sequence[Any]
    columns: dict[str, Any] = field(default_factory=dict)  # each (person,), or (person, wave)
    categories: dict[str, list[Any]] = field(default_factory=dict)  # the labels of codes from 0

    def first(self, waves: int | None) -> "Sample":
        """Keep so many waves, or all."""
        columns = {k: v[:, :waves] if v.ndim > 1 else v for k, v in self.columns.items()}
        y, classes = self.y[:, :waves], self.classes[:, :waves]
        return replace(self, y=y, classes=classes, waves=self.waves[:waves], columns=columns)

    @property
    def panel(self) -> Panel:
        """Its `persons` are the rows of this sample."""
        panel = as_panel(self.y, "indicator")
        columns = self.columns
        if len(panel.dropped):
            columns = {name: values[panel.kept] for name, values in columns.items()}
        return replace(
            panel,
            waves=np.array(self.waves),
            indicators=np.array(self.indicators, dtype=object),
            categories=self.categories,
            columns={name: each for name, each in columns.items() if each.ndim == 1},
            varying={name: each for name, each in columns.items() if each.ndim > 1},
        )

    def long_table(self) -> pd.DataFrame:
        """Give one row to each person and wave."""
        person, wave = np.indices(self.y.shape[:2]).reshape(2, -1)
        scores = dict(zip(self.indicators, self.y[person, wave].T, strict=True))
        columns = {k: v[person, wave] if v.ndim > 1 else v[person] for k, v in self.columns.items()}
        keys = {"id": person + 1, "wave": np.array(self.waves)[wave]}
        return pd.DataFrame(keys | scores | columns | {"true_class": self.classes.ravel() + 1})

    def wide_table(self) -> pd.DataFrame:
        """Give one row to each person of a growth population."""
        table: dict[str, Any] = {"id": np.arange(len(self.y)) + 1}
        for name, values in ({"y": self.y[..., 0]} | self.columns).items():
            by_wave = values.ndim > 1 and {f"{name}{t}": v for t, v in enumerate(values.T, 1)}
            table |= by_wave or {name: values}
        return pd.DataFrame(table | {"true_class": self.classes[:, 0] + 1})
