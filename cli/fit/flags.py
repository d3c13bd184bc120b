"""The models' option classes as flags of the command line."""

from dataclasses import asdict, field, fields, make_dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from ...models.options.base import Names, Options, described
from ..options import Switch, split

WORDS = {"all": True, "true": True, "none": False, "false": False}


def flags_of(options: type[Options], group: Group) -> Any:
    """Return a class like `options`, with types that the command line can read."""
    declared = []
    for each in fields(options):
        kind: Any = each.type
        off = f"--no-{each.name.replace('_', '-')}"
        if kind == Names:
            # Without a list of its own, an option that the data decide can be turned off.
            negative = off if each.default is None else ()
            listed = Parameter(negative=negative, allow_leading_hyphen=True, show_default=False)
            kind = Annotated[tuple[str, ...] | None, listed]
        elif kind is bool:
            kind = Annotated[bool, Parameter(negative=off)] if each.default else Switch
        declared.append((each.name, kind, field(default=each.default)))
    flags = make_dataclass(options.__name__, declared, frozen=True, kw_only=True)
    flags.__module__ = __name__  # cyclopts takes a class from `types` for a single value.
    unwrapped = described(options).replace("\n        ", " ")
    flags.__doc__ = f"{options.__name__}\n\n{unwrapped}"
    return Parameter(name="*", group=group)(flags)


def keywords(flags: Any) -> dict[str, Any]:
    """Return the typed flags as the estimator's keywords."""
    values = asdict(flags)
    for name, value in values.items():
        if isinstance(value, tuple):
            names = split(value)
            values[name] = WORDS.get(names[0], names) if len(names) == 1 else names
    return values
