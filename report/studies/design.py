"""How a study was run, in full: its populations, its analyses and its measures."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...conditions.design import Condition
from ...conditions.populations.by_name import ByName
from ...conditions.populations.names import split
from ...models.display import label, number
from ...pipeline.cube.reader import design_of
from ..page import Note, Table
from .populations import distinct

MAX_POPULATIONS, MAX_SHOWN, MAX_VALUES = 200, 12, 6
IN_TABLES = ("means", "sd", "initial", "transitions", "items", "values")  # see `true_values`
# The class that a name holds, which becomes a column of the table.
CLASS_IN_NAME = re.compile(r"^(initial|share)\((\d+)\)|^(transition\(.*to) (\d+)\)")
MEASURES = (
    "Bias is the mean estimate less the true value, and relative bias is that as a share of the "
    "true value. The empirical SE is the SD of the estimates, and the model SE is the root of the "
    "mean squared standard error, so the two agree if the standard errors are right. RMSE is the "
    "root mean squared error. Coverage is the share of 95% intervals that hold the true value, and "
    "width is their mean length. Power is the share of estimates that differ significantly from "
    "zero; where the true value is zero, it is the test's size. An estimate without a standard "
    "error counts as neither covered nor significant."
)


def settings(cube: xr.Dataset, conditions: list[Condition], table: str) -> Iterator[Table]:
    """List the population's keys that were set, or all of the analysis's, with their values."""
    rows: list[dict[str, Any]] = [getattr(design_of(cube), table)]
    if conditions:
        used = [getattr(each, table) for each in conditions]
        given = {key for each in used for key in each.model_dump(exclude_defaults=True)}
        keys = given - {*IN_TABLES} if table == "population" else None
        rows = [each.model_dump(mode="json", include=keys) for each in used]
        for row, each in zip(rows, used, strict=True):
            for key in {"model", "covariates", "outcomes", "subgroups"} & row.keys():
                row[key] = each.model_dump(mode="json", exclude_defaults=True).get(key)
    values: dict[str, dict[str, None]] = {}
    for row in rows:
        for key, value in row.items():
            values.setdefault(key, {})[_written(value)] = None
    cells = [
        "; ".join([*own][:MAX_VALUES])
        + f"; and {len(own) - MAX_VALUES} more" * (len(own) > MAX_VALUES)
        for own in values.values()
    ]
    frame = pd.DataFrame({"key": list(values), "values": cells})
    caption = f"The settings of the {table}. A key with several values varies over the conditions."
    yield Table(f"{table}_settings", caption, frame, "page", view=frame)


def _written(value: Any) -> str:
    if value is None or value in ([], {}):
        return "not set"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def true_values(cube: xr.Dataset, conditions: list[Condition]) -> Iterator[Table]:
    """Tabulate each population's parameters as they came out of any calibration."""
    if not conditions:
        return
    for place, each in enumerate(conditions if "true_sd" in cube else ()):
        if not isinstance(each.population, ByName):
            each.population.take_sds(cube["true_sd"][place].to_numpy())
    groups = distinct(conditions, lambda population: population.model_dump_json(exclude={"n"}))
    found: dict[str, list[str]] = {}
    for title, population in groups[:MAX_POPULATIONS]:
        values = json.dumps(population.true_values({"by_origin": _by_origin(population)}))
        found.setdefault(values, []).append(", ".join(title) or "all conditions")
    rows = [
        {"population": "; ".join(titles) if len(found) > 1 else "all conditions"} | row
        for values, titles in found.items()
        for row in _rows(json.loads(values))
    ]
    if not rows:
        return
    frame = pd.DataFrame(rows)
    shown = frame[frame["population"].isin(frame["population"].unique()[:MAX_SHOWN])]
    keys = ["population"] * (len(found) > 1) + ["parameter"]
    view = shown.set_index(keys).filter(like="class ").map(lambda x: "" if x != x else number(x))
    caption = (
        "The population's parameters, after any calibration. Shares and transitions are averages "
        "over any covariates, effects are on the log odds, and scores are described before any "
        "rounding."
    )
    if len(shown) < len(frame) or len(groups) > MAX_POPULATIONS:
        caption += f" The page shows {MAX_SHOWN} populations, and the file up to {MAX_POPULATIONS}."
    yield Table("population", caption, frame, "page", view=view)


def _by_origin(population: Any) -> bool:
    """Tables of effects are shown in full; a model's are shown as it has them."""
    return getattr(population.model, "by_origin", False) if isinstance(population, ByName) else True


def _rows(values: dict[str, float]) -> Iterator[dict[str, Any]]:
    """Give each parameter a row, with a column for each class."""
    cells: dict[str, dict[str, float]] = {}
    for name, value in values.items():
        head, where = split(name)
        k = where.pop("class", "")
        if found := CLASS_IN_NAME.match(head):
            k = found[2] or found[4]
            head = (found[1] or f"{found[3]} class)") + head[found.end() :]
        repeated = ("difference(", *["residual("] * ("residual" in values))
        if not head.startswith(repeated) and " on (intercept)" not in head:
            cells.setdefault(" ".join([head, *map(" ".join, where.items())]), {})[k] = value
    classes = sorted({int(k) for own in cells.values() for k in own if k}) or [1]
    for name, own in cells.items():
        if any(own.values()) or name.startswith("mean("):
            by_class = {f"class {k}": own.get(str(k), own.get("", np.nan)) for k in classes}
            yield {"parameter": name} | by_class


def methods(kind: str, conditions: list[Condition]) -> Iterator[Note]:
    """Describe the analysis in words; `settings` has every option."""

    def each(key: str) -> str:
        values = dict.fromkeys(label(getattr(c.analysis, key)) for c in conditions)
        return " or ".join(values)

    if kind == "tree":
        yield Note(
            f"A growth-curve tree was grown on each data set, with tests at the level "
            f"{each('alpha')}, and then pruned by each index in turn. Leaves were matched to the "
            "true subgroups so that most persons agree."
        )
        return
    candidates = sorted({k for c in conditions for k in c.analysis.classes})
    tests = dict.fromkeys(test for c in conditions for test in c.analysis.tests)
    model = {"lta": "Latent class models", "gmm": "Growth mixtures"}.get(kind, "Mixtures")
    text = f"{model} with {', '.join(map(str, candidates)) or 'one up to too many'} classes were "
    text += f"fitted to each data set by maximum likelihood, from {each('starts')} random starts "
    text += f"of which the best {each('finals')} ran to convergence. "
    if tests:
        text += f"The tests {', '.join(tests)} were run at the level {each('alpha')}. "
    if kind != "enumeration":
        text += (
            "The parameters are those of the fit with the true number of classes, whatever the "
            "indices chose. Its classes were matched to the true ones so that most persons agree. "
        )
    yield Note(text + "A data set on which a fit failed was counted, and never drawn again.")
