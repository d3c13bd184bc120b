"""Reasons to doubt a result: sentences for people, with codes for scripts."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self


class Caution(str):
    """A sentence with a `code`. A serious one means that the numbers may mislead."""

    code: str
    serious: bool
    anonymous: str  # the sentence without anyone's id, for a page that may be shared

    def __new__(cls, code: str, text: str, serious: bool = False, anonymous: str = "") -> Self:
        caution = super().__new__(cls, text)
        caution.code, caution.serious, caution.anonymous = code, serious, anonymous or str(text)
        return caution

    def __getnewargs__(self) -> Any:
        return self.code, str(self), self.serious

    def about(self, subject: str) -> Self:
        return type(self)(self.code, f"{subject}: {self}", self.serious, f"{subject}: {self.anonymous}")


class CautionWarning(UserWarning):
    """How a Python caller hears of a serious caution."""

    @property
    def code(self) -> str:
        return str(self.args[0].code)


def warn(cautions: Iterable[Caution]) -> None:
    """Pass the serious cautions on to whoever called the public function that calls this."""
    for caution in cautions:
        if caution.serious:
            warnings.warn(CautionWarning(caution), stacklevel=3)


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back the warnings, for a caller that shows or stores the cautions itself."""
    with warnings.catch_warnings(action="ignore", category=CautionWarning):
        yield
