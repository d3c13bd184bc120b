"""The report of a study: what was run, what each index chose, and what went wrong."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from scipy.special import bdtr

from ..conditions.design import Condition, read_design, select
from ..conditions.tables import suggest
from ..models.display import label
from ..pipeline.block import CANDIDATE_FAILED, FAILED
from ..pipeline.cube import REASONS, CubePath, design_of, open_cube
from ..pipeline.kind import find_kind
from ..pipeline.layout import CELL
from . import study_plots
from .estimates import OFFERED, Estimates, derived, values_of, with_error
from .overall import recovery
from .page import Note, Plot, Report, Section, Table
from .pairing import DIFFERENCE, STUDY, pair
from .populations import POPULATIONS

Items = Iterator[Note | Table | Plot]
MEANINGS = {
    "accuracy": "Accuracy, or power: the share of replications that chose the true number.",
    "underfit": "Underfit: the share of replications that chose too few.",
    "overfit": "Overfit: the share of replications that chose too many.",
    "undecided": "The share of replications in which the index made no choice.",
    "mean_selected": "The mean number chosen, over the decided replications.",
    "calibration": "Calibration: the mean of -1 for too few, 0 for right and +1 for too many.",
    "candidate_failed": "The share of replications that lacked a candidate. The indices chose "
    "among the rest, so losing the largest model hides overfit.",
    "replication_failed": "The share of replications that ended in an error.",
}
DIAGNOSTICS = ("unreplicated", "converged", "improper")
MAX_FIGURES = 6  # of the kind's own variables
MAX_MEANS = 5000  # More means than this stay in their file, where bias is shown.
MARGIN, ALPHA = 0.05, 0.05  # how far, and how surely, an index must trail to leave the guideline


def cube_report(
    cube: CubePath | xr.Dataset,
    *,
    beside: CubePath | xr.Dataset | None = None,
    where: Mapping[str, Any] | None = None,
) -> Report:
    """Report a study's done replications. `.save(folder)` writes the page, figures and tables.

    `beside` is a second study to compare on the same data sets. `where` keeps some levels of
    the factors or of `fit_index`.
    """
    source = cube.encoding.get("source") if isinstance(cube, xr.Dataset) else cube
    cube, other = _narrow(_open(cube), None if beside is None else _open(beside), where or {})
    if not cube["done"].any():
        raise ValueError("No replication is done yet, so there is nothing to report.")
    design, estimates = design_of(cube), Estimates(cube)
    declared = [str(name) for name, each in cube.data_vars.items() if "summary" in each.attrs]
    conditions = _resolved(cube)
    order = list(find_kind(design.kind).variables) if conditions else []
    declared.sort(key=lambda name: (order.index(name) if name in order else len(order), name))
    chooses = "selected" in cube and "true_classes" in cube
    measured = [name for name in declared if name not in DIAGNOSTICS]
    is_lta = bool(conditions) and design.kind == "lta"
    parts: dict[str, Any] = {
        "Study": _overview(estimates),
        "Population": POPULATIONS[design.kind](conditions) if conditions else (),
        "Choosing the number": _choice(estimates) if chooses else (),
        "Recovery": recovery(cube) if is_lta else (),
        "Estimates": _variables(estimates, measured, 3 if is_lta else MAX_FIGURES),
        "On the same data sets": () if other is None else _beside(pair(cube, other)),
        "Failures and searches": _trouble(estimates, source, declared),
    }
    taken: set[tuple[type, str]] = set()
    sections = [
        Section(title, kept)
        for title, items in parts.items()
        if (kept := [_as_file(item, taken) for item in items if getattr(item, "n_rows", 1)])
    ]
    versions = json.loads(cube.attrs["versions"])
    about = {
        "kind": design.kind,
        "seed": design.seed,
        "run with": "; ".join(", ".join(map(" ".join, each.items())) for each in versions),
    }
    return Report(f"Study {design.name}", sections, about, json=False)


def _open(source: CubePath | xr.Dataset) -> xr.Dataset:
    cube = open_cube(source)
    if "study" not in cube.attrs or cube["done"].dims != CELL:
        raise ValueError(
            "A report needs a cube with its attributes and both its dimensions condition and "
            "replication. Select with lists, as in cube.sel(condition=[3]), or pass where=."
        )
    cube = cube.assign({name: cube[name].compute() for name in ("status", "stream")})
    if "selected" in cube:  # The standard measures keep their names.
        cube = cube.rename({name: f"own_{name}" for name in MEANINGS if name in cube})
    if "starts_at_best" in cube:
        # One class has one optimum, so it needs only one start.
        starts = values_of(cube, "starts_at_best").where(cube.get("n_classes", 0) != 1)
        meaning = "1 if no second start reached the best fit, which may then be a local optimum"
        cube["unreplicated"] = derived((starts <= 1).where(starts.notnull()), meaning)
    if "fit_index" in cube.dims and (conditions := _resolved(cube)):
        labels = find_kind(design_of(cube).kind).labels
        own = [labels(each.population, each.analysis)["fit_index"] for each in conditions]
        offered = [[index in each for index in cube.indexes["fit_index"]] for each in own]
        cube[OFFERED] = ("condition", "fit_index"), offered
    return cube


def _factors(cube: xr.Dataset) -> list[dict[str, Any]]:
    stored = json.loads(cube.attrs["conditions"])
    return [stored[place] for place in cube.indexes["condition"]]


def _resolved(cube: xr.Dataset) -> list[Condition]:
    """Return the conditions of a built-in kind, and none for a user's own."""
    design = design_of(cube)
    if cube.attrs["code"] or design.kind not in POPULATIONS:
        return []
    tables = find_kind(design.kind).tables
    try:
        return [design.resolve(factors, tables) for factors in _factors(cube)]
    except ValueError:  # The user has given the built-in functions other tables.
        return []


def _narrow(
    cube: xr.Dataset, other: xr.Dataset | None, where: Mapping[str, Any]
) -> tuple[xr.Dataset, xr.Dataset | None]:
    factors = dict(where)
    if "fit_index" in cube.dims and (wanted := factors.pop("fit_index", None)) is not None:
        wanted = [label(each).strip() for each in np.atleast_1d(wanted).tolist()]
        cubes = [each for each in (cube, other) if each is not None and "fit_index" in each.dims]
        held = [list(map(label, each.indexes["fit_index"])) for each in cubes]
        known = [index for own in held for index in own]
        if unknown := [name for name in wanted if name not in known]:
            raise ValueError(f"There is no fit_index {unknown[0]}. {suggest(unknown[0], known)}")
        # A cube that has none of them keeps its own.
        masks = [np.isin(own, wanted) | {*own}.isdisjoint(wanted) for own in held]
        cube, *rest = (each.isel(fit_index=mask) for each, mask in zip(cubes, masks, strict=True))
        other = rest[0] if rest else other
    conditions = [Condition(each, None, None) for each in _factors(cube)]
    kept = {each.key for each in select(conditions, factors)}
    return cube.isel(condition=np.flatnonzero([each.key in kept for each in conditions])), other


def _overview(estimates: Estimates) -> Items:
    cube, design = estimates.cube, design_of(estimates.cube)
    done = cube["done"]
    if design.description:
        yield Note(design.description)
    count = cube.sizes["condition"]
    yield Note(f"{int(done.sum()):,} replications in {count:,} condition{'s' * (count != 1)}.")
    if not done.all():
        each = done.sum("replication")
        yield Note(
            f"The study is unfinished: {int(done.sum()):,} of {done.size:,} replications are done, "
            f"{int(each.min())} to {int(each.max())} for each condition. Only those count, and a "
            "pooled figure leans toward the conditions that have more.",
            caution=True,
        )
    for code, what in (FAILED, "ended in an error"), (CANDIDATE_FAILED, "lacked a candidate"):
        if failed := int((done & (cube["status"] == code)).sum()):
            yield Note(f"{failed:,} of the replications {what}.", caution=True)
    if "unreplicated" in cube and (fits := cube["unreplicated"].where(done)).sum():
        yield Note(
            f"In {int(fits.sum()):,} of {int(fits.count()):,} fits, no second start reached the "
            "best log-likelihood. The last section says where.",
            caution=True,
        )
    if design.population in (read_design(name).population for name in ("lta", "lta-robustness")):
        yield Note("The paper does not print its population; this one is reconstructed.")
    if design.kind == "tree":
        yield Note("For trees, fit_index is the pruning rule, and the number chosen is of leaves.")
    yield Note(
        "Monte Carlo standard errors stand in parentheses. R counts the replications behind a "
        "row; an estimate that rests on fewer has its own count in brackets. A share of 0 or 1 "
        "has an estimated error of 0, but may be off by up to 3 / R."
    )
    levels = [", ".join(map(label, estimates.levels([name])[name])) for name in estimates.factors]
    factors = pd.DataFrame({"factor": estimates.factors, "levels": levels})
    yield Table("factors", "The factors and their levels.", factors, view=factors)


def _choice(estimates: Estimates) -> Items:
    lines, table = study_plots.lines, estimates.table
    yield from lines(estimates, "accuracy", MEANINGS["accuracy"], "Accuracy", 12, True, 0.5)
    yield replace(table("accuracy", MEANINGS["accuracy"]), reach="text")
    yield from _if_any(estimates, "undecided", "candidate_failed")
    if estimates.dims("accuracy") == ["fit_index"] and estimates.cube.sizes["fit_index"] > 1:
        yield _guideline(estimates)
    yield from lines(estimates, "calibration", MEANINGS["calibration"], "Calibration", 1, mark=0)
    yield from study_plots.choices(estimates)
    for measure in "underfit", "overfit", "calibration", "mean_selected":
        yield table(measure, MEANINGS[measure])


def _if_any(estimates: Estimates, *measures: str) -> Items:
    tables = (estimates.table(measure, MEANINGS[measure]) for measure in measures)
    return (table for table in tables if table.frame[table.name].any())


def _guideline(estimates: Estimates) -> Table:
    """Name each condition's best index, and those that the data sets do not show to be worse."""
    cube = estimates.cube
    right = ((cube["selected"] == cube["true_classes"]) & cube["done"]).to_numpy()
    order = np.argsort(-right.sum(axis=1), axis=1, kind="stable")
    best = np.take_along_axis(right, order[:, None, :1], axis=2)
    # The indices saw the same data sets, so only those on which two differ tell them apart.
    lost, won = (best & ~right).sum(axis=1), (right & ~best).sum(axis=1)
    counts = cube["done"].sum("replication").to_numpy()[:, None]
    trails = (bdtr(won, won + lost, 0.5) < ALPHA) & (lost - won > MARGIN * counts)
    trails |= right.sum(axis=1) < counts / 2
    indices = cube["fit_index"].to_numpy().astype(object)
    frame = estimates.conditions.assign(
        **{
            "fit_index": indices[order[:, 0]],
            "indices to weigh": [
                ", ".join(map(label, indices[own[~out[own]]]))
                for own, out in zip(order, trails, strict=True)
            ],
        }
    )
    frame = estimates.tidy("accuracy").merge(frame)
    cells = [
        f"{weighed or 'no index'}: {with_error(accuracy, mcse)}"
        for weighed, accuracy, mcse in frame[
            ["indices to weigh", "accuracy", "accuracy_mcse"]
        ].values
    ]
    caption = (
        "Guideline: the indices to weigh, best first, and the best one's accuracy. An index is "
        f"left out if it is right less than half the time, or trails the best by over {MARGIN} "
        f"with p < {ALPHA} in a sign test on the same data sets. It holds for this population."
    )
    view = estimates.spread(frame, cells, [], "guideline")
    return Table("guideline", caption, frame.rename(columns={"fit_index": "best index"}), view=view)


def _variables(estimates: Estimates, names: list[str], figures: int) -> Items:
    for name in names:
        attrs = estimates.cube[name].attrs
        measures = {name: "mean"}
        if "truth" in attrs:
            measures |= {f"{name}_bias": "bias", f"{name}_rmse": "RMSE"}
        for measure, what in measures.items():
            caption = f"{name}, {what}. {attrs['long_name']}."
            if figures > 0 and (what != "mean" or len(measures) == 1):
                zero = 0 if what == "bias" else None
                plots = study_plots.lines(estimates, measure, caption, measure, mark=zero)
                figures -= len(plots)
                yield from plots
            table = estimates.table(measure, caption)
            redundant = measure == name and len(measures) > 1 and len(table.frame) > MAX_MEANS
            yield replace(table, reach="file", view=None) if redundant else table


def _beside(joined: xr.Dataset) -> Items:
    estimates, (first, second) = Estimates(joined), joined.indexes[STUDY]
    count = joined["done"].groupby(joined["stream"]).any().sum()
    yield Note(
        f"{first} and {second} on the {int(count):,} data sets that both have done. A replication "
        f"that failed counts as wrong; the report of {second} shows its own failures."
    )
    if joined.attrs["code"]:
        yield Note("The data sets are the same only if both kinds generate them alike.", True)
    names = sorted(str(name) for name, each in joined.data_vars.items() if "summary" in each.attrs)
    names.remove(DIFFERENCE)
    items = [
        *study_plots.lines(estimates, "accuracy", MEANINGS["accuracy"], "Accuracy", 6, True, 0.5),
        *(estimates.table(name, MEANINGS[name]) for name in ("accuracy", "mean_selected")),
        *_variables(estimates, [DIFFERENCE], figures=0),
        *_variables(estimates, names, figures=1),
    ]
    for item in items:
        assert not isinstance(item, Note)
        yield replace(item, name=f"beside_{item.name}")


def _trouble(estimates: Estimates, source: CubePath | None, declared: list[str]) -> Items:
    cube = estimates.cube
    status = np.where(cube["done"], cube["status"], 0)
    rows, columns = np.nonzero(status)
    if not len(rows):
        yield Note("No replication ended in an error or lacked a candidate.")
    elif source and (path := Path(source).expanduser() / REASONS).exists():
        cells = cube["condition"].to_numpy()[rows], cube["replication"].to_numpy()[columns]
        found = pd.DataFrame(
            {
                "outcome": np.where(status[rows, columns] == FAILED, "error", "lacked a candidate"),
                "reason": np.asarray(zarr.open_array(path, mode="r").vindex[cells]).tolist(),
            }
        )
        counts = found.value_counts().rename("replications").reset_index()
        yield Table("reasons", "Why replications failed.", counts, view=counts.astype(str))
    shown = ["candidate_failed"] * ("selected" not in cube)  # Else it stands beside accuracy.
    yield from _if_any(estimates, "replication_failed", *shown)
    yield from _variables(estimates, [name for name in DIAGNOSTICS if name in declared], figures=0)


def _as_file(item: Note | Table | Plot, taken: set[tuple[type, str]]) -> Note | Table | Plot:
    """Keep two items from sharing a file, also where the file system ignores case."""
    if isinstance(item, Note):
        return item
    name = item.name
    while (type(item), name.casefold()) in taken:
        name += "_"
    taken.add((type(item), name.casefold()))
    return replace(item, name=name)
