"""Reading a cube, whatever its kind."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from ...conditions.design import Design
from ...errors import InputError
from ..procedure import FIRST_REVISIONS, Procedure
from .integrity import METADATA, check_whole

FORMAT_VERSION = 2
# In a group of its own, since a text variable would break `cube.where(cube.done)`.
REASONS = "failures/reason"

CubePath = str | os.PathLike[str]


def open_cube(cube: CubePath | xr.Dataset) -> xr.Dataset:
    """Open a cube lazily, with `done` read first, and refuse it if its files are damaged.

    The writer sets `done` last, so every cell that this mask admits is whole, even in a cube
    that a run is still filling.
    """
    if isinstance(cube, xr.Dataset):
        if "done" not in cube:
            raise InputError("This dataset is no cube: it has no variable `done`.")
        if is_cube(source := path_of(cube)) and "study" in cube.attrs:
            check_whole(Path(source))
    else:
        check_cube(path := Path(cube).expanduser())
        check_whole(path)
        cube = open_unchecked(path)
    return cube.assign(done=cube["done"].compute())


def open_unchecked(path: Path) -> xr.Dataset:
    return xr.open_zarr(path, chunks=None, consolidated=True, zarr_format=3)


def read_failures(path: CubePath) -> pd.DataFrame:
    """List each done replication that failed or lacked a candidate, with its reason."""
    cube = open_cube(path)
    status = np.where(cube["done"], cube["status"], 0)
    cells = rows, columns = np.nonzero(status)
    return pd.DataFrame(
        {name: cube[name].to_numpy()[rows].tolist() for name in factors_of(cube)}
        | {"replication": columns, "status": status[cells], "reason": read_reasons(path, *cells)}
    )


def read_reasons(path: CubePath, conditions: Any, replications: Any) -> list[str]:
    """Return why each of these cells has a status other than 0."""
    if not len(conditions):
        return []
    if not (stored := Path(path).expanduser() / REASONS).exists():  # a copy that xarray wrote
        return ["The reason was not kept."] * len(conditions)
    reasons = zarr.open_array(stored, mode="r")
    return np.asarray(reasons.vindex[conditions, replications]).tolist()


def path_of(cube: CubePath | xr.Dataset) -> Any:
    """Return where a cube's files are, which hold the reasons for failures; None if nowhere."""
    return cube.encoding.get("source") if isinstance(cube, xr.Dataset) else os.fspath(cube)


def is_cube(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return Path(source, METADATA).expanduser().exists()
    return isinstance(source, xr.Dataset)


def check_cube(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(f"There is no cube at {path}.")
    try:
        attrs = json.loads((path / METADATA).read_bytes())["attributes"]
        version, _ = int(attrs["format_version"]), attrs["study"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        if (path / "done" / METADATA).exists():
            raise InputError(
                f"The cube is damaged: {path / METADATA}, which describes it, is missing or torn.",
                "Copy that file again, or run the study into a new cube.",
            ) from None
        raise InputError(f"{path} is not a cube. Nothing in it was changed.") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, from a later latentcube; upgrade to use it."
        )


def design_of(cube: xr.Dataset) -> Design:
    return Design.model_validate_json(cube.attrs["study"])


def procedures_of(attrs: Mapping[Any, Any]) -> list[Procedure]:
    """Return the procedures that `made_by` counts."""
    if "procedures" in attrs:
        return [Procedure.model_validate(each) for each in json.loads(attrs["procedures"])]
    if attrs["code"]:
        return [Procedure(code=attrs["code"], revisions=FIRST_REVISIONS)]
    return [Procedure(revisions={json.loads(attrs["study"])["kind"]: 1})]


def stored_factors(cube: xr.Dataset) -> list[dict[str, Any]]:
    """Return the factors of each condition that the Dataset has kept, as the study gave them."""
    stored = json.loads(cube.attrs["conditions"])
    return [stored[place] for place in cube.indexes["condition"]]


def factors_of(cube: xr.Dataset) -> list[str]:
    """Return the names of the factors, in the order of the study file."""
    present = [str(name) for name, each in cube.coords.items() if each.dims == ("condition",)]
    stated = list(json.loads(cube.attrs.get("conditions", "[{}]"))[0])
    return [
        name for name in dict.fromkeys(stated + present) if name in set(present) - {"condition"}
    ]


def run_folder(path: Path) -> Path:
    """The folder beside a cube for its lease, its journal and its workers' logs."""
    path = path.expanduser().resolve()
    return path.with_name(path.name + ".run")
