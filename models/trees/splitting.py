"""The search for the split of a node that gives two growth curves the highest likelihood."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.growth.core import Work
from ...kernels.trees.partition import ROW, SHIFT, fit_sides, run_ends, run_moments
from ..growth.sample import Sample
from .covariates import Covariate, Split
from .instability import Whitened
from .orders import inner_cuts

MAX_EXHAUSTIVE = 12  # categories; they can be divided in 2,047 ways
GRID = 512  # cuts that the first pass over a covariate fits, at least
BATCH = 2**20  # numbers in the moments of the candidates that are held at once


class SplitSearch:
    """Fits both sides of candidate splits from their moments, and remembers the best."""

    def __init__(self, sample: Sample, theta: Floats, keys: Ints, least: int, work: Work) -> None:
        self.sample, self.theta, self.keys = sample, theta, keys
        self.least, self.work = least, work
        rows, starts = keys & ROW, sample.starts
        self.y = sample.y.take(rows, 1)  # Gathered once, for every pass of the search.
        self.patterns = np.zeros_like(rows)
        if len(starts) > 2:
            self.patterns = np.repeat(np.arange(len(starts) - 1), np.diff(starts))[rows]
        self.total = sample.moments
        if len(keys) < len(sample):
            self.total = self._moments(0, np.array([len(keys)]))
        self.tried = 0  # candidates whose sides were large enough
        self.loglik = -np.inf
        self.thetas: list[Floats] = []  # of the best candidate's sides

    def ordered(self, covariate: Covariate) -> Split | None:
        """Search the cuts between distinct values.

        Among thousands, fit a grid first, and then ever finer ones wherever the likelihood is
        within reach of the best: reach is four times its largest nearby move between grid points.
        """
        ends = run_ends(self.keys)
        if not (admissible := inner_cuts(ends, self.least)):
            return None
        cuts, best = ends[admissible], 0
        logliks = np.full(len(cuts), -np.inf)
        stride = 1
        while len(cuts) > stride * GRID * (8 if len(self.total[0]) == 1 else 1):
            stride *= 8
        fitted = np.zeros(len(cuts), dtype=bool)
        wanted = np.ones_like(fitted)
        while True:
            grid = np.zeros_like(fitted)
            grid[::stride] = grid[-1] = True
            (chosen,) = np.nonzero(grid & wanted & ~fitted)
            low, carried = 0, np.zeros_like(self.total)
            for batch in self._batches(chosen):
                lefts = self._moments(low, cuts[batch])
                lefts[:1] += carried
                logliks[batch], winner = self._fit(np.cumsum(lefts, axis=0, out=lefts))
                best = best if winner is None else batch[winner]
                low, carried = cuts[batch[-1]], lefts[-1:]
            if stride == 1:
                break
            fitted[chosen] = True
            wanted, stride = self._within_reach(logliks, fitted), stride // 8
        if not self.thetas:
            return None
        last = self.keys[cuts[best] - 1 : cuts[best]] >> SHIFT
        return Split(covariate, last, last[:0], bool(2 * cuts[best] >= len(self.keys)))

    def _within_reach(self, logliks: Floats, fitted: Bools) -> Bools:
        (points,) = np.nonzero(fitted)
        heights = logliks[points]
        with np.errstate(invalid="ignore"):  # Beside a failed fit, anything is possible.
            moves = np.nan_to_num(np.abs(np.diff(heights)), posinf=np.inf)
            reach = 4 * sliding_window_view(np.pad(moves, 4), 9).max(axis=1)
            hopeful = np.maximum(heights[:-1], heights[1:]) + reach > self.loglik
        return np.append(np.repeat(hopeful, np.diff(points)), False)

    def unordered(self, covariate: Covariate, scores: Whitened) -> Split | None:
        """Search the divisions of the categories.

        With many categories, cut along the principal axis of their mean scores, and then move
        one category at a time for as long as that helps.
        """
        ends = run_ends(self.keys)
        count, sizes = len(ends), np.diff(ends, prepend=0)
        moments = self._moments(0, ends).reshape(count, -1)

        def improve(sides: Bools) -> Bools | None:
            rows, best = sides @ sizes, None
            for batch in self._batches(sides[np.minimum(rows, ends[-1] - rows) >= self.least]):
                _, winner = self._fit((batch @ moments).reshape(-1, *self.total.shape[1:]))
                best = best if winner is None else batch[winner]
            return best

        if count <= MAX_EXHAUSTIVE:
            left = improve(np.arange(1, 2 ** (count - 1))[:, None] >> np.arange(count) & 1 == 1)
        else:
            sums = scores.sums(self.keys, ends)
            axis = np.linalg.eigh(sums.T / sizes @ sums)[1][:, -1]
            ranks = np.argsort(np.argsort(sums @ axis / sizes))
            left = improve(ranks < np.arange(1, count)[:, None])
            for _ in range(2 * count):
                if left is None or (better := improve(left ^ np.eye(count, dtype=bool))) is None:
                    break
                left = better
        if left is None:
            return None
        if left[-1]:
            left, self.thetas = ~left, self.thetas[::-1]
        codes = self.keys[ends - 1] >> SHIFT
        return Split(covariate, codes[left], codes[~left], bool(2 * sizes @ left >= ends[-1]))

    def _batches(self, candidates: np.ndarray) -> Iterator[np.ndarray]:
        size = max(BATCH // self.total.size, 1)
        return (candidates[low : low + size] for low in range(0, len(candidates), size))

    def _moments(self, low: int, ends: Ints) -> Floats:
        out = np.zeros((len(ends), *self.sample.moments.shape[1:]))
        run_moments(self.y, self.patterns, low, ends, out)
        return out

    def _fit(self, lefts: Floats) -> tuple[Floats, int | None]:
        """Return the candidates' log-likelihoods, and the one, if any, that is the best so far."""
        thetas, sides = np.empty((2, len(lefts) + 1, len(self.theta))), np.empty((2, len(lefts)))
        thetas[:, 0] = self.theta
        for moments, theta, out in zip((lefts, self.total - lefts), thetas, sides, strict=True):
            fit_sides(self.sample.curve.model, moments[:, None], theta, out, self.work)
        logliks = np.fmax(sides[0] + sides[1], -np.inf)
        self.tried += len(logliks)
        winner = int(logliks.argmax())
        if not logliks[winner] > self.loglik:
            return logliks, None
        self.loglik, self.thetas = logliks[winner], list(thetas[:, winner + 1])
        return logliks, winner
