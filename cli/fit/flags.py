"""The models' option classes as flags of the command line."""

from collections.abc import Callable
from dataclasses import field, fields, make_dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import Group, Parameter

from ...errors import InputError
from ...models.options import base
from ...models.options.base import Options, Sampling, described
from ..options import Listed, Switch, numbers, split, typed

WORDS = {"all": True, "true": True, "none": False, "false": False}
DATA_FLAGS = {"times", *(each.name for each in fields(Sampling))}  # `Data` has these.


def _names(_: str, texts: tuple[str, ...]) -> Any:
    names = split(texts)
    return WORDS.get(names[0], names) if len(names) == 1 else names


def _switch_or_names(option: str, texts: list[str]) -> Any:
    return _names(option, tuple(texts)) if texts else True


def _switch_or_word(option: str, texts: list[str]) -> Any:
    word = ",".join(texts)
    return WORDS.get(word, word) if texts else True


def _matrix(option: str, texts: tuple[str, ...]) -> list[list[Any]]:
    return [numbers(option, [row]) for text in texts for row in text.split("/")]


def _values(option: str, texts: tuple[str, ...]) -> dict[str, float]:
    """The last equals sign counts, since a name may hold one, as `P(a = 1) class 2` does."""
    values: dict[str, float] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or isinstance(typed(value), str):
            raise InputError(f"--{option} is {text!r}; write one 'PARAMETER=NUMBER' for each flag.")
        if values.setdefault(name, typed(value)) != typed(value):
            raise InputError(f"--{option} gives {name!r} two values.")
    return values


def _sets(option: str, texts: tuple[str, ...]) -> list[list[str]]:
    return [[name.strip() for name in text.split("==")] for text in texts]


# For each type of option: how the typed text is read, and a hint for the help.
READERS: dict[Any, tuple[Callable[[str, Any], Any], str]] = {
    base.Columns: (lambda _, texts: split(texts), ""),
    base.Numbers: (numbers, ""),
    base.Matrix: (_matrix, "Write its rows as 1,1,0/0,1,1/0,0,1."),
    base.Values: (_values, "Write 'PARAMETER=NUMBER', and repeat the flag for each."),
    base.Sets: (_sets, "Write 'PARAMETER == PARAMETER', and repeat the flag for each set."),
}


def flags_of(options: type[Options], group: Group) -> Any:
    """Return a class like `options`, with types that the command line can read."""
    declared: list[Any] = []
    helps = _helps(options)
    for each in fields(options):
        if each.name in DATA_FLAGS:
            continue
        kind: Any = each.type
        default: Any = each.default
        read: Any = None
        text, off = helps.get(each.name, ""), f"no-{each.name.replace('_', '-')}"
        choices = get_args(kind) if get_origin(kind) is Literal else ()
        if isinstance(default, bool) and kind is not bool:  # The flag may also stand alone.
            read = _switch_or_word if choices else _switch_or_names
            kind = Annotated[list[str] | None, Parameter(consume_multiple=True, negative=())]
            if default:
                hidden = Parameter(name=f"--{off}", help=f"Turn --{off[3:]} off.")
                declared.append((f"no_{each.name}", Annotated[Switch, hidden], False))
        elif kind == base.Names:
            # Without a list of its own, an option that the data decide can be turned off.
            negative = f"--{off}" if default is None else ()
            listed = Parameter(negative=negative, allow_leading_hyphen=True, show_default=False)
            kind, read = Annotated[tuple[str, ...] | None, listed], _names
        elif kind == base.Column:
            kind = str | None
        elif kind in READERS:
            read, hint = READERS[kind]
            kind, text = Listed, f"{text} {hint}".strip()
        elif kind is bool:
            kind = Annotated[bool, Parameter(negative=f"--{off}")] if default else Switch
        if read is not None:
            default = () if kind is Listed else None
        about = {"read": read, "type": each.type, "usual": each.default}
        kind = Annotated[kind, Parameter(help=text)]
        declared.append((each.name, kind, field(default=default, metadata=about)))
    flags = make_dataclass(options.__name__, declared, frozen=True, kw_only=True)
    flags.__module__ = __name__  # cyclopts takes a class from `types` for a single value.
    flags.__doc__ = options.__name__
    return Parameter(name="*", group=group)(flags)


def _helps(options: type[Options]) -> dict[str, str]:
    lines = described(options).replace("\n        ", " ").splitlines()
    return {name.strip(): text.strip() for name, _, text in (s.partition(":") for s in lines)}


def keywords(flags: Any) -> dict[str, Any]:
    """Return the typed flags as the estimator's keywords."""
    values = {}
    for each in fields(flags):
        if not each.metadata:
            continue
        value, read = getattr(flags, each.name), each.metadata["read"]
        if getattr(flags, f"no_{each.name}", False):
            if value is not None:
                raise InputError(f"Choose either --{each.name} or --no-{each.name}.")
            value = False
        elif value == each.default:
            value = each.metadata["usual"]
        elif read is not None:
            value = read(each.name.replace("_", "-"), value)
        values[each.name] = value
    return values


def columns_of(flags: Any) -> tuple[list[str], list[str]]:
    """Return the columns that the flags name: the covariates, and those that hold labels."""
    values, covariates, labels = keywords(flags), list[str](), list[str]()
    for each in fields(flags):
        if each.metadata.get("type") == base.Columns:
            covariates += values[each.name] or []
        elif each.metadata.get("type") == base.Column and values[each.name] is not None:
            labels.append(values[each.name])
    return covariates, labels
