"""A growth model's data in working units, as moments or person by person."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import log
from typing import Any, NamedTuple

import numpy as np

from ...errors import FitError
from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.growth import core as growth
from ...kernels.growth import groups, persons
from ...kernels.growth.moments import pattern_moments
from ...kernels.growth.scores import casewise_scores
from ...kernels.simd.lanes import LANES, aligned_zeros
from ...panels.panel import Panel
from ..long_work import STOP, check, stoppable
from .curve import Curve

MAX_MOMENTS = 10**8  # patterns of missing values x (1 + waves) squared; 800 MB
# With so many scores for each factor, a person's residuals are close to independent.
LONG_SERIES = 5
TOLERANCE = 1e-12
INFORMATION = {False: groups.EXPECTED_INFORMATION, True: groups.OBSERVED_INFORMATION}


def _root(covariance: Floats) -> Floats:
    variances, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(variances.clip(0)) @ vectors.T


class Own(NamedTuple):
    """What persons have beside their scores, with the persons last."""

    on_factors: Floats  # (term, person)
    on_outcome: Floats  # (term, wave, person); NaN if missing
    times: Floats  # (wave or none, person); a missing one is the wave's mean


@dataclass(frozen=True, eq=False)
class Sample:
    """Persons sorted by pattern of missing values, so that kernels run along each pattern."""

    curve: Curve
    panel: Panel  # the persons who could be used
    y: Floats  # (wave, person), in working units; 0 where missing
    starts: Ints  # (pattern + 1,): where each pattern begins
    rows: Ints  # (person,): each one's row in the panel
    own: Own | None = None
    unused: int = 0  # scores that lack a time or a covariate

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Ints) -> "Sample":
        """Keep the persons at these ascending positions."""
        starts, rows = chosen.searchsorted(self.starts), self.rows.take(chosen)
        own = self.own and Own(*(each.take(chosen, -1) for each in self.own))
        return replace(self, y=self.y.take(chosen, 1), starts=starts, rows=rows, own=own)

    @cached_property
    def weights(self) -> Floats:
        """(person,); empty if there are none."""
        weights = self.panel.survey.weights
        return np.empty(0) if weights is None else weights[self.rows]

    @cached_property
    def totals(self) -> Floats:
        """(pattern,): the persons' weight."""
        if len(self.weights):
            return np.bincount(self.patterns, self.weights, len(self.starts) - 1).astype(float)
        return (self.starts[1:] - self.starts[:-1]).astype(float)

    @cached_property
    def patterns(self) -> Ints:
        """(person,)."""
        return np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))

    @property
    def seen(self) -> Bools:
        """(person, wave)."""
        return self.curve.model.observed[self.patterns]

    @property
    def person_times(self) -> Floats:
        """(person, wave), in the panel's order."""
        if self.own is None or not self.curve.personal:
            return np.broadcast_to(self.curve.times, self.y.T.shape)
        return self.own.times.T[np.argsort(self.rows)]

    @cached_property
    def moments(self) -> Floats:
        """The kernels' moments of everyone, as one group."""
        side = len(self.y) + 1
        out = np.zeros((1, len(self.starts) - 1, side, side))
        pattern_moments(self.y, self.weights, self.starts, out[0])
        return out

    @cached_property
    def loglik_shift(self) -> float:
        """What to add to a log-likelihood in working units to have it in the user's."""
        return -float((self.totals @ self.curve.model.observed).sum()) * log(self.curve.scale)

    @cached_property
    def channels(self) -> Floats:
        """(channel, person): all that `kernels.growth.persons` reads."""
        ones, curve = np.ones((1, len(self))), self.curve
        parts: list[Any] = [self.weights if len(self.weights) else ones, ones]
        parts += [self.seen.sum(axis=1), self.y, self.seen.T]
        if own := self.own:
            parts += [own.on_factors, np.nan_to_num(own.on_outcome)]
            parts.append(curve.basis.loadings(own.times).swapaxes(1, 2))
        return np.ascontiguousarray(np.vstack([part.reshape(-1, len(self)) for part in parts]))

    @cached_property
    def layout(self) -> persons.Layout:
        curve, blocks = self.curve, self.curve.blocks
        (waves, q), terms = curve.model.loadings.shape, curve.model.slots.shape[1]
        table, columns = np.full((terms, 4), -1), q + 1 + np.arange(waves)
        first, n_factor = persons.VALUES + 2 * waves, len(curve.inputs.factor_names)
        n_outcome = len(curve.inputs.outcome_names) * waves
        means, pairs = table[:, : persons.FIRST], table[:, persons.FIRST :]
        means[blocks.means] = np.c_[np.arange(q), np.full(q, persons.ONES)]
        pairs[blocks.spreads], pairs[-waves:] = curve.factor_pairs, columns[:, None]
        covariate, factor = np.divmod(np.arange(n_factor * q), q)
        means[blocks.on_factors] = np.c_[factor, first + covariate]
        own = first + n_factor + np.arange(n_outcome)
        means[blocks.on_outcome] = np.c_[np.resize(columns, n_outcome), own]
        if curve.basis.latent:
            table[blocks.loadings] = [[z, persons.ONES, z, q] for z in columns[1:-1]]
        long = np.mean(self.channels[persons.COUNT] >= LONG_SERIES * q) >= 0.75
        rough = long and not n_outcome and not curve.basis.latent
        loadings = (first + n_factor + n_outcome) * curve.personal
        return persons.Layout(
            table, loadings, 0, persons.ROUGH if rough else persons.EXPECTED, True
        )

    def implied(self, terms: Floats) -> tuple[Floats, Floats]:
        """Return the working (person, wave) means and (person or 1, wave, factor) loadings."""
        curve, own, q = self.curve, self.own, len(self.curve.factors)
        factors, effects = np.tile(terms[curve.blocks.means], (len(self), 1)), 0.0
        loadings = curve.loadings(terms)[None]
        if own:
            factors += own.on_factors.T @ terms[curve.blocks.on_factors].reshape(-1, q)
            slopes = terms[curve.blocks.on_outcome].reshape(-1, len(self.y))
            effects = np.einsum("vt,vtn->nt", slopes, np.nan_to_num(own.on_outcome))
            loadings = curve.basis.loadings(own.times.T) if curve.personal else loadings
        return (loadings @ factors[..., None])[..., 0] + effects, loadings

    def draw(self, terms: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
        """Return working (person, wave) values, made from standard normal `noise` of that shape."""
        (means, loadings), spread = self.implied(terms), self.curve.spread(terms)
        residuals = self.curve.residual_variances(terms)
        if len(loadings) == 1:
            return means + noise @ _root(loadings[0] @ spread @ loadings[0].T + np.diag(residuals))
        if min(np.linalg.eigvalsh(spread)[0], residuals.min()) > -growth.FLOOR:
            factors = rng.standard_normal((len(self), len(spread))) @ _root(spread)
            return (
                means + (loadings @ factors[..., None])[..., 0] + noise * residuals.clip(0) ** 0.5
            )
        # Improper variances are those of no factors, but each person's covariance is proper.
        for mean, own, seen, z in zip(means, loadings, self.seen, noise, strict=True):
            covariance = own[seen] @ spread @ own[seen].T + np.diag(residuals[seen])
            mean[seen] += z[seen] @ _root(covariance)
        return means

    def in_user_units(self, values: Floats) -> Floats:
        """Undo the working units of (person, wave) values."""
        loadings = self.implied(np.zeros(self.curve.n_terms))[1]
        return loadings @ self.curve.origin + self.curve.scale * values

    def fit(self) -> tuple[Floats, float]:
        """Return the working estimates and the log-likelihood in the user's units."""
        curve, thetas = self.curve, np.array(self._starts())
        logliks = np.empty((1, len(thetas)))
        self._for_everyone(groups.FIT, thetas, logliks)
        best = np.fmax(logliks, -np.inf).argmax()
        theta, loglik = thetas[best], float(logliks[0, best])
        if np.isnan(loglik):
            raise FitError(
                f"The growth model has no maximum for these {len(self):,} persons: the outcomes' "
                "covariance collapses. There may be too few persons, or a wave may be constant or "
                "an exact function of others."
                + " A latent basis also needs change from the first wave to the last."
                * curve.basis.latent,
                "Try a lower $degree or $residuals.",
                degree=...,
                residuals="equal",
            )
        return theta, loglik + self.loglik_shift

    def _starts(self) -> list[Floats]:
        """Free loadings can have several maxima: they may follow the means or the covariances."""
        curve, starts = self.curve, [self.curve.model.start]
        if curve.basis.latent:
            counts = self.seen.sum(axis=0).clip(1)
            means = self.y.sum(axis=1) / counts
            centred = (self.y - means[:, None]) * self.seen.T
            with_change = centred @ (centred[-1] - centred[0]) / counts
            for profile in (means - means[0], with_change - with_change[0]):
                if abs(profile[-1]) > 1e-3 * abs(profile).max():
                    terms = curve.terms(starts[0]).copy()
                    terms[curve.blocks.loadings] = profile[1:-1] / profile[-1]
                    starts.append(curve.ties.nearest(terms) if curve.ties else terms)
        return starts

    def scores(self, theta: Floats) -> Floats:
        """Return unweighted (parameter, person) gradients."""
        if not self.curve.additive:
            return self.score_groups(*self._everyone(), theta[None])
        work = growth.workspace(self.curve.model)
        return self.pattern_scores(theta[None], self.y, self.starts, work)[:, : len(self)]

    def pattern_scores(self, thetas: Floats, y: Floats, starts: Ints, work: growth.Work) -> Floats:
        """As `casewise_scores`, but by parameter. Columns to ignore follow the persons'."""
        curve = self.curve
        room = aligned_zeros((2 * len(y) + len(curve.factors), LANES), float)
        out = np.empty((curve.n_terms, y.shape[1] + LANES))
        out[:, y.shape[1] :] = 0.0
        casewise_scores(curve.model, thetas, y, starts, work, room, out)
        return curve.ties.matrix.T @ out if curve.ties else out

    def information(self, theta: Floats, observed: bool) -> Floats:
        out = np.empty((len(theta), len(theta)))
        self._for_everyone(INFORMATION[observed], theta[None], out)
        return out

    def derivatives(self, theta: Floats) -> tuple[float, Floats]:
        """Return the log-likelihood in the user's units, or NaN, and its gradient."""
        work = self._for_everyone(groups.EVALUATE, theta[None], out := np.zeros((1, 1)))
        return out[0, 0] + self.loglik_shift, work.gradient[: len(theta)]

    def _for_everyone(self, task: int, thetas: Floats, out: Floats) -> growth.Work:
        """Only a model that goes person by person can have several `thetas`."""
        if not self.curve.additive:
            job = partial(self._each, task, *self._everyone(len(thetas)), thetas, out)
            return stoppable(job, self.y.size)
        model, work = self.curve.model, growth.workspace(self.curve.model)
        groups.by_moments(task, model, self.moments[None], thetas, TOLERANCE, work, STOP.get(), out)
        check()
        return work

    # Any model can be fitted person by person, for many groups at once: see `kernels.groups`.

    def fit_groups(
        self, rows: Ints, bounds: Ints, thetas: Floats, tolerance: float = TOLERANCE
    ) -> Floats:
        """Move `thetas` to the maxima; return their log-likelihoods in working units, or NaN."""
        out = np.empty((1, len(thetas)))
        self._each(groups.FIT, rows, bounds, thetas, out, tolerance)
        return out[0]

    def score_groups(self, rows: Ints, bounds: Ints, thetas: Floats) -> Floats:
        """Return unweighted (parameter, row) gradients."""
        out = np.zeros((self.curve.n_terms, len(rows)))
        self._each(groups.SCORE, rows, bounds, thetas, out)
        return self.curve.ties.matrix.T @ out if self.curve.ties else out

    def group_information(
        self, rows: Ints, bounds: Ints, thetas: Floats, observed: bool = False
    ) -> Floats:
        """Return (group, parameter, parameter)."""
        out = np.empty((thetas.size, thetas.shape[1]))
        self._each(INFORMATION[observed], rows, bounds, thetas, out)
        return out.reshape(*thetas.shape, -1)

    def _each(
        self,
        task: int,
        rows: Ints,
        bounds: Ints,
        thetas: Floats,
        out: Floats,
        tolerance: float = TOLERANCE,
    ) -> growth.Work:
        model, layout, table = self.curve.model, self.layout, self.channels
        if task == groups.EXPECTED_INFORMATION:
            layout = layout._replace(scoring=persons.EXPECTED)
        shape = -(-int(np.diff(bounds).max(initial=0)) // LANES), len(table), LANES
        data = persons.workspace(model, layout, aligned_zeros(shape, float), task == groups.SCORE)
        work, stop = growth.workspace(model), STOP.get()
        groups.by_persons(
            task, model, table, rows, bounds, thetas, tolerance, data, work, stop, out
        )
        check()
        return work

    def _everyone(self, copies: int = 1) -> tuple[Ints, Ints]:
        return np.tile(np.arange(len(self)), copies), len(self) * np.arange(copies + 1)
