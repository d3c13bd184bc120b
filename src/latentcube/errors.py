"""Our errors, and the checks of arguments that every estimator shares."""

from collections.abc import Callable, Collection
from numbers import Integral
from string import Template
from typing import Any, Self

Spelling = Callable[[str, Any], str]


def as_keyword(option: str, value: Any) -> str:
    """Spell a setting as a Python caller types it. A value of `...` leaves the bare name."""
    return option if value is ... else f"{option}={value!r}"


class Explained(Exception):
    """An error with its cause and its remedy as fields, which each interface words its own way.

    Where the text holds `$missing`, the keyword `missing=[-99]` gives the setting to show there.
    `option` is the one to change: by default, the first of those settings.
    """

    def __init__(
        self, cause: str, remedy: str = "", /, *, option: str | None = None, **settings: Any
    ) -> None:
        self._texts, self.settings = (cause, remedy), settings
        self.option = option or next(iter(settings), None)
        self.cause, self.remedy = self._fill(as_keyword)
        super().__init__(self.worded(as_keyword))

    def worded(self, spell: Spelling) -> str:
        return " ".join(filter(None, self._fill(spell)))

    def about(self, subject: object) -> Self:
        """Return the same error, with what it concerns, such as a file, named first."""
        cause, remedy = self._texts
        return type(self)(f"{subject}: {cause}", remedy, option=self.option, **self.settings)

    def _fill(self, spell: Spelling) -> list[str]:
        spelled = {name: spell(name, value) for name, value in self.settings.items()}
        # Template would turn a user's $$ into $.
        texts = (Template(text.replace("$$", "$$$$")) for text in self._texts)
        return [text.safe_substitute(spelled) for text in texts]


class InputError(Explained, ValueError):
    """The data, a file or an option is at fault."""


class LimitError(InputError):
    """The input is past a stated size limit."""


class FitError(Explained, RuntimeError):
    """The input was valid, but the model has no admissible solution for it."""


class RunError(Explained, RuntimeError):
    """A study cannot go on, for a fault of the machine or the cluster."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        remedy = f"Choose from {', '.join(map(repr, choices))}."
        raise InputError(f"{name} is {value!r}.", remedy, option=_option(name))


def check_count(name: str, value: object, low: int = 1, high: int | None = None) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or value < low or (high is not None and value > high):  # type: ignore[operator]
        span = f"of at least {low}" if high is None else f"from {low} to {high:,}"
        remedy = f"It must be a whole number {span}."
        raise InputError(f"{name} is {value!r}.", remedy, option=_option(name))


def as_list(value: Any) -> list[Any]:
    """Read an argument that takes one value or several. A text is one."""
    try:
        return [value] if isinstance(value, str) else list(value)
    except TypeError:
        return [value]


def _option(name: str) -> str | None:
    return name if name.isidentifier() else None
