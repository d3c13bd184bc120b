"""Growth data, and the growth model written out from the names of its parameters."""

import json
import re

import numpy as np
import pandas as pd
import xarray as xr
from numpy.testing import assert_allclose
from scipy.special import log_softmax, logsumexp, softmax

import latentcube as lc

FEW = {"starts": 12, "finals": 4}


def case(folder):
    return pd.read_csv(folder / "data.csv"), json.loads((folder / "expected.json").read_text())


def draw(n=120, waves=5, missing=0.15, classes=1, seed=0):
    """Return a panel with personal times `age`, a varying `stress`, `x`, `sex` and a weight `w`."""
    rng = np.random.default_rng(seed)
    age = np.arange(waves) + rng.uniform(-0.4, 0.4, (n, waves))
    x, sex, stress = rng.normal(5, 2, n), rng.integers(2, size=n), rng.normal(1, 2, (n, waves))
    own = rng.integers(classes, size=n)
    level = 10 + 6 * own + 0.3 * x + rng.normal(0, 1, n)
    slope = 1 + own - 0.4 * sex + rng.normal(0, 0.5, n)
    y = level[:, None] + slope[:, None] * age + 0.2 * stress + rng.normal(0, 0.7, (n, waves))
    y[:, 1:][rng.random((n, waves - 1)) < missing] = np.nan
    dims = "person", "wave"
    coords = {"person": np.arange(n) + 100, "wave": np.arange(waves)}
    coords |= {"age": (dims, age), "stress": (dims, stress), "x": ("person", x)}
    coords |= {"sex": ("person", sex), "w": ("person", rng.uniform(0.3, 3, n))}
    return xr.DataArray(y, coords, dims)


def moments(y, values, options):
    """Return each person's mean and covariance, from a Series of one curve's parameters."""
    waves, get = y["wave"].to_numpy(), lambda name, default=0.0: values.get(name, default)
    t = np.broadcast_to(y[options.get("times", "wave")], y.shape).astype(float)
    if "knots" in options:
        (knot,) = options["knots"]
        columns = {"slope1": np.minimum(t, knot), "slope2": np.maximum(t - knot, 0)}
    elif options.get("basis") == "latent":
        loadings = [0, *(values[f"loading({wave})"] for wave in waves[1:-1]), 1]
        columns = {"slope": np.broadcast_to(loadings, t.shape)}
    else:
        columns = dict(list({"slope": t, "quadratic": t**2}.items())[: options.get("degree", 1)])
    columns = {"intercept": np.ones(t.shape)} | columns
    mean = np.zeros(t.shape)
    for a, column in columns.items():
        effects = sum(get(f"mean({a}) on {x}") * y[x].to_numpy() for x in ("x", "sex"))
        mean += column * (values[f"mean({a})"] + effects)[:, None]
    mean += y["stress"].to_numpy() * [get(f"outcome({wave}) on stress") for wave in waves]
    spread = [
        [get(f"var({a})" if a == b else f"cov({a}, {b})", get(f"cov({b}, {a})")) for a in columns]
        for b in columns
    ]
    loadings = np.dstack(list(columns.values()))
    residuals = np.diag([get(f"residual({wave})", get("residual")) for wave in waves])
    return mean, loadings @ spread @ loadings.swapaxes(1, 2) + residuals


def densities(y, values, options, added=0.0):
    """Return each person's log density; `added` is the variance that blurs each score."""
    mean, covariance = moments(y, values, options)
    seen = y.notnull().to_numpy()
    covariance = np.where(seen[:, :, None] & seen[:, None], covariance, np.eye(seen.shape[1]))
    errors, inverse = np.where(seen, y - mean, 0), np.linalg.inv(covariance)
    distance = np.einsum("ns,nst,nt->n", errors, inverse, errors)
    distance += np.einsum("nt,ntt->n", added * seen, inverse)
    return -0.5 * (
        seen.sum(axis=1) * np.log(2 * np.pi) + np.linalg.slogdet(covariance)[1] + distance
    )


def of_class(values, k):
    own = values[[name for name in values.index if not re.search(f" class (?!{k}$)", name)]]
    return own.rename(lambda name: name.removesuffix(f" class {k}"))


def joint(y, values, options, added=0.0):
    """Return each person's log joint density with each of two classes."""
    logit = np.log(values["share(2)"] / values["share(1)"]) + np.zeros(len(y))
    if "classes_on" in options:
        slopes = (values[f"share(2) on {x}"] * y[x].to_numpy() for x in options["classes_on"])
        logit = values["share(2) on (intercept)"] + sum(slopes)
    own = np.column_stack([densities(y, of_class(values, k), options, added) for k in (1, 2)])
    return own + log_softmax(np.c_[0 * logit, logit], axis=1)


def reported(model, theta):
    return pd.Series(model.reported(theta), model.parameters.index)


def check_mixture(y, options):
    fit = lc.fit_gmm(y, 2, **options, **FEW)
    model, added, offset = fit.model, 0.0, 0.0
    if grid := model.outcome.grid:
        added, offset = grid.blurred(y.to_numpy())
        model = model.with_classes(2)  # Its variances have the blur in them.
    weights = (y["w"] / y["w"].mean()).to_numpy() if "weights" in options else np.ones(len(y))

    def loglik(theta):
        return weights @ logsumexp(joint(y, reported(model, theta), options, added), 1) + offset

    assert fit.converged
    assert_allclose(fit.loglik, loglik(fit.theta), rtol=1e-10)
    both = joint(y, reported(model, fit.theta), options, added)
    assert_allclose(fit.posterior, softmax(both, axis=1), atol=1e-8)
    for move in np.random.default_rng(0).normal(size=(2, len(fit.inference.free))) * 1e-4:
        step = move @ model.constraints.directions(fit.inference.free)
        falls = [fit.loglik - loglik(fit.theta + each) for each in (step, -step)]
        assert_allclose(falls, move @ fit.inference.information @ move / 2, rtol=0.05)
    return fit
