"""Values of a population that are drawn afresh for each replication."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from ...errors import InputError
from ..tables import Table


class Range(Table):
    """Evenly between two ends, both included where the key takes whole numbers."""

    low: int | float
    high: int | float
    log: bool = False  # evenly on the log scale
    zero: float = Field(default=0.0, ge=0, le=1)  # the chance of 0 instead

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise InputError("low must not exceed high, and with log it must be positive.")
        return self

    @property
    def extremes(self) -> list[Any]:
        return [self.low, self.high, *[0] * (self.zero > 0)]

    def draw(self, rng: np.random.Generator, whole: bool) -> Any:
        place, chance = rng.random(2)
        low, high = self.low, self.high + whole
        value = low * (high / low) ** place if self.log else low + place * (high - low)
        value *= chance >= self.zero
        return int(value) if whole else float(value)


class Among(Table):
    """One of several values."""

    among: list[int | float | str | bool] = Field(min_length=1)
    weights: list[Annotated[float, Field(gt=0)]] = Field(default=[])

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.weights) not in (0, len(self.among)):
            raise InputError(f"weights must hold {len(self.among)} values, as among does.")
        return self

    @property
    def extremes(self) -> list[Any]:
        return self.among

    def draw(self, rng: np.random.Generator, whole: bool) -> Any:
        weights = np.array(self.weights or [1] * len(self.among))
        return self.among[rng.choice(len(weights), p=weights / weights.sum())]


def _form(value: Any) -> str:
    if isinstance(value, Among) or (isinstance(value, dict) and "among" in value):
        return "among"
    return "range" if isinstance(value, Range | dict) else "value"


# A plain value, or the rule by which it is drawn.
Drawn = Annotated[
    Annotated[int | float | str | bool, Tag("value")]
    | Annotated[Range, Tag("range")]
    | Annotated[Among, Tag("among")],
    Discriminator(_form),
]
