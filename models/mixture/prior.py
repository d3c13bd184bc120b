"""The probabilities of the classes before any indicator is seen: the chain's part of a model."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ...errors import InputError
from ...kernels.arrays import Bools, Floats, Ints
from ...panels.survey import sums_by
from ..options import ChainOptions
from .conditions import Conditions, Covariates
from .parameters import lay_out, normalised, roots_of, views

INITIAL, FIRST_ORDER, SECOND_ORDER = range(3)


class Drawn(NamedTuple):
    classes: Ints  # (person, wave)
    chain: Ints  # (person,)


class Prior:
    """Its roots begin theta, and its slopes end it.

    The roots are three *tables*, for the first wave, for first-order and for second-order
    transitions, each (group, matrix, chain, class two waves back, origin, target) with a length of
    1 where an axis does not apply. Then come the chains' shares (group, chain), if there are
    several. Stayers are the last chain. The slopes are two tables, for the first wave and for the
    transitions, each (matrix, origin or 1, target, term).
    """

    def __init__(self, sizes: Any, conditions: Conditions, options: ChainOptions) -> None:
        """`sizes` is the number of classes, or one for each wave."""
        self.conditions, self.options, n_waves = conditions, options, conditions.n_waves
        self.sizes = np.broadcast_to(sizes, n_waves)
        self.n_classes = k = int(self.sizes.max())
        self.n_groups = g = len(conditions.group_labels)
        self.stayers = options.stayers if k > 1 else False
        self.n_movers = options.chains if k > 1 else 1
        self.n_chains = c = self.n_movers + bool(self.stayers)
        most = n_waves if options.transitions == "free" else 1
        self.n_matrices = min(most, n_waves - 1)
        second = options.order == 2 and k > 1
        n_first, n_second = (1, min(most, n_waves - 2)) if second else (self.n_matrices, 0)
        shapes = (g, 1, c, 1, 1, k), (g, n_first, c, 1, k, k), (g, n_second, c, k, k, k)
        self.blocks, self.n_roots = lay_out([*shapes, (g, c * (c > 1))])
        origins = k if options.by_origin else 1
        self.slope_blocks, self.n_slopes = lay_out(
            [
                (1, 1, k, len(conditions.initial.names)),
                (self.n_matrices, origins, k, len(conditions.moves.names)),
            ]
        )
        self.set_sizes = [k] * (self.blocks[-1][0] // k) + [c] * (g * (c > 1))

    @property
    def plain(self) -> bool:
        """Whether one first-order chain holds for everyone."""
        one = self.n_groups == self.n_chains == 1 and not self.second_order
        return one and not self.n_slopes

    @property
    def second_order(self) -> bool:
        return self.blocks[SECOND_ORDER][1][1] > 0

    @property
    def unequal(self) -> bool:
        return bool(self.sizes.min() < self.n_classes)

    @property
    def chain_labels(self) -> list[Any]:
        if not self.stayers:
            return list(range(1, self.n_chains + 1))
        return [*(["movers"] if self.n_movers == 1 else range(1, self.n_chains)), "stayers"]

    def tables(self, theta: Floats) -> list[Floats]:
        return views(theta, self.blocks[:-1])

    def shares(self, theta: Floats) -> Floats:
        """Return the chains' (group, chain) roots."""
        return views(theta, self.blocks[-1:])[0]

    def slopes(self, theta: Floats) -> list[Floats]:
        return views(theta[..., theta.shape[-1] - self.n_slopes :], self.slope_blocks)

    def place(self, wave: int) -> tuple[int, int]:
        """Return the table and the matrix that lead into a wave."""
        table = min(wave, SECOND_ORDER if self.second_order else FIRST_ORDER)
        return table, min(wave - table, self.blocks[table][1][1] - 1)

    def slope_place(self, wave: int) -> tuple[int, int]:
        return (1, min(wave, self.n_matrices) - 1) if wave else (0, 0)

    def covariates(self, table: int) -> Covariates:
        return self.conditions.moves if table else self.conditions.initial

    @property
    def distinct_waves(self) -> range:
        """The first waves, after which no new matrix comes."""
        return range(1 + sum(shape[1] for _, shape in self.blocks[1:3]))

    @cached_property
    def allowed(self) -> Bools:
        k, given = self.n_classes, self.options.allowed
        if given is None:
            return np.ones((k, k), dtype=bool)
        if not (
            np.iterable(given) and [np.shape(row) for row in np.array(given, object)] == [(k,)] * k
        ):
            raise InputError(f"With {k} classes, allowed must be {k} by {k}.", option="allowed")
        if not np.isin(given := np.array(given, object), (0, 1)).all():
            raise InputError("allowed must hold only 0 and 1, or False and True.", option="allowed")
        for row in np.flatnonzero(~given.astype(bool).any(axis=1))[:1]:
            cause = f"allowed lets class {row + 1} lead nowhere, not even to itself."
            raise InputError(cause, "A row is the class that is left.", option="allowed")
        return given.astype(bool)

    @cached_property
    def possible(self) -> Bools:
        """(root,): false where the structure makes it zero, or where nobody can be in its row."""
        possible = np.ones(self.n_roots, dtype=bool)
        if not (self.unequal or self.stayers or self.options.allowed is not None):
            return possible
        tables: Any = self.tables(possible)
        possible[: self.blocks[-1][0]] = False
        moves = np.array([self.allowed] * self.n_movers + [np.eye(self.n_classes, dtype=bool)])
        reached: Any = np.ones((self.n_chains, 1, 1), dtype=bool)
        for wave in range(min(len(self.sizes), len(self.distinct_waves) + self.n_classes**2)):
            table, matrix = self.place(wave)
            flows = reached[..., None] & (np.arange(self.n_classes) < self.sizes[wave])
            flows = flows & (moves[: self.n_chains, None] if wave else True)
            tables[table][:, matrix] |= flows
            reached = self._onward(flows) > 0
        return possible

    @cached_property
    def empty_rows(self) -> Any:
        """(row of any table,): true where nobody can be. Such a row leads to the first class."""
        return ~self.possible[: self.blocks[-1][0]].reshape(-1, self.n_classes).any(axis=1)

    def _onward(self, flows: Any) -> Any:
        """Sum (..., before, origin, target) to the next step's (..., before, origin)."""
        flows = flows.sum(axis=-3)
        return flows if self.second_order else flows.sum(axis=-2, keepdims=True)

    def chances(self, theta: Floats, wave: int, persons: Any) -> Floats:
        """Return some persons' (person, chain, before, origin, target) into a wave."""
        table, matrix = self.place(wave)
        chances = normalised(self.tables(theta)[table][:, matrix])[self.conditions.group[persons]]
        which, own = self.slope_place(wave)
        slopes = self.slopes(theta)[which][own]
        if slopes.size:
            terms = self.conditions.terms[persons, wave, : slopes.shape[-1]]
            logits = np.tensordot(terms, slopes, (1, 2))[:, None, None]
            odds = np.exp((logits - logits.max(axis=-1, keepdims=True)).clip(-300))
            # However far covariates tilt it, a move that is impossible stays so.
            possible = self.tables(self.possible.astype(float))[table][0, matrix]
            chances = chances * odds * (possible + ~possible.any(axis=-1, keepdims=True))
            chances /= chances.sum(axis=-1, keepdims=True)
        return chances

    def chain_shares(self, theta: Floats) -> Floats:
        """Return (group, chain)."""
        return normalised(self.shares(theta)) if self.n_chains > 1 else np.ones((self.n_groups, 1))

    def flows(self, theta: Floats) -> Iterator[Floats]:
        """Yield the persons expected on each way into each wave, shaped as a matrix of a table."""
        persons, weights = self.conditions.cases
        group = self.conditions.group[persons]
        members = 1.0 * (group == np.arange(self.n_groups)[:, None])
        counts = (weights[:, None] * self.chain_shares(theta)[group])[..., None, None]
        for wave in range(len(self.sizes)):
            flows = counts[..., None] * self.chances(theta, wave, persons)
            yield np.tensordot(members, flows, 1) + 1e-300
            counts = self._onward(flows)

    def counts(self, theta: Floats, posterior: Floats | None = None) -> Floats:
        """Return the expected count behind each root; a weighted `posterior` sets the origins'."""
        counts = np.zeros(self.n_roots)
        for wave, flows in enumerate(self.flows(theta)):
            if wave and posterior is not None:
                leaving = sums_by(posterior[:, wave - 1], self.conditions.group)
                flows *= (leaving / flows.sum(axis=(1, 2, 4)))[:, None, None, :, None]
            table, matrix = self.place(wave)
            self.tables(counts)[table][:, matrix] += flows
        if self.n_chains > 1:
            self.shares(counts)[:] = self.tables(counts)[INITIAL].sum(axis=(1, 3, 4, 5))
        return counts

    def probabilities(self, theta: Floats) -> Floats:
        """Return each root's probability; with covariates, its mean over those in its row."""
        result = self.counts(theta) if self.n_slopes else np.empty(self.n_roots)
        for out, roots in zip(views(result, self.blocks), views(theta, self.blocks), strict=True):
            out[:] = out / out.sum(axis=-1, keepdims=True) if self.n_slopes else normalised(roots)
        return result

    def marginal(self, theta: Floats, *, pooled: bool) -> tuple[Floats, Floats]:
        """Return the initial probabilities, and the (wave, origin, target) transitions.

        Unless `pooled`, both are by group and chain first.
        """
        k, n_steps = self.n_classes, len(self.sizes) - 1
        if self.plain:
            rows = normalised(theta[: self.n_roots].reshape(-1, k))
            matrices = rows[1:].reshape(-1, k, k)[np.arange(n_steps).clip(max=self.n_matrices - 1)]
            return (rows[0], matrices) if pooled else (rows[None, None, 0], matrices[None, None])
        first, *later = (flows.sum(axis=2) for flows in self.flows(theta))
        moves = np.moveaxis(np.reshape(later, (n_steps, *first.shape[:2], k, k)), 0, 2)
        initial, moves = (a.sum(axis=(0, 1)) if pooled else a for a in (first[:, :, 0], moves))
        return initial / initial.sum(-1, keepdims=True), moves / moves.sum(-1, keepdims=True)

    def simulate(self, theta: Floats, rng: np.random.Generator) -> Drawn:
        persons = np.arange(len(self.conditions.group))
        chain = before = origin = np.zeros_like(persons)
        if self.n_chains > 1:
            chain = draw_categories(self.chain_shares(theta)[self.conditions.group], rng)
        classes = []
        for wave in range(len(self.sizes)):
            if self.n_slopes:
                rows = self.chances(theta, wave, persons), persons
            else:
                table, matrix = self.place(wave)
                rows = normalised(self.tables(theta)[table][:, matrix]), self.conditions.group
            classes.append(draw_categories(rows[0][rows[1], chain, before, origin], rng))
            before, origin = origin * self.second_order, classes[-1]
        return Drawn(np.column_stack(classes), chain)

    def draw(self, thetas: Floats, rng: np.random.Generator) -> None:
        """Fill in starting values: even chances, unless chains must be told apart."""
        k, (initial, *moves) = self.n_classes, self.tables(thetas)
        thetas[:, : self.n_roots], thetas[:, thetas.shape[1] - self.n_slopes :] = k**-0.5, 0
        if self.n_chains > 1:
            lead = len(thetas), 1, 1, self.n_chains, 1
            staying = rng.uniform(0, 0.9, (*lead, 1, 1)) ** 2
            rows = (1 - staying) * rng.dirichlet(np.full(k, 3), (*lead, k)) + staying * np.eye(k)
            moves[0][:] = moves[1][:] = np.sqrt(rows)
            initial[:] = np.sqrt(rng.dirichlet(np.full(k, 3), (*lead, 1)))
            shares = rng.dirichlet(np.full(self.n_chains, 5), (len(thetas), 1))
            self.shares(thetas)[:] = np.sqrt(shares)

    def resize(self, thetas: Floats, classes: Ints, shares: Floats) -> None:
        """In each row of `thetas`, set every way into one class to about its share."""
        for table in self.tables(thetas):
            table[np.arange(len(thetas)), ..., classes] = np.sqrt(shares).reshape(-1, 1, 1, 1, 1, 1)

    def adopt(self, source: Self, theta: Floats, classes: Ints, out: Floats) -> None:
        """Fill in the prior's part of `Mixture.adopt`."""
        classes = np.broadcast_to(classes, (self.n_groups, len(self.sizes), self.n_classes))
        chains = np.arange(self.n_chains) % source.n_movers
        shares = np.ones(self.n_chains)
        shares[: self.n_movers] /= np.bincount(chains[: self.n_movers])[chains[: self.n_movers]]
        if self.stayers:
            chains[-1], shares[-1] = source.n_chains - 1, bool(source.stayers)
        for group, own in enumerate(classes):
            theirs = group % source.n_groups
            if self.n_chains > 1:
                self.shares(out)[group] = np.sqrt(
                    source.chain_shares(theta)[theirs, chains] * shares
                )
            for wave in self.distinct_waves:
                (table, matrix), (their_table, their_matrix) = self.place(wave), source.place(wave)
                rows = normalised(source.tables(theta)[their_table][theirs, their_matrix])[chains]
                new = self.tables(out)[table][group, matrix]
                for axis in range(1, 4):
                    if rows.shape[-axis] > 1 or axis == 1:
                        rows = rows.take(own[wave + 1 - axis][: new.shape[-axis]], -axis)
                new[:] = roots_of(rows / np.bincount(own[wave])[own[wave]])
        rows = out[: self.blocks[-1][0]].reshape(-1, self.n_classes)
        rows[self.empty_rows] = np.arange(self.n_classes) == 0
        for wave in range(1 + self.n_matrices if self.n_slopes else 0):
            (which, matrix), own = self.slope_place(wave), classes[0]
            new, names = self.slopes(out)[which][matrix], source.covariates(which).names
            old = source.slopes(theta)[which][source.slope_place(wave)[1]][:, own[wave]]
            old = old[own[wave - 1][: len(new)]] if len(old) > 1 else old
            for term, name in enumerate(self.covariates(which).names):
                new[..., term] = old[..., names.index(name)] if name in names else 0
            references = self.references[which][matrix]
            new -= new[np.arange(len(new)), references][:, None]

    def sort_chains(self, theta: Floats) -> Floats:
        """Number each group's chains of movers from the largest down."""
        theta, movers = theta.copy(), self.n_movers
        for group in range(self.n_groups * (movers > 1)):
            shares = self.shares(theta)[group]
            order = np.argsort(-abs(shares[:movers]))
            shares[:movers] = shares[order]
            for table in self.tables(theta):
                table[group, :, :movers] = table[group][:, order]
        return theta

    def tilted(self, possible: Bools) -> list[Bools]:
        """Return (matrix, origin or 1, target) for each table of slopes: whether they matter."""
        found = [np.zeros(shape[:3], dtype=bool) for _, shape in self.slope_blocks]
        for wave in self.distinct_waves:
            (table, matrix), (which, own) = self.place(wave), self.slope_place(wave)
            cells: Any = self.tables(possible)[table][:, matrix]  # type: ignore[arg-type]
            cells = (cells & (cells.sum(axis=-1, keepdims=True) > 1)).any(axis=(0, 1, 2))
            found[which][own] |= cells if found[which].shape[1] > 1 else cells.any(axis=0)
        return found

    @cached_property
    def references(self) -> list[Ints]:
        """(matrix, origin or 1): staying if each origin has its slopes, or else the first class."""
        found = self.tilted(self.possible)
        return [(each * (1 + np.eye(*each.shape[1:]))).argmax(axis=2) for each in found]


def draw_categories(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """Draw one category for each set of probabilities along the last axis."""
    chance = rng.random((*probabilities.shape[:-1], 1))
    return np.sum(chance > probabilities.cumsum(axis=-1)[..., :-1], axis=-1)
