"""The way to the growth model's maximum: by steps, or where it can be, in closed form."""

import math
from typing import Any

import numpy as np

from ..arrays import Bools, Floats
from ..jit import inner
from ..linalg import cholesky, log_determinant, solve_arrow
from .core import FLOOR, LOG_2PI, Model, Work, evaluate

MAX_STEPS = 2000  # Ten usually do, but a model that fits very badly can take hundreds.


@inner
def scoring_step(work: Work) -> float:
    """After `evaluate`, set `work.step`; return the gain it promises, or NaN if there is none."""
    size = len(work.step)
    for i in range(size):
        work.spare[1, i] = work.gradient[i]
    if not solve_arrow(work.information, work.spare[1], work.step):
        return np.nan
    gain = 0.0
    for i in range(size):
        gain += 0.5 * work.step[i] * work.gradient[i]
    return gain


@inner
def climb(
    model: Model, data: Any, theta: Floats, tolerance: float, work: Work, stop: Bools
) -> float:
    """Move `theta` to the nearest maximum; return its log-likelihood, or NaN on failure.

    Fisher scoring is the safer far from the top, but crawls near it if the model fits badly,
    so Newton's method finishes. Another thread may end the climb by setting `stop[0]`.
    """
    loglik, gain, halvings = -np.inf, np.inf, 0
    for _ in range(MAX_STEPS):
        if stop[0]:
            break
        newton = gain < 1.0
        reached = evaluate(model, data, theta, newton, work)
        if not reached >= loglik - 1e-11 * abs(loglik):
            halvings += 1
            if loglik == -np.inf or halvings > 30:
                break
            for i in range(len(theta)):
                work.step[i] *= 0.5
                theta[i] -= work.step[i]
            continue
        loglik, halvings = reached, 0
        gain = scoring_step(work)
        if math.isnan(gain):
            if not newton:
                break
            continue
        for i in range(len(theta)):
            theta[i] += work.step[i]
        if gain < tolerance:
            return loglik + gain
    return np.nan


@inner
def closed_form(model: Model, moments: Floats, theta: Floats, work: Work) -> float:
    """Fit complete data with one residual variance; return the log-likelihood, or NaN.

    Groups have their own means and share the rest. Along the loadings the covariance is then
    free, and across them it is spherical, so each part is a sample moment.
    """
    loadings, along, row = model.loadings, work.square, work.row
    waves, factors = loadings.shape
    count = across = 0.0
    for f in range(factors):
        for g in range(f + 1):
            along[f, g] = 0.0
    for group in range(len(moments)):
        sums, slots = moments[group, 0], model.slots[group]
        count += sums[0, 0]
        for s in range(waves):
            across += sums[1 + s, 1 + s]
        for f in range(factors):
            total = 0.0
            for s in range(waves):
                total += loadings[s, f] * sums[1 + s, 0]
                entry = 0.0
                for t in range(waves):
                    entry += loadings[t, f] * sums[1 + max(s, t), 1 + min(s, t)]
                row[s] = entry
            theta[slots[f]] = total / sums[0, 0]
            for g in range(f + 1):
                entry = 0.0
                for s in range(waves):
                    entry += row[s] * loadings[s, g]
                along[f, g] += entry - total * theta[slots[g]]
                if f == g:
                    across -= entry
    residual = across / (count * (waves - factors))
    theta[model.slots[0, -1]] = residual
    for term in range(len(model.pairs) - waves):
        f, g = model.pairs[term, 1], model.pairs[term, 0]
        along[f, g] /= count
        theta[model.slots[0, factors + term]] = along[f, g] - (residual if f == g else 0.0)
    if not (residual > FLOOR and cholesky(along, factors, FLOOR)):
        return np.nan
    volume = log_determinant(along, factors) + (waves - factors) * math.log(residual)
    return -0.5 * count * (waves * (LOG_2PI + 1.0) + volume)
