"""The best proper solution: the maximum among those whose variances and correlations are possible.

Where the unconstrained maximum is improper, this one lies on the boundary: a variance is zero, or
some factors are perfectly correlated. An augmented Lagrangian finds it, from outside.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import null_space

from ...cautions import Caution
from ...kernels.arrays import Floats
from ..sandwich import inverse_information
from .curve import Curve

Objective = Callable[[Floats], tuple[float, Floats]]  # a log-likelihood, and its gradient
ZERO = 1e-9  # a variance, in working units
MAX_ROUNDS, MAX_STEPS = 30, 300
BOUNDARY = Caution(
    "boundary",
    "This is the best proper solution. It lies on the boundary, where a variance is zero or "
    "factors are perfectly correlated, and its standard errors take that as known.",
)


@dataclass(frozen=True, eq=False)
class Cone:
    """Matrices that must be positive semi-definite, as affine functions of the parameters.

    Each block is (1 + parameter, matrix, row, column): the constant, then the slopes. A residual
    variance is a matrix of one row.
    """

    blocks: list[Floats]

    @classmethod
    def of(cls, curve: Curve, terms: Callable[[Floats], Floats], size: int) -> Self:
        """`terms` takes a stack of `size` parameters to (stack, class, term)."""
        affine = terms(np.vstack([np.zeros(size), np.eye(size)]))
        affine[1:] -= affine[0]
        affine[abs(affine) < 1e-13] = 0
        residuals = np.unique(affine[..., curve.blocks.residuals].reshape(1 + size, -1), axis=1)
        blocks = [residuals[:, residuals[1:].any(axis=0), None, None]]
        for own in np.unique(affine[..., curve.blocks.spreads], axis=1).swapaxes(0, 1):
            matrices, (a, b) = np.zeros((1 + size, *[len(curve.factors)] * 2)), curve.factor_pairs.T
            matrices[:, a, b] = matrices[:, b, a] = own
            if matrices[1:].any():  # A direction that can have no variance is left out.
                _, sizes, axes = np.linalg.svd(np.concatenate(matrices), full_matrices=False)
                axes = axes[sizes > 1e-10]
                blocks.append((axes @ matrices @ axes.T)[:, None])
        return cls([block for block in blocks if block.size])

    def at(self, theta: Floats) -> list[Any]:
        return [block[0] + np.tensordot(theta, block[1:], 1) for block in self.blocks]

    def faces(self, theta: Floats, whole: bool, reach: float = ZERO) -> Floats:
        """Return rows that take (1, theta) to zero on the boundary that `theta` is on.

        They hold the variances of the directions that have none, and if `whole`, their covariances
        with all other directions.
        """

        def rows() -> Iterator[Floats]:
            for block, matrices in zip(self.blocks, self.at(theta), strict=True):
                values, vectors = np.linalg.eigh(matrices)
                for i in np.flatnonzero((abs(values) < reach).any(axis=1)):
                    flat = vectors[i][:, abs(values[i]) < reach]
                    other = vectors[i] if whole else flat
                    yield from (other.T @ block[:, i] @ flat).reshape(len(block), -1).T

        return np.reshape(list(rows()), (-1, 1 + len(theta)))

    def moved(self, theta: Floats, directions: Floats) -> Self:
        """Return the cone for steps from `theta` along these rows, scaled to slopes near 1."""
        blocks = []
        for block, matrices in zip(self.blocks, self.at(theta), strict=True):
            slopes = np.tensordot(directions, block[1:], 1)
            units = np.linalg.norm(slopes.diagonal(0, 2, 3), axis=0).clip(1e-8) ** -0.5
            blocks.append(np.r_[matrices[None], slopes] * units[..., None] * units[..., None, :])
        return type(self)(blocks)

    def penalty(self, x: Floats, pulls: list[Any], rate: float) -> tuple[float, Floats, list[Any]]:
        """Return the Lagrangian's addition, its gradient, and the next multipliers."""
        value, gradient, following = 0.0, np.zeros(len(x)), []
        for block, matrices, pull in zip(self.blocks, self.at(x), pulls, strict=True):
            values, vectors = np.linalg.eigh(pull - rate * matrices)
            following.append(vectors * values.clip(0)[:, None] @ vectors.swapaxes(1, 2))
            value += np.sum(values.clip(0) ** 2) / (2 * rate)
            gradient -= np.tensordot(block[1:], following[-1], 3)
        return value, gradient, following


def proper_maximum(
    objective: Objective, cone: Cone, theta: Floats, directions: Floats, information: Floats
) -> Floats | None:
    """Climb from an improper maximum to a proper one; return None if there is none nearby.

    The parameters may move along `directions` (direction, parameter), by which `information` goes.
    """
    if not np.isfinite(information).all():
        return None
    units = abs(np.diag(information)).clip(1e-8) ** -0.5
    values, vectors = np.linalg.eigh(information * np.outer(units, units))
    directions = (vectors / np.sqrt(abs(values).clip(1e-4))).T * units @ directions
    scaled, x, inverse = cone.moved(theta, directions), np.zeros(len(values)), np.eye(len(values))
    pulls: list[Any] = [0.0] * len(cone.blocks)
    for turn in range(MAX_ROUNDS):
        rate = min(3.0 ** (turn + 1), 1000.0)

        def loss(x: Floats, pulls: Any = pulls, rate: float = rate) -> tuple[float, Floats]:
            loglik, gradient = objective(theta + x @ directions)
            value, slopes, _ = scaled.penalty(x, pulls, rate)
            return value - loglik, slopes - directions @ gradient

        if not _descend(loss, x, inverse):
            return None
        before, pulls = pulls, scaled.penalty(x, pulls, rate)[2]
        if max(abs(a - b).max() for a, b in zip(pulls, before, strict=True)) < 1e-5 * rate:
            break
    found = theta + x @ directions
    slack = min(np.linalg.eigvalsh(each).min() for each in cone.at(found))
    faces = cone.faces(found, whole=True, reach=max(1e-6, -2 * slack))
    if slack < -1e-3:
        return None
    step = np.linalg.lstsq(faces[:, 1:] @ directions.T, -faces @ np.r_[1, found], rcond=1e-9)[0]
    return found + step @ directions


def _descend(loss: Objective, x: Floats, inverse: Floats) -> bool:
    """Minimise by BFGS, in place. Unlike SciPy's it steps back from where the loss is undefined."""
    value, gradient = loss(x)
    for _ in range(MAX_STEPS):
        step = -inverse @ gradient
        if not -step @ gradient > 1e-10:
            return bool(np.isfinite(value))
        for _ in range(40):
            reached, slopes = loss(x + step)
            if reached <= value + 1e-4 * step @ gradient + 1e-14 * abs(value):
                break
            step *= 0.3
        else:
            return False
        change = slopes - gradient
        if (bend := step @ change) > 0:
            turn = np.eye(len(x)) - np.outer(step, change) / bend
            inverse[:] = turn @ inverse @ turn.T + np.outer(step, step) / bend
        x += step
        value, gradient = reached, slopes
    return False


def held_covariance(
    information: Floats, cone: Cone, theta: Floats, directions: Floats, singular: float = 1e-12
) -> tuple[Floats, int]:
    """Invert the information along a boundary; return the number of free directions too.

    Perfectly correlated factors may still turn together, unless the likelihood cannot tell how.
    """
    for whole in (False, True):
        faces = cone.faces(theta, whole)[:, 1:] @ directions.T
        along = null_space(faces, rcond=1e-9) if len(faces) else np.eye(len(information))
        covariance = along @ inverse_information(along.T @ information @ along, singular) @ along.T
        if np.isfinite(covariance).all():
            break
    return covariance, along.shape[1]
