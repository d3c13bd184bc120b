"""Fitting the rule for the number of classes to the cube of an `enumeration` study."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..errors import InputError
from ..kernels.arrays import Floats
from ..models.selection.evidence import Evidence
from ..models.selection.rule import totals
from .cube.reader import CubePath, design_of, open_cube

# Classes that are not there cost more than classes that are missed, so one class counts double.
ONE_CLASS_WEIGHT = 2.0


def stored_evidence(cube: xr.Dataset) -> Evidence:
    """Return the (done replication, candidate) evidence that the cube holds."""
    done = cube["done"].to_numpy()
    names = (name if name in cube else f"fit_{name}" for name in Evidence._fields)
    return Evidence(*(cube[name].to_numpy()[done].astype(float) for name in names))


def calibrate(cube: CubePath | xr.Dataset) -> dict[str, Any]:
    """Return the contents of rule.json: the coefficients under which the truth is likeliest."""
    cube = open_cube(cube)
    design, counts = design_of(cube), cube["n_classes"].to_numpy()
    if design.kind != "enumeration" or not np.array_equal(counts, 1 + np.arange(len(counts))):
        raise InputError("The rule is fitted to an enumeration study, with candidates from 1 up.")
    names, sums = totals(counts, stored_evidence(cube))
    truth = cube["true_classes"].to_numpy()[cube["done"].to_numpy()] - 1
    fitted: Any = np.isfinite(sums).all(axis=2)  # up to the first candidate that failed
    usable = (truth >= 0) & (truth < fitted.sum(axis=1))
    if usable.sum() < 10 * len(names):
        raise InputError(f"The cube has {usable.sum()} usable replications; that is too few.")
    sums, truth, fitted = np.nan_to_num(sums[usable]), truth[usable], fitted[usable]
    weights, rows = np.where(truth == 0, ONE_CLASS_WEIGHT, 1.0), np.arange(len(truth))

    def loss(values: Floats) -> tuple[float, Floats]:
        logs = log_softmax(np.where(fitted, sums @ values, -np.inf), axis=1)
        expected = np.einsum("nk,nkt->nt", np.exp(logs), sums)
        return -weights @ logs[rows, truth], weights @ (expected - sums[rows, truth])

    best = minimize(loss, np.zeros(len(names)), jac=True, method="BFGS")
    return {
        "study": design.name,
        "seed": design.seed,
        "data_sets": len(truth),
        "coefficients": dict(zip(names, best.x.round(3).tolist(), strict=True)),
    }
