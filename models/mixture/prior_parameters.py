"""The prior's parameters as a user sees them: names, values, and constraints."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ...errors import InputError
from ...kernels.arrays import Bools, Floats, Ints
from ..terms import INTERCEPT
from .parameters import PROBABILITIES, SHARED, Parameter, Scales, normalised, roots_of
from .prior import INITIAL, SECOND_ORDER, Prior

KINDS = ("initial", "transition", "second order")


@dataclass(frozen=True, eq=False)
class PriorParameters:
    """The probabilities, then the logits at covariates of zero, then the slopes."""

    prior: Prior
    size: int  # of theta
    first_name: str = "initial"

    @cached_property
    def slots(self) -> Any:
        return np.arange(self.size)

    @cached_property
    def rows(self) -> list[Parameter]:
        probabilities = list(self._probabilities())
        return [*probabilities, *self._intercepts(probabilities), *self._slopes()]

    def _probabilities(self) -> Iterator[Parameter]:
        prior = self.prior
        possible = prior.tables(prior.possible)  # type: ignore[arg-type]
        for table, slots in enumerate(prior.tables(self.slots)):
            live: Any = possible[table].any(axis=-1)
            for (group, matrix, chain, before, origin, target), slot in np.ndenumerate(slots):
                place = group, matrix, chain, before, origin
                staying = chain >= prior.n_movers
                shared = table == INITIAL and prior.stayers == "shared"
                moot = (chain > 0 and shared) or (staying and table != INITIAL)
                if moot or not live[place] or target >= prior.sizes[table + matrix]:
                    continue
                several = slots.shape[1] > 1
                wave = table + matrix - 1 if several else SHARED
                own = prior.n_chains > 1 and not shared and (table == INITIAL or prior.n_movers > 1)
                fields = {
                    "wave": wave,
                    "group": self._group(group),
                    "chain": chain if own else SHARED,
                }
                if table == INITIAL:
                    head, fields["k"] = f"{self.first_name}({target + 1})", target
                else:
                    earlier = f"{before + 1}, " * (table == SECOND_ORDER)
                    head = f"transition({earlier}{origin + 1} to {target + 1})"
                    fields |= {
                        "k": origin,
                        "target": target,
                        "before": before if earlier else SHARED,
                    }
                yield self._named(head, KINDS[table], int(slot), fields)
        for (group, chain), slot in np.ndenumerate(prior.shares(self.slots)):
            row = self._named(
                f"chain({prior.chain_labels[chain]})",
                "chain",
                int(slot),
                {"group": self._group(group)},
            )
            yield row._replace(chain=chain)

    def _group(self, group: int) -> int:
        return group if self.prior.n_groups > 1 else SHARED

    def _named(self, head: str, kind: str, slot: int, fields: dict[str, Any]) -> Parameter:
        row, conditions = Parameter(head, kind, slot, **fields), self.prior.conditions
        if row.wave != SHARED:
            head += f" wave {conditions.panel.waves[row.wave + 1]}"
        if row.group != SHARED:
            head += f" group {conditions.group_labels[row.group]}"
        if row.chain != SHARED:
            head += f" chain {self.prior.chain_labels[row.chain]}"
        return row._replace(name=head)

    def _slope_place(self, row: Parameter) -> tuple[int, int, int]:
        """Return the table, the matrix and the origin of the slopes that tilt a probability."""
        if row.kind == "initial":
            return 0, 0, 0
        wave = KINDS.index(row.kind) if row.wave == SHARED else row.wave + 1
        return *self.prior.slope_place(wave), row.k * self.prior.options.by_origin

    def is_tilted(self, row: Parameter) -> bool:
        return row.kind in KINDS and bool(self.prior.covariates(KINDS.index(row.kind)).names)

    def _intercepts(self, probabilities: list[Parameter]) -> Iterator[Parameter]:
        prior = self.prior
        for row in filter(self.is_tilted, probabilities):
            (which, *place), target = self._slope_place(row), row.slot % prior.n_classes
            possible = prior.possible[row.slot - target :][: prior.n_classes]
            reference = prior.references[which][*place]
            reference = reference if possible[reference] else int(possible.argmax())
            if possible[target] and target != reference:
                name = row.name.replace(")", f") on {INTERCEPT}", 1)
                fields: Any = {"target": target, "reference": reference, "term": INTERCEPT}
                yield row._replace(
                    name=name, kind="intercept", k=row.k if which else SHARED, **fields
                )

    def _slopes(self) -> Iterator[Parameter]:
        prior = self.prior
        if not prior.n_slopes:
            return
        tilted = prior.tilted(prior.possible)
        for which, slots in enumerate(prior.slopes(self.slots)):
            for (matrix, origin, target, term), slot in np.ndenumerate(slots):
                reference = prior.references[which][matrix, origin]
                if target == reference or not tilted[which][matrix, origin, target]:
                    continue
                name, own = prior.covariates(which).names[term], slots.shape[1] > 1
                head = f"transition({f'{origin + 1} ' * own}to " if which else f"{self.first_name}("
                fields = {
                    "k": origin if own else SHARED,
                    "wave": matrix if len(slots) > 1 else SHARED,
                }
                fields |= {"target": target, "reference": reference, "term": name}
                yield self._named(f"{head}{target + 1}) on {name}", "slope", int(slot), fields)

    @cached_property
    def _lookup(self) -> tuple[Ints, Ints, Ints]:
        """The slots of the probabilities, and (2, row) those of the logits and their references."""
        direct = np.array([row.slot for row in self.rows if row.kind in PROBABILITIES])
        pairs = {"intercept": list[Any](), "slope": list[Any]()}
        widths = [shape[-1] for _, shape in self.prior.slope_blocks]
        for row in self.rows[len(direct) :]:
            stride = 1 if row.kind == "intercept" else widths[row.name.startswith("transition")]
            pairs[row.kind].append((row.slot, row.slot + (row.reference - row.target) * stride))
        intercepts, slopes = (np.array(each, np.int64).reshape(-1, 2).T for each in pairs.values())
        return direct, intercepts, slopes

    def _at_zero(self, theta: Floats) -> Floats:
        """Return (root,): what its slopes add to each logit where all the covariates are 0."""
        prior, shifts = self.prior, np.zeros(self.prior.n_roots)
        for wave in prior.distinct_waves:
            (table, matrix), (which, own) = prior.place(wave), prior.slope_place(wave)
            covariates = prior.covariates(which)
            zero = -covariates.centre / covariates.scale
            prior.tables(shifts)[table][:, matrix] = prior.slopes(theta)[which][own] @ zero
        return shifts

    def reported(self, theta: Floats) -> Floats:
        """Return the values of `rows`; axes may lead."""
        prior, (direct, intercepts, slopes) = self.prior, self._lookup
        if not prior.n_slopes:
            first_share, lead = prior.blocks[-1][0], theta.shape[:-1]
            rows = normalised(theta[..., :first_share].reshape(*lead, -1, prior.n_classes))
            shares = normalised(prior.shares(theta))
            sizes = first_share, prior.n_roots - first_share
            return np.concatenate(
                [rows.reshape(*lead, sizes[0]), shares.reshape(*lead, sizes[1])], -1
            )[..., direct]
        flat, unit = theta.reshape(-1, self.size), np.ones(self.size)
        self._set_units(unit)
        own = np.c_[flat[:, : prior.n_roots], flat[:, self.size - prior.n_slopes :]]
        _, firsts, inverse = np.unique(own, axis=0, return_index=True, return_inverse=True)
        results = []
        for each in flat[firsts]:
            rows = normalised(each[: prior.blocks[-1][0]].reshape(-1, prior.n_classes)).ravel()
            logits = np.log(rows) + self._at_zero(each)[: len(rows)]
            differences = np.subtract(*logits[intercepts]), np.subtract(*(each * unit)[slopes])
            results.append(np.concatenate([prior.probabilities(each)[direct], *differences]))
        return np.array(results)[inverse].reshape(*theta.shape[:-1], -1)

    def _set_units(self, unit: Floats) -> None:
        for which, table in enumerate(self.prior.slopes(unit)):
            table[:] = 1 / self.prior.covariates(which).scale

    def set_scales(self, scales: Scales) -> None:
        scales.squared[: self.prior.n_roots] = True
        self._set_units(scales.unit)

    def apply_intercepts(self, estimates: pd.Series, theta: Floats) -> None:
        """With the slopes in `theta`, set the roots of the rows that covariates tilt."""
        k, (slots, references) = self.prior.n_classes, self._lookup[1]
        logits = np.full(self.prior.n_roots, -np.inf)
        logits[references] = 0
        logits[slots] = estimates[[row.name for row in self.rows if row.kind == "intercept"]]
        rows = np.unique(slots // k)[:, None] * k + np.arange(k)
        chances = softmax((logits - self._at_zero(theta))[rows], axis=1)
        theta[rows] = roots_of(chances)

    def constrain(self, values: Floats, ties: list[Any], named: Any) -> Bools:
        """Add the structure's constraints to a user's, whose parameters are `named`.

        `values` holds the fixed ones, and NaN for others. Return the redundant slopes.
        """
        prior, k = self.prior, self.prior.n_classes
        for row in self.rows:
            if row.name in named and self.is_tilted(row) and values[row.slot] != 0:
                raise InputError(
                    f"{row.name} differs between persons, because of its covariates.",
                    "It can be fixed at 0, and its slopes can be constrained.",
                )
        roots = values[: prior.n_roots]
        roots[~prior.possible] = 0
        rows = roots[: prior.blocks[-1][0]].reshape(-1, k)
        rows[prior.empty_rows, 0] = 1
        rows[np.isnan(rows) & (np.sum(rows != 0, axis=1, keepdims=True) == 1)] = 1
        if prior.stayers == "shared":
            ties.extend(
                prior.tables(self.slots)[INITIAL].swapaxes(2, 5).reshape(-1, prior.n_chains)
            )
        redundant: Any = np.zeros(self.size, dtype=bool)
        for which, tilted in enumerate(prior.tilted(roots != 0) if prior.n_slopes else ()):
            prior.slopes(values)[which][~tilted] = 0
            prior.slopes(redundant)[which][prior.references[which][..., None] == np.arange(k)] = (
                True
            )
        if any(row.kind == "slope" and row.name in named for row in self.rows):
            values[redundant] = 0
        return redundant
