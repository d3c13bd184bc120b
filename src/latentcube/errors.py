"""How a fit fails, and the checks of arguments that every estimator shares."""

from collections.abc import Collection
from numbers import Integral


class FitError(RuntimeError):
    """The input was valid, but the model has no admissible solution for it."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}.")


def check_count(name: str, value: object, low: int = 1, high: int | None = None) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or value < low or (high is not None and value > high):  # type: ignore[operator]
        span = f"of at least {low}" if high is None else f"from {low} to {high:,}"
        raise ValueError(f"{name} is {value!r}, but it must be a whole number {span}.")
