"""A plan's answer, read from its cube: each index's accuracy, and the size that it needs."""

from dataclasses import dataclass
from textwrap import fill
from typing import Any, Self

import pandas as pd
import xarray as xr
from scipy.special import betaincinv

from ...conditions.design import label
from ...errors import InputError
from ..cube.reader import CubePath, design_of, factors_of
from ..cube.summary import summary
from ..cube.view import chooses, declared, view

RIVAL = "assumed"  # the factor whose levels are the fits
FEWEST = 20  # persons in a size that the user did not name
LOSSES = {
    "candidate_failed": "lacked a candidate, which can hide overfit",
    "replication_failed": "failed, and count as wrong",
}
CAVEAT = (
    "These figures hold only if your data come from that population. They cannot show that it is "
    "the right one: repeat the plan for each rival."
)


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """How often each index finds the population's number of classes."""

    table: pd.DataFrame  # by any other factors, fit_index and n; `low` and `high` are exact 95%
    target: float
    description: str

    @classmethod
    def of(cls, cube: CubePath | xr.Dataset, target: float) -> Self:
        cube = view(cube)
        factors = factors_of(cube)
        if "n" not in factors or not chooses(cube):
            raise InputError("A plan needs a study that chooses classes, with n as a factor.")
        if "replication" in cube["true_classes"].dims:
            raise InputError("A plan needs one true number of classes in each condition.")
        if not cube["done"].any():
            raise InputError("No replication is done yet.")
        result = summary(cube.drop_vars(declared(cube)))
        result["replications"] = result["index_replications"]
        names = ["true_classes", "replications", "accuracy", "underfit", "overfit", *LOSSES]
        table = result[names].to_dataframe(["condition", "fit_index"]).reset_index()
        table = table[table["accuracy"].notna()].sort_values(["true_classes", "n"])
        if table.empty:
            raise InputError("A plan needs candidates that hold the true number and a rival.")
        table["low"], table["high"] = exact_interval(table["accuracy"], table["replications"])
        keys = [*(name for name in factors if name != "n"), "fit_index", "n"]
        columns = [*names[:3], "low", "high", *names[3:]]
        return cls(table.set_index(keys)[columns], target, design_of(cube).description)

    @property
    def needed(self) -> pd.DataFrame:
        """The smallest size tried that reaches the target; <NA> where none does.

        `smallest_n` goes by the estimate, and `assured_n` by its interval's lower end.
        `falls_at` is the first larger size at which the estimate is under the target again.
        """
        table = self.table.reset_index("n")
        n, keys = table["n"].astype("Int64"), table.index.names

        def first(holds: Any) -> Any:
            return n.where(holds).groupby(level=keys, sort=False).min()

        reached = table["accuracy"] >= self.target - 1e-12
        earlier = reached.groupby(level=keys, sort=False).cummax()
        found = {
            "smallest_n": reached,
            "assured_n": table["low"] >= self.target,
            "falls_at": earlier & ~reached,
        }
        return pd.DataFrame({name: first(holds) for name, holds in found.items()})

    def __repr__(self) -> str:
        others = self.table.index.names[:-2]
        groups: Any = self.table.groupby(level=others, sort=False) if others else [((), self.table)]
        parts = [
            Plan(table, self.target, "")._section(dict(zip(others, levels, strict=True)))
            for levels, table in groups
        ]
        return "\n\n".join(
            [*parts, *(fill(text, 100) for text in (self.description, CAVEAT) if text)]
        )

    def _section(self, levels: dict[Any, Any]) -> str:
        table, needed = self.table.reset_index(), self.needed.reset_index().set_index("fit_index")
        table["cell"] = [
            f"{r.accuracy:.2f} [{r.low:.2f}, {r.high:.2f}]" for r in table.itertuples()
        ]
        shown = table.pivot(index="n", columns="fit_index", values="cell")[needed.index]
        shown.index = pd.Index([f"N = {n}" for n in shown.index])
        rows = {"smallest_n": "Smallest N for", "assured_n": "... interval above"}
        for name, title in rows.items():
            shown.loc[f"{title} {self.target:g}"] = (
                needed[name].astype("string").fillna("not reached")
            )
        counts = " to ".join(map(str, dict.fromkeys(table["replications"].agg(["min", "max"]))))
        levels.pop(RIVAL, None)
        true = table["true_classes"].iloc[0]
        truth = f"{true} class{'es' * int(true > 1)}" + (f", at {label(levels)}" if levels else "")
        lines = [
            f"If the truth is {truth}",
            f"Share of {counts} data sets in which each index is right [95% interval]",
            shown.rename_axis(columns=None).to_string(),
        ]
        lines += [
            f"{index} is under {self.target:g} again at N = {n}."
            for index, n in needed["falls_at"].dropna().items()
        ]
        for name, what in LOSSES.items():
            if len(lost := table[table[name] > 0].groupby("n")[name].max()):
                shares = ", ".join(f"{share:.1%} at N = {n}" for n, share in lost.items())
                lines.append(f"Replications that {what}: {shares}.")
        return "\n".join(lines)


def exact_interval(share: pd.Series, count: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Clopper and Pearson's 95%. scipy.stats would take longer to import than all else."""
    hits = (share * count).round()
    low, high = betaincinv(hits, count - hits + 1, 0.025), betaincinv(hits + 1, count - hits, 0.975)
    return low.fillna(0), high.fillna(1)


def check_targets(accuracy: float, power: float) -> None:
    for name, value, least in ("accuracy", accuracy, 0), ("power", power, 0.2):
        if not least < value < 1:
            raise InputError(
                f"{name} is {value!r}, but it must lie between {least} and 1, as 0.8 does."
            )
