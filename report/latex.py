"""Tables for a manuscript, cut and wrapped to the width of its page."""

import re
from itertools import count

import numpy as np
import pandas as pd

from .files import CONTROL, NUMERIC, flat

LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # At the start of a row, `\\` would take these.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
    | {"\N{NO-BREAK SPACE}": "~", "χ": r"$\chi$", "²": r"$^2$", "≤": r"$\leq$", "≥": r"$\geq$"}
)
# In points: a text 6.5 inches wide, a typical character at this size, and the gap between columns.
PAGE, CHARACTER, GAP = 469, 4.5, 6
SETTINGS = (
    r"\fontsize{9}{11}\selectfont\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}"
)
WRAPPED = 15  # characters; longer text may wrap, down to this width


def latex_bytes(cells: pd.DataFrame, caption: str) -> bytes:
    """Set a table of text for the packages booktabs and longtable; nothing in it is a command.

    A table too wide for the page becomes several, which each repeat its index.
    """
    table, n_columns = flat(cells), cells.shape[1]
    stubs = np.arange(table.shape[1] - n_columns)
    columns = [_Column(str(name), each.tolist()) for name, each in table.items()]
    for n_parts in count(1):
        parts = [
            [columns[j] for j in (*stubs, *own)]
            for own in np.array_split(np.arange(len(stubs), len(columns)), n_parts)
        ]
        if n_parts == n_columns or all(_spare(part) >= 0 for part in parts):
            break
    lines = [rf"\begingroup{SETTINGS}"]
    for number, part in enumerate(parts, 1):
        lines += _longtable(part, caption + f" Part {number} of {n_parts}." * (n_parts > 1))
    return "\n".join([*lines, r"\endgroup", ""]).encode()


class _Column:
    def __init__(self, name: str, cells: list[str]) -> None:
        distinct = set(cells)
        self.cells, self.is_numeric = cells, all(map(NUMERIC.fullmatch, distinct))
        longest = max(map(_length, distinct), default=0)
        self.wraps = longest > WRAPPED and not self.is_numeric
        if self.wraps:
            words = [_length(word) for cell in distinct for word in cell.split(" ")]
            self.wanted, longest = longest, max(WRAPPED, *words)
        # A heading that is wider than its cells stands on several lines.
        self.head = [name]
        for joint, slack in (r"(?<=,) ", 0), ("_", 0), (r" (?==)", 5):
            self.head = [
                piece
                for line in self.head
                for piece in (re.split(joint, line) if len(line) > longest + slack else [line])
            ]
        self.least = max(longest, *map(_length, self.head))  # characters


def _length(text: str) -> float:
    """Count characters, and a capital as half as much again."""
    return len(text) + sum(map(str.isupper, text)) / 2


def _spare(columns: list[_Column]) -> float:
    """Return the points that are left when every column is at its narrowest."""
    return PAGE - sum(column.least * CHARACTER + GAP for column in columns)


def _longtable(columns: list[_Column], caption: str) -> list[str]:
    share = max(0, _spare(columns)) / max(1, sum(column.wraps for column in columns))
    align, heads, bodies = "", [], []
    for column in columns:
        side, texts = "r" if column.is_numeric else "l", {c: _text(c) for c in set(column.cells)}
        width = column.least * CHARACTER + share
        if column.wraps and width < column.wanted * CHARACTER:
            align += f"p{{{width:.0f}pt}}"
            texts = {cell: rf"\raggedright {text}" for cell, text in texts.items()}
        else:
            align += side
        head = r"\\".join(map(_text, column.head))
        heads.append(rf"\shortstack[{side}]{{{head}}}" if len(column.head) > 1 else head)
        bodies.append([texts[cell] for cell in column.cells])
    end = r" \tabularnewline" if "p" in align else r" \\"  # \raggedright takes over the latter.
    top = [r"\toprule", " & ".join(heads) + end, r"\midrule"]
    return [
        rf"\begin{{longtable}}{{{align}}}",
        rf"\caption{{{_text(caption)}}} \\",
        *(*top, r"\endfirsthead", *top, r"\endhead", r"\bottomrule", r"\endfoot"),
        *(" & ".join(row) + end for row in zip(*bodies, strict=True)),
        r"\end{longtable}",
    ]


def _text(cell: str) -> str:
    escaped = CONTROL.sub(" ", cell).translate(LATEX)
    return "$-$" + escaped[1:] if cell[:1] == "-" and NUMERIC.fullmatch(cell) else escaped
