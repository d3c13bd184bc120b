"""The one form in which estimators see data, whatever the user passed."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..errors import InputError
from ..kernels.arrays import Bools, Floats

DIMS = ("person", "wave", "indicator")


@dataclass(frozen=True, eq=False)
class Panel:
    """The persons who have at least one value. Plain arrays are labelled 0, 1, 2, ..."""

    values: Floats  # (person, wave, indicator); NaN where missing
    persons: NDArray[Any]
    waves: NDArray[Any]
    indicators: NDArray[Any]
    kept: Bools  # over the rows that were passed
    dropped: NDArray[Any]  # the persons without any value
    labelled: bool  # whether `persons` holds the user's ids, not row numbers
    categories: dict[Any, list[Any]] = field(default_factory=dict)  # labels of codes 0, 1, ...
    thinned: bool = False  # whether `persons` holds the row numbers of a table that lost rows


def as_panel(y: Any, columns: Literal["wave", "indicator"]) -> Panel:
    """Check and copy a DataArray, DataFrame or array; `columns` names a table's second axis."""
    labels: dict[str, pd.Index] = {}
    categories, thinned = {}, False
    if isinstance(y, xr.DataArray):
        categories, gone = y.attrs.get("categories", {}), y.attrs.get("dropped", {})
        y, labels = _from_xarray(y)
        if gone and "person" in labels:
            thinned = row_numbers(pd.Index([*labels["person"], *chain(*gone.values())]))
    elif isinstance(y, pd.DataFrame):
        labels = {"person": y.index, columns: y.columns}
        thinned = unnamed_integers(y.index) and not row_numbers(y.index)
        y = _from_frame(y)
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
            raise InputError(f"The {dim} {index[index.duplicated()][0]!r} occurs more than once.")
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
    labelled = "person" in labels
    return Panel(
        values,
        persons[kept],
        waves,
        indicators,
        kept,
        persons[~kept],
        labelled,
        categories,
        thinned,
    )


def unnamed_integers(ids: pd.Index) -> bool:
    return ids.name is None and ids.dtype.kind in "iu"


def row_numbers(ids: pd.Index) -> bool:
    """Whether distinct labels are pandas' default ones, in any order."""
    return unnamed_integers(ids) and ids.min() == 0 and ids.max() == len(ids) - 1


def _from_xarray(y: xr.DataArray) -> tuple[Any, dict[str, pd.Index]]:
    if "person" not in y.dims or not set(y.dims) <= set(DIMS):
        raise InputError(f"The data have dimensions {y.dims}; rename them to {DIMS}.")
    y = y.expand_dims([dim for dim in DIMS if dim not in y.dims]).transpose(*DIMS)
    return y.to_numpy(), {dim: y.get_index(dim) for dim in DIMS if dim in y.coords}


def _from_frame(y: pd.DataFrame) -> Floats:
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
