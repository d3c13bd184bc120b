"""Tied scores: which indicators have ties that matter, and the interval that each score stands for.

A normal density is rewarded for sitting on one tied value, so it finds classes that are one answer.
A *level* is a tied value with its interval, which reaches half way to its neighbours and is open
at the ends of the scale. A level on which answers heap gets a wider one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from ..errors import LimitError
from ..kernels.arrays import Bools, Floats, Ints
from .wild import wild_values

# Ties matter if two scores are equal this often: on a normal curve, a step of a seventh of an SD.
TIE_CHANCE = 0.04
FEW_LEVELS = 12  # So few always matter.
MAX_LEVELS = 200
HEAP_REACH = 2.0  # levels
HEAPED_LEVELS = 9  # Among fewer, a heap cannot be told from a class.
PILE = 5  # scores at an end of a fine scale, at the least, to make a floor or a ceiling
NEIGHBOURS = 5  # The values next to a pile that show how dense the scale is there.


@dataclass(frozen=True, eq=False)
class Grid:
    """One indicator's levels."""

    values: Floats  # (level,), ascending within a wave
    low: Floats  # The normal variable behind the scores gives a level from here
    high: Floats  # to here.
    widths: Floats  # over which `blurred` spreads each level's scores
    used: Bools  # (wave or 1, level): scores that were standardised by wave differ in their levels
    whole: bool  # Every score is a level. If not, only a floor or a ceiling is.

    @property
    def rounding(self) -> float:
        """The variance that rounding to these levels adds (Sheppard's correction)."""
        if not self.whole:
            return 0.0
        inner = self.widths[np.isfinite(self.high - self.low)]
        return float(np.median(inner) if len(inner) else self.widths.min()) ** 2 / 12

    def codes(self, scores: Floats) -> Ints:
        """Return the level of each recorded (person, wave) score: the nearest, or -1 for none."""
        if not self.whole:
            return self._within(scores, self.low, self.high)
        # Where a wave's levels end, the neighbour belongs to another wave, and the end is open.
        halfway = (self.values + np.roll(self.values, -1)) / 2
        high = np.where(np.isinf(self.high), np.inf, halfway)
        return self._within(scores, np.full(len(high), -np.inf), high)

    def rounded(self, scores: Floats) -> Floats:
        """Move recorded scores onto their levels."""
        return self._values(self.codes(scores), scores)

    def record(self, draws: Floats) -> Floats:
        """Return the scores that draws of the normal variable give."""
        return self._values(self._within(draws, self.low, self.high), draws)

    def _values(self, codes: Ints, scores: Floats) -> Floats:
        return np.where(codes < 0, scores, self.values[codes])

    def _within(self, scores: Floats, low: Floats, high: Floats) -> Ints:
        codes = np.full(scores.shape, -1)
        for wave, used in enumerate(self.used):
            own, columns = np.flatnonzero(used), np.s_[:, wave :: len(self.used)]
            place = own[np.searchsorted(high[own][:-1], scores[columns])]
            inside = (low[place] < scores[columns]) & (scores[columns] <= high[place])
            codes[columns] = np.where(inside, place, -1)
        return codes

    def blurred(self, scores: Floats, weights: Floats | None = None) -> tuple[Floats, float]:
        """Spread each level evenly over its width, for a model that has no exact interval form.

        The mean log density over that width, plus the log of the width, stands for the log
        probability. Return the variance that this adds to each score, and the sum of those logs.
        """
        codes = self.codes(scores)
        added = np.where(codes < 0, 0.0, self.widths[codes] ** 2 / 12)
        logs = np.where(codes < 0, 0.0, np.log(self.widths)[codes])
        return added, float((logs if weights is None else weights @ logs).sum())

    def moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Return the mean and variance of the scores that a normal variable is rounded to."""
        mean, sd, weight = mean[..., None], np.sqrt(variance)[..., None], self.used.mean(axis=0)
        low, high = (((end - mean) / sd).clip(-40, 40) for end in (self.low, self.high))
        chance = weight * (ndtr(high) - ndtr(low))
        centre = self.values.mean()  # Moments about it keep their digits.
        first, second = (chance @ (self.values - centre) ** power for power in (1, 2))
        if not self.whole:  # The scores between the floor and the ceiling stay as they are.
            at_low, at_high = (np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) for z in (low, high))
            rest = 1 - chance.sum(axis=-1)
            pull = sd[..., 0] * (at_high - at_low).sum(axis=-1)
            spread = variance * (rest + (high * at_high - low * at_low).sum(axis=-1))
            shift = mean[..., 0] - centre
            first += shift * rest + pull
            second += shift**2 * rest + 2 * shift * pull + spread
        return centre + first, (second - first**2).clip(0)


def find_grid(scores: Floats, name: Any, *, force: bool = False) -> Grid | None:
    """Return the levels of (person, wave) scores, if their ties matter or if `force`."""
    values, counts = _distinct(scores)
    if len(values) < 2 or (counts.max() == 1 and not force):
        return None
    if 1 < scores.shape[1] <= len(scores):
        by_wave = [_distinct(each) for each in scores.T]
        apart = sum(len(own) for own, _ in by_wave) < 1.2 * len(values)
        if apart and all(len(own) > 2 and _coarse(own, times) for own, times in by_wave):
            return _whole([_on_grid(*each) for each in by_wave])
    if force and len(values) > MAX_LEVELS:
        if piles := _piles(values, counts):
            return piles
        raise LimitError(
            f"Indicator {name!r} has {len(values):,} distinct values, and one that is $rounded may "
            f"have {MAX_LEVELS}.",
            "On so fine a scale ties cannot matter, so leave it out of that option.",
            rounded=...,
        )
    if force or _coarse(values, counts):
        return _whole([_on_grid(values, counts)])
    return _piles(values, counts)


def describe_ties(grids: dict[Any, Grid], exact: bool) -> str:
    """Say, for a fit's output, how tied scores were treated."""
    whole, piled = (
        ", ".join(str(name) for name, grid in grids.items() if grid.whole == wanted)
        for wanted in (True, False)
    )
    sentences = [f"Scores of {whole} are tied, so each stands for an interval."] * bool(whole)
    sentences += [f"Scores of {piled} pile up at a floor or a ceiling."] * bool(piled)
    if grids and exact:
        sentences.append("Means and variances are those of the scores as recorded.")
    elif grids:
        sentences.append(
            "The density is averaged over each tied score's interval, so compare the "
            "log-likelihood only with those of other models that do so."
        )
    return " ".join(sentences)


def _distinct(scores: Floats) -> tuple[Floats, Ints]:
    """Count each value. Twins in the last digits are one, and a wild value is no level."""
    values, counts = np.unique(scores[~np.isnan(scores)], return_counts=True)
    if len(values) > 1:
        tame = ~wild_values(values, counts)
        if tame.sum() > 2:
            values, counts = values[tame], counts[tame]
        firsts = np.flatnonzero(np.r_[True, np.diff(values) > 1e-9 * np.ptp(values)])
        values, counts = values[firsts], np.add.reduceat(counts, firsts)
    return values, counts


def _coarse(values: Floats, counts: Ints) -> bool:
    if len(values) <= FEW_LEVELS:
        return counts.sum() >= 2 * len(values)
    # A pile at an end, or one spike, says nothing about the step of the scale.
    rest = np.sort(counts[1:-1])[:-1].astype(float)
    pairs = rest.sum() * (rest.sum() - 1)
    return len(values) <= MAX_LEVELS and rest @ (rest - 1) > TIE_CHANCE * pairs


def _on_grid(values: Floats, counts: Ints) -> tuple[Floats, Ints]:
    """Drop rare values that lie between the levels, as means with an item missing do.

    They would cut thin slices out of their neighbours' intervals. Each joins the nearest level.
    """
    gaps = np.diff(values)
    if len(values) < 5 or np.all(values % 1 == 0) or np.mean(gaps < 1.2 * gaps.min()) >= 0.6:
        return values, counts
    order = np.argsort(-counts, kind="stable")
    common = order[: max(3, 1 + np.searchsorted(counts[order].cumsum(), 0.7 * counts.sum()))]
    step = np.quantile(np.diff(np.sort(values[common])), 0.5, method="lower")
    kept = np.zeros(len(values), dtype=bool)
    for i in order:
        kept[i] = not np.any(
            kept & (abs(values - values[i]) < 0.6 * step) & (counts > 2 * counts[i])
        )
    return (values[kept], counts[kept]) if kept.sum() > 2 else (values, counts)


def _whole(by_wave: list[tuple[Floats, Ints]]) -> Grid:
    parts = []
    for values, counts in by_wave:
        cuts, widths = (values[1:] + values[:-1]) / 2, np.gradient(values)
        heaps = _heaps(counts / widths, counts)
        if (heaps > 1).any():
            widths *= heaps
            places = np.r_[0, widths[1:-1].cumsum()]
            cuts = cuts[0] + np.ptp(cuts) * places / places[-1]
        # A pile at an end is spread until it is no denser than the level next to it.
        spread = widths[[0, -1]] * np.maximum(1, counts[[0, -1]] / counts[[1, -2]])
        widths[[0, -1]] = spread.clip(max=np.ptp(values))
        parts.append((values, np.r_[-np.inf, cuts], np.r_[cuts, np.inf], widths))
    wave = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
    values, low, high, widths = np.hstack(parts)
    return Grid(values, low, high, widths, wave == np.arange(len(parts))[:, None], whole=True)


def _heaps(densities: Floats, counts: Ints) -> Floats:
    """Return how many times as wide each level must be for its count to fit in with its neighbours.

    Those who give one answer to every item heap a scale mean on whole numbers. No smooth class
    can make such a spike, so with even intervals a class would sit on it.
    """
    ratios = np.ones(len(counts))
    if len(counts) < HEAPED_LEVELS:
        return ratios
    near, far = (
        (densities[2 - gap : -2 - gap] + densities[2 + gap :][: len(counts) - 4]) / 2
        for gap in (1, 2)
    )
    # A normal curve through the four neighbours, but never below the nearest two.
    excess = densities[2:-2] / (near * np.maximum(1, near / far) ** (1 / 3))
    z = (excess - 1) * np.sqrt(counts[2:-2] / (excess * (excess + 1)))
    if np.any((z > 4) & (excess > 1.5)):
        # A heap draws on the levels around it, so all are fitted to a smooth curve.
        places = np.arange(len(counts) - 2)
        kernel = np.exp(-0.5 * ((places[:, None] - places) / HEAP_REACH) ** 2)
        ratios[1:-1] = densities[1:-1] * kernel.sum(axis=1) / (kernel @ densities[1:-1])
    return ratios


def _piles(values: Floats, counts: Ints) -> Grid | None:
    """Return the floor and the ceiling of a fine scale, where scores pile up there."""
    levels = []
    for order in (1, -1):
        (end, *near), (pile, *others) = (a[::order][: 2 + NEIGHBOURS] for a in (values, counts))
        if pile >= max(PILE, 0.01 * counts.sum(), 3 * np.mean(others)):
            cut, width = (end + near[0]) / 2, pile * abs(near[-1] - end) / sum(others)
            width = min(width, np.ptp(values) / 4)
            levels.append((end, *sorted([cut, -order * np.inf]), width))
    if not levels:
        return None
    values, low, high, widths = np.transpose(levels)
    return Grid(values, low, high, widths, np.ones((1, len(levels)), dtype=bool), whole=False)
