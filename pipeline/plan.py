"""Which index can I trust for data like mine, and how many persons do I need?"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import binomtest

from ..conditions.design import Design, Source, label, read_design
from ..conditions.fitted import describe_fit
from ..models.compare import Comparison
from ..models.errors import check_choice
from ..models.gmm import GmmFit
from ..models.lta_fit import LtaFit
from ..models.search import MAX_CLASSES
from .cube import CubePath, design_of, factors_of, open_cube
from .kind import find_kind
from .run import run_study
from .summary import summary

MULTIPLES = (0.25, 0.5, 1, 2, 4)  # of the user's N, tried by default
FEWEST = 20  # persons in a default size
REPLICATIONS = 200
RIVAL = "assumed"  # the factor whose levels are the fits
LOSSES = {
    "candidate_failed": "lacked a candidate, which can hide overfit",
    "replication_failed": "failed, and count as wrong",
}
FITTED = (
    "The population is the fitted model, and values go missing in the data's patterns, completely "
    "at random. A fit tends to show its classes as more distinct than they are."
)
CLUSTERED = " Persons are drawn independently, so clustered data will need more of them."
Counts = int | Iterable[int]


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """How often each index finds the population's number of classes."""

    table: pd.DataFrame  # by any other factors, fit_index and n; `low` and `high` are exact 95%
    target: float
    description: str

    @classmethod
    def of(cls, cube: CubePath | xr.Dataset, target: float) -> Self:
        cube = open_cube(cube)
        factors, result = factors_of(cube), summary(cube)
        if "n" not in factors or "accuracy" not in result:
            raise ValueError("A plan needs a study that chooses classes, with n as a factor.")
        names = ["true_classes", "replications", "accuracy", "underfit", "overfit", *LOSSES]
        table = result[[*names, "undecided"]].to_dataframe(["condition", "fit_index"]).reset_index()
        # An index that never chose, though nothing failed, is not one of that condition's.
        table = table[(table["undecided"] < 1) | table[list(LOSSES)].gt(0).any(axis=1)]
        table = table.sort_values(["true_classes", "n"])
        if table.empty:
            raise ValueError("No replication is done yet.")
        trials = zip(table["accuracy"], table["replications"], strict=True)
        table[["low", "high"]] = [binomtest(round(p * r), r).proportion_ci() for p, r in trials]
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
        closing = (
            "These figures hold only if your data come from that population. They cannot show "
            "that it is the right one: repeat the plan for each rival."
        )
        return "\n\n".join(
            [*parts, *(fill(text, 100) for text in (self.description, closing) if text)]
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


def plan(
    source: Any,
    path: CubePath | None = None,
    *,
    accuracy: float = 0.8,
    n: Counts | None = None,
    assume: Counts | None = None,
    replications: int | None = None,
    seed: int | None = None,
    where: Mapping[str, Any] | None = None,
    workers: Any = None,
    client: Any = None,
    progress: bool = True,
    **analysis: Any,
) -> Plan:
    """Simulate from a population over a range of N, and count how often each index is right.

    Args:
        source: a fit of `fit_lta` or `fit_gmm`, a list of rival fits, a result of `compare`, or a
            study as `run_study` takes it. A cube, given without `path`, is only read.
        path: the cube to fill or resume.
        accuracy: the share of right choices that is wanted.
        n: the sizes to try. By default a study's own, or a quarter to four times the data's.
        assume: the numbers of classes of a comparison to take as the truth, each in turn. By
            default the suggested one.
        analysis: keys of the study's analysis, such as `classes`, `tests` and `starts`. The
            candidates run by default from one class to one more than the truth.

    The other arguments are those of `run_study`.
    """
    check_target(accuracy)
    if path is None:
        if not is_cube(source):
            raise ValueError('Name a cube for the results, as in lc.plan(fit, "plan.zarr").')
        return Plan.of(source, accuracy)
    study = plan_study(source, n=n, assume=assume, seed=seed, **analysis)
    options = {"workers": workers, "client": client, "progress": progress}
    return Plan.of(
        run_study(study, path, replications=replications, where=where, **options), accuracy
    )


def check_target(accuracy: float) -> None:
    if not 0 < accuracy < 1:
        raise ValueError(f"accuracy is {accuracy!r}, but it must lie between 0 and 1, as 0.8 does.")


def is_cube(source: Any) -> bool:
    on_disk = isinstance(source, str | os.PathLike) and Path(source, "zarr.json").expanduser()
    return on_disk.exists() if on_disk else isinstance(source, xr.Dataset)


def plan_study(
    source: Any,
    *,
    n: Counts | None = None,
    assume: Counts | None = None,
    seed: int | None = None,
    **analysis: Any,
) -> dict[str, Any]:
    """Return the ordinary study that `plan` runs."""
    if isinstance(source, Comparison):
        counts = _listed(source.suggested if assume is None else assume)
        for count in counts:
            check_choice("assume", count, list(source.fits))
        source = [source.fits[count] for count in counts]
    elif assume is not None:
        raise ValueError("assume picks models from the result of compare; this is not one.")
    if "classes" in analysis:
        analysis["classes"] = _listed(analysis["classes"])
    if "tests" in analysis:
        analysis["tests"] = _listed(analysis["tests"])
    sizes = None if n is None else _listed(n)
    if isinstance(source, str | os.PathLike | Mapping):
        study = _from_study(source, sizes, analysis)
    else:
        study = _from_fits(source if isinstance(source, Sequence) else [source], sizes, analysis)
    return study if seed is None else study | {"seed": seed}


def _from_fits(fits: Sequence[Any], sizes: list[int] | None, analysis: Any) -> dict[str, Any]:
    if not fits or not all(isinstance(fit, LtaFit | GmmFit) for fit in fits):
        raise ValueError("A plan starts from fits of fit_lta or fit_gmm, a comparison or a study.")
    levels, first = {}, fits[0]
    for fit in fits:
        kind, population, options = describe_fit(fit)
        name = f"{fit.n_classes}_classes"
        if type(fit) is not type(first) or name in levels:
            raise ValueError("Rival fits must be of one kind, each with its own number of classes.")
        options |= {"classes": list(range(1, fit.n_classes + 2))} | analysis
        _check_candidates(options["classes"], fit.n_classes)
        # Each rival is a level, so that another can join the cube later.
        levels[name] = {f"population.{key}": value for key, value in population.items()}
        levels[name] |= {f"analysis.{key}": value for key, value in options.items()}
    return {
        "kind": kind,
        "name": "plan",
        "description": FITTED + (CLUSTERED if first.cluster is not None else ""),
        "replications": REPLICATIONS,
        "factors": {RIVAL: levels, "n": sorted({first.n, *(sizes or _around(first.n))})},
    }


def _from_study(source: Source, sizes: list[int] | None, analysis: Any) -> dict[str, Any]:
    try:
        design = read_design(source)
        study = design.model_dump()
        study["analysis"] |= analysis
        factors, own = study["factors"], design.population.get("n")
        if both := analysis.keys() & {key.removeprefix("analysis.") for key in factors}:
            raise ValueError(f"{min(both)} is a factor of the study; change it there.")
        if sizes or not any("n" in each for each in [factors, *design.conditions]):
            if not (sizes or isinstance(own, int)):
                raise ValueError("A plan needs sizes: give n, in the population or as a factor.")
            factors["n"] = sizes or _around(own)
        kind = find_kind(design.kind)
        if "classes" in kind.analysis.model_fields:
            _settle_candidates(study, kind.tables)
    except ValueError as error:
        raise ValueError(error if isinstance(source, Mapping) else f"{source}: {error}") from None
    return study


def _settle_candidates(study: dict[str, Any], tables: Any) -> None:
    """Supply the candidates that a mere population lacks, and check that they hold the truth."""
    trial = Design(**study | {"analysis": {"classes": [MAX_CLASSES + 1]} | study["analysis"]})
    conditions = trial.cross(tables)
    for each in conditions:
        if each.analysis.classes == [MAX_CLASSES + 1]:
            most = max(other.population.true_classes for other in conditions)
            study["analysis"]["classes"] = list(range(1, most + 2))
        else:
            _check_candidates(each.analysis.classes, each.population.true_classes)


def _check_candidates(classes: list[int], true: int) -> None:
    if true not in classes or true == max(classes):
        raise ValueError(
            f"classes is {classes}, but it must hold the true number, {true}, and a larger one; "
            "otherwise no index could choose too many."
        )


def _around(n: Any) -> list[int]:
    return sorted({n, *(size for m in MULTIPLES if (size := round(n * m)) >= FEWEST)})


def _listed(values: Any) -> list[Any]:
    several = np.iterable(values) and not isinstance(values, str)
    return [v.item() if isinstance(v, np.generic) else v for v in (values if several else [values])]
