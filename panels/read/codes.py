"""Which of a column's numbers stand in place of an answer. `values` are distinct and sorted."""

import re
from math import lgamma, log
from typing import Any

import numpy as np
import pandas as pd

from ...kernels.arrays import Bools, Floats

# The values that surveys put in place of an answer: -1, 8, 9, 77, 88, -95, 998, 9999, 99.99, ...
_LONG_CODES = [
    *(int(digit * n) for digit in "678" for n in range(2, 10)),
    *(10**n - less for n in range(2, 10) for less in range(1, 6)),
    *(99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99),
]
CODES = [-1, -7, -8, -9, 8, 9, *_LONG_CODES, *(-code for code in _LONG_CODES)]
ENOUGH = 30  # values, to judge a column by its shape
_NO_ANSWER = re.compile(
    r"(i |\w+ (?=missing|blank))?"
    r"(missing|refus(ed|al)|blank|skipped|declined?|n ?a|dk|(do ?n.?t|do not) know"
    r"|(no|non) ?(answer|response)|not (asked|applicable|answered|stated)|inapplicable"
    r"|(does ?n.?t|does not) apply|(prefer|(would )?rather) not)( (to )?(say|answer)| data| value)?"
)


def is_no_answer(label: str) -> bool:
    """Whether a label, or any part of one such as "Don't know/Refused", says that."""
    parts = re.split(r"[/,;:()]| or | - ", re.sub(r"\bn/a\b", "na", label.lower()))
    return any(_NO_ANSWER.fullmatch(" ".join(re.findall(r"[^\W\d_]+", part))) for part in parts)


def among(values: Floats, codes: Any) -> Bools:
    """Match codes also in single precision, in which Stata stores 99.9."""
    both = np.append(np.array(codes, float), np.array(codes, np.float32))
    return pd.Index(values, copy=False).isin(both[~np.isnan(both)])


def stray_codes(values: Floats, counts: Any) -> Bools:
    """Conventional codes that stand out from the other values."""
    code = among(values, CODES)
    if code.all() or not code.any():
        return code & (abs(values) >= 99)
    rest, enough = values[~code], counts.sum() >= ENOUGH
    stray = (abs(values) > 9) & (counts >= 5) & (counts > 3 * counts[~code].max())
    step = max(np.median(np.diff(rest)), 1) if rest.size > 1 else 1  # 9 follows 0, 3, 6
    for side in (1, -1):  # Walk outward from the other values; all beyond a wide gap are stray.
        span, edge = rest[-1] - rest[0], (side * rest).max()
        for place in np.flatnonzero(side * values > edge)[::side]:
            gap = side * values[place] - edge
            share = 4 if not enough else 0.2 if counts[place] >= 3 else 0.5
            wide = gap > max(share * span, step) and values[place] != -1
            if wide and not (side == 1 and enough and _is_tail(values, counts, place)):
                stray |= side * values > edge
                break
            span, edge = span + gap, edge + gap
    return code & stray


def _is_tail(values: Floats, counts: Any, place: int) -> bool:
    """Whether counts of events could well thin out so: a gap, and then the value at `place`.

    A scale, by contrast, ends on a common answer. The tail is taken to fall off geometrically from
    the upper quartile.
    """
    below, seen = values[:place], counts[:place]
    if below[0] < 0 or (below % 1).any() or (below[0] > 0 and below[-1] <= 7):  # as a rating
        return False
    upper = seen.cumsum() >= 0.75 * seen.sum()
    quartile, n = below[upper][0], seen[upper].sum()
    # So long a tail, as of the frequencies in a table of patterns, goes in ever larger leaps.
    if counts[place] == 1 and 10 * max(quartile, 1) < below[-1] > values[place] / 2:
        return True
    excess = (below[upper] - quartile) @ seen[upper] / n
    in_gap, beyond = n * (excess / (1 + excess)) ** (
        np.array([below[-1] + 1, values[place]]) - quartile
    )
    count = counts[place]
    return beyond > 0 and beyond - in_gap + min(0, count * log(beyond) - lgamma(count + 1)) > log(
        1e-3
    )


def negative_codes(values: Floats, counts: Any) -> Bools:
    """Whole negative numbers that do not continue the scale above them."""
    negative = values < 0
    below, above = values[negative], values[~negative]
    if counts.sum() < ENOUGH or not 0 < below.size <= 10 or above.size < 2 or (below % 1).any():
        return np.zeros_like(negative)
    reach, gap, step = -below[0], above[0] - below[-1], np.median(np.diff(above))
    # In a wide range of scores, a lone negative one is a tail even across a gap.
    lone = above.size > 20 and counts[negative].max() <= 2 and gap <= 0.2 * np.ptp(above)
    bipolar = gap <= step and (2 * reach > above[-1] or (reach == 1 and above.size <= 3))
    tapers = (
        gap <= step
        and counts[~negative][0] < counts[~negative].max() / 2
        and counts[negative].sum() <= 2 * counts[~negative][above < reach].sum()
    )
    # -1 and -9 alone are codes so often that a thin tail is no excuse.
    usual = among(below, CODES).all()
    return negative & (not (bipolar or ((lone or tapers) and not usual)))


def labelled_codes(values: Floats, counts: Any, labels: dict[float, str]) -> Bools:
    """Values whose label says so, and those outside the scale that the labels mark out."""
    declined = among(values, [code for code, label in labels.items() if is_no_answer(label)])
    scale = sorted(code for code, label in labels.items() if not is_no_answer(label))
    named = among(values, scale)
    if not scale or (values % 1).any() or not (unnamed := values[~named & ~declined]).size:
        return declined
    outside = (values < scale[0]) | (values > scale[-1])
    if scale[0] > unnamed[-1]:
        # Only the top has labels. An open end, such as "7 or more", would name its number.
        wordy = [code for code in scale if not re.search(r"\d", labels[code])]
        return declined | (among(values, wordy) & (unnamed.size > 1))
    if len(scale) > 1 and (outside & ~declined).sum() <= 3:
        declined |= outside & (counts[outside & ~declined].sum() < counts.sum() / 5)
    if unnamed.size > 1 and scale[0] < unnamed[0] and unnamed[-1] < scale[-1]:
        # Only the ends of the scale have labels, so what follows its upper end is not on it.
        declined |= values > min(code for code in scale if code > unnamed[-1])
    return declined
