"""The growth model's likelihood and derivatives: the core of curves, trees and growth mixtures.

Outcomes are normal with mean L a and covariance L P L' + diag(r). The loadings L are
orthonormal and the outcomes standardised (see models/growth/curve.py).

`moments` is (group, pattern, 1 + wave, 1 + wave): for each pattern of missing values, the lower
triangle of the weighted sum of (1, y)(1, y)', with zeros for missing waves. So it holds the count,
the sums and the cross-products. A curve has one group, and a mixture one for each class.

A group's *terms* are its factor means, then the entries of P and r that `pairs` lists. `slots`
says where each term stands among all groups' terms, so that waves and groups can share one.
Without `ties`, those are the parameters `theta`; with them, they are an affine function of it.

Where persons share too little for moments to pay, `persons.py` stands in for them.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np
from numba import types
from numba.extending import overload

from ..arrays import Bools, Floats, Ints
from ..jit import INNER_OPTIONS, inner
from ..linalg import cholesky, invert, log_determinant

LOG_2PI = math.log(2 * math.pi)
FLOOR = 1e-10  # a variance given the other waves that is smaller than this has collapsed


class Model(NamedTuple):
    loadings: Floats  # (wave, factor)
    observed: Bools  # (pattern, wave)
    pairs: Ints  # (covariance term, 2): the two columns of Z = [L, I] that the term joins
    slots: Ints  # (group, term): the position among all terms, or -1 for a term fixed at zero
    closed: bool  # whether `closed_form` applies
    ties: Floats = np.empty((0, 3))  # rows of (term, parameter or -1 for a constant, coefficient)
    start: Floats = np.empty(0)  # (parameter,): an admissible point


class Work(NamedTuple):
    """What the steps write to."""

    mean: Floats  # (wave,)
    covariance: Floats  # (wave, wave)
    waves: Ints  # (wave,): those that one pattern has
    square: Floats  # (wave, wave)
    weights: Floats  # (factor + wave, wave): Z'W, where W inverts one pattern's covariance
    precision: Floats  # (factor + wave, factor + wave): Z'WZ
    scatter: Floats  # (wave, wave): the sum of e e', where e = y - mean
    pull: Floats  # (factor + wave,): the sum of Z'We
    spread: Floats  # (factor + wave, factor + wave): the sum of Z'We e'WZ
    row: Floats  # (wave,)
    gradient: Floats  # (term,); after `reduce`, the first entries go by parameter
    information: Floats  # (term, term), likewise
    step: Floats  # (parameter,)
    spare: Floats  # (2 + term, term): the terms, then room for the ties


def workspace(model: Model) -> Work:
    waves, factors = model.loadings.shape
    both, size = factors + waves, model.slots.max() + 1
    return Work(
        mean=np.zeros(waves),
        covariance=np.zeros((waves, waves)),
        waves=np.zeros(waves, dtype=np.int64),
        square=np.zeros((waves, waves)),
        weights=np.zeros((both, waves)),
        precision=np.zeros((both, both)),
        scatter=np.zeros((waves, waves)),
        pull=np.zeros(both),
        spread=np.zeros((both, both)),
        row=np.zeros(waves),
        gradient=np.zeros(size),
        information=np.zeros((size, size)),
        step=np.zeros(len(model.start)),
        spare=np.zeros((2 + size, size)),
    )


@inner
def expand(ties: Floats, theta: Floats, terms: Floats) -> None:
    """Set all groups' terms."""
    for i in range(len(terms)):
        terms[i] = 0.0 if len(ties) else theta[i]
    for i in range(len(ties)):
        source = 1.0 if ties[i, 1] < 0 else theta[int(ties[i, 1])]
        terms[int(ties[i, 0])] += ties[i, 2] * source


@inner
def reduce(ties: Floats, gradient: Floats, information: Floats, spare: Floats) -> None:
    """Turn derivatives by the terms into those by the parameters."""
    size, product = len(gradient), spare[1:]
    for a in range(size + 1):
        source = information[a] if a < size else gradient
        for b in range(size):
            product[a, b], source[b] = source[b], 0.0
    for i in range(len(ties)):
        term, parameter = int(ties[i, 0]), int(ties[i, 1])
        if parameter < 0:
            continue
        gradient[parameter] += ties[i, 2] * product[size, term]
        for j in range(len(ties)):
            if ties[j, 1] >= 0:
                entry = ties[i, 2] * ties[j, 2] * product[term, int(ties[j, 0])]
                information[parameter, int(ties[j, 1])] += entry


@inner
def implied(model: Model, group: Any, terms: Floats, work: Work) -> None:
    """Set `work.mean` and `work.covariance` to what the terms imply for a group."""
    loadings, slots = model.loadings, model.slots[group]
    waves, factors = loadings.shape
    for s in range(waves):
        work.mean[s] = 0.0
        for f in range(factors):
            work.mean[s] += loadings[s, f] * terms[slots[f]]
        for t in range(waves):
            work.covariance[s, t] = 0.0
    for term in range(len(model.pairs)):
        a, b, slot = model.pairs[term, 0], model.pairs[term, 1], slots[factors + term]
        if slot < 0:
            continue
        if a >= factors:
            work.covariance[a - factors, a - factors] += terms[slot]
            continue
        value = terms[slot] * (0.5 if a == b else 1.0)
        for s in range(waves):
            for t in range(waves):
                work.covariance[s, t] += value * (
                    loadings[s, a] * loadings[t, b] + loadings[s, b] * loadings[t, a]
                )


@inner
def gather_pattern(observed: Bools, work: Work) -> int:
    """Copy the covariance of the observed waves to `work.square`, and count them."""
    size = 0
    for s in range(len(observed)):
        if observed[s]:
            work.waves[size] = s
            for j in range(size + 1):
                work.square[size, j] = work.covariance[s, work.waves[j]]
            size += 1
    return size


@inner
def invert_pattern(model: Model, pattern: int, work: Work) -> float:
    """Set `work.weights` and `work.precision` for one pattern, after `implied`.

    Return minus twice the log-density at the mean, or NaN if the covariance is not positive
    definite. The last rows of `work.weights` are W itself, with zeros for missing waves.
    """
    loadings, square, weights = model.loadings, work.square, work.weights
    waves, factors = loadings.shape
    size = gather_pattern(model.observed[pattern], work)
    if not cholesky(square, size, FLOOR):
        return np.nan
    constant = size * LOG_2PI + log_determinant(square, size)
    invert(square, size)
    for a in range(factors + waves):
        for s in range(waves):
            weights[a, s] = 0.0
    for i in range(size):
        s = work.waves[i]
        for j in range(size):
            t = work.waves[j]
            weights[factors + s, t] = square[i, j]
            for f in range(factors):
                weights[f, s] += square[i, j] * loadings[t, f]
    for a in range(factors + waves):
        for f in range(factors):
            entry = 0.0
            for s in range(waves):
                entry += weights[a, s] * loadings[s, f]
            work.precision[a, f] = entry
        for s in range(waves):
            work.precision[a, factors + s] = weights[a, s]
    return constant


@inner
def weigh_residuals(moments: Floats, work: Work) -> float:
    """Set `work.pull` and `work.spread` from one pattern's moments; return the sum of e'We."""
    mean, scatter, weights, row = work.mean, work.scatter, work.weights, work.row
    both, waves = weights.shape
    distance = 0.0
    for s in range(waves):
        row[s] = moments[1 + s, 0] - moments[0, 0] * mean[s]
        for t in range(s + 1):
            entry = moments[1 + s, 1 + t] - row[s] * mean[t] - mean[s] * moments[1 + t, 0]
            scatter[s, t] = scatter[t, s] = entry
            distance += (1.0 if s == t else 2.0) * entry * weights[both - waves + s, t]
    for a in range(both):
        entry = 0.0
        for s in range(waves):
            entry += weights[a, s] * row[s]
        work.pull[a] = entry
    for a in range(both):
        for s in range(waves):
            entry = 0.0
            for t in range(waves):
                entry += weights[a, t] * scatter[s, t]
            row[s] = entry
        for b in range(a + 1):
            entry = 0.0
            for s in range(waves):
                entry += row[s] * weights[b, s]
            work.spread[a, b] = work.spread[b, a] = entry
    return distance


@inner
def add_derivatives(model: Model, group: int, count: float, observed: bool, work: Work) -> None:
    """Add one pattern's share of the gradient and of the observed or expected information."""
    pairs, slots, factors = model.pairs, model.slots[group], model.loadings.shape[1]
    h, e, pull, information = work.precision, work.spread, work.pull, work.information
    for f in range(factors):
        work.gradient[slots[f]] += pull[f]
        for g in range(factors):
            information[slots[f], slots[g]] += count * h[f, g]
    for term in range(len(pairs)):
        a, b, slot = pairs[term, 0], pairs[term, 1], slots[factors + term]
        if slot >= 0:
            work.gradient[slot] += (0.5 if a == b else 1.0) * (e[a, b] - count * h[a, b])
    for a in range(len(h)):  # The spread's expectation is count * h.
        for b in range(len(h)):
            e[a, b] = e[a, b] - 0.5 * count * h[a, b] if observed else 0.5 * count * h[a, b]
    for term in range(len(pairs)):
        a, b, slot = pairs[term, 0], pairs[term, 1], slots[factors + term]
        if slot < 0 or h[a, a] == 0.0:  # fixed, or the residual of a missing wave
            continue
        half = 0.5 if a == b else 1.0
        for f in range(factors if observed else 0):
            entry = half * (h[f, a] * pull[b] + h[f, b] * pull[a])
            information[slot, slots[f]] += entry
            information[slots[f], slot] += entry
        for other in range(term + 1):
            c, d, partner = pairs[other, 0], pairs[other, 1], slots[factors + other]
            if partner >= 0:
                entry = h[a, c] * e[b, d] + h[a, d] * e[b, c] + h[b, c] * e[a, d]
                entry = (entry + h[b, d] * e[a, c]) * half * (0.5 if c == d else 1.0)
                information[slot, partner] += entry
                if other != term:
                    information[partner, slot] += entry


def add_data(model: Model, data: Any, terms: Floats, observed: bool, work: Work) -> float:
    """Add to `work.gradient` and `work.information`, by term; return the log-likelihood or NaN."""
    raise NotImplementedError("only kernels can call this")


@overload(add_data, jit_options=cast(Any, INNER_OPTIONS), strict=False)
def _add_moments(model: Any, data: Any, terms: Any, observed: Any, work: Any) -> Any:
    def add(model: Model, data: Floats, terms: Floats, observed: bool, work: Work) -> float:
        deviance = 0.0
        for group in range(len(data)):
            implied(model, group, terms, work)
            for pattern in range(data.shape[1]):
                count = data[group, pattern, 0, 0]
                if count > 1e-9:  # A difference of weighted moments leaves rounding error.
                    deviance += count * invert_pattern(model, pattern, work)
                    if math.isnan(deviance):
                        return np.nan
                    deviance += weigh_residuals(data[group, pattern], work)
                    add_derivatives(model, group, count, observed, work)
        return -0.5 * deviance

    return add if isinstance(data, types.Array) else None


@inner
def evaluate(model: Model, data: Any, theta: Floats, observed: bool, work: Work) -> float:
    """Return the log-likelihood, or NaN, and set `work.gradient` and `work.information`.

    `data` holds moments, or is a `Persons`.
    """
    for i in range(len(work.gradient)):
        work.gradient[i] = 0.0
        for j in range(len(work.gradient)):
            work.information[i, j] = 0.0
    expand(model.ties, theta, work.spare[0])
    loglik = add_data(model, data, work.spare[0], observed, work)
    if len(model.ties):
        reduce(model.ties, work.gradient, work.information, work.spare)
    return loglik
