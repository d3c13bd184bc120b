"""Write results so that a spreadsheet runs nothing in them and nobody's files are lost."""

import json
import re
import tempfile
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..models.spreadsheet import inert

CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffe\uffff]")
# A number, with any mark, standard error and count after it.
NUMERIC = re.compile(r"[<>]?-?[\d.]+(e[+-]\d+)?%?([* ]| \(\S+\)( \[\d+\])?)?| ?")
MANIFEST = ".latentcube-files"  # the names of the files that we wrote in a folder


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """Move a named index into the columns."""
    unnamed = all(name is None for name in table.index.names)
    return table.reset_index(drop=unnamed, allow_duplicates=True)


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Return CSV in which text that a spreadsheet would run starts with an apostrophe."""
    table = flat(table).rename(columns=inert)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biuf":
            table.isetitem(place, table.iloc[:, place].astype(object).map(inert))
    text = table.to_csv(index=False, lineterminator="\r\n")
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the mark.


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows as JSON takes them, with None for what is not a finite number."""
    table = flat(table).replace([np.inf, -np.inf], np.nan)
    names, rows = list(map(str, table.columns)), table.to_numpy(object, na_value=None).tolist()
    return [dict(zip(names, row, strict=True)) for row in rows]


def json_bytes(content: Any) -> bytes:
    def plain(value: Any) -> Any:
        return value.item() if isinstance(value, np.generic) else str(value)

    return json.dumps(content, ensure_ascii=False, allow_nan=False, default=plain).encode()


def check_folder(folder: str | PathLike[str], overwrite: bool) -> Path:
    """Refuse a place that cannot take the results; call this before any long work."""
    path = Path(folder).expanduser()
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, but the results need a folder.")
    if not overwrite and nearest == path and any(path.iterdir()):
        raise InputError(
            f"{path} is not empty.", "Name a new folder, or pass $overwrite.", overwrite=True
        )
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write in {nearest}: {error.strerror}.") from None
    return path


def write_folder(folder: str | PathLike[str], files: Mapping[str, bytes], overwrite: bool) -> Path:
    """Write files by name. `overwrite` replaces all our earlier results, and nothing else."""
    path = check_folder(folder, overwrite)
    path.mkdir(parents=True, exist_ok=True)
    present, manifest = {each.name for each in path.iterdir()}, path / MANIFEST
    ours = present & set(manifest.read_text("utf-8").splitlines() if manifest.exists() else ())
    if theirs := sorted(present & set(files) - ours):
        raise InputError(f"latentcube did not write {path / theirs[0]}.", "Name another folder.")
    files = {MANIFEST: "\n".join(files).encode(), **files}
    with tempfile.TemporaryDirectory(dir=path) as stage:  # A full disk leaves the old results.
        for name, content in files.items():
            Path(stage, name).write_bytes(content)
        for name in ours - set(files):
            (path / name).unlink()
        for name in files:
            Path(stage, name).replace(path / name)
    return path
