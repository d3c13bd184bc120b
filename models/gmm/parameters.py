"""Which terms of the classes' curves are shared, what they are called, and how they are tied."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from ...errors import InputError
from ...kernels.arrays import Bools, Floats, Ints
from ..growth.constraints import Term, Ties, Wishes, checked, positions, wishes
from ..growth.curve import Curve
from ..mixture.parameters import DERIVED, SHARED, Parameter
from ..options import GmmOptions


def named_class(name: Any) -> int:
    """Return the class that a parameter's name has in it, or 0."""
    found = re.search(r"^share\((\d+)\)| class (\d+)$", str(name))
    return int(found[1] or found[2]) if found else 0


def named_classes(options: GmmOptions) -> set[int]:
    fixed, equal = checked(options.fixed, options.equal)
    return {named_class(name) for names in (fixed, *equal) for name in names} - {0}


def within(options: GmmOptions, n_classes: int) -> GmmOptions:
    """Drop the constraints on classes that the model lacks. A lone class has no number."""
    if not named_classes(options):
        return options
    return _keeping(options, lambda name: named_class(name) <= n_classes * (n_classes > 1))


def on_shares(options: GmmOptions, wanted: bool) -> GmmOptions:
    """Keep the constraints on the classes' shares and logits, or else those on their curves."""
    for names in checked(options.fixed, options.equal)[1]:
        if len({str(name).startswith("share(") for name in names}) > 1:
            raise InputError(f"A share and a curve cannot be held equal: {names}.", option="equal")
    return _keeping(options, lambda name: str(name).startswith("share(") == wanted)


def _keeping(options: GmmOptions, keep: Any) -> GmmOptions:
    fixed, equal = checked(options.fixed, options.equal)
    sets = [(names, list(filter(keep, names))) for names in equal]
    return replace(
        options,
        fixed={name: value for name, value in fixed.items() if keep(name)} or None,
        equal=[kept for names, kept in sets if len(kept) > 1 or kept == names] or None,
    )


@dataclass(frozen=True, eq=False)
class Curves:
    """The growth part of theta. Its *terms* are the distinct terms of all classes."""

    curve: Curve  # without constraints
    n_classes: int
    options: GmmOptions  # with the constraints on these curves only
    added: Floats  # (class, term of a curve): what blurring adds to the variances

    @cached_property
    def by_class(self) -> Bools:
        """(term of a curve,): whether each class reports its own."""
        curve, options = self.curve, self.options
        own = np.zeros(curve.n_terms, dtype=bool)
        own[curve.blocks.means] = True
        own[curve.blocks.spreads] = options.factor_covariance == "class"
        own[curve.blocks.residuals] = options.class_residuals
        words = options.by_class
        if isinstance(words, bool | np.bool_):
            return own | words
        for word in [words] if isinstance(words, str) else words or ():
            own[positions(word, self._table, "by_class")] = True
        return own

    @property
    def differences(self) -> str:
        """What the classes do not share, in words."""
        kinds = {"mean": "factor means", "var": "factor variances", "cov": "factor covariances"}
        kinds |= {"effect": "effects", "loading": "loadings", "residual": "residual variances"}
        parts = []
        for kind, words in kinds.items():
            own = {
                t.name: x for t, x in zip(self._table, self.by_class, strict=True) if t.kind == kind
            }
            own.pop("", None)
            parts += [words] if own and all(own.values()) else [name for name in own if own[name]]
        return ", ".join(parts)

    @cached_property
    def _table(self) -> list[Term]:
        if self.options.factor_covariance != "none":
            return self.curve.table
        return [term._replace(name="") if term.factors else term for term in self.curve.table]

    @cached_property
    def index(self) -> Ints:
        """(class, term of a curve): its place among the terms, or -1 for zero."""
        blocks, own, size = self.curve.blocks, self.by_class.copy(), 0
        for block in blocks.spreads, blocks.on_factors:  # Working units mix a block's terms.
            own[block] = own[block].any()
        index = np.full((self.n_classes, len(own)), -1)
        for block in blocks:
            if block is blocks.spreads and self.options.factor_covariance == "none":
                continue
            for chosen, copies in (~own[block], 1), (own[block], self.n_classes):
                count = int(chosen.sum())
                index[:, block][:, chosen] = size + np.arange(copies * count).reshape(copies, count)
                size += copies * count
        return index

    @cached_property
    def n_terms(self) -> int:
        return int(self.index.max()) + 1

    @property
    def size(self) -> int:
        return self.ties.matrix.shape[1] if self.ties else self.n_terms

    @cached_property
    def shared(self) -> bool:
        """Whether the classes have one covariance."""
        blocks = self.curve.blocks
        own = self.index[:, np.r_[blocks.spreads, blocks.loadings, blocks.residuals]]
        return bool((own == own[0]).all())

    @cached_property
    def rows(self) -> list[Term]:
        """Each class's terms in turn."""
        return [
            term._replace(
                factors=tuple(f"{factor} {k}" for factor in term.factors),
                suffix=f" class {k + 1}" if own and self.n_classes > 1 else "",
            )
            for k in range(self.n_classes)
            for term, own in zip(self._table, self.by_class, strict=True)
        ]

    @cached_property
    def wishes(self) -> Wishes | None:
        options, index, width = self.options, self.index, self.curve.n_terms
        alike = np.flatnonzero((index[0] != index[-1]) & ~self.by_class)
        hidden = options.factor_covariance != "none" and len(self.curve.named) < width
        if not (options.fixed or options.equal or len(alike) or hidden):
            return None
        fixed, equal = checked(options.fixed, options.equal)
        for name in (name for names in (fixed, *equal) for name in names if named_class(name)):
            plain = str(name).rpartition(" class ")[0]
            if not self.by_class[positions(plain, self._table, "fixed or equal")].any():
                cause = f"{name!r} is no parameter, since the classes share {plain}."
                raise InputError(cause, "Free it with $by_class.", by_class=[plain])
        found = wishes(self.rows, fixed, equal)
        sets = [(i + width * np.arange(self.n_classes)).tolist() for i in alike]
        return found._replace(equal=found.equal + sets)

    @property
    def binds_residuals(self) -> bool:
        named = [*self.wishes.fixed, *chain(*self.wishes.equal)] if self.wishes else []
        return any(self.rows[i].kind == "residual" for i in named)

    @cached_property
    def _to_user(self) -> tuple[Floats, Floats]:
        """`rows` in the user's units, from the terms."""
        matrix, shift = self.curve.to_user
        selection = self.index[..., None] == np.arange(self.n_terms)
        return np.concatenate(matrix @ selection), np.ravel(shift - self.added @ matrix.T)

    @cached_property
    def ties(self) -> Ties | None:
        if self.wishes is None:
            return None
        (rows, values), (matrix, shift) = self.wishes.rows(len(self.rows)), self._to_user
        return Ties.of(rows @ matrix, values - rows @ shift) if len(rows) else None

    @cached_property
    def _report(self) -> tuple[Floats, Floats]:
        if self.ties and self.wishes:
            return self.ties.through(*self._to_user, self.wishes.fixed.values())
        return self._to_user

    def working(self, theta: Floats) -> Floats:
        """Return (..., class, term of a curve)."""
        terms = self.ties.terms(theta) if self.ties else theta
        return np.where(self.index < 0, 0.0, terms[..., self.index])

    def from_working(self, curves: Floats) -> Floats:
        """Undo `working`, as nearly as the ties allow. The last class sets what is shared."""
        terms = np.zeros((*curves.shape[:-2], self.n_terms + 1))
        terms[..., self.index] = curves
        return self.ties.nearest(terms[..., :-1]) if self.ties else terms[..., :-1]

    def in_user_units(self, theta: Floats) -> Floats:
        """Return (..., row), for the scores as they are recorded."""
        return theta @ self._report[0].T + self._report[1]

    @cached_property
    def shown(self) -> Ints:
        """The rows that are reported, in the order of the terms. A shared one comes once."""
        width = self.curve.n_terms
        rows = [i for i, row in enumerate(self.rows) if row.name and (row.suffix or i < width)]
        return np.array(sorted(rows, key=self.index.ravel().__getitem__))

    def describe(self) -> Iterator[Parameter]:
        for i in self.shown:
            row = self.rows[i]
            k = i // self.curve.n_terms if row.suffix else SHARED
            yield Parameter(row.name + row.suffix, "growth", DERIVED, k)

    def from_reported(self, values: Floats) -> Floats:
        """Return the theta whose `shown` rows have these values."""
        curve, (matrix, shift) = self.curve, self.curve.to_user
        user: Any = np.zeros(len(self.rows))
        user[self.shown] = values
        user = user.reshape(self.n_classes, curve.n_terms)
        user = np.where(self.by_class, user, user[0])
        return self.from_working(np.linalg.solve(matrix, (user - shift).T).T + self.added)
