"""Parameters that are fixed or held equal.

The reported parameters are linear in the working terms, so any such constraints leave the terms
an affine function of a few of them: the free parameters.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import qr

from ...errors import InputError
from ...kernels.arrays import Bools, Floats

ZERO = 1e-11  # of a row's size


class Term(NamedTuple):
    name: str
    kind: str  # mean, var, cov, effect, loading or residual
    stem: str  # the name of all its like, as "residual" or "outcome on stress"
    factors: tuple[str, ...] = ()  # of a variance or a covariance
    suffix: str = ""  # as " class 2"

    def answers_to(self, word: Any) -> bool:
        return str(word).removesuffix(self.suffix) in (self.name, self.kind, self.stem)


class Wishes(NamedTuple):
    """Constraints on a list of parameters, by position."""

    fixed: dict[int, float]
    equal: list[list[int]]

    def rows(self, size: int) -> tuple[Floats, Floats]:
        """Return C and c such that C @ parameters == c."""
        unit = np.eye(size)
        rows = [unit[i] for i in self.fixed]
        rows += [unit[first] - unit[other] for first, *rest in self.equal for other in rest]
        values = np.r_[list(self.fixed.values()), np.zeros(len(rows) - len(self.fixed))]
        return np.reshape(rows, (-1, size)), values


@dataclass(frozen=True, eq=False)
class Ties:
    """The terms are `offset + matrix @ theta`."""

    offset: Floats
    matrix: Floats  # (term, parameter)

    @classmethod
    def of(cls, rows: Floats, values: Floats) -> Self:
        """Solve `rows @ terms == values` for as many terms as that decides."""
        norms = np.linalg.norm(rows, axis=1).clip(1e-300)
        rows, values = rows / norms[:, None], values / norms
        axes, triangle, order = qr(rows, mode="economic", pivoting=True)
        rank = int(np.sum(abs(np.diag(triangle)) > ZERO))
        if rank == rows.shape[1]:
            raise InputError("Every parameter is fixed, so nothing is left to fit.", option="fixed")
        bound, free = order[:rank], np.sort(order[rank:])
        known = axes[:, :rank].T @ np.c_[values, -rows[:, free]]
        solved = np.linalg.solve(triangle[:rank, :rank], known)
        offset, matrix = np.zeros(len(order)), np.eye(len(order))[:, free]
        offset[bound], matrix[bound] = solved[:, 0], solved[:, 1:] * (abs(solved[:, 1:]) > 1e-14)
        if not np.allclose(rows @ offset, values, rtol=1e-7, atol=1e-9):
            raise InputError(
                "Parameters that are held equal are fixed at different values.", option="fixed"
            )
        return cls(offset, np.ascontiguousarray(matrix))

    def terms(self, theta: Floats) -> Floats:
        return self.offset + theta @ self.matrix.T

    def nearest(self, terms: Floats) -> Floats:
        """Return the parameters that come closest to these terms; axes may lead."""
        return (terms - self.offset) @ self._inverse.T

    @cached_property
    def _inverse(self) -> Any:
        return np.linalg.pinv(self.matrix)

    @cached_property
    def table(self) -> Floats:
        """As the kernels read them."""
        both = np.c_[self.offset, self.matrix]
        term, column = np.nonzero(both)
        return np.column_stack([term, column - 1, both[term, column]])

    def through(self, jacobian: Floats, shift: Floats, values: Iterable[float]) -> tuple[Any, Any]:
        """Carry a linear map of the terms over to the parameters.

        A row that the constraints decide gets no slope, and exactly the one of `values` that it is.
        """
        slopes, constant = jacobian @ self.matrix, jacobian @ self.offset + shift
        sizes = np.linalg.norm(jacobian, axis=1)
        held: Bools = np.linalg.norm(slopes, axis=1) <= ZERO * sizes
        slopes[held] = 0
        for value in (0.0, *values):
            constant[held & np.isclose(constant, value, 1e-9, 1e-9 * sizes)] = value
        return slopes, constant


def checked(fixed: Any, equal: Any) -> tuple[Mapping[Any, float], list[list[Any]]]:
    """Check the form of the two options."""
    if not isinstance(fixed := {} if fixed is None else fixed, Mapping):
        remedy = 'Give a value for each name, as in {"var(slope)": 0}.'
        raise InputError(f"fixed is {fixed!r:.60}.", remedy, option="fixed")
    for name, value in fixed.items():
        number = isinstance(value, Real) and np.isfinite(float(value))
        if not number or (value < 0 and str(name).startswith(("var", "residual"))):
            raise InputError(f"{name} cannot be fixed at {value!r}.", option="fixed")
    sets = [] if equal is None else list(equal) if np.iterable(equal) else [equal]
    for names in sets:
        if isinstance(names, str) or not np.iterable(names):
            remedy = 'Give lists of names, as in [["residual(1)", "residual(2)"]].'
            raise InputError(f"equal is {equal!r:.60}.", remedy, option="equal")
    return fixed, [list(names) for names in sets]


def positions(word: Any, terms: Sequence[Term], option: str) -> list[int]:
    """Return the terms that a name, a stem or a kind stands for."""
    if found := [i for i, term in enumerate(terms) if term.name and term.answers_to(word)]:
        return found
    nearest = get_close_matches(str(word), [t.name + t.suffix for t in terms if t.name], cutoff=0)
    raise InputError(
        f"{word!r} in {option} is no parameter of this model.",
        f"The nearest names are {', '.join(map(repr, nearest))}.",
        option=option,
    )


def wishes(terms: Sequence[Term], fixed: Mapping[Any, float], equal: list[list[Any]]) -> Wishes:
    """Find the terms that are named. A nameless term is fixed at zero.

    A factor whose variance is fixed at zero covaries with nothing.
    """
    pairs = [(i, float(fixed[name])) for name in fixed for i in positions(name, terms, "fixed")]
    still = {terms[i].factors[0] for i, value in pairs if terms[i].kind == "var" and value == 0}
    pairs += [(i, 0.0) for i, t in enumerate(terms) if not t.name or still.intersection(t.factors)]
    values = dict(pairs)
    for i, value in pairs:
        if value != values[i]:
            cause = f"{terms[i].name} cannot be both {value:g} and {values[i]:g}."
            raise InputError(cause, option="fixed")
    sets = [[i for name in names for i in positions(name, terms, "equal")] for names in equal]
    return Wishes(values, [each for each in sets if len(each) > 1])


def in_words(fixed: Any, equal: Any) -> list[str]:
    fixed, equal = checked(fixed, equal)
    values = ", ".join(f"{name} = {value:g}" for name, value in fixed.items())
    sets = "; ".join(" = ".join(map(str, names)) for names in equal)
    return [f"Fixed: {values}."] * bool(fixed) + [f"Held equal: {sets}."] * bool(equal)
