"""A mixture's classes and parameters, as the report's tables and figures take them."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ....errors import LimitError
from ....models.display import CLASSES
from ....models.labels import column
from ....models.mixture.fit import MixtureFit


def title(label: Any) -> str:
    return f"Class {label}" if str(label).isdigit() else label


def titles_with_shares(fit: MixtureFit[Any], wave: int | None = None) -> list[str]:
    """Name the classes with their shares at a wave, or on average."""
    if wave is None and fit.model.prior.unequal:
        return list(map(title, fit.class_labels))
    shares = fit.class_shares.mean(axis=0) if wave is None else fit.class_shares[wave]
    labels = fit.labels_by_wave[wave or 0]
    return [f"{title(k)} ({share:.0%})" for k, share in zip(labels, shares, strict=False)]


def by_class(array: xr.DataArray) -> pd.DataFrame:
    """Put the classes in columns, so that the variables' names, which may be long, are in rows."""
    others = [dim for dim in array.dims if dim != "class"]
    array = array.transpose(*others, "class")
    index = pd.MultiIndex.from_product([array[dim].to_numpy() for dim in others], names=others)
    columns = pd.Index([column(k) for k in array["class"].to_numpy().tolist()], name=CLASSES)
    return pd.DataFrame(array.to_numpy().reshape(len(index), -1), index, columns)


def with_intervals(fit: MixtureFit[Any]) -> pd.DataFrame:
    """Return the fit's `parameters` with estimates, and with errors unless it is too large."""
    rows = fit.parameters.assign(estimate=fit.model.reported(fit.theta))
    try:
        rows["se"] = fit.standard_errors
        return rows.join(fit.intervals())
    except LimitError:
        return rows.assign(se=np.nan, low=np.nan, high=np.nan)
