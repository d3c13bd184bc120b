"""The types of options, and what all classes of options share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Number
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from ...errors import check_choice

Function = TypeVar("Function", bound=Callable[..., Any])
# Some of the indicators or parameters: their names, True for all or False for none.
Names = Annotated[Any, "names"]
# Values of the persons: the names of columns that were read with the panel, or values by id.
Column = Annotated[Any, "column"]
Columns = Annotated[Any, "columns"]
Numbers = Annotated[Any, "numbers"]  # a list
Matrix = Annotated[Any, "matrix"]  # a list of rows
Values = Annotated[Any, "values"]  # {parameter: value}
Sets = Annotated[Any, "sets"]  # [[parameter, parameter, ...], ...]


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for field in fields(self):
            if get_origin(field.type) is Literal:
                check_choice(field.name, getattr(self, field.name), get_args(field.type))
            elif field.type is bool:
                check_choice(field.name, getattr(self, field.name), (False, True))

    def given(self) -> set[str]:
        """Return the names of the options that are not at their defaults."""

        def usual(value: Any, default: Any) -> bool:
            if isinstance(value, list | tuple | dict):
                return not value and not default
            return isinstance(value, str | Number | None) and value == default

        return {f.name for f in fields(self) if not usual(vars(self)[f.name], f.default)}

    def by_value(self) -> list[str]:
        """Return the options that hold the persons' own values, and not the names of columns."""

        def names(value: Any) -> bool:
            words = list(value) if isinstance(value, list | tuple) else [value]
            return all(isinstance(word, str) for word in words) and len({*words}) == len(words)

        personal = (each.name for each in fields(self) if each.type in (Column, Columns))
        return [name for name in personal if name in self.given() and not names(vars(self)[name])]

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        """Remove these options from some keywords, and return them."""
        return {each.name: keywords.pop(each.name) for each in fields(cls) if each.name in keywords}


@dataclass(frozen=True, kw_only=True)
class Sampling(Options):
    """How the persons were sampled.

    Args:
        cluster: A column, such as the school, that robust errors and tests allow for.
        weights: A column of sampling weights. Persons of weight zero are left out.
        strata: A column that names the strata, within which clusters or persons were drawn.
        frequencies: In a table of response patterns, the column that counts the persons.
    """

    cluster: Column = None
    weights: Column = None
    strata: Column = None
    frequencies: Column = None


def described(*options: type[Options]) -> str:
    """Return the help on every option, inherited ones too, as a docstring's `Args` section."""
    classes = (base for each in options for base in reversed(each.__mro__))
    texts = (inspect.cleandoc(each.__doc__ or "") for each in classes)
    return "Args:" + "".join(text.partition("Args:")[2] for text in texts)


def takes(*options: type[Options]) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature and its help."""

    def spell_out(function: Any) -> Any:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        declared = (p for each in options for p in inspect.signature(each).parameters.values())
        more = [each for each in declared if each.name not in signature.parameters]
        function.__signature__ = signature.replace(parameters=[*own, *more])
        function.__doc__ = inspect.cleandoc(function.__doc__).replace("Args:", described(*options))
        return function

    return spell_out
