"""Predicted curves. A curve is linear in its *coefficients*, so trees can be averaged in those.

They are the factors' means and the effects on them, and then the effects on the outcome, all in
the outcome's units. Free loadings differ between leaves, so there the waves replace the factors.
"""

from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...kernels.arrays import Floats
from ..growth.curve import Curve
from ..growth.fit import GrowthFit


def coefficients(curve: Curve, thetas: Floats) -> Floats:
    """Return (node, coefficient)."""
    terms, blocks = curve.terms(thetas), curve.blocks
    factors = curve.scale * np.hstack([terms[:, blocks.means], terms[:, blocks.on_factors]])
    factors = factors.reshape(len(terms), -1, len(curve.factors))
    factors[:, 0] += curve.origin
    if curve.basis.latent:
        factors = factors @ curve.loadings(terms).swapaxes(1, 2)
    return np.hstack([factors.reshape(len(terms), -1), curve.scale * terms[:, blocks.on_outcome]])


def own_curves(root: GrowthFit, values: Floats) -> Floats:
    """Return the fitted persons' (person, wave) outcomes; NaN without a time or a covariate."""
    curve, inputs, panel = root.curve, root.curve.inputs, root.panel
    factors, slopes = _apart(curve, values, inputs.on_factors(panel))
    effects = np.einsum("nvt,vtn->nt", slopes, inputs.on_outcome(panel))
    if curve.basis.latent:
        return factors + effects
    times = inputs.own_times(panel) if curve.personal else curve.times
    return (curve.basis.loadings(times) @ factors[..., None])[..., 0] + effects


def new_curves(curve: Curve, values: Floats, table: pd.DataFrame, times: Any) -> pd.DataFrame:
    """Covariates of the outcome stand at their means, and what goes by wave is interpolated."""
    on_factors = np.empty((0, len(table)))
    if terms := curve.inputs.factor_terms:
        for name in (name for name in terms.predictors if name not in table.columns):
            raise InputError(f"The growth factors depend on {name!r}, which covariates lacks.")
        on_factors = terms.basis[1:] @ terms.read(table)
    factors, slopes = _apart(curve, values, on_factors)
    by_wave = np.sum(slopes * (0.0 if curve.inputs.typical is None else curve.inputs.typical), 1)
    scores, order = _time_scores(curve.times if times is None else times), curve.times.argsort()
    between = np.eye(len(order))
    if times is not None:
        between = np.array([np.interp(scores, curve.times[order], own[order]) for own in between])
    loadings = between if curve.basis.latent else curve.basis.loadings(scores).T
    columns = curve.waves if times is None and not curve.personal else pd.Index(scores, name="time")
    return pd.DataFrame(factors @ loadings + by_wave @ between, table.index, columns)


def _apart(curve: Curve, values: Floats, on_factors: Floats) -> tuple[Floats, Floats]:
    """Return each person's factors, and the (person, covariate, wave) effects on the outcome."""
    n, waves = len(values), len(curve.waves)
    terms, size = 1 + len(on_factors), waves if curve.basis.latent else len(curve.factors)
    factors = values[:, : terms * size].reshape(n, terms, size)
    slopes = values[:, terms * size :].reshape(n, len(curve.inputs.outcome_names), waves)
    return factors[:, 0] + np.einsum("pn,npf->nf", on_factors, factors[:, 1:]), slopes


def _time_scores(times: Any) -> Floats:
    try:
        scores = np.atleast_1d(np.array(times, dtype=float))
    except (TypeError, ValueError):
        scores = np.array([np.nan])
    if scores.ndim > 1 or not np.isfinite(scores).all():
        raise InputError(f"times is {times!r:.60}.", "List the time scores to predict at.")
    return scores
