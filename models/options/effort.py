"""The effort of a search, and its limits."""

from dataclasses import dataclass

from ...errors import check_count
from .base import Options

MAX_CLASSES = 20
MAX_STARTS = 100_000
MAX_DRAWS = 100_000
ESCALATION = 8  # by default, the starts of a comparison may grow to this many times the first


@dataclass(frozen=True, kw_only=True)
class Effort(Options):
    """How hard to search for each number of classes.

    Args:
        starts: Random starts, each run for up to 10 EM iterations.
        finals: How many of the best of those run to convergence.
        max_starts: While only one start has reached a model's best fit, the starts are doubled,
            up to this many in all; by default eight times the first.
        draws: The most data sets that a bootstrap test draws.
    """

    starts: int = 400
    finals: int = 100
    max_starts: int | None = None
    draws: int = 99

    def __post_init__(self) -> None:
        check_count("starts", self.starts, high=MAX_STARTS)
        check_count("finals", self.finals)
        check_count("max_starts", self.most_starts, self.starts, MAX_STARTS)
        check_count("draws", self.draws, high=MAX_DRAWS)

    @property
    def most_starts(self) -> int:
        usual = min(ESCALATION * self.starts, MAX_STARTS)
        return usual if self.max_starts is None else self.max_starts

    def finals_for(self, starts: int) -> int:
        return -(-starts * self.finals // self.starts)
