"""The table of a model's reported parameters: what each is, and where it stands in theta."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...kernels.arrays import Bools, Floats
from ...kernels.mixture.simplex import TINY

SHARED = -1  # over classes, waves, groups or chains
DERIVED = -1  # in place of a slot: the value follows from several parameters
PROBABILITIES = ("initial", "transition", "second order", "chain", "response")
POSITIVE = ("variance", "latent variance", "rate")
Block = tuple[int, tuple[int, ...]]  # where a table begins in theta, and its shape


class Parameter(NamedTuple):
    """Classes, waves, groups, chains and indicators are positions, from 0."""

    name: str
    kind: str  # one of PROBABILITIES or POSITIVE, or else unbounded, as "mean" is
    slot: int
    k: int = SHARED  # the class; of a transition, the one that is left
    wave: int = SHARED  # of a transition, the one that is left
    indicator: int = SHARED
    target: int = SHARED  # the class that a transition leads to, or that a logit is of
    group: int = SHARED
    chain: int = SHARED
    before: int = SHARED  # the class two waves back
    reference: int = SHARED  # the class that a logit is against
    term: str = ""  # the covariate of a slope


class Scales(NamedTuple):
    """In the data's units, an entry of theta stands for `origin + unit * theta`, or its square."""

    origin: Floats
    unit: Floats
    squared: Bools

    def working(self, values: Floats) -> Floats:
        """Return the theta that stands for these values."""
        return np.where(self.squared, roots_of(values), (values - self.origin) / self.unit)


def parameter_table(rows: Iterable[Parameter]) -> pd.DataFrame:
    return pd.DataFrame(list(rows)).set_index("name")


def lay_out(shapes: Iterable[tuple[int, ...]], start: int = 0) -> tuple[list[Block], int]:
    """Place tables one after another; return their blocks, and where the last ends."""
    blocks = []
    for shape in shapes:
        blocks.append((start, shape))
        start += math.prod(shape)
    return blocks, start


def views(theta: Floats, blocks: Iterable[Block]) -> list[Floats]:
    """Return the tables as views of `theta`, with any leading axes kept."""
    return [
        theta[..., start : start + math.prod(shape)].reshape(theta.shape[:-1] + shape)
        for start, shape in blocks
    ]


def flattened(tables: Iterable[Floats], lead: tuple[int, ...]) -> Floats:
    """Join tables along one last axis, behind leading axes of this shape."""
    flat = [each.reshape(*lead, math.prod(each.shape[len(lead) :])) for each in tables]
    return np.concatenate(flat, axis=-1)


def normalised(roots: Floats) -> Floats:
    """Return the probabilities whose roots lie along the last axis."""
    squares, rest = roots**2, 1 - roots.shape[-1] * TINY
    return squares * rest / (squares.sum(axis=-1, keepdims=True) + 1e-300) + TINY


def roots_of(probabilities: Floats) -> Floats:
    """Undo `normalised`."""
    return np.sqrt((probabilities - TINY).clip(0))
