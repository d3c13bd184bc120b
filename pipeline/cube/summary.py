"""Summaries of a cube over its replications, each with its Monte Carlo standard error."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...cautions import Caution, warn
from ...conditions.design import label
from ..kind import ANSWERABLE, CANDIDATE_FAILED, FAILED, JUDGING
from .pooling import Estimate, Measure, Pool
from .reader import CubePath, procedures_of
from .view import asked, chooses, correct, declared, has_value, judged, only_estimates, view

LAZY_BYTES = 200_000_000  # of the summarised variables as float64
CHOICES = ("accuracy", "underfit", "overfit", "undecided")
DECIDED = ("mean_selected", "calibration")
SHARE = "selected_share"  # of each candidate
FAILURES = ("candidate_failed", "replication_failed")
COUNTS = ("replications", "index_replications", "conditions_pooled", "conditions_lacking")
PERFORMANCE = {
    "mean": "_estimate",
    "bias": "_estimate_bias",
    "relative_bias": "_estimate_relative_bias",
    "empirical_se": "_empirical_se",
    "model_se": "_model_se",
    "rmse": "_estimate_rmse",
    "coverage": "_coverage",
    "width": "_width",
    "power": "_power",
}
MAX_NAMED = 6  # levels in a caution
By = str | Sequence[str] | None


def summary(
    cube: CubePath | xr.Dataset, by: By = None, *, where: Mapping[str, Any] | None = None
) -> xr.Dataset:
    """Summarise the done replications of each condition, or pool all factors but those in `by`.

    Pooled conditions weigh equally. `where` keeps some levels of the factors or of `fit_index`.

    `accuracy`, `underfit`, `overfit` and `undecided` are shares that sum to 1; `mean_selected`
    and `calibration` are means over the decided replications. The kind's own variables follow,
    with `_bias` and `_rmse` where it declares a truth, and Morris, White and Crowther's other
    measures where it stores standard errors. Each has an `_mcse` twin. The summary
    of a large cube is lazy: select from it, then call `.compute()`.
    """
    result, cautions = summarise(view(cube, where), by)
    warn(cautions)
    return result


def summarise(cube: xr.Dataset, by: By = None) -> tuple[xr.Dataset, list[Caution]]:
    """Return the summary of a `view`, and what its reader should know."""
    pool = Pool(cube, [by] if isinstance(by, str) else by)
    sources = [*["selected"] * chooses(cube), "status", *declared(cube)]
    lazy = 8 * sum(cube[source].size for source in sources) >= LAZY_BYTES
    done = cube["done"].variable.sum("replication")
    result, counts = {"replications": pool.total(done)}, {}
    for source in sources:
        for name, found in (_lazily if lazy else estimate)(cube, source, pool).items():
            result |= {name: found.mean, f"{name}_mcse": found.mcse}
            if (source, name) == ("selected", "undecided"):
                counts["index_replications"] = found.cells
    if by is not None:
        counts["conditions_pooled"], counts["conditions_lacking"] = pool.coverage(done > 0)
    elif "true_classes" in cube and "replication" not in cube["true_classes"].dims:
        result["true_classes"] = cube["true_classes"].variable.compute()
    labelled = pool.label(result | counts)
    return labelled, [*_uneven(labelled), *unanswerable(cube, by is not None), *mixed(cube)]


def _uneven(result: xr.Dataset) -> Iterator[Caution]:
    if "conditions_lacking" not in result:
        return
    counts = result[["conditions_pooled", "conditions_lacking"]].expand_dims("_")
    frame = counts.to_dataframe().reset_index().drop(columns="_")
    levels = []
    for row in frame.to_dict("records"):
        held, lacking = row.pop("conditions_pooled"), row.pop("conditions_lacking")
        if held and lacking:
            name = label({str(key): level for key, level in row.items()}) or "the pool"
            levels.append(f"{name} lacks {lacking} of {held + lacking}")
    if levels:
        more = f"; and {len(levels) - MAX_NAMED} more" * (len(levels) > MAX_NAMED)
        yield Caution(
            "conditions_lacking",
            f"Not every level pools the same conditions: {'; '.join(levels[:MAX_NAMED])}{more}. "
            "A difference between levels may come from the pooled factors.",
            serious=True,
        )


def unanswerable(cube: xr.Dataset, pooled: bool = False) -> Iterator[Caution]:
    if ANSWERABLE not in cube or not chooses(cube) or only_estimates(cube):
        return
    if count := int((cube[ANSWERABLE] == 0).sum()):
        total = cube.sizes["condition"]
        yield Caution(
            "unanswerable",
            f"In {count} of {total} conditions the candidates lack the true number or any rival "
            "to it, so those conditions have no accuracy, underfit, overfit or calibration.",
            serious=pooled and count < total,
        )


def mixed(cube: xr.Dataset) -> Iterator[Caution]:
    if "made_by" not in cube or "procedures" not in cube.attrs:
        return
    if len(procedures := procedures_of(cube.attrs)) > 1:
        made_by = cube["made_by"].to_numpy()[cube["done"].to_numpy()]
        counts = np.bincount(made_by.astype(int), minlength=len(procedures))
        parts = [f"{n:,} by {each}" for n, each in zip(counts, procedures, strict=True) if n]
        if len(parts) > 1:
            text = f"Different code made these replications: {'; '.join(parts)}."
            yield Caution("mixed_code", f"{text} The variable made_by says which.")


def estimate(cube: xr.Dataset, source: str, pool: Pool) -> dict[str, Estimate]:
    """Estimate the measures that rest on one variable: `selected`, `status` or a declared one."""
    if source == "selected" and chooses(cube):
        names, measures = ["done", source, "true_classes", *JUDGING], _choices
        names += ["n_classes"] * ("n_classes" in cube.dims)
    elif source == "status":
        names, measures = ["done", source], _failures
    else:
        truth = cube[source].attrs.get("truth", "")
        names = ["done", "status", source, truth]
        measures = partial(_own, source, {k: cube[k].attrs for k in (source, truth) if k})
    variables = {name: cube[name].variable for name in names if name in cube}
    found, roots = pool.estimate(variables, measures), [f"{source}_rmse"]
    if stem := stem_of(cube, source):
        # Each condition's estimates vary about its own mean.
        own = found if pool.apart else Pool(cube, None).estimate(variables, measures)
        variables |= {"centre": own[source].mean, "count": own[source].cells}
        variables["se"] = cube[f"{stem}_se"].variable
        found |= pool.estimate(variables, partial(_spreads, stem, truth))
        roots += [f"{stem}_empirical_se", f"{stem}_model_se"]
    for name in found.keys() & roots:
        root = found[name].mean ** 0.5
        mcse = found[name].mcse / (2 * root.where(root > 0, np.inf))  # the delta method
        found[name] = found[name]._replace(mean=root, mcse=mcse)
    return found


def stem_of(cube: xr.Dataset, source: str) -> str:
    """Return NAME, if this is a NAME_estimate that has a truth and a NAME_se beside it; else ""."""
    stem = source.removesuffix("_estimate")
    paired = stem != source and f"{stem}_se" in cube and "truth" in cube[source].attrs
    return stem if paired else ""


def source_of(cube: xr.Dataset, measure: str) -> str:
    """Return the variable behind a measure."""
    if measure in FAILURES:
        return "status"
    if measure in (*CHOICES, *DECIDED, SHARE) and chooses(cube):
        return "selected"
    if measure in cube.data_vars:
        return measure
    measure = re.sub("_(empirical|model)_se$", "_estimate", measure)
    return re.sub("_(relative_bias|bias|rmse)$", "", measure)


def performance(stem: str) -> dict[str, str]:
    """Name the measures of estimates that have standard errors: in short, and in a summary."""
    return {short: stem + suffix for short, suffix in PERFORMANCE.items()}


def _spreads(stem: str, truth: str, cells: dict[str, Any]) -> Iterator[Measure]:
    values, true, count = cells[f"{stem}_estimate"], cells[truth], cells["count"]
    counted = cells["done"] & (cells["status"] != FAILED) & values.notnull()
    relative = values / true.where(true != 0) - 1
    yield Measure(f"{stem}_estimate_relative_bias", relative, counted & relative.notnull())
    squares = (values - cells["centre"]) ** 2 * (count / (count - 1).clip(1))
    yield Measure(f"{stem}_empirical_se", squares, counted & (count > 1))
    yield Measure(f"{stem}_model_se", cells["se"] ** 2, counted & cells["se"].notnull())


def _failures(cells: dict[str, Any]) -> Iterator[Measure]:
    for name, code in zip(FAILURES, (CANDIDATE_FAILED, FAILED), strict=True):
        yield Measure(name, cells["status"] == code, cells["done"])


def _choices(cells: dict[str, Any]) -> Iterator[Measure]:
    values, counted, scored = cells["selected"], asked(cells), judged(cells)
    decided, excess = values >= 0, values - cells["true_classes"]
    yield Measure("accuracy", correct(cells), scored)
    yield Measure("underfit", decided & (excess < 0), scored)
    yield Measure("overfit", decided & (excess > 0), scored)
    yield Measure("undecided", ~decided, counted)
    yield Measure("mean_selected", values, counted & decided)
    yield Measure("calibration", np.sign(excess), scored & decided)
    if "n_classes" in cells:
        yield Measure(SHARE, values == cells["n_classes"], counted)


def _own(source: str, attrs: dict[str, Any], cells: dict[str, Any]) -> Iterator[Measure]:
    values = cells[source]
    counted = cells["done"] & (cells["status"] != FAILED) & has_value(values, attrs[source])
    yield Measure(source, values, counted)
    if truth := attrs[source].get("truth"):
        error = values - cells[truth].astype(float)
        counted = counted & has_value(cells[truth], attrs[truth])
        yield Measure(f"{source}_bias", error, counted)
        yield Measure(f"{source}_rmse", error * error, counted)


def _lazily(cube: xr.Dataset, source: str, pool: Pool) -> dict[str, Estimate]:
    """Return `estimate` as Dask arrays. No replications give their shapes at no cost."""
    import dask.array  # Only a large cube needs it.

    task = dask.delayed(partial(estimate, cube, source, pool))()

    def promised(blank: xr.Variable, value: Any) -> xr.Variable:
        return blank.copy(data=dask.array.from_delayed(value.data, blank.shape, blank.dtype))

    return {
        name: Estimate(*(promised(blank, task[name][j]) for j, blank in enumerate(blanks)))
        for name, blanks in estimate(cube.isel(replication=slice(0)), source, pool).items()
    }
