"""A hash of a user's functions and of everything that they reach.

It reads the compiled code, which is what runs: a file may have been edited since its import, and
a prompt leaves none. Comments, docstrings and places in the file do not count. Installed libraries
count by name.
"""

import copyreg
import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

PACKAGE = __name__.partition(".")[0]
PLAIN = (type(None), bool, int, float, complex, str, bytes)


class Opaque(Exception):
    """The code reaches an object whose state cannot be read, such as an open file."""


class Fingerprint:
    """Hash objects. `own` names installed packages that are the user's, and so are read too."""

    def __init__(self, own: frozenset[str] = frozenset()) -> None:
        self.own = own
        self.libraries: set[str] = set()  # the modules of the things that counted by name
        self._seen: dict[int, tuple[Any, str]] = {}  # It holds each object, so no id is reused.

    def __call__(self, thing: Any) -> str:
        if type(thing) in PLAIN:
            return repr(thing)
        if id(thing) not in self._seen:
            self._seen[id(thing)] = thing, "itself"  # what a cycle finds
            parts = [self.library_name(thing) or ",".join(map(self, self._parts(thing)))]
            self._seen[id(thing)] = thing, hashlib.sha256(ascii(parts).encode()).hexdigest()
        return self._seen[id(thing)][1]

    def library_name(self, thing: Any) -> str:
        """Name a library's module, or a function or class that one exports; else return ""."""
        if isinstance(thing, ModuleType):
            module, name = thing.__name__, ""
            if sys.modules.get(module) is not thing:
                return ""
        elif isinstance(thing, type) or callable(thing):
            module, name = getattr(thing, "__module__", ""), getattr(thing, "__qualname__", "")
            if not isinstance(thing, type) and _exported(module, name) is not thing:
                return ""
        else:
            return ""
        if not self._is_library(module):
            return ""
        self.libraries.add(module)
        return f"{module.partition('.')[0]}:{name or module}"  # Libraries move their insides.

    def _is_library(self, module: str | None) -> bool:
        return bool(module) and str(module).partition(".")[0] not in self.own and is_library(module)

    def _parts(self, thing: Any) -> list[Any]:
        if type(thing) in (list, tuple):
            return [type(thing), *thing]
        if type(thing) in (dict, MappingProxyType):
            return [dict, *thing.items()]
        if isinstance(thing, set | frozenset):
            return [set, *sorted(map(self, thing))]
        if type(thing) is np.ndarray and not thing.dtype.hasobject:
            return [str(thing.dtype), thing.shape, hashlib.sha256(thing.tobytes()).digest()]
        if thing is np.random.get_state.__self__:  # type: ignore[attr-defined]
            return ["NumPy's global generator"]  # Each of SciPy's distributions holds it.
        match thing:
            case FunctionType():
                return self._function(thing)
            case CodeType():
                return _instructions(thing)
            case ModuleType():
                return sorted(item for item in vars(thing).items() if not _is_dunder(item[0]))
            case type():
                return _members(thing)
            case property():
                return [thing.fget, thing.fset]
            case cached_property():
                return [thing.func]
            case staticmethod() | classmethod():
                return [type(thing), thing.__func__]
            case BaseModel():
                # Only what was given: a table of ours may gain keys.
                return [type(thing), {k: v for k, v in thing if k in thing.model_fields_set}]
        state = getattr(thing, "__dict__", {})
        # A cache or a compiler around a function has a state of its own, which comes and goes.
        if "__wrapped__" in state and self._is_library(type(thing).__module__):
            return [type(thing), state["__wrapped__"]]
        return _pickled(thing)

    def _function(self, function: FunctionType) -> list[Any]:
        held = [function.__defaults__, function.__kwdefaults__, vars(function)]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # an empty one
                held.append(cell.cell_contents)
        if self._is_library(module := function.__globals__.get("__name__")):
            self.libraries.add(str(module))
            return [function.__code__.co_qualname, *held]  # as a decorator returns it
        return [function.__code__, reached(function), *held]


def reached(function: FunctionType) -> list[Any]:
    """List the globals that a function reads, and the modules that it imports."""
    found, known = [], function.__globals__
    for code in _nested(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for place, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in known:
                found.append(known[step.argval])
            elif step.opname == "IMPORT_NAME":
                level, names = (each.argval for each in steps[place - 2 : place])
                with suppress(ImportError):
                    found.append(__import__(step.argval, known, None, names, level))
    return found


def is_library(module: Any) -> bool:
    """Whether an imported module belongs to Python, to an installed package or to latentcube."""
    package = module.partition(".")[0]
    if package == PACKAGE or package in sys.builtin_module_names:
        return True
    if package == "__main__" or package not in sys.modules:
        return False
    known = vars(sys.modules[package])
    place = known.get("__file__") or next(iter(known.get("__path__", ())), None)
    return place is not None and _is_installed(place)


@cache
def _is_installed(file: str) -> bool:
    path, python = Path(file).resolve(), Path(sysconfig.get_path("stdlib")).resolve()
    return path.is_relative_to(python) or bool({"site-packages", "dist-packages"} & {*path.parts})


def _exported(module: Any, name: Any) -> Any:
    found = sys.modules.get(module)
    for part in str(name).split("."):
        found = getattr(found, part, None)
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> list[Any]:
    steps = [
        # Python 3.11 leaves the names of keyword arguments unresolved.
        (step.opname, code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval)
        for step in dis.get_instructions(code)
    ]
    return [code.co_argcount, code.co_varnames, code.co_exceptiontable, steps]


def _members(kind: type) -> list[Any]:
    """A class's bases, methods and constants, without what Python and pydantic keep in it."""
    members = [
        (name, member)
        for name, member in sorted(vars(kind).items())
        if inspect.isfunction(member) or not (_is_dunder(name) or name == "_abc_impl")
    ]
    if issubclass(kind, BaseModel):
        # Of the keys only its own count, as a base of ours may gain some. `__hash__` lists all.
        members = [each for each in members if each[0] != "__hash__"]
        inherited = [getattr(base, "model_fields", {}) for base in kind.__bases__]
        fields = [
            (name, field)
            for name, field in kind.model_fields.items()
            if all(repr(each.get(name)) != repr(field) for each in inherited)
        ]
        members += [(name, (f.default, f.default_factory, f.metadata)) for name, f in fields]
    return [kind.__name__, kind.__bases__, *members]


def _pickled(thing: Any) -> list[Any]:
    """What pickle would store: how to make the object, and its state."""
    try:
        reduce = copyreg.dispatch_table.get(type(thing))
        parts: Any = reduce(thing) if reduce else thing.__reduce_ex__(4)
    except Exception as error:  # Each library refuses in its own way.
        raise Opaque(type(thing).__name__) from error
    if isinstance(parts, str):
        return [parts]
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")
