"""A cube's summaries as tables, laid out by whatever factors and dimensions it has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..models.display import label, number
from ..pipeline.block import FAILED
from ..pipeline.cube import factors_of
from ..pipeline.layout import CELL
from ..pipeline.summary import CHUNK_BYTES, LAZY_BYTES, summary
from .page import Table

OFFERED = "index offered"  # (condition, fit_index): false where a condition lacks the index
CHOICES = ("accuracy", "underfit", "overfit", "undecided")
DECIDED = ("mean_selected", "calibration")
FAILURES = ("candidate_failed", "replication_failed")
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
        self._summaries: dict[Any, xr.Dataset] = {}
        levels = self.conditions.nunique(dropna=False)
        varying = [name for name in self.factors if levels[name] > 1]
        self.x: list[str] = []
        if varying:
            main = max(varying, key=lambda name: (name == "n", self.is_numeric(name), levels[name]))
            varying.sort(key=lambda name: name != main)
            self.x = [name for name in varying if len(self.levels([main, name])) == levels[main]]
        self.others = [name for name in varying if name not in self.x]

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
        kept, streams = list(self.others), self.cube["stream"].to_numpy()
        shapes_data = self.conditions.groupby(streams).nunique().max() <= 1
        kept.sort(key=lambda name: not shapes_data[name])
        while len(self.levels(kept)) > limit:
            kept.pop()
        return [name for name in self.others if name in kept]

    def tidy(self, *measures: str, kept: list[str] | None = None) -> pd.DataFrame:
        """Give a row to each estimate of one variable's measures, pooling the others not kept."""
        by = None if kept in (None, self.others) else (*(kept or ()), *self.x)
        key = self._source(measures[0]), by
        if key not in self._summaries:
            self._summaries[key] = summary(self._part(key[0]), by).compute()
        result, factors = self._summaries[key], list(by or self.factors)
        names = [*(name + end for name in measures for end in ("", "_mcse")), "replications"]
        dims = [*(by or ["condition"]), *self.dims(measures[0])]
        frame = result[names].to_dataframe(dims).reset_index()
        frame = frame.loc[frame[measures[0]].notna(), [*factors, *self.dims(measures[0]), *names]]
        return self.ordered(frame, [name for name in self.others + self.x if name in factors])

    def dims(self, measure: str) -> list[str]:
        source = self._source(measure)
        if source in (CHOICES, DECIDED, FAILURES):
            dims = () if source == FAILURES else self.cube["selected"].dims
        else:
            variable = self.cube[source]
            dims = (
                variable.dims
                + self.cube[source if source == measure else variable.attrs["truth"]].dims
            )
        return [str(dim) for dim in dict.fromkeys(dims) if dim not in CELL]

    def table(self, measure: str, caption: str) -> Table:
        frame = self.tidy(measure)
        pairs = zip(frame[measure].tolist(), frame[f"{measure}_mcse"].tolist(), strict=True)
        cells = [with_error(*pair) for pair in pairs]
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
        row, column = (
            frame.groupby(down, sort=False, dropna=False).ngroup() if down else 0 * frame.index,
            position(frame, heads),
        )
        counts = frame["replications"].to_numpy()
        most = pd.Series(counts).groupby(np.asarray(row)).max().to_numpy()
        body = np.full((len(most), len(heads)), "", object)
        body[row, column] = [
            cell if count == full else f"{cell} [{count}]"
            for cell, count, full in zip(cells, counts, most[row], strict=True)
        ]
        stubs = frame[down].iloc[np.unique(row, return_index=True)[1]].astype(object).map(label)
        index = pd.MultiIndex.from_arrays(np.c_[stubs, most.astype(str)].T, names=[*down, "R"])
        return pd.DataFrame(body, index, [", ".join(each) or name for each in described(heads)])

    def _source(self, measure: str) -> Any:
        """Return the variable behind a measure, or the measure's family if it is a standard one."""
        if measure in self.cube.data_vars:
            return measure
        families = (each for each in (CHOICES, DECIDED, FAILURES) if measure in each)
        return next(families, measure.rpartition("_")[0])

    def _part(self, source: Any) -> xr.Dataset:
        """Cut out one variable, done only where it has a value, so that those are counted."""
        cube, names = self.cube, ["done", "status", "stream"]
        if source in (CHOICES, DECIDED):
            part = bounded(cube[[*names, "selected", "true_classes"]])
            held = part["selected"] >= 0 if source == DECIDED else cube.get(OFFERED, True)
        elif source == FAILURES:
            return cube[names]
        else:
            part = bounded(cube[list({*names, source, cube[source].attrs.get("truth", source)})])
            held = values_of(part, source).notnull()
        return part.assign(done=part["done"] & held)


def bounded(cube: xr.Dataset) -> xr.Dataset:
    """Load a small cube, and cut a large one into chunks."""
    if cube.nbytes < LAZY_BYTES:
        return cube.load()
    return cube.chunk(replication=max(1, cube.sizes["replication"] * CHUNK_BYTES // cube.nbytes))


def values_of(cube: xr.Dataset, name: str) -> xr.DataArray:
    """Return a variable with NaN where it has no value."""
    held = cube["status"] != FAILED
    return cube[name].where(held & (cube[name] != -1) if cube[name].dtype.kind == "i" else held)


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


def with_error(estimate: float, mcse: float) -> str:
    return f"{number(estimate + 0.0)} ({'n/a' if mcse != mcse else number(mcse)})"
