"""What identifies the code that fills a cube's cells."""

import ast
import inspect
import platform
import textwrap
import uuid
from functools import partial
from typing import Any, Self

from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from ..conditions.seeds import digest
from .fingerprint import PACKAGE, Fingerprint, Opaque, reached
from .kind import Kind, is_built_in
from .kinds import REVISIONS

FIRST_REVISIONS = {"gmm": 1, "lta": 1, "tree": 1}  # of every cube of format 1
# Code that uses only these parts of the package depends on none of its estimators.
NEUTRAL = {f"{PACKAGE}.{name}" for name in ("conditions.tables", "errors", "pipeline.kind")}


class Procedure(BaseModel, frozen=True):
    """Cells that one procedure made may share a cube."""

    code: str = ""  # the fingerprint of a user's own functions
    python: str = ""  # the version that compiled them
    opaque: str = ""  # the type of anything in them that could not be read
    revisions: dict[str, int] = {}  # of the built-in kinds whose estimators it may use
    defaults: dict[str, Any] = {}  # of a built-in kind's tables
    source_hash: str = Field(default="", exclude=True)  # `code` as format 1 would hold it

    @classmethod
    def of(cls, kind: Kind) -> Self:
        if is_built_in(kind):
            defaults = {
                f"{table}.{key}": to_jsonable_python(field.get_default(call_default_factory=True))
                for table, model in kind.tables.items()
                for key, field in model.model_fields.items()
                if not field.is_required()
            }
            return cls(revisions={kind.name: REVISIONS[kind.name]}, defaults=defaults)
        functions = [kind.generate, kind.analyse]
        # A user's package may be installed like any other.
        fingerprint = Fingerprint(frozenset(map(_package, functions)) - {PACKAGE})
        try:
            code, opaque = fingerprint([*functions, kind.labels, kind.truth, kind.tables])[:16], ""
        except (Opaque, RecursionError) as error:
            code = uuid.uuid4().hex[:16]  # like no other
            opaque = str(error) if isinstance(error, Opaque) else "deeply nested object"
        used = {name for name in fingerprint.libraries if name.partition(".")[0] == PACKAGE}
        return cls(
            code=code,
            python=".".join(platform.python_version_tuple()[:2]),
            opaque=opaque,
            revisions=REVISIONS if used - NEUTRAL else {},
            source_hash=_source_hash(functions, fingerprint),
        )

    def difference(self, other: Self) -> str:
        """Say how a cube's procedure differs from another; "" if they are the same."""
        if self.code != other.code and not (self.code and self.code == other.source_hash):
            if opaque := self.opaque or other.opaque:
                return f"generate and analyse use a {opaque}, which cannot be checked for changes"
            if self.python and other.python and self.python != other.python:
                return f"its generate and analyse ran on Python {self.python}, not {other.python}"
            return "generate and analyse, or something that they use, may have changed"
        # A kind or a key that only one of them knows has played no part in the other's cells.
        for name in sorted(self.revisions.keys() & other.revisions.keys()):
            if (theirs := self.revisions[name]) != (ours := other.revisions[name]):
                return (
                    f"it was filled by revision {theirs} of {name}, and revision {ours} has "
                    "another estimator or other defaults"
                )
        for key in sorted(self.defaults.keys() & other.defaults.keys()):
            if (was := self.defaults[key]) != (now := other.defaults[key]):
                return f"the default of {key} was {was!r} and is now {now!r}"
        return ""

    def __str__(self) -> str:
        if self.code:
            return f"own functions {self.code}"
        return ", ".join(f"revision {number} of {name}" for name, number in self.revisions.items())


def _package(function: Any) -> str:
    if isinstance(function, partial):
        return _package(function.func)
    return str(function.__module__).partition(".")[0]


def _source_hash(functions: list[Any], fingerprint: Fingerprint) -> str:
    """Hash the functions' own text, if that is all there is to them."""
    texts = []
    for function in functions:
        if not inspect.isfunction(function) or function.__closure__ or function.__defaults__:
            return ""
        if _package(function) == PACKAGE:
            continue
        if not all(map(fingerprint.library_name, reached(function))):
            return ""
        try:
            texts.append(ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function)))))
        except (OSError, SyntaxError):  # typed at a prompt
            return ""
    return f"{digest(texts):x}"
