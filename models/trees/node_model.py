"""The growth model as trees and forests use it: on many groups of one sample's persons at once."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from threading import get_ident
from typing import NamedTuple

import numpy as np

from ...cautions import Caution
from ...kernels.arrays import Floats, Ints
from ...kernels.growth.core import Work, workspace
from ...kernels.growth.groups import EXPECTED_INFORMATION, FIT, FIT_SERIES, by_moments
from ...kernels.growth.moments import group_moments
from ...panels.survey import Survey
from ..growth.fit import GrowthFit
from ..long_work import STOP, check
from .groups import Groups

MAX_MOMENTS = 2**22  # numbers that are held at once


class Rows(NamedTuple):
    """Some persons, gathered as `group_moments` takes them."""

    y: Floats
    weights: Floats
    patterns: Ints


@dataclass(frozen=True, eq=False)
class NodeModel:
    """Parameters are the root's working ones. Threads may share it."""

    root: GrowthFit
    _works: dict[int, Work] = field(default_factory=dict, repr=False)

    @cached_property
    def survey(self) -> Survey:
        """In the order of the root's sample."""
        return self.root.panel.survey.take(self.root.sample.rows)

    @property
    def additive(self) -> bool:
        """Whether a group's moments are all that a fit needs."""
        return self.root.curve.additive

    @property
    def unlike_persons(self) -> bool:
        """Whether persons have times or covariates of their own."""
        return self.root.curve.inputs.any

    @property
    def moments_size(self) -> int:
        patterns, waves = self.root.curve.model.observed.shape
        return patterns * (waves + 1) ** 2

    def masses(self, groups: Groups) -> Floats:
        """Return each group's total weight."""
        weights = self.survey.weights
        return groups.sizes.astype(float) if weights is None else groups.sums(weights[groups.rows])

    def fit(self, groups: Groups, starts: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """Return the estimates, and log-likelihoods that are NaN where a fit fails.

        Those are in working units, so only sums over the same persons can be compared.
        """
        thetas, logliks = starts.copy(), np.empty(len(groups))
        if not self.additive:
            return thetas, self.root.sample.fit_groups(
                groups.rows, groups.bounds, thetas, tolerance
            )
        for nodes, moments in self._batches(groups):
            logliks[nodes] = self.fit_moments(moments, thetas[nodes], tolerance)
        return thetas, logliks

    def loglik_shifts(self, groups: Groups) -> Floats:
        """Return what carries each group's log-likelihood over to the user's units."""
        if self.survey.weights is None and len(self.root.sample.starts) == 2:
            return groups.sizes * self._shifts[0]
        return groups.sums(self._shifts.take(groups.rows))

    def scores(self, groups: Groups, thetas: Floats) -> Floats:
        """Return unweighted (parameter, row) gradients. Columns to ignore may follow the rows."""
        sample, curve = self.root.sample, self.root.curve
        if not self.additive:
            return sample.score_groups(groups.rows, groups.bounds, thetas)
        starts, patterns = groups.bounds, len(curve.model.observed)
        if patterns > 1:
            cells = groups.owner * patterns + sample.patterns.take(groups.rows)
            starts = cells.searchsorted(np.arange(len(groups) * patterns + 1))
        return sample.pattern_scores(thetas, sample.y.take(groups.rows, 1), starts, self._work)

    def information(self, groups: Groups, thetas: Floats) -> Floats:
        """Return the weighted, expected (group, parameter, parameter) information."""
        if not self.additive:
            return self.root.sample.group_information(groups.rows, groups.bounds, thetas)
        size = thetas.shape[1]
        out = np.empty((len(groups), size, size))
        for nodes, moments in self._batches(groups):
            self._each(EXPECTED_INFORMATION, moments, thetas[nodes], out[nodes].reshape(-1, size))
        return out

    def basis(self, chosen: list[int] | None) -> tuple[Floats, Floats]:
        """Return an orthonormal (working, chosen) basis of some free parameters, or of all.

        Also return the matrix that carries scores in that basis over to those parameters.
        """
        curve = self.root.curve
        if chosen is None:
            return np.eye(curve.n_parameters), curve.inverse_jacobian
        return np.linalg.qr(curve.jacobian[chosen].T)

    def lay_out(self, rows: Ints) -> Rows:
        sample, weights, n = self.root.sample, self.survey.weights, len(rows)
        patterns = sample.patterns.take(rows) if len(sample.starts) > 2 else np.zeros(n, np.int64)
        weights = np.ones(n) if weights is None else weights.take(rows)
        return Rows(sample.y.take(rows, 1), weights, patterns)

    def moments(self, rows: Rows, bounds: Ints) -> Floats:
        patterns, waves = self.root.curve.model.observed.shape
        out = np.zeros((len(bounds) - 1, patterns, waves + 1, waves + 1))
        group_moments(*rows, bounds, out)
        return out

    def fit_moments(
        self, moments: Floats, thetas: Floats, tolerance: float, series: bool = False
    ) -> Floats:
        """Move `thetas` to the maxima, and return the log-likelihoods.

        In a `series` of like groups, each starts at the last one's estimates.
        """
        logliks = np.empty((1, len(thetas)))
        self._each(FIT_SERIES if series else FIT, moments, thetas, logliks, tolerance)
        return logliks[0]

    def _each(
        self, task: int, moments: Floats, thetas: Floats, out: Floats, tolerance: float = 0.0
    ) -> None:
        model = self.root.curve.model
        by_moments(task, model, moments[:, None], thetas, tolerance, self._work, STOP.get(), out)
        check()

    def _batches(self, groups: Groups) -> Iterator[tuple[slice, Floats]]:
        rows, step = self.lay_out(groups.rows), max(MAX_MOMENTS // self.moments_size, 1)
        for low in range(0, len(groups), step):
            yield slice(low, low + step), self.moments(rows, groups.bounds[low : low + step + 1])

    @property
    def _work(self) -> Work:
        """Each thread has its own."""
        if (thread := get_ident()) not in self._works:
            self._works[thread] = workspace(self.root.curve.model)
        return self._works[thread]

    @cached_property
    def _shifts(self) -> Floats:
        sample, curve = self.root.sample, self.root.curve
        counts = curve.model.observed.sum(axis=1).repeat(np.diff(sample.starts))
        return self.survey.weighted(-np.log(curve.scale) * counts)


def doubts(root: GrowthFit) -> list[Caution]:
    """Return reasons to doubt splits. That everyone's curve is improper is not one."""
    return [flag for flag in root.flags if flag.code != "improper"]
