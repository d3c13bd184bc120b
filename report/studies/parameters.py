"""How well each parameter is estimated, by Morris, White and Crowther's measures."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ...models.display import label, number
from ...pipeline.cube.reader import design_of
from ...pipeline.cube.summary import performance
from ...pipeline.cube.view import values_of
from ..page import Plot, Table
from ..style import COLOURS, GREY
from .estimates import Estimates, described, with_errors
from .loops import nested_loop
from .plots import legend, wrap_panels

MAX_FOCAL, MAX_ROWS, MAX_PANELS, MAX_INTERVALS = 3, 400, 12, 1000
HEADINGS = {"empirical_se": "empirical SE", "model_se": "model SE", "rmse": "RMSE"}
HEADINGS["relative_bias"] = "relative bias"


def tabulate(estimates: Estimates) -> pd.DataFrame:
    """Give a row to each estimand in each condition, and a column to each measure and its error."""
    keys, frame = [*estimates.factors, "estimand"], pd.DataFrame()
    for short, name in performance("parameter").items():
        own = estimates.tidy(name).rename(columns={name: short, f"{name}_mcse": f"{short}_mcse"})
        frame = (
            own if short == "mean" else frame.merge(own.drop(columns="replications"), "left", keys)
        )
    frame.insert(len(keys), "truth", (frame["mean"] - frame["bias"]).round(10))
    return frame[[*frame.columns.drop("replications"), "replications"]]


def focal(estimates: Estimates, frame: pd.DataFrame) -> tuple[list[str], bool]:
    """Return the estimands to lead with, and whether the study's file asked for them."""
    names = frame["estimand"].drop_duplicates()
    asked = [
        name for name in design_of(estimates.cube).analysis.get("derived", {}) if name in {*names}
    ]
    effects = names[names.str.contains(r" on (?!\(intercept\))|^difference\(|\{")].tolist()
    real = frame.loc[frame["truth"].abs() > 0, "estimand"].unique()
    asked += sorted(effects, key=lambda name: name not in real)
    if asked:
        return asked, True
    errors = (frame["coverage"] - 0.95).abs().groupby(frame["estimand"], sort=False).mean()
    return [str(name) for name in errors.sort_values(ascending=False, kind="stable").index], False


def parameters(estimates: Estimates, frame: pd.DataFrame) -> Iterator[Table | Plot]:
    names, asked = focal(estimates, frame)
    caption = "The performance of each estimate, in the fit with the true number of classes."
    shown = frame
    if len(frame) > MAX_ROWS:
        count = max(1, MAX_ROWS // estimates.cube.sizes["condition"])
        shown = frame[frame["estimand"].isin(names[:count])]
        which = "that the study is about" if asked else "whose coverage is furthest from 95%"
        caption += f" The page shows those {which}, and the file has all."
    view = pd.DataFrame({"truth": ["" if x != x else number(x) for x in shown["truth"]]})
    for name in performance("parameter"):
        cells = np.where(shown[name].isna(), "", with_errors(shown, name))
        view[HEADINGS.get(name, name)] = cells
    stubs = shown[[*estimates.others, *estimates.x, "estimand", "replications"]].astype(object)
    view.index = pd.MultiIndex.from_frame(stubs.map(label).rename(columns={"replications": "R"}))
    yield Table("parameters", caption, frame, "text" if len(shown) <= 24 else "page", view=view)
    for place, name in enumerate(names[: MAX_FOCAL if asked else 1], 1):
        own, why = frame[frame["estimand"] == name], "" if asked else ", the worst covered"
        suffix = f"_{place}" * (place > 1)
        marks = {"bias": 0.0, "coverage": 0.95} | ({"power": 0.8} if asked else {})
        caption = f"{', '.join(marks).capitalize()} of {name}{why}, in every condition."
        yield from nested_loop(estimates, own, marks, f"parameter_loops{suffix}", caption)
        yield from _zip(estimates, name, f"zip{suffix}", why)


def _zip(estimates: Estimates, estimand: str, name: str, why: str) -> Iterator[Plot]:
    cube = estimates.cube.sel(estimand=estimand)
    held = cube["true_value"].notnull() & (cube["done"] & cube["parameter_low"].notnull()).any(
        "replication"
    )
    places = np.flatnonzero(held)
    if not len(places):
        return
    caption = (
        f"A zip plot of the 95% intervals of {estimand}{why}, less the true value. They are "
        "ranked by how many standard errors their estimates lie from the truth. If all is well, "
        "only those above the dashed line miss, and as often on either side."
    )
    if len(places) > MAX_PANELS:
        caption += f" These are {MAX_PANELS} of the {len(places)} conditions, evenly spread."
        places = places[np.linspace(0, len(places) - 1, MAX_PANELS).round().astype(int)]
    titles = described(estimates.conditions.iloc[places][estimates.others + estimates.x])

    def draw(figure: Any) -> None:
        grid, handles = wrap_panels(figure, titles, most=4, sharex=True, sharey=True), []
        reaches = []
        for axes, place in zip(grid, places, strict=True):
            cells, truth = cube.isel(condition=place), float(cube["true_value"][place])
            found = [values_of(cells, f"parameter_{k}") for k in ("estimate", "se", "low", "high")]
            table = np.column_stack(found)[cells["done"].to_numpy()]
            estimate, se, low, high = table[np.isfinite(table).all(axis=1)][:MAX_INTERVALS].T
            rank = 100 * (abs((estimate - truth) / se).argsort().argsort() + 1) / len(se)
            covers = (low <= truth) & (truth <= high)
            handles = [
                axes.hlines(rank[own], low[own] - truth, high[own] - truth, colors=colour, lw=0.8)
                for own, colour in ((covers, COLOURS[6]), (~covers, COLOURS[3]))
            ]
            axes.axvline(0, color="black", lw=0.6)
            axes.axhline(95, color=GREY, lw=0.6, ls="--")
            reaches.append(np.quantile(abs(np.r_[low, high] - truth), 0.98) if len(se) else 0)
        grid[0].set(xlim=1.3 * (max(reaches) or 1) * np.array([-1, 1]), yticks=[5, 50, 95])
        figure.supxlabel("Interval less the true value", size=9)
        figure.supylabel("Centile of the standardised error", size=9)
        legend(figure, handles, ["Covers", "Misses"])

    yield Plot(name, caption, draw)
