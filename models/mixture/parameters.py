"""The table of a model's reported parameters: what each is, and where it stands in theta."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

SHARED = -1  # over classes or waves
DERIVED = -1  # in place of a slot: the value follows from several parameters
PROBABILITIES = ("initial", "transition", "response")
VARIANCES = ("variance", "latent variance")


class Parameter(NamedTuple):
    """Classes, waves and indicators are positions, from 0."""

    name: str
    kind: str  # one of PROBABILITIES or VARIANCES, or else unbounded, as "mean" is
    slot: int
    k: int = SHARED  # the class; of a transition, the one that is left
    wave: int = SHARED  # of a transition, the one that is left
    indicator: int = SHARED
    target: int = SHARED  # the class that a transition leads to


def parameter_table(rows: Iterable[Parameter]) -> pd.DataFrame:
    return pd.DataFrame(list(rows)).set_index("name")
