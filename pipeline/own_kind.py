"""Loading a user's own kind from a Python file. Only what the user names is run, never a cube."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

import cloudpickle

from ..conditions.tables import suggest
from ..errors import InputError
from .fingerprint import is_library
from .kind import Kind


def names_a_file(kind: str) -> bool:
    return ":" in kind or kind.endswith(".py")


def load_kind(reference: str, folder: Path) -> Kind:
    """Return the Kind that "my_study.py:KIND" names, relative to a folder.

    The file and the modules beside it stay out of `sys.modules`, so they reach the workers by
    value, and an edit is seen by the next run in the same session.
    """
    file, _, name = (part.strip() for part in reference.rpartition(":"))
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(f"kind is {reference!r}.", 'Name your own as in "my_study.py:KIND".')
    if not (path := (folder / Path(file).expanduser()).resolve()).is_file():
        raise InputError(f"kind is {reference!r}, but there is no file {path}.")
    found = _run(path)
    kinds = [key for key, value in found.items() if isinstance(value, Kind)]
    if name not in kinds:
        hint = suggest(name, kinds) if kinds else f"Add {name} = Kind(...) to it."
        raise InputError(f"{path} defines no Kind named {name}.", hint)
    try:
        cloudpickle.loads(cloudpickle.dumps(found[name]))
    except Exception as error:  # Each object refuses in its own way.
        raise InputError(f"{name} of {path} cannot be sent to the workers: {error}.") from error
    return found[name]


def _run(path: Path) -> dict[str, Any]:
    before = set(sys.modules)
    sys.path.append(str(path.parent))  # last, so that no file there stands in for a library
    try:
        return runpy.run_path(str(path), run_name="__study__")
    except Exception as error:  # The user's code may raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f", line {f.lineno}" for f in frames if f.filename == str(path)][-1:])
        raise InputError(f"{path}{line}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.parent))
        for name in [each for each in sys.modules.keys() - before if _is_beside(each, path)]:
            del sys.modules[name]


def _is_beside(module: str, path: Path) -> bool:
    package = module.partition(".")[0]
    there = path.with_name(package).is_dir() or path.with_name(f"{package}.py").is_file()
    return there and not is_library(module)
