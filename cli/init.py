"""The command that starts a study file."""

import shlex
from pathlib import Path
from typing import Literal

from ..errors import InputError, check_choice
from .options import Switch

SCRIPTS = Path(__file__).resolve().parents[1] / "slurm"
SCRIPT_NAMES = ("driver.sbatch", "allocation.sbatch", "workers.yaml")


def init(
    file: Path | None = None,
    /,
    *,
    kind: Literal["lta", "gmm", "tree"] | None = None,
    like: str | None = None,
    slurm: Path | None = None,
    overwrite: Switch = False,
) -> None:
    """Write a commented study file, which runs as it is, for you to edit.

    Parameters
    ----------
    file
        The file to write. By default, study.toml.
    kind
        The model to study. By default, lta.
    like
        Copy this built-in study instead, such as lta or trees.
    slurm
        Write the sbatch scripts and the worker file into this folder instead.
    overwrite
        Replace files that exist.
    """
    if slurm:
        if file or kind or like:
            raise InputError("--slurm writes only the scripts. Write the study file separately.")
        _copy({slurm / name: SCRIPTS / name for name in SCRIPT_NAMES}, overwrite)
        print(f"Wrote {', '.join(SCRIPT_NAMES)} in {slurm}. Replace each CHANGE_ME, then:")
        driver, _, workers = (shlex.quote(str(slurm / name)) for name in SCRIPT_NAMES)
        print(f"  sbatch {driver} STUDY --slurm {workers} --jobs 4")
    else:
        file = file or Path("study.toml")
        _copy({file: _study(file, kind, like)}, overwrite)
        print(f"Wrote {file}. Edit it, then: latentcube run {shlex.quote(str(file))}")


def _study(file: Path, kind: str | None, like: str | None) -> Path:
    from ..conditions.design import BUILT_IN, built_in_names

    if file.suffix.lower() != ".toml":
        raise InputError(f"Name a file that ends in .toml, not {file}. --kind chooses the model.")
    if like is None:
        return BUILT_IN.with_name("templates") / f"{kind or 'lta'}.toml"
    if kind:
        raise InputError("Choose one of --kind and --like.")
    check_choice("--like", like, built_in_names())
    return BUILT_IN / f"{like}.toml"


def _copy(sources: dict[Path, Path], overwrite: bool) -> None:
    for file in sources:
        if file.exists() and not overwrite:
            raise InputError(f"{file} exists already; name another file, or add --overwrite.")
    for file, source in sources.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb" if overwrite else "xb") as written:
            written.write(source.read_bytes())
