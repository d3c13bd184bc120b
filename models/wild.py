"""Scores so far from all others that they are probably typing slips or missing codes."""

from collections.abc import Iterable

import numpy as np

from ..cautions import Caution
from ..kernels.arrays import Bools, Floats, Ints
from ..panels.panel import Panel
from .display import label

GAP = 2.0  # times the range of all other scores
SHARE = 0.01  # of the scores, at most; more than that are a group of their own
LISTED = 3


def wild_values(values: Floats, counts: Ints) -> Bools:
    """Mark the wild ones among ascending distinct values."""
    wild = np.zeros(len(values), dtype=bool)
    if counts.sum() < 20:
        return wild
    most = max(1, SHARE * counts.sum())
    below, above = (np.searchsorted(c.cumsum(), most, side="right") for c in (counts, counts[::-1]))
    low, high = values[below], values[-1 - above]
    if low == high:
        return wild
    # Each tail is walked outward, up to a gap that dwarfs the range of what lies before it.
    upper, lower = values[len(values) - 1 - above :], values[below::-1]
    wild[len(values) - above :] = np.cumsum(np.diff(upper) > GAP * (upper[:-1] - low)) > 0
    wild[:below][::-1] = np.cumsum(-np.diff(lower) > GAP * (high - lower[:-1])) > 0
    return wild


def wild_cells(panel: Panel, indicators: Iterable[int]) -> Ints:
    """Return the (person, wave, indicator) of each wild score."""
    cells = [np.empty((0, 3), np.int64)]
    for d in indicators:
        scores = panel.values[..., d]
        if not _far_reaching(scores):
            continue
        values, counts = np.unique(scores[~np.isnan(scores)], return_counts=True)
        if (wild := wild_values(values, counts)).any():
            cells.append(np.insert(np.argwhere(np.isin(scores, values[wild])), 2, d, axis=1))
    return np.concatenate(cells)


def _far_reaching(scores: Floats) -> bool:
    """Whether any score could be wild, judged from a sample, which spares sorting them all."""
    sample = scores[:: max(1, len(scores) // 1000)]
    sample = np.sort(sample[~np.isnan(sample)])
    if len(sample) < 100:
        return True
    low, high = sample[[len(sample) // 20, -len(sample) // 20]]
    return bool(max(np.nanmax(scores) - high, low - np.nanmin(scores)) > GAP * (high - low))


def wild_cautions(panel: Panel, cells: Ints) -> list[Caution]:
    """Name the cells by person, indicator and wave."""
    if not len(cells):
        return []

    def sentence(with_ids: bool) -> str:
        rows, places = np.flatnonzero(panel.kept), []
        for person, wave, d in cells[:LISTED]:
            who = f"person {label(panel.persons[person])}" if with_ids else f"row {rows[person]}"
            place = f"{panel.values[person, wave, d]:g} for {who}"
            place += f", indicator {label(panel.indicators[d])}" * (len(panel.indicators) > 1)
            places.append(place + f", wave {label(panel.waves[wave])}" * (len(panel.waves) > 1))
        more = f", and {len(cells) - LISTED:,} more" * (len(cells) > LISTED)
        counting = "" if with_ids else " (a row is a person, counted from 0)"
        return (
            f"Far from all other scores: {'; '.join(places)}{more}{counting}. Correct a typing "
            "slip, or declare a missing code: one such score can decide the fit."
        )

    return [Caution("wild_value", sentence(panel.labelled), True, sentence(False))]
