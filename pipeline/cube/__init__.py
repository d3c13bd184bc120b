"""The cube: its store, its one writer, and its summaries."""

from .reader import read_failures

__all__ = ["read_failures"]
