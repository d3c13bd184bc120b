"""The search from random starts that every mixture model uses."""

from .climbers import FINISH, POLISH, allowed_error
from .record import SAME_OPTIMUM, Starts
from .stages import ASSIGNMENTS, check_threads, search

__all__ = [
    "ASSIGNMENTS",
    "FINISH",
    "POLISH",
    "SAME_OPTIMUM",
    "Starts",
    "allowed_error",
    "check_threads",
    "search",
]
