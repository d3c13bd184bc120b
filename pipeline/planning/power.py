"""The number of persons that gives a test its power: a search over N, and its answer."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from textwrap import fill
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtri, log_ndtr, ndtri

from ...conditions.design import Condition, label
from ...conditions.tables import suggest
from ...errors import InputError
from ...models.sandwich import FEW_CLUSTERS
from ..cube.reader import CubePath, design_of, stored_factors
from ..cube.view import values_of, view
from ..kind import find_kind
from ..study import load_study
from .result import CAVEAT, FEWEST, RIVAL, exact_interval

MOST, FEWEST_CLUSTERS, ROUNDS = 100_000, 10, 6
BESIDE, NEAR, WINDOW = 1.25, 1.6, 2.5  # ratios to the answer: to try, to count as close, to fit
LOW_COVERAGE = 0.9


class Needed(NamedTuple):
    """Persons, with a 95% interval for the simulation's own error; NaN where it is not known."""

    n: float
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True, eq=False)
class Curve:
    """Power over N, where all other factors are the same."""

    levels: dict[str, Any]
    table: pd.DataFrame  # by n
    truth: float
    alpha: float
    unit: int  # Sizes are multiples of this: the persons in a cluster.
    target: float

    @property
    def fewest(self) -> int:
        return self.whole(max(FEWEST, FEWEST_CLUSTERS * self.unit))

    def whole(self, n: float) -> int:
        return int(np.ceil(n / self.unit - 1e-9)) * self.unit

    @property
    def _shift(self) -> float:
        """The standard errors by which the truth must lie from zero."""
        return float(ndtri(1 - self.alpha / 2) + ndtri(self.target))

    @property
    def rough(self) -> float:
        """Scale the standard error at the most telling size, as it falls with the root of N."""
        known = self.table.dropna(subset="se")
        if known.empty:
            return 4.0 * self.table.index.max()
        wanted = abs(self.truth) / self._shift
        ratios = (known["se"] / wanted) ** 2
        return float((known.index * ratios).iloc[np.argmin(abs(np.log(ratios)))])

    def fitted(self, around: float) -> Needed | None:
        """Fit a probit line in the root of N to the sizes nearby, and profile its likelihood."""
        near = self.table[abs(np.log(self.table.index / around)) <= np.log(WINDOW)]
        if len(near) < 2:
            return None
        sizes = around * np.geomspace(1 / 4, 4, 1201)
        # A normal estimate has this slope; the fit may take from a third to three times as much.
        slopes = self._shift * np.geomspace(1 / 3, 3, 100)[:, None, None]
        z = ndtri(self.target) + slopes * (np.sqrt(near.index.to_numpy() / sizes[:, None]) - 1)
        hits = (near["power"] * near["replications"]).to_numpy()
        profile = np.max(
            log_ndtr(z) @ hits + log_ndtr(-z) @ (near["replications"] - hits).to_numpy(), 0
        )
        inside = 2 * (profile.max() - profile) <= chdtri(1, 0.05)
        ends = np.where(inside[[0, -1]], np.nan, sizes[inside][[0, -1]])
        return Needed(sizes[profile.argmax()], *ends)

    @property
    def estimate(self) -> Needed:
        first = self.fitted(rough := max(self.rough, self.fewest)) or Needed(rough)
        return self.fitted(max(first.n, self.fewest)) or Needed(first.n)

    def next_sizes(self) -> list[int]:
        """Return what to try so that sizes lie close on either side of the answer."""
        n, tried = self.estimate.n, self.table.index.to_numpy()
        if n > MOST:
            return []
        n = max(n, self.fewest)
        sides = {
            n / BESIDE: (n / NEAR <= tried) & (tried <= n),
            n * BESIDE: (n <= tried) & (tried <= n * NEAR),
        }
        wanted = [size for size, close in sides.items() if not close.any()]
        wanted += [n] * (not (abs(np.log(tried / n)) < np.log(BESIDE) / 2).any())
        sizes = {self.whole(np.clip(float(f"{size:.2g}"), self.fewest, MOST)) for size in wanted}
        return sorted(sizes - {*tried})

    @property
    def needed(self) -> Needed:
        """The answer, if the sizes that were tried bear it out. Nothing is extrapolated."""
        found, tried = self.estimate, self.table.index
        if tried[0] <= self.fewest and self.table["power"].iloc[0] >= self.target:
            return Needed(tried[0])
        if not tried[0] <= found.n <= tried[-1]:
            return Needed(np.nan)
        return Needed(*(self.whole(size) if size == size else size for size in found))

    def __str__(self) -> str:
        shown = self.table.drop(columns="se").reset_index()
        if self.unit > 1:
            shown.insert(1, "clusters", -(-shown["n"] // self.unit))
        levels = {name: level for name, level in self.levels.items() if name != RIVAL}
        head = f"The true value is {self.truth:.3g}" + f", at {label(levels)}" * bool(levels)
        table = shown.to_string(index=False, float_format="{:.2f}".format)
        return "\n".join([head, table, *(fill(text, 100) for text in self._verdict())])

    def _verdict(self) -> Iterator[str]:
        found, goal = self.needed, f"{100 * self.target:g}% power"
        if np.isnan(found.n):
            yield (
                f"The sizes tried do not show what {goal} takes. The standard errors point to "
                f"about {float(f'{self.rough:.2g}'):,.0f} persons; the search stops at {MOST:,}."
            )
            return
        text, unit = f"{goal} takes {found.n:,} persons", self.unit
        text += f", in {-(-found.n // unit):,} clusters of {unit}" * (unit > 1)
        if found.n == self.table.index[0] <= self.fewest:
            yield f"{text}, or fewer; smaller samples are not tried."
        elif np.isnan(found.low + found.high):
            yield f"{text}, but there are too few replications to bound that."
        else:
            yield f"{text}. The simulation's 95% interval is {found.low:,} to {found.high:,}."
        if unit > 1 and found.n < FEW_CLUSTERS * unit:
            yield f"Under {FEW_CLUSTERS} clusters, errors tend to be too small, and power too high."
        nearest = self.table.iloc[np.argmin(abs(self.table.index - found.n))]
        if nearest["coverage"] < LOW_COVERAGE:
            yield (
                f"Near that size only {nearest['coverage']:.0%} of 95% intervals hold the truth, "
                "so do not rely on the test."
            )


@dataclass(frozen=True, eq=False, repr=False)
class PowerPlan:
    """How often an estimate differs significantly from zero, and the size that it needs."""

    effect: str
    target: float
    description: str
    curves: list[Curve]

    @classmethod
    def of(cls, cube: CubePath | xr.Dataset, effect: str, target: float) -> Self:
        cube = view(cube)
        if "n" not in cube.coords or "parameter_power" not in cube or cube.attrs["code"]:
            raise InputError("A plan for power needs a study of parameters, with n as a factor.")
        check_effect(effect, cube.indexes["estimand"].tolist())
        design, cube = design_of(cube), cube.sel(estimand=effect)
        groups: dict[Any, list[tuple[Condition, xr.Dataset]]] = {}
        for place, factors in enumerate(stored_factors(cube)):
            condition = design.resolve(factors, find_kind(design.kind).tables)
            cells = cube.isel(condition=place)
            if cells["done"].any() and abs(cells["true_value"]) > 0:
                groups.setdefault(repr(_others(condition)), []).append((condition, cells))
        if not groups:
            raise InputError(f"No replication is done in which {effect} has a true value beside 0.")
        curves = []
        for group in groups.values():
            (first, cells), rows = group[0], {c.population.n: _row(own) for c, own in group}
            table = pd.DataFrame(rows.values(), pd.Index(rows, name="n")).sort_index()
            low, high = exact_interval(table["power"], table["replications"])
            table.insert(2, "low", low)
            table.insert(3, "high", high)
            given = float(cells["true_value"]), first.analysis.alpha, first.population.cluster_size
            curves.append(Curve(_others(first), table, *given, target))
        return cls(effect, target, design.description, curves)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each size tried; `low` and `high` are the power's exact 95% interval."""
        frames = [each.table.reset_index().assign(**each.levels) for each in self.curves]
        return pd.concat(frames).set_index([*self.curves[0].levels, "n"])

    @property
    def needed(self) -> pd.DataFrame:
        """The persons and clusters that reach the target; `low` and `high` bound the persons."""
        frame = pd.DataFrame([each.needed for each in self.curves])
        frame["clusters"] = [
            np.ceil(c.needed.n / c.unit) if c.unit > 1 else None for c in self.curves
        ]
        levels = pd.DataFrame([each.levels for each in self.curves])
        frame = frame.astype(float).astype("Int64")
        return frame.join(levels).set_index([*levels]) if levels.size else frame

    def __repr__(self) -> str:
        head = f"Power for {self.effect}, in a two-sided test at {self.curves[0].alpha:g}"
        notes = (fill(text, 100) for text in (self.description, CAVEAT) if text)
        return "\n\n".join([head, *map(str, self.curves), *notes])


def _others(condition: Condition) -> dict[str, Any]:
    return {name: level for name, level in condition.coordinates.items() if name != "n"}


def _row(cells: xr.Dataset) -> dict[str, Any]:
    """A replication without an estimate counts as a miss, as it would in the planned study."""
    power, coverage, se = (
        values_of(cells, f"parameter_{name}").to_series()[cells["done"].to_numpy()]
        for name in ("power", "coverage", "se")
    )
    row = {"replications": len(power), "power": power.fillna(0).mean(), "coverage": coverage.mean()}
    return row | {"failed": se.isna().mean(), "se": se.dropna().median()}


def check_effect(effect: str, known: list[str]) -> None:
    if effect not in known:
        raise InputError(
            f"The analysis estimates no {effect}.", suggest(effect, known), option="effect"
        )


def search(
    study: dict[str, Any],
    effect: str,
    target: float,
    where: Mapping[str, Any] | None,
    run: Callable[[dict[str, Any], dict[str, Any]], xr.Dataset],
) -> PowerPlan:
    """Run the study's own sizes, and then those that each answer calls for.

    `run(study, where)` fills the cube and returns it. Each round depends only on the sizes before
    it, so a search that was interrupted retraces its steps.
    """
    groups: dict[str, tuple[dict[str, Any], list[int]]] = {}
    for each in check_question(study, effect, where):
        groups.setdefault(repr(_others(each)), (_others(each), []))[1].append(each.population.n)
    curves = []
    for levels, sizes in groups.values():
        for _ in range(ROUNDS):
            part = {name: [level] for name, level in levels.items()} | {"n": sizes}
            cube = run(study | {"factors": study["factors"] | {"n": sizes}}, part)
            plan = PowerPlan.of(view(cube, part), effect, target)
            if not (more := plan.curves[0].next_sizes()):
                break
            sizes = sorted([*sizes, *more])
        curves += plan.curves
    return PowerPlan(effect, target, plan.description, curves)


def check_question(study: dict[str, Any], effect: str, where: Any) -> list[Condition]:
    """Refuse an effect that no size would find, and return the conditions."""
    loaded = load_study(study, where=where)
    for each, truth in zip(loaded.conditions, loaded.truths, strict=True):
        known = list(loaded.kind.labels(each.population, each.analysis).get("estimand", ()))
        if not known:
            raise InputError(
                "A plan for power needs the true number of classes among the candidates."
            )
        check_effect(effect, known)
        if not abs(value := truth["true_value"][known.index(effect)]) > 0:
            fault = "is 0" if value == 0 else "has no single value"
            raise InputError(f"{effect} {fault} in the population at {each}, so it has no power.")
    return loaded.conditions
