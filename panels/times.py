"""The time that passes between waves, as far as their labels prove it."""

import datetime as dt
import re
import string
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, check_choice
from ..kernels.arrays import Floats
from .panel import Panel

DAYS = {"hours": 1 / 24, "days": 1, "weeks": 7, "months": 365.25 / 12, "years": 365.25}
FEWER_WAVES = "Group the days or dates into fewer waves, such as weeks or months."
LAST_GRADE = 12  # Numbers up to this count waves or grades, as in verb1, verb2, verb4.
_TIME = r"t|w|wave|time|visit|h|hours?|days?|wks?|weeks?|m|mos?|months?|yrs?|years?|age|grade"
_TIMED = re.compile(rf"(?<![a-z])(?:{_TIME})[ ._-]?#|#[ ._-]?(?:{_TIME}|d|y)(?![a-z])")
_QUESTION = re.compile(r"^(?:v|var|q|item|x|col|column)[ ._]?#")  # numbered by the questionnaire

# Once every mark between the parts is a space.
_DAY_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%Y%m", "%Y %m", "%m %Y", "%b %Y", "%B %Y", "%d%b%Y"),
    *map(" ".join, product(["%d %m", "%m %d", "%d %b", "%d %B", "%b %d", "%B %d"], ["%Y", "%y"])),
)
_PACKED = {"%Y%m%d": r"\d{8}\b", "%Y%m": r"\d{6}\b"}
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def time_scores(panel: Panel, unit: str | None = None) -> tuple[Floats, str]:
    """Return the time since the earliest wave, and its unit if that is known."""
    waves = panel.waves
    numbers = _numbers(waves) if panel.spaced and unit is None else None
    if numbers is not None:
        return numbers - numbers.min(), panel.time_unit
    if panel.spaced and (dates := as_dates(waves)) is not None:
        return elapsed(dates, unit or "days"), unit or "days"
    if unit is not None:
        raise InputError(
            f"times is {unit!r}, but the waves are not dates.",
            f"Give one number for each of the {len(waves)} waves.",
            option="times",
        )
    raise InputError(
        f"The names of the {len(waves)} waves do not show how far apart they lie.",
        "Give each wave's time, as in $times if the intervals are equal.",
        times=list(range(len(waves))),
    )


def elapsed(dates: pd.Index, unit: str) -> Floats:
    check_choice("The unit of time", unit, DAYS)
    return np.asarray((dates - dates.min()) / pd.Timedelta(days=1)) / DAYS[unit]


def given_dates(times: Any) -> pd.Index | None:
    """The user's `times` as dates, if they are such. As floats they would be nanoseconds."""
    plain = not np.iterable(times) or all(isinstance(time, float | int) for time in times)
    if plain or np.asarray(times, dtype=object).ndim != 1 or pd.Index(times).dtype.kind in "iuf":
        return None
    return as_dates(times)


def counter(labels: Sequence[str]) -> tuple[list[int], str] | None:
    """The whole number in which alone the labels differ, and the rest: T1, T10 give 1, 10, "t#"."""
    # Dates, fractions and signed numbers stay in one piece, and so are not taken for counts.
    parts = [re.split(r"((?:(?<!\S)-)?\d+(?:[.,/:-]\d+)*)", label.lower()) for label in labels]
    if len({len(pieces) for pieces in parts}) > 1:
        return None
    columns = list(zip(*parts, strict=True))
    varying = [pieces for pieces in columns if len(set(pieces)) > 1]
    if len(varying) != 1 or not all(re.fullmatch(r"-?\d+", piece) for piece in varying[0]):
        return None
    stem = "".join("#" if pieces is varying[0] else pieces[0] for pieces in columns)
    return [int(piece) for piece in varying[0]], stem


def named_times(labels: Sequence[str]) -> Sequence[float] | None:
    """The numbers in the labels, if they are times: those of y0, y6, y18, but not of v12, v57."""
    if all(re.fullmatch(r"-?\d+\.\d+|-?\d+", label) for label in labels):
        return [float(label) if "." in label else int(label) for label in labels]
    if (found := counter(labels)) is None:
        return list(range(1, len(labels) + 1)) if _lettered(labels) else None
    numbers, stem = found
    low, high, steps = min(numbers), max(numbers), set(np.diff(sorted(numbers)))
    if steps == {1} or _TIMED.search(stem):
        return numbers
    plausible = len(steps) == 1 or low == 0 or high <= LAST_GRADE or 1900 <= low < high <= 2100
    return numbers if plausible and not _QUESTION.match(stem) else None


def _lettered(labels: Sequence[str]) -> bool:
    """Whether the waves are counted a, b, c, as in a_income, b_income, c_income."""
    if len(labels) < 3 or len(set(map(len, labels))) > 1:
        return False
    varying = ["".join(each).lower() for each in zip(*labels, strict=True) if len(set(each)) > 1]
    return len(varying) == 1 and varying[0] in string.ascii_lowercase


def as_dates(labels: Any) -> pd.Index | None:
    """Distinct labels as dates or durations, or None if any is something else."""
    index = pd.Index(labels)
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if isinstance(index, pd.TimedeltaIndex):
        return index
    if isinstance(index, pd.DatetimeIndex) or all(isinstance(each, dt.date) for each in index):
        return pd.DatetimeIndex(index).tz_localize(None)  # By the clock, a day is always a day.
    texts = [str(each).strip().removesuffix(".0") for each in index]
    if all(re.match(r"\d{4}-\d\d-\d\d", text) for text in texts):
        dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        return None if dates.hasnans else dates.tz_localize(None)
    if not all(re.search(r"(?:19|20)\d\d|\w\W\w+\W+\d\d", text) for text in texts):
        return None
    readings = set()
    spaced = [re.sub(r"[\s,./-]+", " ", text) for text in texts]
    for day, clock in product(_DAY_FORMATS, _CLOCK_FORMATS):
        if day.startswith("%m %d") and "." in texts[0]:
            continue  # Those who write points put the day first.
        if day in _PACKED and not re.match(_PACKED[day], texts[0]):
            continue  # strptime would read 202011 as the first of January.
        with suppress(ValueError):
            readings.add(tuple(dt.datetime.strptime(text, day + clock) for text in spaced))
    if len(readings) > 1:
        raise InputError(
            f"The dates {texts[:4]} may have the day or the month first.",
            "Write them as 2024-01-31, or list them in $waves and give their $times.",
            waves=...,
            times=...,
        )
    return pd.DatetimeIndex(readings.pop()) if readings else None


def _numbers(waves: Any) -> Floats | None:
    """The waves' labels as times, if they are numbers or hold them."""
    if waves.dtype.kind not in "iuf":
        if waves.dtype.kind in "mM":
            return None
        if (waves := [0] if len(waves) == 1 else named_times(list(map(str, waves)))) is None:
            return None
    numbers = np.array(waves, dtype=float)
    low, high = numbers.min(), numbers.max()
    # 202012 and 202101 are one month apart, not 89.
    packed = any(1900 * scale < low and high < 2101 * scale for scale in (100, 10_000))
    return None if packed else numbers
