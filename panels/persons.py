"""Match what is known about each person, such as covariates and clusters, to a panel's rows."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..errors import InputError
from ..kernels.arrays import Ints
from .panel import Panel, row_numbers, unnamed_integers

REMEDY = (
    "Rows are matched by id: index it by the ids with .set_index(...) or, if its index does hold "
    "them, say so with .rename_axis('person')."
)


def as_table(values: Any, name: str) -> pd.DataFrame:
    """Return per-person values as a table; the columns of a plain array are x1, x2, ..."""
    if isinstance(values, xr.DataArray | xr.Dataset):
        values = values.to_pandas()
    if isinstance(values, pd.DataFrame):
        table = values
    elif isinstance(values, dict):
        table = pd.DataFrame(values)
    elif isinstance(values, pd.Series):
        table = values.to_frame("x1" if values.name is None else values.name)
    elif np.ndim(values) in (1, 2):
        table = pd.DataFrame(values).infer_objects().rename(columns=lambda j: f"x{j + 1}")
    else:
        raise InputError(f"{name} is {values!r:.60}, but it must hold the values for each person.")
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{name} has more than one column named {twice!r}.")
    return table


def align(values: Any, panel: Panel, name: str) -> pd.DataFrame:
    """Return one row for each of the panel's persons, in its order.

    Rows are matched by id where both sides have labels, and otherwise by position among
    the rows that were passed. `name` is the argument's, for messages.
    """
    table = as_table(values, name)
    if not (panel.labelled and _has_ids(values)):
        if len(table) != len(panel.kept):
            raise InputError(
                f"{name} has {len(table):,} rows, but the data have {len(panel.kept):,} persons."
            )
        return table[panel.kept] if len(panel.dropped) else table
    ids = table.index
    if ids.has_duplicates:
        raise InputError(f"{name} has more than one row for person {ids[ids.duplicated()][0]}.")
    if unnamed_integers(ids):
        _check_no_id_column(table, panel, name)
    if np.array_equal(ids.to_numpy(), panel.persons):
        return table
    # Row numbers pass for any small ids, so they must stand for exactly the rows that were passed.
    numbered = row_numbers(ids) and not panel.thinned
    wanted = pd.Index(np.concatenate([panel.persons, panel.dropped]) if numbered else panel.persons)
    rows = ids.get_indexer(wanted)
    if (rows < 0).any():
        absent = wanted[rows < 0].tolist()
        raise InputError(
            f"{name} has no row for {len(absent):,} of the persons, such as {absent[0]!r}; its "
            f"index starts {ids[:3].tolist()}. Rows are matched by id, so index it by the ids "
            "that the data have (DataFrame.set_index)."
        )
    if numbered and len(ids) > len(wanted):
        raise InputError(
            f"{name} has {len(ids):,} rows for {len(wanted):,} persons, and its index holds row "
            f"numbers, which may not be their ids. {REMEDY}"
        )
    return table.iloc[rows[: len(panel.persons)]]


def cluster_codes(cluster: Any, panel: Panel) -> Ints | None:
    """Code one cluster label a person as 0, 1, 2, ..., in the panel's order."""
    if cluster is None:
        return None
    table = align(cluster, panel, "cluster")
    if table.shape[1] != 1:
        raise InputError(f"cluster has {table.shape[1]} columns; give one label for each person.")
    codes, labels = pd.factorize(table.iloc[:, 0])
    if (codes < 0).any():
        raise InputError(f"cluster is missing for person {panel.persons[codes.argmin()]}.")
    if len(labels) < 2:
        raise InputError("cluster puts everyone in one cluster; robust errors need many.")
    return codes.astype(np.int64)


def _has_ids(values: Any) -> bool:
    if isinstance(values, dict):
        return any(map(_has_ids, values.values()))
    if isinstance(values, xr.DataArray | xr.Dataset):
        return "person" in values.coords
    return isinstance(values, pd.Series | pd.DataFrame)


def _check_no_id_column(table: pd.DataFrame, panel: Panel, name: str) -> None:
    """Refuse a table whose ids seem to stand in a column, where they contradict its index."""
    for place, dtype in enumerate(table.dtypes.to_numpy()):
        if dtype.kind in "iu":
            values = pd.Index(table.iloc[:, place])
            distinct = values[:100].is_unique and values.is_unique  # The first test is quick.
            rival = distinct and not values.equals(table.index)
            if rival and (values.get_indexer(panel.persons) >= 0).all():
                raise InputError(
                    f"Column {values.name!r} of {name} holds every person's id, but the index says "
                    f"otherwise. {REMEDY}"
                )
