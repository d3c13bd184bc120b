"""Keep users' text from running as a formula when a CSV file is opened."""

from typing import Any

FORMULA = ("=", "+", "-", "@")


def inert(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run."""
    if not isinstance(cell, str):
        return cell
    runs = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(FORMULA)
    return f"'{cell}" if runs else cell
