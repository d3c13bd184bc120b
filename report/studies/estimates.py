"""A cube's summaries as tables, laid out by whatever factors and dimensions it has."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...models.display import label, number
from ...pipeline.cube.pooling import Estimate, Pool
from ...pipeline.cube.reader import factors_of
from ...pipeline.cube.summary import SHARE, estimate, source_of
from ...pipeline.kind import CELL
from ..page import Table

MAX_COLUMNS = 12


class Estimates:
    """The measures of a cube, and the part that each factor plays in tables and figures.

    `x` runs along the axis or across the table: one factor, then any that it determines, as in
    listed conditions. `others` are the remaining factors that vary.
    """

    def __init__(self, cube: xr.Dataset) -> None:
        self.cube, self.factors = cube, factors_of(cube)
        self.conditions = pd.DataFrame(
            {name: cube[name].to_numpy().tolist() for name in self.factors},
            index=range(cube.sizes["condition"]),
        )
        self._found: dict[Any, dict[str, Estimate]] = {}
        levels = self.conditions.nunique(dropna=False)
        varying = [name for name in self.factors if levels[name] > 1]
        self.x: list[str] = []
        if varying:
            main = max(varying, key=lambda name: (name == "n", self.is_numeric(name), levels[name]))
            varying.sort(key=lambda name: name != main)
            self.x = [name for name in varying if len(self.levels([main, name])) == levels[main]]
        self.others = [name for name in varying if name not in self.x]

    @cached_property
    def options(self) -> list[str]:
        """The factors that vary on the same data sets, and so belong to the analysis."""
        counts = self.conditions.groupby(self.cube["stream"].to_numpy()).nunique().max()
        return [name for name in self.factors if counts[name] > 1]

    def is_numeric(self, factor: str) -> bool:
        return self.conditions[factor].dtype.kind in "if"

    def levels(self, factors: Sequence[str]) -> pd.DataFrame:
        """The combinations of these factors that occur, in order."""
        found = self.conditions[list(dict.fromkeys(factors))]
        return self.ordered(found.drop_duplicates() if factors else found.head(1), list(found))

    def ordered(self, frame: pd.DataFrame, factors: list[str]) -> pd.DataFrame:
        """Sort by factors: numbers ascend, and text keeps the order of the study."""

        def rank(column: pd.Series) -> Any:
            if self.is_numeric(name := str(column.name)):
                return column
            return pd.Index(self.conditions[name].unique()).get_indexer(column)

        return frame.sort_values(factors, key=rank, kind="stable").reset_index(drop=True)

    def kept(self, limit: int) -> list[str]:
        """Return the `others` to keep apart in at most `limit` groups; options are pooled first."""
        kept = sorted(self.others, key=self.options.__contains__)
        while len(self.levels(kept)) > limit:
            kept.pop()
        return [name for name in self.others if name in kept]

    def tidy(self, *measures: str, kept: list[str] | None = None) -> pd.DataFrame:
        """Give a row to each estimate of one variable's measures, pooling the others not kept."""
        by = None if kept in (None, self.others) else (*(kept or ()), *self.x)
        pool, source = Pool(self.cube, by), source_of(self.cube, measures[0])
        if (source, by) not in self._found:
            self._found[source, by] = estimate(self.cube, source, pool)
        found, columns = self._found[source, by], dict[str, Any]()
        for name in measures:
            columns |= {name: found[name].mean, f"{name}_mcse": found[name].mcse}
        columns["replications"] = found[measures[0]].cells
        factors, dims = list(by or self.factors), self.dims(measures[0])
        frame = pool.label(columns).to_dataframe([*(by or ["condition"]), *dims]).reset_index()
        frame = frame.loc[frame[measures[0]].notna(), [*factors, *dims, *columns]]
        return self.ordered(frame, [name for name in self.others + self.x if name in factors])

    def is_uneven(self, measure: str, kept: list[str]) -> bool:
        """Whether the points of one line in a figure rest on different pooled conditions."""
        pooled = [name for name in self.others if name not in kept]
        if not pooled:
            return False
        frame, dims = self.tidy(measure), self.dims(measure)
        line = [frame[dim] for dim in dims] or [0 * frame.index]
        combination = frame.groupby(pooled, dropna=False).ngroup()
        point = [*line, *(frame[name] for name in (*kept, *self.x))]
        held = combination.groupby(point, dropna=False).transform("nunique")
        return bool((held < combination.groupby(line).transform("nunique")).any())

    def dims(self, measure: str) -> list[str]:
        source = source_of(self.cube, measure)
        dims = self.cube[source].dims + ("n_classes",) * (measure == SHARE)
        if measure != source and (truth := self.cube[source].attrs.get("truth")):
            dims += self.cube[truth].dims
        return [str(dim) for dim in dict.fromkeys(dims) if dim not in CELL]

    def table(self, measure: str, caption: str) -> Table:
        frame = self.tidy(measure)
        cells = with_errors(frame, measure)
        view = self.spread(frame, cells, self.dims(measure), measure)
        return Table(measure, caption, frame, "page", view=view)

    def spread(
        self, frame: pd.DataFrame, cells: list[str], dims: list[str], name: str
    ) -> pd.DataFrame:
        """Arrange one text for each row of `frame`, with a dimension or `x` across."""
        sizes: dict[tuple[str, ...], int] = {(dim,): frame[dim].nunique() for dim in reversed(dims)}
        sizes[tuple(self.x)] = len(self.levels(self.x))
        fitting = [keys for keys, size in sizes.items() if 1 < size <= MAX_COLUMNS]
        # Indices are easiest to compare down a column.
        across = list(max(fitting, key=lambda k: (k != ("fit_index",), sizes[k]), default=()))
        down = [key for key in (*self.others, *self.x, *dims) if key not in across]
        if across in (self.x, []):
            heads = self.levels(across)
        else:
            heads = self.cube[across].coords.to_index().to_frame()
            heads = heads[heads.isin(frame[across].to_dict("list")).all(axis=1)]
        row = frame.groupby(down, sort=False, dropna=False).ngroup() if down else 0 * frame.index
        column = position(frame, heads)
        counts = frame["replications"].to_numpy()
        most = pd.Series(counts).groupby(np.asarray(row)).max().to_numpy()
        body = np.full((len(most), len(heads)), "", object)
        body[row, column] = [
            cell if count == full else f"{cell} [{count}]"
            for cell, count, full in zip(cells, counts, most[row], strict=True)
        ]
        stubs = frame[down].iloc[np.unique(row, return_index=True)[1]].astype(object).map(label)
        index = pd.MultiIndex.from_arrays(np.c_[stubs, most.astype(str)].T, names=[*down, "R"])
        titles = [", ".join(each) or name for each in described(heads)]
        if across in (["fit_index"], ["parameter"]):  # These labels speak for themselves.
            titles = [label(each) for each in heads[across[0]]]
        return pd.DataFrame(body, index, titles)


def derived(values: xr.DataArray, meaning: str) -> xr.DataArray:
    """Declare further values for the summary to average."""
    return values.drop_attrs().assign_attrs(long_name=meaning, summary="mean")


def position(frame: pd.DataFrame, levels: pd.DataFrame) -> Any:
    """Find each row of `frame` among `levels`, by the columns of the latter."""
    if levels.columns.empty:
        return np.zeros(len(frame), int)
    index = pd.MultiIndex.from_frame
    return index(levels).get_indexer(index(frame[list(levels)]))


def described(levels: pd.DataFrame) -> list[list[str]]:
    """Spell out each row, as in ["n = 200", "entropy = 0.73"]."""
    rows = levels.astype(object).to_numpy()
    return [[f"{key} = {label(x)}" for key, x in zip(levels, row, strict=True)] for row in rows]


def with_errors(frame: pd.DataFrame, measure: str) -> list[str]:
    """Write estimates and their errors to the decimals that most of the errors need, 3 to 6."""
    errors = frame[f"{measure}_mcse"].to_numpy()
    small = np.quantile(errors[errors > 0], 0.1) if (errors > 0).any() else 1
    decimals = int(np.clip(np.ceil(-np.log10(small)), 3, 6))

    def text(mean: float, mcse: float) -> str:
        # A row on a much smaller scale than the rest must not read as an exact 0.
        tiny = 0 < (mcse if mcse > 0 else abs(mean)) < 0.5 * 10**-decimals
        form = number if tiny else f"{{:z.{decimals}f}}".format
        return f"{form(mean)} ({'n/a' if mcse != mcse else form(mcse)})"

    return list(map(text, frame[measure].tolist(), errors.tolist()))


def spoken(name: Any) -> str:
    """Write a variable's, a factor's or a level's name as words."""
    return label(name).replace("_", " ")
