"""A growth model in the working units that the kernels need.

Outcomes lose their mean curve and their scale, and loadings and covariates become orthonormal. The
model is the same, but no fit then depends on the user's units or origins.

A curve's *terms* are its factors' means, variances and covariances, the effects on the factors and
on the outcome, the free loadings, and the residual variances. Its parameters `theta` are those
terms or, under constraints, the ones that are left free.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from ...kernels.arrays import Floats, Ints
from ...kernels.growth import core as growth
from ..options import GrowthOptions
from .basis import FACTORS, Basis
from .constraints import Term, Ties, Wishes
from .inputs import Inputs


def _spreads(factors: list[str]) -> Iterator[Term]:
    yield from (Term(f"var({a})", "var", "var", (a,)) for a in factors)
    yield from (Term(f"cov({a}, {b})", "cov", "cov", (a, b)) for a, b in combinations(factors, 2))


def _residual_names(residuals: str, waves: Iterable[Any]) -> list[str]:
    return [f"residual({wave})" for wave in waves] if residuals == "wave" else ["residual"]


def parameter_names(degree: int, residuals: str, waves: Iterable[Any]) -> list[str]:
    """Return those of a polynomial curve without covariates."""
    factors = list(FACTORS[: degree + 1])
    spreads = (term.name for term in _spreads(factors))
    return [*(f"mean({a})" for a in factors), *spreads, *_residual_names(residuals, waves)]


class Blocks(NamedTuple):
    """Where each kind of term stands."""

    means: slice
    spreads: slice
    on_factors: slice  # (covariate, factor)
    on_outcome: slice  # (covariate, wave)
    loadings: slice  # of the waves between the first and the last
    residuals: slice


@lru_cache(64)
def lay_out(
    factors: int, spanned: int, waves: int, effects: tuple[int, int], latent: bool, equal: bool
) -> tuple[Blocks, Ints, Ints]:
    """Return the blocks, and the kernels' pairs and slots. The first `spanned` factors vary."""
    pairs = [(a, a) for a in range(spanned)] + list(combinations(range(spanned), 2))
    sizes = factors, len(pairs), effects[0] * factors, effects[1] * waves, latent * (waves - 2)
    ends = np.cumsum([0, *sizes, 1 if equal else waves]).tolist()
    slots = np.arange(ends[-2] + waves).clip(max=ends[-1] - 1)
    pairs += [(a, a) for a in range(factors, factors + waves)]
    return Blocks(*map(slice, ends, ends[1:])), np.array(pairs), slots[None]


@dataclass(frozen=True, eq=False)
class Curve:
    """The model, and the linear map from its working parameters to the reported ones."""

    waves: list[Any]
    times: Floats  # (wave,); where persons have their own, the means
    span: tuple[float, float]  # the earliest time and the latest
    unit: str  # of time, where there were dates
    basis: Basis
    random: list[str]  # the factors that vary
    options: GrowthOptions
    inputs: Inputs
    blocks: Blocks
    model: growth.Model  # with the loadings at `times`
    origin: Floats  # (factor,): the mean curve that was subtracted, in the outcome's units
    scale: float
    additive: bool  # whether the data enter through their moments, and not person by person
    wishes: Wishes | None = None
    ties: Ties | None = None

    @property
    def factors(self) -> list[str]:
        return self.basis.factors

    @property
    def degree(self) -> int:
        return self.basis.degree

    @property
    def residuals(self) -> str:
        return self.options.residuals

    @property
    def personal(self) -> bool:
        """Whether each person has times of their own."""
        return self.inputs.personal

    @property
    def when(self) -> str:
        """The time scores in words, with their unit."""
        if self.personal:
            own = f"of each person's own, from {self.span[0]:.6g} to {self.span[1]:.6g}"
            return f"{own} {self.unit}".rstrip()
        words = [f"{time:.6g}" for time in self.times]
        if len(words) > 12:
            words[3:-1] = ["..."]
        return f"{', '.join(words)} {self.unit}".rstrip()

    @property
    def shape(self) -> str:
        return str(self.basis) + ("" if self.basis.latent else f" at times {self.when}")

    @property
    def structure(self) -> list[str]:
        """What else was asked of the model, as phrases."""
        phrases = ["one residual variance" + (" a wave" if self.residuals == "wave" else "")]
        if still := [factor for factor in self.factors if factor not in self.random]:
            phrases.append(f"no variance of {' or '.join(still)}")
        for what, names in (
            ("the factors", self.inputs.factor_names),
            ("each wave's score", self.inputs.outcome_names),
        ):
            phrases += [f"{what} regressed on {', '.join(names)}"] * bool(names)
        return phrases

    @property
    def n_terms(self) -> int:
        return int(self.blocks.residuals.stop)

    @property
    def n_parameters(self) -> int:
        return len(self.model.start)

    @property
    def factor_pairs(self) -> Ints:
        return self.model.pairs[: -len(self.times)]

    @cached_property
    def table(self) -> list[Term]:
        """Every term. One that involves a factor without variance has no name, and is zero."""
        factors, inputs = self.factors, self.inputs
        spanned = factors[: self.factor_pairs.max(initial=-1) + 1]
        terms = [Term(f"mean({a})", "mean", "mean") for a in factors]
        for term in _spreads(spanned):
            terms.append(term if set(term.factors) <= set(self.random) else term._replace(name=""))
        for x in inputs.factor_names:
            terms += [Term(f"mean({a}) on {x}", "effect", f"mean on {x}") for a in factors]
        for x in inputs.outcome_names:
            terms += [Term(f"outcome({t}) on {x}", "effect", f"outcome on {x}") for t in self.waves]
        if self.basis.latent:
            terms += [Term(f"loading({t})", "loading", "loading") for t in self.waves[1:-1]]
        names = _residual_names(self.residuals, self.waves)
        return terms + [Term(name, "residual", "residual") for name in names]

    @cached_property
    def named(self) -> Ints:
        """The terms that are reported."""
        return np.flatnonzero([bool(term.name) for term in self.table])

    @cached_property
    def names(self) -> list[str]:
        return [term.name for term in self.table if term.name]

    @cached_property
    def to_user(self) -> tuple[Floats, Floats]:
        """Every term in the user's units is `matrix @ terms + shift`."""
        blocks, basis, scale = self.blocks, self.basis.transform, self.scale
        matrix, shift = np.eye(self.n_terms) * scale**2, np.zeros(self.n_terms)
        matrix[blocks.means, blocks.means], shift[blocks.means] = basis * scale, basis @ self.origin
        a, b = self.factor_pairs.T
        products = basis[a][:, a] * basis[b][:, b] + basis[a][:, b] * basis[b][:, a] * (a != b)
        matrix[blocks.spreads, blocks.spreads] = products * scale**2
        if terms := self.inputs.factor_terms:
            own = np.r_[blocks.means, blocks.on_factors]
            matrix[np.ix_(own, own)] = np.kron(terms.basis.T, basis) * scale
        if blocks.on_outcome.start < blocks.loadings.stop:
            diagonal = matrix.reshape(-1)[:: self.n_terms + 1]
            diagonal[blocks.on_outcome] = scale / self.inputs.outcome_units.repeat(len(self.times))
            diagonal[blocks.loadings] = 1.0
        return matrix, shift

    @cached_property
    def _report(self) -> tuple[Floats, Floats]:
        matrix, shift = self.to_user
        if self.ties and self.wishes:
            matrix, shift = self.ties.through(matrix, shift, self.wishes.fixed.values())
        return matrix[self.named], shift[self.named]

    @property
    def jacobian(self) -> Floats:
        """(reported, working): the map is linear, so this holds at any estimates."""
        return self._report[0]

    @cached_property
    def free(self) -> Ints:
        """The reported parameters that are neither fixed nor equal to an earlier one."""
        if self.wishes is None:
            return np.arange(len(self.names))
        leader = np.arange(self.n_terms)
        for members in self.wishes.equal:
            leader[np.isin(leader, leader[members])] = leader[members].min()
        free = (leader == np.arange(self.n_terms)) & ~np.isin(leader, leader[[*self.wishes.fixed]])
        return np.flatnonzero(free[self.named])

    @cached_property
    def inverse_jacobian(self) -> Any:
        """(working, free): carries scores over to the `free` reported parameters."""
        return np.linalg.inv(self.jacobian[self.free])

    def constrained(self, wishes: Wishes) -> Self:
        rows, values = wishes.rows(self.n_terms)
        if not len(rows):
            return self
        matrix, shift = self.to_user
        ties, start = Ties.of(rows @ matrix, values - rows @ shift), self.model.start
        model = self.model._replace(ties=ties.table, start=ties.nearest(start), closed=False)
        return replace(self, model=model, wishes=wishes, ties=ties)

    @cached_property
    def unconstrained(self) -> Self:
        """The curve whose parameters are this one's terms."""
        if self.ties is None:
            return self
        model = self.model._replace(ties=np.empty((0, 3)), start=self.terms(self.model.start))
        return replace(self, model=model, wishes=None, ties=None)

    def terms(self, theta: Floats) -> Floats:
        return theta if self.ties is None else self.ties.terms(theta)

    def reported(self, theta: Floats) -> Floats:
        """Return the parameters in the user's units, in the order of `names`; axes may lead."""
        return theta @ self.jacobian.T + self._report[1]

    def factor_covariance(self, estimates: Floats) -> Floats:
        """Arrange the factors' variances and covariances among reported estimates as a matrix."""
        terms = np.zeros(self.n_terms)
        terms[self.named] = estimates
        return self.spread(terms)

    def spread(self, terms: Floats) -> Floats:
        """Arrange the factors' variances and covariances among terms as a matrix."""
        (a, b), out = self.factor_pairs.T, np.zeros((len(self.factors),) * 2)
        out[a, b] = out[b, a] = terms[self.blocks.spreads]
        return out

    def residual_variances(self, terms: Floats) -> Floats:
        """Return (..., wave), from terms or from reported estimates."""
        return terms[..., self.model.slots[0, -len(self.times) :] - self.n_terms]

    def loadings(self, terms: Floats) -> Floats:
        """Return the working (..., wave, factor) loadings at `times`."""
        if not self.basis.latent:
            return self.model.loadings
        loadings = np.tile(self.model.loadings, (*terms.shape[:-1], 1, 1))
        loadings[..., 1:-1, 1] = terms[..., self.blocks.loadings]
        return loadings

    def implied(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return a typical person's mean and covariance, in working units."""
        terms = self.terms(theta)
        loadings, residuals = self.loadings(terms), np.diag(self.residual_variances(terms))
        covariance = loadings @ self.spread(terms) @ loadings.T + residuals
        return loadings @ terms[self.blocks.means] + self._typical_effects(terms), covariance

    def trajectory(self, theta: Floats, times: Any = None) -> Floats:
        """Return the mean curve in the user's units, at the waves or at other time scores.

        Covariates stand at their means. What goes by wave is interpolated. Axes may lead.
        """
        terms = self.terms(theta)
        factors = self.origin + self.scale * terms[..., self.blocks.means]
        effects = self.scale * self._typical_effects(terms)
        means = (self.loadings(terms) @ factors[..., None])[..., 0] + effects
        if times is None:
            return means
        times, order = np.asarray(times, dtype=float), np.argsort(self.times)
        between = np.array(
            [np.interp(times, self.times[order], order == t) for t in range(len(order))]
        )
        if self.basis.latent:
            return np.tensordot(means, between, 1)
        return np.inner(factors, self.basis.loadings(times)) + np.tensordot(effects, between, 1)

    def holding(self, theta: Floats, name: Any, value: Any) -> Floats:
        """Return the terms of the curve that has one covariate of the factors at this value."""
        coding: Any = self.inputs.factor_terms
        terms, average = self.terms(theta).copy(), np.eye(len(coding.names), 1)
        slopes = terms[self.blocks.on_factors].reshape(-1, len(self.factors))
        terms[self.blocks.means] += coding.holding(name, value, average)[1:, 0] @ slopes
        return terms

    def _typical_effects(self, terms: Floats) -> Floats:
        if (typical := self.inputs.typical) is None:
            return np.zeros(len(self.times))
        effects = terms[..., self.blocks.on_outcome].reshape(*terms.shape[:-1], *typical.shape)
        return np.sum(effects * typical, axis=-2)

    def improper(self, theta: Floats) -> list[str]:
        """Say what makes a solution improper; the list is empty for a proper one."""
        terms = self.terms(theta)
        lowest = np.linalg.eigvalsh(self.spread(terms))[0]
        if lowest > 0 and terms[self.blocks.residuals].min() > 0:
            return []
        floors = -growth.FLOOR * np.linalg.norm(self.jacobian, axis=1)
        faults = [
            f"{name} is negative"
            for name, value, floor in zip(self.names, self.reported(theta), floors, strict=True)
            if value < floor and name.startswith(("var", "residual"))
        ]
        named = any(fault.startswith("var") for fault in faults)
        if not named and lowest < -growth.FLOOR:
            faults.append("the factors' covariance matrix is not positive semi-definite")
        return faults
