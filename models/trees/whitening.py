"""Decorrelate any model's casewise scores within nodes, allowing for weights and clusters."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...kernels.arrays import Floats, Ints
from ...kernels.simd.components import WIDTH
from ...kernels.simd.lanes import FOLDED
from ...kernels.trees.fluctuation import Design
from ...kernels.trees.whitening import cross_products, rotate
from ...panels.survey import Survey
from .groups import Groups

SIMPLE = Design(np.empty(0), np.empty(0), np.empty(0, dtype=np.int64), np.empty(0))


class Whitened(NamedTuple):
    """Weighted scores whose cross-products sum to the identity in each node."""

    groups: Groups
    u: Floats  # (plane, row, WIDTH)
    df: Ints  # (node,): the components that vary
    excess: Floats  # (node, plane, WIDTH): the design effect of the clusters, less 1
    design: Design
    size: int  # the components, padding aside


def whiten(
    scores: Floats,
    groups: Groups,
    survey: Survey,
    *,
    centre: bool,
    focus: Floats | None,
    reported: Floats | None,
) -> Whitened:
    """Decorrelate (parameter, row) scores. With clusters, they are uncorrelated between those too.

    Args:
        scores: Columns after the last row are ignored.
        survey: Of the root's sample. Strata can only lower the variance of a sum, and are left out.
        centre: Whether the scores may not sum to zero as they are.
        focus: (node, parameter, chosen): the combinations of scores to keep.
        reported: (chosen, reported). Only WDMo depends on how the components are rotated; by this
            it asks for the symmetric root in the reported parameters.
    """
    n = len(groups.rows)
    weights = None if survey.weights is None else survey.weights[groups.rows]
    if centre or weights is not None or survey.cluster is not None:
        scores = np.ascontiguousarray(scores[:, :n])
    if centre:
        mass = np.ones(n) if weights is None else weights
        means = groups.sums(scores * mass) / groups.sums(mass)
        scores = scores - means.repeat(groups.sizes, axis=1)
    if weights is not None:
        scores = scores * weights
    products = _products(scores, groups.bounds)
    values, roots = np.linalg.eigh(products if focus is None else _within(products, focus))
    varies = values > 1e-12 * values[:, -1:]
    roots *= (varies / np.sqrt(np.where(varies, values, 1.0)))[:, None]
    if reported is not None and survey.cluster is None:
        full = varies.all(axis=1)
        first, _, second = np.linalg.svd(np.linalg.solve(roots[full], reported[None]))
        roots[full] = roots[full] @ first @ second
    if focus is not None:
        roots = focus @ roots
    excess, cells = np.zeros_like(values), None
    if survey.cluster is not None:
        cells = pd.factorize(groups.owner * len(survey.cluster) + survey.cluster[groups.rows])[0]
        totals = np.array([np.bincount(cells, each) for each in scores], dtype=float)
        between = _products(totals, np.append(cells[groups.bounds[:-1]], totals.shape[1]))
        effects, rotation = np.linalg.eigh(_within(between, roots))
        # Few clusters make some effects look far below 1, which would inflate the statistic.
        roots, excess = roots @ rotation, np.maximum(effects - 1, 0)
    roots = _planes(roots)
    u = aligned_empty((roots.shape[1], n, WIDTH))
    rotate(scores, groups.bounds, roots, u)
    design = SIMPLE if weights is None and cells is None else _design(u, weights, cells)
    return Whitened(
        groups, u, varies.sum(axis=1), _planes(excess[:, None])[:, :, 0], design, values.shape[1]
    )


def aligned_empty(shape: tuple[int, ...]) -> Floats:
    """Return an array that starts on a cache line."""
    room = np.empty(math.prod(shape) + 8)
    return room[-room.ctypes.data % 64 // 8 :][: len(room) - 8].reshape(shape)


def _design(u: Floats, weights: Floats | None, cells: Ints | None) -> Design:
    """Weights may go with the outcome, so each weighted score speaks for its own variance."""
    n = u.shape[1]
    if weights is None:
        weights = variance = np.ones(n)
    else:
        variance = np.einsum("prc,prc->r", u, u)
    if cells is None:
        return Design(weights, variance, np.zeros(n, dtype=np.int64), np.zeros(n))
    return Design(weights, variance, cells, np.bincount(cells, weights)[cells] - weights)


def _products(scores: Floats, bounds: Ints) -> Floats:
    products = np.empty((len(bounds) - 1, len(scores), len(scores)))
    cross_products(scores, bounds, np.zeros((*products.shape[1:], FOLDED)), products)
    products[~np.isfinite(products.sum(axis=(1, 2)))] = 0.0  # Such a node has nothing to test.
    return products


def _within(products: Floats, basis: Floats) -> Floats:
    return basis.swapaxes(1, 2) @ products @ basis


def _planes(tables: Floats) -> Floats:
    """Lay (node, row, component) out as (node, plane, row, WIDTH)."""
    nodes, rows, size = tables.shape
    whole = np.zeros((nodes, rows, size + -size % WIDTH))
    whole[..., :size] = tables
    return np.ascontiguousarray(whole.reshape(nodes, rows, -1, WIDTH).swapaxes(1, 2))
