"""The one form in which estimators see data, whatever the user passed."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..errors import InputError
from ..kernels.arrays import Bools, Floats, Ints
from .survey import Survey

DIMS = ("person", "wave", "indicator")


@dataclass(frozen=True, eq=False)
class Roster:
    """How the user's table listed its persons, which decides what other values can be matched."""

    passed: pd.Index | None = None  # the labels of the rows passed; None for a plain array
    source: pd.Index | None = None  # everyone in the table, in its order; None if that was lost
    id: Hashable | None = None  # the name of the ids; None if the labels are only row numbers
    numbered: bool = False  # whether the labels are the table's row numbers, as ids too may be


@dataclass(frozen=True, eq=False)
class Panel:
    """The persons who have at least one value. Plain arrays are labelled 0, 1, 2, ..."""

    values: Floats  # (person, wave, indicator); NaN where missing
    persons: NDArray[Any]
    waves: NDArray[Any]
    indicators: NDArray[Any]
    kept: Bools  # over the rows that were passed
    dropped: NDArray[Any]  # the persons without any value
    roster: Roster = field(default_factory=Roster)
    categories: dict[Any, list[Any]] = field(default_factory=dict)  # labels of codes 0, 1, ...
    labels: dict[Any, str] = field(default_factory=dict)  # of variables, from SPSS or Stata
    value_labels: dict[Any, dict[Any, str]] = field(default_factory=dict)  # of indicators' values
    nominal: Sequence[Any] = ()  # the indicators whose categories are in no known order
    columns: dict[Any, Any] = field(default_factory=dict)  # per-person values that came with it
    spaced: bool = True  # False where the waves' numbers only give their order
    time_unit: str = ""
    # (person, wave) values that came with it: numbers, dates, or the labels of categories.
    varying: dict[Any, NDArray[Any]] = field(default_factory=dict)
    varying_dtypes: dict[Any, pd.CategoricalDtype] = field(default_factory=dict)
    survey: Survey = field(default_factory=Survey)
    # After `take`: the panel as it was passed, which of its persons these are, and why not all.
    origin: "Panel | None" = None
    rows: Ints | None = None
    left_out: dict[str, int] = field(default_factory=dict)

    @property
    def labelled(self) -> bool:
        """Whether `persons` holds the user's labels."""
        return self.roster.passed is not None

    def take(self, rows: Ints) -> "Panel":
        """Return these persons, in ascending order. A person may be taken more than once."""
        return replace(
            self,
            values=self.values[rows],
            persons=self.persons[rows],
            columns={name: each[rows] for name, each in self.columns.items()},
            varying={name: each[rows] for name, each in self.varying.items()},
            survey=self.survey.take(rows),
            origin=self.origin or self,
            rows=rows if self.rows is None else self.rows[rows],
        )

    def without(self, unusable: Bools, reason: str) -> "Panel":
        """Leave some persons out. `reason` follows their number, as "lack a covariate" does."""
        if not unusable.any():
            return self
        if unusable.all():
            raise InputError(f"All of the persons {reason}.")
        left_out = self.left_out | {reason: int(unusable.sum())}
        return replace(self.take(np.flatnonzero(~unusable)), left_out=left_out)

    @property
    def distinct(self) -> Any:
        """An index to one person for each row of the data, where frequencies made several."""
        return slice(None) if self.rows is None else np.unique(self.rows, return_index=True)[1]


def as_panel(y: Any, columns: Literal["wave", "indicator"]) -> Panel:
    """Check and copy a DataArray, DataFrame or array; `columns` names a table's second axis."""
    if isinstance(y, Panel):
        return y
    if isinstance(y, xr.DataArray):
        return _from_xarray(y)
    if isinstance(y, pd.DataFrame):
        panel = _checked(_frame_values(y), {"person": y.index, columns: y.columns}, columns)
        id = None if numbered(y.index) else y.index.name or "person"
        return replace(panel, roster=Roster(y.index, y.index, id, id is None))
    return _checked(y, {}, columns)


def numbered(index: pd.Index) -> bool:
    """Whether labels may be pandas' row numbers. Ids that were made the index have a name."""
    return index.name is None and index.dtype.kind in "iu"


def person_columns(y: xr.DataArray) -> dict[Any, Any]:
    """The coordinates that describe the persons, as numbers or as Categoricals."""
    columns = {}
    for name, coord in y.coords.items():
        described = "kind" in coord.attrs and "wave" not in coord.dims
        if name not in DIMS and (described or coord.dims == ("person",)):
            values: Any = np.atleast_1d(coord.to_numpy())
            if (dtype := categories_of(coord)) is not None:
                values = pd.Categorical(values, dtype=dtype)
            columns[name] = values
    return columns


def categories_of(coord: xr.DataArray) -> pd.CategoricalDtype | None:
    """The categories that the reader recorded on a coordinate."""
    if "levels" not in coord.attrs:
        return None
    return pd.CategoricalDtype(coord.attrs["levels"], coord.attrs.get("kind") == "ordered")


def _checked(y: Any, labels: dict[str, pd.Index], columns: str) -> Panel:
    values = _numbers(y)
    if values.ndim == 2:
        values = np.expand_dims(values, 2 if columns == "wave" else 1)
    if values.ndim != 3 or values.size == 0:
        raise InputError(
            f"The data have shape {np.shape(y)}, but they must be (person, wave, indicator) "
            f"or (person, {columns}), with no empty axis."
        )
    for dim, index in labels.items():
        if index.has_duplicates:
            cause = f"The {dim} {index[index.duplicated()].tolist()[0]!r} occurs more than once."
            renumber = dim == "person" and index.dtype.kind in "iu"
            raise InputError(cause, "If these are row numbers, reset the index." * renumber)
    persons, waves, indicators = (
        labels[dim].to_numpy() if dim in labels else np.arange(size)
        for dim, size in zip(DIMS, values.shape, strict=True)
    )
    kept: Any = np.ones(len(values), dtype=bool)
    if not np.isfinite(values).all():
        if np.isinf(values).any():
            person, wave, indicator = np.argwhere(np.isinf(values))[0]
            raise InputError(
                f"Person {persons[person]} has an infinite value at wave {waves[wave]} on "
                f"indicator {indicators[indicator]}. Mark a missing value with NaN."
            )
        kept = ~np.isnan(values).all(axis=(1, 2))
        if not kept.any():
            raise InputError("Every value in the data is missing.")
        values = values[kept]
    if waves.dtype.kind == "M":  # As nanoseconds, dates would print as integers.
        days = waves.astype("M8[D]")
        waves = days if (days == waves).all() else waves.astype("M8[us]")
    return Panel(values, persons[kept], waves, indicators, kept, persons[~kept])


def _from_xarray(y: xr.DataArray) -> Panel:
    if "person" not in y.dims or not set(y.dims) <= set(DIMS):
        raise InputError(f"The data have dimensions {y.dims}; rename them to {DIMS}.")
    full = y.expand_dims([dim for dim in DIMS if dim not in y.dims]).transpose(*DIMS)
    labels = {dim: full.get_index(dim) for dim in DIMS if dim in full.coords}
    panel = _checked(full.to_numpy(), labels, "wave")
    timing = y["wave"].attrs if "wave" in y.coords else {}
    varying = {
        name: coord.transpose("person", "wave")
        for name, coord in y.coords.items()
        if set(coord.dims) == {"person", "wave"}
    }
    return replace(
        panel,
        roster=_roster(y, labels["person"]) if "person" in labels else Roster(),
        categories=y.attrs.get("categories", {}),
        labels=y.attrs.get("labels", {}),
        value_labels=y.attrs.get("value_labels", {}),
        nominal=y.attrs.get("nominal", ()),
        columns={name: each[panel.kept] for name, each in person_columns(y).items()},
        varying={name: each.to_numpy()[panel.kept] for name, each in varying.items()},
        varying_dtypes={
            name: dtype for name, each in varying.items() if (dtype := categories_of(each))
        },
        spaced=timing.get("spacing") != "unknown",
        time_unit=timing.get("units", ""),
    )


def _roster(y: xr.DataArray, passed: pd.Index) -> Roster:
    """The reader leaves its roster in the encoding, which selections keep and comparisons skip."""
    if "roster" in (encoding := y["person"].encoding):
        return replace(encoding["roster"], passed=passed)
    if "dropped" in y.attrs:  # It was read, and rebuilt since.
        return Roster(passed, None, "person")
    return Roster(passed, passed, "person", passed.equals(pd.RangeIndex(len(passed))))


def _frame_values(y: pd.DataFrame) -> Floats:
    for place, dtype in enumerate(y.dtypes.to_numpy()):
        if not pd.api.types.is_numeric_dtype(dtype):
            name = y.columns[place]
            raise InputError(f"Column {name!r} holds {dtype} values, but it must hold numbers.")
    return y.to_numpy(dtype=float, na_value=np.nan)


def _numbers(y: Any) -> Floats:
    if np.iscomplexobj(y):
        raise InputError("The data must be real numbers, but they are complex.")
    try:
        if isinstance(y, np.ma.MaskedArray):
            y = np.ma.filled(y.astype(float), np.nan)
        return np.array(y, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"The data must be numbers, with NaN for missing: {error}") from None
