"""Model-based recursive partitioning (Zeileis, Hothorn and Hornik 2008), a depth at a time.

All nodes of one depth are tested, split and fitted together, whether of one tree or of many. So a
forest spends its time in the kernels, and threads run side by side.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.trees.branches import Branches, divide
from ...kernels.trees.instability import Results
from ..growth.sample import TOLERANCE
from ..long_work import Progress
from .groups import Groups
from .guided import split_by_scores
from .look_ahead import Interaction, strongest_interaction
from .splitting import split_by_likelihood
from .tester import Scored, Tester

NO_ROOM, NO_FIT = 1, 2  # why a significant covariate gave no split
NOBODY = Groups(np.empty(0, dtype=np.int64), np.zeros(1, dtype=np.int64))

# Untouched room is free, and once glibc has been handed back a block this large it keeps a tree's
# memory for the next one. Fresh pages otherwise take a third of the time.
LEAST_ROOM = 2**21


@dataclass(eq=False)
class Level:
    """The nodes of one depth. Arrays that are about tests cover only the `tested` nodes."""

    depth: int
    groups: Groups
    thetas: Floats
    logliks: Floats  # in working units; NaN only for a root that could not be fitted
    tested: Bools
    splits: Branches
    results: Results | None = None
    obstacles: Any = None  # (node, covariate): 0, NO_ROOM or NO_FIT
    interactions: dict[int, Interaction] = field(default_factory=dict)


def adjust(p: Any, tested: Any) -> Any:
    """Allow for testing several covariates: Sidak's formula, or Bonferroni's for a small p."""
    return np.where(p > 0.001, 1 - (1 - p) ** tested, np.minimum(tested * p, 1.0))


@dataclass(frozen=True, eq=False)
class Grower:
    """Splits nodes, from the roots down, for as long as a test is significant."""

    tester: Tester
    alpha: float
    max_depth: int | None
    look_ahead: bool = False
    candidates: int | None = None  # covariates drawn in each node, which is split by its scores
    tolerance: float = TOLERANCE  # of a node's log-likelihood
    progress: Progress | None = None

    def grow(self, groups: Groups, rng: np.random.Generator | None = None) -> Iterator[Level]:
        """Grow a tree from each group. Nodes are numbered from 0 as they are yielded."""
        np.empty(LEAST_ROOM)
        model, covariates = self.tester.model, self.tester.covariates
        thetas, logliks = model.fit(
            groups, np.tile(model.root.theta, (len(groups), 1)), self.tolerance
        )
        depth, count = 1, 0
        while len(groups):
            tested = (groups.sizes >= 2 * self.tester.min_size) & np.isfinite(logliks)
            tested &= depth < (self.max_depth or math.inf)
            level = Level(depth, groups, thetas, logliks, tested, covariates.leaves(len(groups)))
            depth, count = depth + 1, count + len(groups)
            groups = NOBODY
            if tested.any():
                groups, thetas, logliks = self._split(level, rng)
            level.splits.left[level.splits.covariate >= 0] = np.arange(
                count, count + len(groups), 2
            )
            yield level

    def _split(self, level: Level, rng: Any) -> tuple[Groups, Floats, Floats]:
        """Fill in a level's tests and splits; return the children, with their fits."""
        tester, covariates = self.tester, self.tester.covariates
        scored = tester.score(level.groups.keep(level.tested), level.thetas[level.tested])
        nodes = np.arange(len(scored.groups))
        wanted = np.ones((len(nodes), len(covariates)), dtype=bool)
        if self.candidates is not None:
            wanted = rng.random(wanted.shape).argsort(axis=1) < self.candidates
        level.results, scores = tester.test(scored, wanted)
        self._tell(level, "tested the covariates")
        level.obstacles = np.zeros(wanted.shape, dtype=np.int8)
        log_p, alpha = level.results.log_p, self.alpha / (2 if self.look_ahead else 1)
        significant = adjust(np.exp(log_p), np.isfinite(log_p).sum(axis=1)[:, None]) <= alpha
        size = scored.thetas.shape[1]
        thetas, logliks = np.empty((len(nodes), 2, size)), np.full((len(nodes), 2), np.nan)
        waiting, made = np.ones(len(nodes), dtype=bool), [NOBODY]

        def attempt(splits: Branches, starts: Floats) -> None:
            """Keep the splits whose children can both be fitted."""
            found = splits.covariate >= 0
            children = self._divide(scored.groups, splits)
            rows = found.repeat(2)  # those of the children, among all sides
            fits = tester.model.fit(children, starts.reshape(-1, size)[rows], self.tolerance)
            thetas.reshape(-1, size)[rows], logliks.reshape(-1)[rows] = fits
            done = found & np.isfinite(logliks.sum(axis=1))
            level.obstacles[nodes[found & ~done], splits.covariate[found & ~done]] = NO_FIT
            _put(level.splits, level.tested.nonzero()[0][done], (own[done] for own in splits))
            waiting[done] = False
            if done.any():
                made.append(children.keep(done[found].repeat(2)))

        parents = scored.thetas[:, None].repeat(2, axis=1)
        ranked = log_p.argsort(axis=1, kind="stable").T
        for best in ranked[:1] if tester.partykit else ranked:
            if not (trying := waiting & significant[nodes, best]).any():
                break
            chosen, starts = np.where(trying, best, -1), parents
            unfit = np.zeros_like(trying)
            if self.candidates is None:
                hints = level.results.cut[nodes, best]
                splits, starts, unfit = split_by_likelihood(tester, scored, scores, chosen, hints)
            else:
                splits = split_by_scores(covariates, scores, level.results, chosen, tester.min_size)
            blocked = trying & (splits.covariate < 0)
            level.obstacles[blocked, best[blocked]] = np.where(unfit[blocked], NO_FIT, NO_ROOM)
            attempt(splits, starts)
            self._tell(level, f"split {np.sum(~waiting)} of {len(nodes)} nodes")
        if self.look_ahead and waiting.any():
            attempt(self._ahead(level, scored, np.flatnonzero(waiting), alpha), parents)
        children = made[-1] if len(made) <= 2 else self._divide(level.groups, level.splits)
        return children, thetas[~waiting].reshape(-1, size), logliks[~waiting].ravel()

    def _ahead(self, level: Level, scored: Scored, nodes: Ints, alpha: float) -> Branches:
        splits = self.tester.covariates.leaves(len(scored.groups))
        for done, node in enumerate(nodes.tolist(), 1):
            if found := strongest_interaction(self.tester, scored, node):
                level.interactions[node] = found
                if found.p_adjusted <= alpha:
                    _put(splits, node, found.split)
            self._tell(level, f"looked ahead in {done} of {len(nodes)} nodes")
        return splits

    def _tell(self, level: Level, news: str) -> None:
        if self.progress:
            self.progress.tell(f"Depth {level.depth}: {news}")

    def _divide(self, groups: Groups, splits: Branches) -> Groups:
        sizes = groups.sizes[splits.covariate >= 0]
        children = Groups(np.empty(sizes.sum(), np.int64), np.empty(2 * len(sizes) + 1, np.int64))
        codes = self.tester.covariates.codes
        divide(splits, codes, groups.rows, groups.bounds, children.rows, children.bounds)
        return children


def joined(parts: list[Branches]) -> Branches:
    return Branches(*map(np.concatenate, zip(*parts, strict=True)))


def _put(splits: Iterable[Any], nodes: Any, values: Iterable[Any]) -> None:
    for table, own in zip(splits, values, strict=True):
        table[nodes] = own
