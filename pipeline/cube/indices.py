"""A user's own fit index, from what a finished cube holds of each candidate."""

from typing import Any

import numpy as np
import xarray as xr

from ...errors import InputError
from ..formula import Formula
from ..kind import CELL, OFFERED
from .reader import CubePath, path_of
from .view import values_of, view

BY_CANDIDATE = (*CELL, "n_classes")


def add_index(cube: CubePath | xr.Dataset, name: str, formula: str) -> xr.Dataset:
    """Return the cube with a further `fit_index`, which chooses the formula's lowest value.

    The formula may use `loglik`, `n_parameters`, `n`, `n_classes` and any other variable by
    candidate, as in "-2 * loglik + 2 * n_parameters * log(log(n))". The files stay as they are.
    """
    source = path_of(cube)
    cube = view(cube)
    if not {"loglik", "n_parameters", "criterion"} <= {*cube}:
        raise InputError("An index needs each candidate's log-likelihood, and this cube has none.")
    if name in (held := cube.indexes["fit_index"].tolist()) or not name:
        raise InputError(f"The index cannot be named {name!r}; the cube has {', '.join(held)}.")
    stored = [str(each) for each in cube.data_vars if cube[each].dims == BY_CANDIDATE]
    rule = Formula(formula, [*stored, "n_classes", *["n"] * ("BIC" in held)])
    values: dict[str, Any] = {each: values_of(cube, each) for each in stored}
    values["n_classes"] = cube["n_classes"]
    if "BIC" in held:  # The persons that the indices counted, whoever was missing.
        penalty = cube["criterion"].sel(fit_index="BIC", drop=True) + 2 * values["loglik"]
        values["n"] = np.exp(penalty / values["n_parameters"]).round()
    criterion = rule(values).broadcast_like(cube["loglik"]).where(values["loglik"].notnull())
    criterion = criterion.sortby("n_classes").compute()  # A tie goes to fewer classes.
    selected = criterion.fillna(np.inf).idxmin("n_classes").where(criterion.count("n_classes"), -1)
    fills = {
        str(each): variable.attrs.get("no_value", -1) if variable.dtype.kind == "i" else np.nan
        for each, variable in cube.data_vars.items()
    }
    cube = cube.reindex(fit_index=[*held, name], fill_value=fills | {OFFERED: True})
    for variable, own in ("selected", selected), ("criterion", criterion):
        old = cube[variable].variable.compute()
        own = own.reindex_like(cube["loglik"]).variable.astype(old.dtype)
        cube[variable] = old.where(cube["fit_index"].variable != name, own).transpose(*old.dims)
    cube.encoding["source"] = source  # where the reasons for failures are
    return cube
