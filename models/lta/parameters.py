"""A latent transition model's parameters as a user sees them: names, values, and constraints."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...kernels.arrays import Floats, Ints
from ..mixture.constraints import Constraints, named
from ..mixture.parameters import DERIVED, SHARED, Parameter, Scales, flattened
from ..mixture.prior_parameters import PriorParameters

if TYPE_CHECKING:
    from .model import LtaModel


@dataclass(frozen=True, eq=False)
class LtaParameters:
    """An indicator that is invariant while others are not has copies in theta, tied together."""

    model: "LtaModel"

    @cached_property
    def prior(self) -> PriorParameters:
        return PriorParameters(self.model.prior, self.model.size)

    @cached_property
    def measured(self) -> list[Parameter]:
        """Every copy of each measurement parameter, as the families describe them."""
        model, rows = self.model, list[Parameter]()
        for family in model.blocks:
            slots = model.tables(self.prior.slots, family)
            rows += family.parameters(slots)
            for stage, _, fields in family.cells(slots[-1].shape):
                for name, d, slot in zip(
                    family.names, family.indicators, slots[-1][stage, 0], strict=True
                ):
                    rows.append(
                        Parameter(f"loading({name})", "loading", slot, indicator=d, **fields)
                    )
        return rows

    @cached_property
    def copies(self) -> dict[Parameter, list[int]]:
        """Each reported measurement parameter without its slot, and where `measured` has it."""
        model, found = self.model, dict[Parameter, list[int]]()
        measurement, by_wave = model.measurement, model.options.variances == "wave"
        for place, row in enumerate(self.measured):
            if self._absent(row):
                continue
            wave, group, name = row.wave, row.group, row.name
            spread = row.kind.endswith("variance") or (row.slot == DERIVED and row.kind == "mean")
            if measurement.invariant[row.indicator] and not (by_wave and spread):
                wave = SHARED
            if measurement.group_invariant[row.indicator]:
                group = SHARED
            name += f" class {row.k + 1}" * (row.k != SHARED)
            name += f" wave {model.panel.waves[wave]}" * (wave != SHARED)
            name += f" group {measurement.conditions.group_labels[group]}" * (group != SHARED)
            key = row._replace(name=name, slot=DERIVED, wave=wave, group=group)
            found.setdefault(key, []).append(place)
        return found

    def _absent(self, row: Parameter) -> bool:
        return bool(row.k >= self.model.prior.sizes[row.wave])

    @cached_property
    def shown(self) -> Ints:
        return np.array([places[0] for places in self.copies.values()])

    @cached_property
    def rows(self) -> list[Parameter]:
        pairs = zip(self.copies, self.shown, strict=True)
        return [*self.prior.rows, *(row._replace(slot=self.measured[i].slot) for row, i in pairs)]

    def reported(self, theta: Floats) -> Floats:
        tables = []
        for family in self.model.blocks:
            own = self.model.tables(theta, family)
            tables += [*family.reported(own), own[-1] * family.loading_unit]
        measured = flattened(tables, theta.shape[:-1])[..., self.shown]
        return np.concatenate([self.prior.reported(theta), measured], axis=-1)

    @cached_property
    def scales(self) -> Scales:
        model = self.model
        scales = Scales(np.zeros(model.size), np.ones(model.size), np.zeros(model.size, dtype=bool))
        self.prior.set_scales(scales)
        for family in model.blocks:
            origins, units, squared = (model.tables(each, family) for each in scales)  # type: ignore[arg-type]
            family.set_scales(origins, units, squared)
            units[-1][:] = family.loading_unit
        return scales

    def working(self, estimates: pd.Series) -> Floats:
        model, table = self.model, self.model.parameters
        direct = table[(table["slot"] != DERIVED) & (table["kind"] != "intercept")]
        tilted = [row.name for row in self.prior.rows if self.prior.is_tilted(row)]
        needed = table.index[table["slot"] != DERIVED].difference(tilted)
        for name in needed.difference(estimates.dropna().index)[:1]:
            raise InputError(f"There is no value for {name!r}.")
        values = np.full(model.size, np.nan)
        values[direct["slot"]] = estimates.reindex(direct.index, fill_value=1.0)
        known = ~np.isnan(values)
        theta = model.constraints.complete(self.scales.working(values), known)
        self.prior.apply_intercepts(estimates, theta)
        return model.constraints.complete(theta, known)

    @cached_property
    def _asked(self) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
        return named(self.model.parameters, self.model.options.fixed, self.model.options.equal)

    @cached_property
    def named(self) -> pd.DataFrame | None:
        """The parameters that the user's constraints name."""
        if not self.model.options.given() & {"fixed", "equal"}:
            return None
        return pd.concat([self._asked[0], *self._asked[1]])

    def constraints(self) -> Constraints:
        model, measurement, prior = self.model, self.model.measurement, self.model.prior
        partial = any(
            0 < each.mean() < 1 for each in (measurement.invariant, measurement.group_invariant)
        )
        if self.named is None and prior.plain and prior.possible.all() and not partial:
            return Constraints.none(model.bounds, model.size)
        values, ties = np.full(model.size, np.nan), list[Any](self._invariance())
        if self.named is not None:
            fixed, equal = self._asked
            values[fixed["slot"]] = fixed["value"]
            ties += [tie["slot"] for tie in equal]
        self._fix_absent(values)
        redundant = self.prior.constrain(
            values, ties, () if self.named is None else self.named.index
        )
        constraints = Constraints.of(model.bounds, self.scales, values, ties, redundant)
        own = model.tables(constraints.movable, model.scores)  # type: ignore[arg-type]
        tied = np.bincount(constraints.leader, minlength=model.size) > 1
        own += model.tables(~tied, model.scores)  # type: ignore[arg-type]
        if measurement.correlated and not all(table.all() for table in own):
            raise InputError(
                "With $covariances, the continuous indicators cannot have fixed or tied "
                "parameters, partial invariance, or classes that differ in number by wave.",
                covariances=True,
            )
        return constraints

    def _invariance(self) -> Iterator[list[int]]:
        for places in self.copies.values():
            if len(places) > 1 and self.measured[places[0]].slot != DERIVED:
                yield [self.measured[place].slot for place in places]

    def _fix_absent(self, values: Floats) -> None:
        """Give a class that a wave does not have some harmless parameters."""
        model, (origin, unit, _) = self.model, self.scales
        for row in filter(self._absent, self.measured):
            if row.slot != DERIVED:
                values[row.slot] = origin[row.slot] + unit[row.slot]
                if row.kind == "response":
                    item = model.items.indicators.index(row.indicator)
                    values[row.slot] /= len(model.items.values[item])
