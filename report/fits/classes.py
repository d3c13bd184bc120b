"""How the report calls a mixture's classes."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...models.diagnostics import posteriors
from ...models.mixture.fit import MixtureFit


def column(label: Any) -> str:
    return label if isinstance(label, str) else f"class {label}"


def title(label: Any) -> str:
    return label if isinstance(label, str) else f"Class {label}"


def titles_with_shares(fit: MixtureFit[Any], wave: int | None = None) -> list[str]:
    """Name the classes with their shares at a wave, or on average."""
    tables = list(posteriors(fit).values())
    tables = tables if wave is None else tables[wave : wave + 1]
    shares = np.mean([fit.survey.weighted(each.to_numpy()).mean(axis=0) for each in tables], axis=0)
    return [f"{title(k)} ({share:.0%})" for k, share in zip(tables[0], shares, strict=True)]


def by_class(array: xr.DataArray) -> pd.DataFrame:
    """Put the classes in columns, so that the variables' names, which may be long, are in rows."""
    others = [dim for dim in array.dims if dim != "class"]
    array = array.transpose(*others, "class")
    index = pd.MultiIndex.from_product([array[dim].to_numpy() for dim in others], names=others)
    columns = [column(k) for k in array["class"].to_numpy().tolist()]
    return pd.DataFrame(array.to_numpy().reshape(len(index), -1), index, columns)
