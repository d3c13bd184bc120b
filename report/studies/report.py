"""The report of a study: its aims, data, estimands, methods and performance (ADEMP)."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...conditions.design import read_design
from ...conditions.populations.by_name import ByName
from ...errors import InputError
from ...models.display import label
from ...pipeline.cube.reader import REASONS, CubePath, design_of, path_of, read_reasons
from ...pipeline.cube.summary import SHARE, mixed, unanswerable
from ...pipeline.cube.view import chooses, declared, only_estimates
from ...pipeline.execution.goal import unfinished
from ...pipeline.kind import CANDIDATE_FAILED, FAILED
from ...pipeline.planning.result import CAVEAT, RIVAL
from ..page import Note, Plot, Report, Section, Table
from . import advice
from . import plots as study_plots
from .aims import aims
from .design import MEASURES, methods, settings, true_values
from .estimates import Estimates, spoken
from .loops import nested_loop
from .overall import recovery
from .pairing import DIFFERENCE, STUDY, pair
from .parameters import focal, parameters, tabulate
from .populations import POPULATIONS
from .source import built_in_kind, narrowed, prepared, resolved

Items = Iterator[Note | Table | Plot]
MEANINGS = {
    "accuracy": "Accuracy, or power: the share of replications that chose the true number.",
    "underfit": "Underfit: the share of replications that chose too few.",
    "overfit": "Overfit: the share of replications that chose too many.",
    "undecided": "The share of replications in which the index made no choice.",
    SHARE: "The share of replications in which each index chose each number of classes.",
    "mean_selected": "The mean number chosen, over the decided replications.",
    "calibration": "Calibration: the mean of -1 for too few, 0 for right and +1 for too many.",
    "candidate_failed": "The share of replications that lacked a candidate. The indices chose "
    "among the rest, so losing the largest model hides overfit.",
    "replication_failed": "The share of replications that ended in an error.",
}
DIAGNOSTICS = ("unreplicated", "converged", "improper")
TESTS = ("test_size", "test_power")
IN_PARAMETERS = re.compile("^parameter_|_(se|width|power)$")  # That one table shows these.
MAX_FIGURES = 6  # of the kind's own variables
MAX_MEANS = 5000  # More means than this stay in their file, where bias is shown.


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
    source = path_of(cube)
    other = None if beside is None else prepared(beside)
    cube, other = narrowed(prepared(cube), other, where or {})
    if not cube["done"].any():
        raise InputError("No replication is done yet, so there is nothing to report.")
    design, estimates = design_of(cube), Estimates(cube)
    kind = built_in_kind(cube)
    conditions = resolved(cube, kind) if kind else []
    drawn = conditions if design.kind in POPULATIONS else []
    tabled = [each for each in drawn if not isinstance(each.population, ByName)]
    order = list(kind.variables) if kind else []
    names = sorted(declared(cube), key=lambda name: ([*order, name].index(name), name))
    shown = TESTS + DIAGNOSTICS
    measured = [n for n in names if n not in shown and not (kind and IN_PARAMETERS.search(n))]
    overall = list(recovery(cube))
    performance = tabulate(estimates) if kind and "parameter_estimate" in cube else pd.DataFrame()
    by_parameter = list(parameters(estimates, performance)) if len(performance) else []
    results: dict[str, Any] = {
        "Choosing the number": _choice(estimates)
        if chooses(cube) and not only_estimates(cube)
        else (),
        "Parameters": by_parameter,
    }
    if by_parameter and focal(estimates, performance)[1]:
        results = dict(reversed(results.items()))
    parts: dict[str, Any] = {
        "Aims and findings": [
            *[Note(design.description)] * bool(design.description),
            *aims(estimates, performance),
            *_cautions(cube),
        ],
        "Data-generating mechanisms": [
            *_mechanisms(estimates),
            *settings(cube, conditions, "population"),
            *true_values(cube, drawn),
            *(POPULATIONS[design.kind](tabled) if tabled else ()),
        ],
        "Methods": [
            *(methods(design.kind, conditions) if conditions else ()),
            *settings(cube, conditions, "analysis"),
        ],
        "Estimands and performance measures": _measures(cube, bool(by_parameter)),
        **results,
        "Recovery": overall,
        "Estimates": _variables(estimates, measured, 3 if overall else MAX_FIGURES),
        "On the same data sets": () if other is None else _beside(pair(cube, other)),
        "Failures and searches": _trouble(estimates, source),
    }
    taken: set[tuple[type, str]] = set()
    sections = [
        Section(title, kept)
        for title, items in parts.items()
        if (kept := [_as_file(item, taken) for item in items if _has_content(item)])
    ]
    versions = json.loads(cube.attrs["versions"])
    about = {
        "kind": design.kind,
        "seed": design.seed,
        "run with": "; ".join(", ".join(map(" ".join, each.items())) for each in versions),
    }
    return Report(f"Monte Carlo study: {design.name}", sections, about, json=False)


def _cautions(cube: xr.Dataset) -> Items:
    done = cube["done"]
    if unfinished(cube).any():
        each = done.sum("replication")
        yield Note(
            f"The study is unfinished: {int(done.sum()):,} of {done.size:,} replications are done, "
            f"{int(each.min())} to {int(each.max())} for each condition. Only those count.",
            caution=True,
        )
    for caution in (*unanswerable(cube), *mixed(cube)):
        yield Note(caution, caution=True)
    for code, what in (FAILED, "ended in an error"), (CANDIDATE_FAILED, "lacked a candidate"):
        if failed := int((done & (cube["status"] == code)).sum()):
            yield Note(f"{failed:,} of the replications {what}.", caution=True)
    if "unreplicated" in cube and (fits := cube["unreplicated"].where(done)).sum():
        yield Note(
            f"In {int(fits.sum()):,} of {int(fits.count()):,} fits, no second start reached the "
            "best log-likelihood. The last section says where.",
            caution=True,
        )


def _measures(cube: xr.Dataset, of_parameters: bool) -> Items:
    if chooses(cube) and not only_estimates(cube):
        yield Note(
            "One estimand is the number of classes. A rule's accuracy is the share of replications "
            "in which it chose the true number. It underfits with too few, and overfits with too "
            "many."
        )
    if of_parameters:
        yield Note(f"Each parameter of the fitted model is an estimand. {MEASURES}")
    yield Note(
        "Monte Carlo standard errors stand in parentheses. R counts the replications behind a "
        "row; an estimate that rests on fewer has its own count in brackets. A share of 0 or 1 "
        "has an estimated error of 0, but may be off by up to 3 / R."
    )


def _mechanisms(estimates: Estimates) -> Items:
    cube, design = estimates.cube, design_of(estimates.cube)
    count = cube.sizes["condition"]
    text = f"{int(cube['done'].sum()):,} replications in {count:,} condition{'s' * (count != 1)}."
    if estimates.options:
        text += " Conditions that differ only in their analysis saw the same data sets."
    yield Note(text)
    if design.population in (read_design(name).population for name in ("lta", "lta-robustness")):
        yield Note("The paper does not print its population; this one is reconstructed.")
    levels = [", ".join(map(label, estimates.levels([name])[name])) for name in estimates.factors]
    factors = pd.DataFrame({"factor": estimates.factors, "levels": levels})
    yield Table("factors", "The factors and their levels.", factors, view=factors)


def _choice(estimates: Estimates) -> Items:
    lines, table = study_plots.lines, estimates.table
    yield from lines(estimates, "accuracy", MEANINGS["accuracy"], "Accuracy", 12, True, 0.5)
    yield replace(table("accuracy", MEANINGS["accuracy"]), reach="text")
    yield from _if_any(estimates, "undecided", "candidate_failed")
    if "n_classes" in estimates.cube.dims:
        yield table(SHARE, MEANINGS[SHARE])
    yield from _variables(estimates, [name for name in TESTS if name in estimates.cube], figures=2)
    if estimates.tidy("accuracy").empty:
        yield replace(table("mean_selected", MEANINGS["mean_selected"]), reach="text")
        return
    if estimates.dims("accuracy") == ["fit_index"] and estimates.cube.sizes["fit_index"] > 1:
        yield advice.guideline(estimates)
    if (
        {RIVAL, "n"} <= {*estimates.factors}
        and estimates.cube["true_classes"].ndim == 1
        and "fit_index" in estimates.cube.dims
    ):
        yield advice.sizes(estimates.cube)
        yield Note(CAVEAT, caution=True)
    if estimates.others and estimates.dims("accuracy") == ["fit_index"]:
        caption = "The accuracy of each index in every condition."
        frame = estimates.tidy("accuracy")
        yield from nested_loop(estimates, frame, {"accuracy": None}, "accuracy_loops", caption)
    panels = 3 if len(estimates.levels(estimates.others)) <= 3 else 1
    yield from lines(
        estimates, "calibration", MEANINGS["calibration"], "Calibration", panels, mark=0
    )
    yield from study_plots.choices(estimates)
    for measure in "underfit", "overfit", "calibration", "mean_selected":
        yield table(measure, MEANINGS[measure])


def _if_any(estimates: Estimates, *measures: str) -> Items:
    tables = (estimates.table(measure, MEANINGS[measure]) for measure in measures)
    return (table for table in tables if table.frame[table.name].any())


def _variables(estimates: Estimates, names: list[str], figures: int) -> Items:
    for name in names:
        attrs = estimates.cube[name].attrs
        measures = {name: "mean"}
        if "truth" in attrs:
            measures |= {f"{name}_bias": "bias", f"{name}_rmse": "RMSE"}
        for measure, what in measures.items():
            title = spoken(name)[:1].upper() + spoken(name)[1:]
            caption = _caption(title, what, attrs.get("long_name") or title)
            if figures > 0 and (what != "mean" or len(measures) == 1):
                axis = title if what == "mean" else f"{title} ({what})"
                zero = 0 if what == "bias" else None
                plots = study_plots.lines(estimates, measure, caption, axis, mark=zero)
                figures -= len(plots)
                yield from plots
            table = estimates.table(measure, caption)
            redundant = measure == name and len(measures) > 1 and len(table.frame) > MAX_MEANS
            yield replace(table, reach="file", view=None) if redundant else table


def _caption(title: str, what: str, meaning: str) -> str:
    if what == "mean" and (event := re.fullmatch("1 if (.*?)(, (else 0|0 if .*))?", meaning)):
        return f"{title}: the share of replications in which {event[1]}."
    sentences = {
        "mean": "averaged over the replications",
        "bias": "on average, less the true value (its bias)",
        "RMSE": "and its root mean squared error about the true value",
    }
    return f"{title}, {sentences[what]}. {meaning}."


def _beside(joined: xr.Dataset) -> Items:
    estimates, (first, second) = Estimates(joined), joined.indexes[STUDY]
    count = joined["done"].groupby(joined["stream"]).any().sum()
    yield Note(
        f"{first} and {second} on the {int(count):,} data sets that both have done. A replication "
        f"that failed counts as wrong; the report of {second} shows its own failures."
    )
    if joined.attrs["code"]:
        yield Note("The data sets are the same only if both kinds generate them alike.", True)
    names = sorted(declared(joined))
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


def _trouble(estimates: Estimates, source: CubePath | None) -> Items:
    cube = estimates.cube
    status = np.where(cube["done"], cube["status"], 0)
    rows, columns = np.nonzero(status)
    if not len(rows):
        yield Note("No replication ended in an error or lacked a candidate.")
    elif source and Path(source, REASONS).expanduser().exists():
        cells = cube["condition"].to_numpy()[rows], cube["replication"].to_numpy()[columns]
        outcomes = np.where(status[rows, columns] == FAILED, "error", "lacked a candidate")
        found = pd.DataFrame({"outcome": outcomes, "reason": read_reasons(source, *cells)})
        counts = found.value_counts().rename("replications").reset_index()
        yield Table("reasons", "Why replications failed.", counts, view=counts.astype(str))
    shown = ["candidate_failed"] * ("selected" not in cube)  # Else it stands beside accuracy.
    yield from _if_any(estimates, "replication_failed", *shown)
    yield from _variables(
        estimates, [name for name in DIAGNOSTICS if name in declared(cube)], figures=0
    )


def _has_content(item: Note | Table | Plot) -> bool:
    return not isinstance(item, Table) or item.n_rows > 0


def _as_file(item: Note | Table | Plot, taken: set[tuple[type, str]]) -> Note | Table | Plot:
    """Keep two items from sharing a file, also where the file system ignores case."""
    if isinstance(item, Note):
        return item
    name = item.name
    while (type(item), name.casefold()) in taken:
        name += "_"
    taken.add((type(item), name.casefold()))
    return replace(item, name=name)
