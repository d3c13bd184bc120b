"""Names and an order for a mixture's classes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, check_count
from ..kernels.arrays import Ints

MAX_LENGTH = 100  # characters
# These parameters have their classes in brackets. The others end in "class 2", or have none.
IN_BRACKETS = re.compile(r"(initial|share|transition)\((?:\d+|, | ?to )+\)")


def read_labels(given: Any, current: Sequence[Any]) -> tuple[Ints, tuple[str, ...] | None]:
    """Return each new class's present position, and the new names, if there are any.

    `given` maps classes to names, lists all the names, or lists classes in their new order.
    """
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"The labels are {given!r}; pass, say, {{2: 'anxious', 1: 'calm'}}.")
    named = isinstance(current[0], str)
    listed = list(given)
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif all(each in current or isinstance(each, Integral) for each in listed):
        pairs = [(each, None) for each in listed]
    elif len(listed) == len(current):
        pairs = list(zip(current, listed, strict=True))
    else:
        raise InputError(f"There are {len(current)} classes, but {len(listed)} names.")
    names: dict[int, Any] = {}
    for label, name in pairs:
        if (place := position(label, current)) in names:
            raise InputError(f"Class {label} is listed twice.")
        if name is not None and not (isinstance(name, str) and 0 < len(name.strip()) <= MAX_LENGTH):
            raise InputError(
                f"The name {name!r:.120} must be text of 1 to {MAX_LENGTH} characters."
            )
        names[place] = name
    order = np.array([*names, *(k for k in range(len(current)) if k not in names)])
    if not (named or any(names.values())):
        return order, None
    final = [names.get(k) or (current[k] if named else str(k + 1)) for k in order.tolist()]
    for name, count in Counter(final).most_common(1):
        if count > 1:
            raise InputError(f"Two classes are named {name!r}.")
    return order, tuple(final)


def position(label: Any, labels: Sequence[Any]) -> int:
    """Find a class, from 0, by its name or by its number."""
    if isinstance(label, str) and label in labels:
        return list(labels).index(label)
    if not isinstance(label, Integral):
        raise InputError(f"There is no class {label!r}; they are {', '.join(map(str, labels))}.")
    check_count("A class's number", label, high=len(labels))
    return int(label) - 1


def renamed(parameters: pd.DataFrame, labels: Sequence[Any]) -> pd.DataFrame:
    """Put the classes' names in place of their numbers, in a model's table of parameters."""

    def rename(name: str, k: int) -> str:
        if head := IN_BRACKETS.match(name):
            return (
                re.sub(r"\d+", lambda m: str(labels[int(m[0]) - 1]), head[0]) + name[head.end() :]
            )
        own = f" class {labels[k]}"
        return re.sub(rf" class {k + 1}(?=$| wave | group )", lambda _: own, name, count=1)

    names = map(rename, parameters.index, parameters["k"])
    return parameters.set_axis(pd.Index(list(names), name=parameters.index.name))


def column(label: Any) -> str:
    """Head a table's column with a class's name, or with its number."""
    return f"class {label}" if str(label).isdigit() else str(label)
