"""What the driver sends to a worker, and what comes back when the machine is at fault."""

import os
import pickle
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from .block import MACHINE_FAULTS, Block, Recipe, describe


@dataclass(frozen=True)
class Setback:
    """Why a block's first replication has no result. It is not the sample's fault."""

    reason: str


@dataclass(frozen=True)
class Home:
    """The driver's current folder, where it may have found the modules of a user's own kind."""

    folder: str
    first: bool  # It precedes the standard library, as for a script but not for a notebook.

    @classmethod
    def find(cls) -> "Home | None":
        path = [Path(entry).resolve() for entry in sys.path]
        here, library = Path.cwd().resolve(), Path(sysconfig.get_path("stdlib")).resolve()
        if here not in path:
            return None
        return cls(str(here), library not in path[: path.index(here)])

    def enter(self) -> None:
        if self.folder not in sys.path:
            sys.path.insert(0 if self.first else len(sys.path), self.folder)


@dataclass(frozen=True)
class Parcel:
    """A recipe, pickled so that the scheduler need not import a user's kind."""

    recipe: bytes
    home: Home | None = None

    def open(self) -> Recipe:
        if self.home:
            self.home.enter()
        return pickle.loads(self.recipe)


def run_block(parcel: Parcel, start: int, stop: int, budget: float) -> Block | Setback:
    """The Dask task."""
    try:
        return parcel.open().run(start, stop, budget)
    except MACHINE_FAULTS as fault:
        return Setback(describe(fault))


def python_path() -> str:
    """The folders that this process imports from, other than Python's own and the current one."""
    here, own = Path.cwd().resolve(), [Path(p).resolve() for p in (sys.prefix, sys.base_prefix)]
    folders = (Path(entry).resolve() for entry in sys.path)
    return os.pathsep.join(
        str(each) for each in folders if each != here and not any(map(each.is_relative_to, own))
    )
