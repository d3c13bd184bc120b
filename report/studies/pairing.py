"""Two studies on the same data sets, joined into one cube."""

import numpy as np
import pandas as pd
import xarray as xr

from ...errors import InputError
from ...pipeline.cube.reader import design_of, factors_of
from ...pipeline.cube.view import asked, chooses, correct, judged, values_of
from ...pipeline.kind import ANSWERABLE, JUDGING, OFFERED
from .estimates import derived

STUDY = "compared study"  # the dimension along which the two stand
DIFFERENCE = "accuracy_difference"


def pair(first: xr.Dataset, second: xr.Dataset) -> xr.Dataset:
    """Keep the data sets that both cubes have done, and the measures by index that both store.

    A condition is paired with each one that has its stream and the same level of any option
    that both studies vary.
    """
    cubes, names = [first, second], [design_of(cube).name for cube in (first, second)]
    if names[0] == names[1]:
        names[1] += " (beside)"
    if first.attrs["seed"] != second.attrs["seed"]:
        raise InputError(
            f"{names[0]} has the seed {first.attrs['seed']} and {names[1]} has "
            f"{second.attrs['seed']}, so they share no data sets. Run both with one seed."
        )
    for name, cube in zip(names, cubes, strict=True):
        if not (chooses(cube) and "fit_index" in cube.dims):
            raise InputError(f"{name} chooses no number of classes, so there is none to compare.")
    alike = [
        name
        for name in factors_of(first)
        if name in factors_of(second) and {*first[name].values} & {*second[name].values}
    ]
    left, right = (
        pd.DataFrame({name: cube[name].values.tolist() for name in ["stream", *alike]})
        .rename_axis("condition")
        .reset_index()
        for cube in cubes
    )
    pairs = left.merge(right, on=["stream", *alike])[["condition_x", "condition_y"]].to_numpy()
    shared = np.intersect1d(first["replication"], second["replication"])
    measures = [
        str(name)
        for name, variable in first.data_vars.items()
        if variable.attrs.get("summary") == "mean" and name in second
        if variable.dims[2:] == second[name].dims[2:] == ("fit_index",)
    ]
    stored = ["done", "status", "stream", "selected", "true_classes", *measures]
    first, second = cubes = [
        cube[[*stored, *(name for name in JUDGING if name in cube)]]
        .compute()
        .isel(condition=places)
        .sel(replication=shared)
        .assign_coords(condition=np.arange(len(pairs)))
        for cube, places in zip(cubes, pairs.T, strict=True)
    ]
    done = first["done"].variable & second["done"].variable
    if not done.any():
        raise InputError(
            f"{names[0]} and {names[1]} have done no data set in common. "
            "They need the same population values and replications."
        )
    indices = list(dict.fromkeys(index for cube in cubes for index in cube["fit_index"].values))

    def both(arrays: list[xr.DataArray], fill: object = np.nan) -> xr.DataArray:
        aligned = [
            each.reset_coords(drop=True).reindex(fit_index=indices, fill_value=fill)
            for each in arrays
        ]
        return xr.concat(aligned, pd.Index(names, name=STUDY)).transpose(..., STUDY, "fit_index")

    hits = both([correct(cube).where(judged(cube)) for cube in cubes])
    answerable = [cube.get(ANSWERABLE, cube["stream"].notnull()) for cube in cubes]
    joined = xr.Dataset(
        {
            "stream": first["stream"],
            # A replication that failed may hold -1.
            "true_classes": first["true_classes"].clip(second["true_classes"].variable),
            "done": done,
            "status": xr.zeros_like(done, "int8"),  # `values_of` has left the failures out.
            "selected": both([cube["selected"] for cube in cubes], -1),
            OFFERED: both([asked(cube) for cube in cubes], False),
            ANSWERABLE: xr.concat(
                [each.reset_coords(drop=True) for each in answerable], pd.Index(names, name=STUDY)
            ).T,
            DIFFERENCE: derived(
                hits.isel({STUDY: 0}, drop=True) - hits.isel({STUDY: 1}, drop=True),
                f"Accuracy of {names[0]} less that of {names[1]}, paired by data set",
            ),
        }
        | {
            name: derived(both([values_of(cube, name) for cube in cubes]), first[name].long_name)
            for name in measures
        },
        attrs=first.attrs | {"code": first.attrs["code"] or second.attrs["code"]},
    )
    own = [name for name in factors_of(second) if name not in alike]
    return joined.assign_coords({f"{name} ({names[1]})": second[name].variable for name in own})
