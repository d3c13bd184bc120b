"""The search for the split of a node that gives two growth curves the highest likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.trees.branches import Branches
from ...kernels.trees.partition import ROW, SHIFT, sort_runs
from ...kernels.trees.ranks import DIGIT
from .groups import Groups
from .guided import principal_order
from .node_model import NodeModel
from .tester import Scored, Tester
from .whitening import Whitened

TOLERANCE = 1e-5  # of a candidate's log-likelihood
GRID = 512  # cuts that the first pass over a covariate fits from moments, at least
BATCH = 2**20  # numbers in the candidates that are held at once


def split_by_likelihood(
    tester: Tester, scored: Scored, scores: Whitened, chosen: Ints, hints: Ints
) -> tuple[Branches, Floats, Bools]:
    """Split each node on its `chosen` covariate, if that is not -1.

    `hints` holds the cuts that the scores suggest. Also return the children's (node, side,
    parameter) estimates, and whether a node had candidates of which none could be fitted.
    """
    covariates, model, least = tester.covariates, tester.model, tester.min_size
    splits, unfit = covariates.leaves(len(chosen)), np.zeros(len(chosen), dtype=bool)
    thetas = scored.thetas[:, None].repeat(2, axis=1)
    for node in np.flatnonzero(chosen >= 0).tolist():
        j, persons = chosen[node], scored.groups[node]
        codes, n_levels = covariates.codes[j], covariates.n_levels[j]
        if not covariates.complete[j]:
            persons = persons[codes[persons] >= 0]
        keys, ends = np.empty((2, len(persons)), dtype=np.int64)
        count = sort_runs(codes, n_levels, persons, 0, keys, ends, np.empty(2**DIGIT, np.int64))
        runs = Groups(persons.take(keys & ROW), np.append(0, ends[:count]))
        levels = keys[ends[:count] - 1] >> SHIFT
        roomy = not covariates.unordered[j] or count * model.moments_size <= 10 * BATCH
        kind = ByMoments if model.additive and roomy else ByPersons
        search = kind(model, runs, scored.thetas[node], least)
        if covariates.unordered[j]:
            ranks = None
            if count > search.exhaustive:
                alone = np.arange(len(chosen)) == node
                ranks = principal_order(covariates, scores, chosen, alone, least)[0][0, levels]
            if (left := search.unordered(ranks)) is not None:
                splits.sides[node, levels] = left
        elif (last := search.ordered(int(levels.searchsorted(hints[node])))) is not None:
            splits.cut[node] = levels[last]
        if search.loglik > -np.inf:
            splits.covariate[node], thetas[node] = j, search.thetas
        else:
            unfit[node] = search.tried
    return splits, thetas, unfit


class Search(ABC):
    """Fits both sides of candidate splits of some runs of equal values, and remembers the best."""

    exhaustive: int  # categories whose divisions are all fitted

    def __init__(self, model: NodeModel, runs: Groups, theta: Floats, least: int) -> None:
        self.model, self.runs, self.least = model, runs, least
        self.theta, self.thetas = theta, np.array([theta, theta])  # the node's, and the best sides'
        self.tried, self.loglik = False, -np.inf
        self.best: Any = None

    def ordered(self, hint: int) -> int | None:
        """Return the last run on the left."""
        ends = self.runs.bounds[1:]
        if len(cuts := np.flatnonzero(np.minimum(ends, ends[-1] - ends) >= self.least)):
            self._search_cuts(cuts, hint)
        return self.best

    def unordered(self, ranks: Ints | None) -> Bools | None:
        """Return the runs on the left, of which the last is not one.

        Given `ranks`, cut along them, and then move one run at a time for as long as that helps.
        """
        count, sizes = len(self.runs), self.runs.sizes

        def improve(sides: Bools) -> bool:
            before, rows = self.loglik, sides @ sizes
            self._fit_divisions(sides[np.minimum(rows, sizes.sum() - rows) >= self.least])
            return self.loglik > before

        if ranks is None:
            improve(np.arange(1, 2 ** (count - 1))[:, None] >> np.arange(count) & 1 == 1)
        elif improve(ranks < np.arange(1, count)[:, None]):
            for _ in range(2 * count):
                if not improve(self.best ^ np.eye(count, dtype=bool)):
                    break
        if self.best is not None and self.best[-1]:
            self.best, self.thetas = ~self.best, self.thetas[::-1]
        return self.best

    @abstractmethod
    def _search_cuts(self, cuts: Ints, hint: int) -> None: ...

    @abstractmethod
    def _fit_divisions(self, sides: Bools) -> None: ...

    def _judge(self, candidates: np.ndarray, thetas: Floats, logliks: Floats) -> Floats:
        """Take (side, candidate) fits; return the candidates' log-likelihoods."""
        total, self.tried = np.fmax(logliks[0] + logliks[1], -np.inf), True
        if total[winner := int(total.argmax())] > self.loglik:
            self.best, self.loglik = candidates[winner], total[winner]
            self.thetas = thetas[:, winner]
        return total


class ByMoments(Search):
    """A fit costs the same however many persons a side has."""

    exhaustive = 12  # They can be divided in 2,047 ways.

    def _search_cuts(self, cuts: Ints, hint: int) -> None:
        """Among thousands, fit a grid first, and then ever finer ones where the best may lie."""
        logliks, stride = np.full(len(cuts), -np.inf), 1
        while len(cuts) > stride * GRID * (8 if len(self._total[0]) == 1 else 1):
            stride *= 8
        fitted = np.zeros(len(cuts), dtype=bool)
        wanted = np.ones_like(fitted)
        while True:
            grid = np.zeros_like(fitted)
            grid[::stride] = grid[-1] = True
            (chosen,) = np.nonzero(grid & wanted & ~fitted)
            low, carried = 0, np.zeros_like(self._total)
            for batch in _batches(chosen, self._total.size):
                bounds = np.append(low, self.runs.bounds[cuts[batch] + 1])
                lefts = self.model.moments(self._laid_out, bounds)
                lefts[:1] += carried
                logliks[batch] = self._fit(cuts[batch], np.cumsum(lefts, axis=0, out=lefts))
                low, carried = bounds[-1], lefts[-1:]
            if stride == 1:
                return
            fitted[chosen] = True
            wanted, stride = self._within_reach(logliks, fitted), stride // 8

    def _within_reach(self, logliks: Floats, fitted: Bools) -> Bools:
        """The likelihood may rise by four times its largest nearby move between grid points."""
        (points,) = np.nonzero(fitted)
        heights = logliks[points]
        with np.errstate(invalid="ignore"):  # Beside a failed fit, anything is possible.
            moves = np.nan_to_num(np.abs(np.diff(heights)), posinf=np.inf)
            reach = 4 * sliding_window_view(np.pad(moves, 4), 9).max(axis=1)
            hopeful = np.maximum(heights[:-1], heights[1:]) + reach > self.loglik
        return np.append(np.repeat(hopeful, np.diff(points)), False)

    def _fit_divisions(self, sides: Bools) -> None:
        moments = self.model.moments(self._laid_out, self.runs.bounds)
        for batch in _batches(sides, self._total.size):
            self._fit(batch, np.tensordot(batch, moments, 1))

    def _fit(self, candidates: np.ndarray, lefts: Floats) -> Floats:
        thetas = np.tile(self.theta, (2, len(lefts), 1))
        logliks = [
            self.model.fit_moments(moments, own, TOLERANCE, series=True)
            for moments, own in zip((lefts, self._total - lefts), thetas, strict=True)
        ]
        return self._judge(candidates, thetas, np.array(logliks))

    @cached_property
    def _laid_out(self) -> Any:
        return self.model.lay_out(self.runs.rows)

    @cached_property
    def _total(self) -> Floats:
        return self.model.moments(self._laid_out, self.runs.bounds[[0, -1]])


class ByPersons(Search):
    """Each fit takes passes over its persons, so only the promising candidates get one."""

    exhaustive = 6
    ALL, COARSE, NEXT = 32, 12, 6  # cuts: that are all fitted; in a first grid; in each later round

    def _search_cuts(self, cuts: Ints, hint: int) -> None:
        """After a grid, fit the cuts that suit the best two curves so far, until none is better."""
        chosen = np.arange(len(cuts))
        if len(cuts) > self.ALL:
            grid = np.linspace(0, len(cuts) - 1, self.COARSE).round().astype(np.int64)
            chosen = np.union1d(grid, np.clip(hint - cuts[0], 0, len(cuts) - 1))
        fitted = np.zeros(len(cuts), dtype=bool)
        while True:
            before, fitted[chosen] = self.loglik, True
            for batch in _batches(cuts[chosen], len(self.runs.rows)):
                self._fit(batch, np.arange(len(self.runs)) <= batch[:, None])
            if fitted.all() or not self.loglik > before:
                return
            suits = np.bincount(self._run, self._gains()).cumsum()[cuts]
            (others,) = np.nonzero(~fitted)
            chosen = others[np.argsort(-suits[others], kind="stable")[: self.NEXT]]

    def _gains(self) -> Floats:
        """How much likelier each person is under the left curve, by the trapezoidal rule."""
        persons, weights = self._persons, self.model.survey.weights
        scores = self.model.scores(Groups.of([persons] * 2), self.thetas)[:, : 2 * len(persons)]
        gains = ((self.thetas[0] - self.thetas[1]) @ scores).reshape(2, -1).mean(axis=0)
        return np.nan_to_num(gains if weights is None else gains * weights[persons], False, 0, 0, 0)

    def _fit_divisions(self, sides: Bools) -> None:
        for batch in _batches(sides, len(self.runs.rows)):
            self._fit(batch, batch)

    def _fit(self, candidates: np.ndarray, sides: Bools) -> None:
        members = np.concatenate([sides, ~sides])[:, self._run]
        starts = self.thetas.repeat(len(sides), axis=0)
        thetas, logliks = self.model.fit(Groups.by(members, self._persons), starts, TOLERANCE)
        self._judge(candidates, thetas.reshape(2, len(sides), -1), logliks.reshape(2, -1))

    @cached_property
    def _persons(self) -> Ints:
        return np.sort(self.runs.rows)

    @cached_property
    def _run(self) -> Ints:
        """Of each of `_persons`."""
        return self.runs.owner[self.runs.rows.argsort()]


def _batches(candidates: np.ndarray, each: int) -> Iterator[np.ndarray]:
    size = max(BATCH // each, 1)
    return (candidates[low : low + size] for low in range(0, len(candidates), size))
