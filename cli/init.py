"""The command that starts a study file."""

import shlex
from pathlib import Path
from typing import Literal

from ..errors import InputError
from .options import Switch


def init(
    file: Path = Path("study.toml"),
    /,
    *,
    kind: Literal["lta", "gmm", "tree"] | None = None,
    like: str | None = None,
    overwrite: Switch = False,
) -> None:
    """Write a commented study file, which runs as it is, for you to edit.

    Parameters
    ----------
    file
        The file to write.
    kind
        The model to study. By default, lta.
    like
        Copy this built-in study instead, such as lta or trees.
    overwrite
        Replace the file if it exists.
    """
    from ..conditions.design import BUILT_IN, built_in_names
    from ..errors import check_choice

    if file.suffix.lower() != ".toml":
        raise InputError(f"Name a file that ends in .toml, not {file}. --kind chooses the model.")
    source = BUILT_IN.with_name("templates") / f"{kind or 'lta'}.toml"
    if like is not None:
        if kind:
            raise InputError("Choose one of --kind and --like.")
        check_choice("--like", like, built_in_names())
        source = BUILT_IN / f"{like}.toml"
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("wb" if overwrite else "xb") as written:
            written.write(source.read_bytes())
    except FileExistsError:
        raise InputError(f"{file} exists already; name another file, or add --overwrite.") from None
    print(f"Wrote {file}. Edit it, then: latentcube run {shlex.quote(str(file))}")
