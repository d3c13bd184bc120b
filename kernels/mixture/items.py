"""Categorical items. This family comes first, even if it is empty, and clears the coefficients.

Features: 1 if anything was observed, then one for each category of each item.
Parameters: the probabilities (set, class, category); with a trait, then its loadings (set, item).
"""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from ..jit import inner, short_loops
from ..simd.rows import scale
from .measure import EMPTY, WIDE, coefficients, implements, loading_step, maximise

ABSENT = -1e4  # the log density of a class that a wave does not have


class Items(NamedTuple):
    set_of: Ints  # (group,): there is one set if measurement is invariant, else one a stage
    constant: Floats  # (set, class): 0, or ABSENT
    n_categories: int  # of all items


class OrdinalItems(NamedTuple):
    """The trait shifts each item's cumulative logits. The probabilities are those at a trait of 0.

    With odds r = exp(loading x trait), let D be the probability up to a category plus r times the
    rest. Category c then has p[c] r / (D[c - 1] D[c]), which is smooth where p[c] is zero.
    """

    items: Items
    nodes: Floats
    first: Ints  # (item + 1,): where each one's categories begin
    # The rest is working memory.
    odds: Floats  # (set of loadings, item, node)
    reciprocals: Floats  # (group, class, category, node): of D
    information: Floats  # (set of loadings x item,)


@inner
def populated(measure: Items, stats: Floats) -> bool:
    short_loops()
    n_sets, n_classes = measure.constant.shape
    for which in range(n_sets):
        for k in range(n_classes):
            size = -measure.constant[which, k]
            for group in range(len(stats)):
                if measure.set_of[group] == which:
                    for at_node in range(k, stats.shape[1], n_classes):
                        size += stats[group, at_node, 0]
            if not size >= EMPTY:
                return False
    return True


@inner
def write_logs(measure: Items, theta: Floats, coef: Floats) -> None:
    short_loops()
    n_classes = measure.constant.shape[1]
    for group in range(len(coef)):
        for k in range(n_classes):
            start = (measure.set_of[group] * n_classes + k) * measure.n_categories
            for f in range(coef.shape[2]):
                is_item = 1 <= f <= measure.n_categories
                coef[group, k, f] = math.log(theta[start + f - 1]) if is_item else 0.0
            coef[group, k, 0] = measure.constant[measure.set_of[group], k]
        for at_node in range(n_classes, coef.shape[1]):
            scale(coef[group, at_node], 1.0, coef[group, at_node - n_classes])


@inner
def add_counts(measure: Items, theta: Floats, stats: Floats, gradient: Floats) -> None:
    short_loops()
    n_classes = measure.constant.shape[1]
    for group in range(len(stats)):
        for k in range(n_classes):
            start = (measure.set_of[group] * n_classes + k) * measure.n_categories
            for c in range(measure.n_categories):
                count = 0.0
                for at_node in range(k, stats.shape[1], n_classes):
                    count += stats[group, at_node, 1 + c]
                gradient[start + c] += count / theta[start + c]


@implements(coefficients, Items)
def _coefficients(measure: Items, theta: Floats, coef: Floats) -> int:
    write_logs(measure, theta, coef)
    return WIDE


@implements(maximise, Items)
def _maximise(measure: Items, theta: Floats, stats: Floats, step: Floats, gradient: Floats) -> bool:
    add_counts(measure, theta, stats, gradient)
    return populated(measure, stats)


@implements(coefficients, OrdinalItems)
def _ordinal_coefficients(measure: OrdinalItems, theta: Floats, coef: Floats) -> int:
    short_loops()
    items, nodes, first = measure.items, measure.nodes, measure.first
    (n_traits, n_items, _), n_classes = measure.odds.shape, items.constant.shape[1]
    loadings = theta[items.constant.size * items.n_categories :]
    for which in range(n_traits):
        for item in range(n_items):
            for q in range(len(nodes)):
                shift = max(-300.0, min(300.0, loadings[which * n_items + item] * nodes[q]))
                measure.odds[which, item, q] = math.exp(shift)
    write_logs(items, theta, coef)
    for group in range(len(coef)):
        which = group % n_traits
        for k in range(n_classes):
            prob = theta[(items.set_of[group] * n_classes + k) * items.n_categories :]
            for q in range(len(nodes)):
                out = coef[group, q * n_classes + k]
                for item in range(n_items):
                    odds, last = measure.odds[which, item, q], first[item + 1] - 1
                    below, before = 0.0, 0.0
                    shift = max(-300.0, min(300.0, loadings[which * n_items + item] * nodes[q]))
                    for c in range(first[item], last):
                        below, above = below + prob[c], 0.0
                        for higher in range(c + 1, last + 1):  # One less `below` would lose digits.
                            above += prob[higher]
                        measure.reciprocals[group, k, c, q] = 1 / (below + odds * above)
                        after = math.log(below + odds * above)
                        out[1 + c] -= before + after
                        before = after - shift
                    out[1 + last] -= before
    return WIDE


@implements(maximise, OrdinalItems)
def _ordinal_maximise(
    measure: OrdinalItems, theta: Floats, stats: Floats, step: Floats, gradient: Floats
) -> bool:
    """The probabilities take a step of iterative scaling, and the loadings one of Newton's."""
    short_loops()
    items, nodes, first = measure.items, measure.nodes, measure.first
    (n_traits, n_items, _), n_classes = measure.odds.shape, items.constant.shape[1]
    first_loading, information = items.constant.size * items.n_categories, measure.information
    add_counts(items, theta, stats, gradient)
    for i in range(len(information)):
        information[i] = 0.0
    for group in range(len(stats)):
        which = group % n_traits
        for k in range(n_classes):
            start = (items.set_of[group] * n_classes + k) * items.n_categories
            for item in range(n_items):
                loading, below = which * n_items + item, 0.0
                for cut in range(first[item], first[item + 1] - 1):
                    below += theta[start + cut]
                    low = high = pull = curvature = 0.0
                    for q in range(len(nodes)):
                        counts = stats[group, q * n_classes + k]
                        near = counts[1 + cut] + counts[2 + cut]
                        reciprocal = measure.reciprocals[group, k, cut, q]
                        low += near * reciprocal
                        high += near * reciprocal * measure.odds[which, item, q]
                        under = below * reciprocal
                        pull += nodes[q] * (near * under - counts[1 + cut])
                        curvature += nodes[q] * nodes[q] * near * under * (1 - under)
                    for c in range(first[item], first[item + 1]):
                        step[start + c] += low if c <= cut else high
                    gradient[first_loading + loading] += pull
                    information[loading] += curvature
    for i in range(len(information)):
        step[first_loading + i] = loading_step(gradient[first_loading + i], information[i])
    return populated(items, stats)
