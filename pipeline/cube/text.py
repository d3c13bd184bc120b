"""Cubes and their summaries as plain text."""

import io
import shlex
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from ...errors import InputError
from ...models.spreadsheet import inert
from ..execution.goal import unfinished
from ..kind import CANDIDATE_FAILED, FAILED
from ..replay import Replay
from .reader import CubePath, design_of, factors_of, read_failures
from .summary import CHOICES, FAILURES, PERFORMANCE, mixed, performance
from .view import view

SHOWN = CHOICES + FAILURES
MAX_ROWS = 40


def summary(result: xr.Dataset) -> str:
    """Tabulate the shares of each choice or, for a kind that makes none, its own measures."""
    frame = _frame(result)
    if "index_replications" in result:
        always = SHOWN[:3] if frame["accuracy"].notna().any() else ("mean_selected",)
        measures = [*always, *(name for name in SHOWN[3:] if (frame[name] > 0).any())]
    else:
        measures = [name for name in frame if f"{name}_mcse" in frame]
    labels = [name for name in frame if name not in result.data_vars]
    table = frame[[*labels, "replications"]].copy()
    for name in measures:
        pairs = zip(frame[name], frame[f"{name}_mcse"], strict=True)
        table[name] = [_estimate(*pair, ".3f" if name in SHOWN else ".4g") for pair in pairs]
    text = f"{table.to_string(index=False)}\nMonte Carlo standard errors are in parentheses."
    return "\n\n".join(filter(None, [text, _tests(result)]))


def _tests(result: xr.Dataset) -> str:
    if "test_size" not in result:
        return ""
    names = [f"test_{what}{twin}" for what in ("size", "power") for twin in ("", "_mcse")]
    frame = result[names].compute().to_dataframe([*result["replications"].dims, "test"])
    frame = frame.reset_index().dropna(subset=names[::2], how="all")
    table = frame.drop(columns=[*names, "condition", "test"], errors="ignore").assign(
        test=frame["test"]
    )
    for name in names[::2]:
        pairs = zip(frame[name], frame[f"{name}_mcse"], strict=True)
        table[name.removeprefix("test_")] = [_estimate(*pair, ".3f") for pair in pairs]
    return table.to_string(index=False) if len(table) else ""


def parameters(result: xr.Dataset) -> str:
    """Tabulate each parameter's performance, with the largest Monte Carlo error of each measure."""
    frame = parameters_frame(result)
    errors = frame.filter(regex="_mcse$").max().dropna()
    largest = ", ".join(f"{str(name).removesuffix('_mcse')} {x:.2g}" for name, x in errors.items())
    table = frame.drop(columns=frame.filter(regex="_mcse$").columns)
    for name in ["truth", *PERFORMANCE]:
        table[name] = [_estimate(x, np.nan, "z.3f") for x in table[name]]
    note = f"\nThe largest Monte Carlo standard errors: {largest}." if largest else ""
    return table.to_string(index=False) + note


def parameters_frame(result: xr.Dataset) -> pd.DataFrame:
    """Give a row to each estimand in each condition."""
    if "parameter_estimate" not in result:
        raise InputError(
            "The cube holds no parameters with their standard errors.",
            "They need the true number of classes among the candidates.",
        )
    columns = {"truth": result["parameter_estimate"] - result["parameter_estimate_bias"]}
    for short, name in performance("parameter").items():
        columns |= {short: result[name], f"{short}_mcse": result[f"{name}_mcse"]}
    frame = xr.Dataset(columns).compute().to_dataframe([*result["replications"].dims, "estimand"])
    frame = frame.reset_index().drop(columns="condition", errors="ignore").dropna(subset="mean")
    factors = [name for name in frame if name not in (*columns, "estimand")]
    return frame[[*factors, "estimand", *columns]]


def summary_csv(result: xr.Dataset, parameters: bool = False) -> str:
    frame = parameters_frame(result) if parameters else _frame(result)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].astype(str).map(inert)
    return frame.to_csv(index=False).rstrip()


def status(path: CubePath, running: bool) -> str:
    cube = view(path)
    done, lacking = cube["done"], unfinished(cube)
    state = "running" if running else "not running" if lacking.any() else "complete"
    total = int(done.sum()) + int((~done[lacking]).sum())
    parts = [
        f"{design_of(cube).name}: {int(done.sum()):,} of {total:,} replications done in "
        f"{cube.sizes['condition']:,} conditions; {state}."
    ]
    if lacking.any():
        counts = pd.DataFrame({name: cube[name].to_numpy() for name in factors_of(cube)})
        counts["done"] = done.sum("replication").to_numpy()
        parts.append(f"Unfinished:\n{counts[lacking].to_string(index=False, max_rows=MAX_ROWS)}")
    return "\n\n".join(filter(None, [*parts, *mixed(cube), failures(path)]))


def failures(path: CubePath) -> str:
    """Count the failures, and give the commonest reasons with a cell to replay."""
    found, printed = read_failures(path), io.StringIO()
    console = Console(file=printed, width=10_000, color_system=None, force_jupyter=False)
    for code, what in ((FAILED, "failed"), (CANDIDATE_FAILED, "lacked a candidate")):
        cells = found[found["status"] == code]
        if cells.empty:
            continue
        grid = Grid.grid(Column(justify="right", min_width=7), Column(), padding=(0, 2))
        for reason, count in cells["reason"].value_counts().head(3).items():
            first = cells[cells["reason"] == reason].iloc[0]
            levels = (shlex.quote(f"{name}={first[name]}") for name in found.columns[:-3])
            cell = [*(f"--where {each}" for each in levels), f"--replication {first.replication}"]
            grid.add_row(f"{count:,}", Text(f"{reason}\nfirst at {' '.join(cell)}"))
        console.print(Text(f"Replications that {what}: {len(cells):,}"), grid)
    return "\n".join(map(str.rstrip, printed.getvalue().splitlines()))


def replay(cell: Replay) -> str:
    by_dims: dict[Any, list[Any]] = {}
    for name, variable in cell.result.drop_vars("failure").items():
        by_dims.setdefault(variable.dims, []).append(name)
    parts = [f"{cell.condition}, replication {cell.stored['replication'].item()}"]
    for dims, names in by_dims.items():
        if dims:
            table: Any = cell.result[names].to_dataframe(dims)
            parts.append((table.unstack() if len(dims) > 1 else table).to_string())
        else:
            parts.append("\n".join(f"{name}: {cell.result[name].item()}" for name in names))
    parts.append(cell.result["failure"].item())
    if not cell.stored["done"]:
        parts.append("The cube does not hold this cell yet.")
    elif differences := cell.differences():
        parts.append(f"The cube holds other values of {', '.join(differences)}.")
        parts.append(cell.other_code and f"Other code made them: {cell.other_code}.")
    else:
        parts.append("The cube holds the same values.")
    return "\n\n".join(filter(None, parts))


def _frame(result: xr.Dataset) -> pd.DataFrame:
    """Flatten the measures over conditions and fit indices; finer ones need Python."""
    dims = [*result["replications"].dims, *(["fit_index"] if "fit_index" in result.dims else [])]
    names = [name for name, each in result.data_vars.items() if set(each.dims) <= set(dims)]
    frame = result[names].compute().to_dataframe([d for d in dims if d in result[names].dims])
    frame = frame.reset_index().drop(columns="condition", errors="ignore")
    if "index_replications" in frame:  # A row counts the replications that had its index.
        counts = frame.pop("index_replications")
        frame = frame.assign(replications=counts)[(counts > 0) | (frame["replications"] == 0)]
        names.remove("index_replications")
    labels = [name for name in (*result.coords, "fit_index") if name in frame]
    labels.sort(key=lambda name: name == "fit_index")
    return frame[list(dict.fromkeys([*labels, *names]))]


def _estimate(mean: float, mcse: float, style: str) -> str:
    if np.isnan(mean):
        return "-"
    return f"{mean:{style}}" + ("" if np.isnan(mcse) else f" ({mcse:{style}})")
