"""Parameters by name. One that names no class, wave or group holds for all of them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from ...errors import InputError
from ...kernels.arrays import Floats

QUALIFIER = re.compile(r" (class|wave|group|chain) ")


def split(name: str) -> tuple[str, dict[str, str]]:
    """Turn "mean(y1) class 2" into "mean(y1)" and {"class": "2"}."""
    end = name.rfind(")") + 1
    rest, *words = QUALIFIER.split(name[end:])
    return name[:end] + rest, dict(zip(words[::2], words[1::2], strict=True))


def look_up(values: Mapping[str, float], names: Iterable[str]) -> Floats:
    """Return the value that all the parameters behind each name have; NaN if none or several."""
    by_head: dict[str, list[tuple[dict[str, str], float]]] = {}
    for name, value in values.items():
        head, where = split(name)
        by_head.setdefault(head, []).append((where, value))

    def shared(name: str) -> float:
        head, wanted = split(name)
        found = [
            value
            for where, value in by_head.get(head, ())
            if all(where.get(key, level) == level for key, level in wanted.items())
        ]
        return found[0] if found and np.allclose(found, found[0], 1e-9, 1e-12) else np.nan

    return np.array([values[name] if name in values else shared(name) for name in names], float)


def spread(given: Mapping[str, float], names: list[str]) -> dict[str, float]:
    """Give each name the value of the most specific key that covers it. * stands for any text."""
    parts, values = {name: split(name) for name in names}, dict[str, float]()

    def specificity(key: str) -> tuple[Any, ...]:
        return "*" not in key, len(split(key)[1]), len(key), key

    for key in sorted(given, key=specificity):
        head, where = split(key)
        pattern = re.compile(".*".join(map(re.escape, head.split("*"))))
        covered = (
            [key]
            if key in parts
            else [
                name
                for name, (own, levels) in parts.items()
                if where.items() <= levels.items() and pattern.fullmatch(own)
            ]
        )
        if not covered:
            nearest = ", ".join(map(repr, get_close_matches(key, names, cutoff=0)))
            raise InputError(
                f"values has {key!r}, which is no free parameter of the model.",
                f"The nearest names are {nearest}.",
            )
        values |= dict.fromkeys(covered, given[key])
    return values


def named(head: str, table: Any, waves: Iterable[Any] = ()) -> Iterator[tuple[str, float]]:
    """Name the entries of a (wave, class) table, less the waves or classes that do not differ."""
    table, labels = np.asarray(table), list(waves)
    by_wave, by_class = (bool(np.ptp(table, axis=axis).any()) for axis in (0, 1))
    for wave, k in np.ndindex(len(table) if by_wave else 1, table.shape[1] if by_class else 1):
        suffix = f" class {k + 1}" * by_class + (f" wave {labels[wave]}" if by_wave else "")
        yield head + suffix, float(table[wave, k])


def logits(head: str, term: str, values: Any, reference: int) -> Iterator[tuple[str, float]]:
    """Name a term's log odds of each class against the reference. `head` has {} for the class."""
    for k, value in enumerate(values):
        if k != reference and np.isfinite([value, values[reference]]).all():
            yield f"{head.format(k + 1)} on {term}", float(value - values[reference])


def outcome_mean(outcome: str, k: int) -> str:
    return f"mean({outcome}) class {k}"


def outcome_difference(outcome: str, k: int, other: int) -> str:
    return f"difference({outcome}, class {k} - {other})"


def outcome_slope(outcome: str, covariate: str) -> str:
    return f"{outcome} on {covariate}"
