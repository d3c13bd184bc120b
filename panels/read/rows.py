"""Rows that are not persons: further headers above the data, and notes and summaries below."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...kernels.arrays import Bools, Floats
from .cells import BLANKS, Column
from .codes import ENOUGH, is_no_answer
from .header import fold
from .spelling import NUMBER, TEXT, like

FOOT = 10  # summaries are looked for in this many last rows
SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
CHANCE = 1e-5  # A row that matches the means less probably than this is no coincidence.


def count_headers(cells: pd.DataFrame, id: str | None, missing: dict[Any, list[Any]]) -> int:
    """How many of the first rows describe the columns, as Qualtrics's extra headers do."""
    head = cells.head(30).astype(TEXT)
    for place, row in enumerate(head.head(2).to_numpy(object, na_value="")):
        if any(cell.startswith('{"ImportId"') for cell in row):
            return place + 1
    first = head.iloc[0].dropna().str.strip() if len(head) > 2 else pd.Series([], dtype=TEXT)
    first, evidence = first[first != ""], 0
    if id is None and not first.is_unique:  # "absent" at every wave
        return 0
    for name, cell in first.items():
        below = head[name].iloc[1:].dropna()
        if fold(cell).replace(" ", "") == fold(name).replace(" ", ""):
            evidence += 2 if name == id else 1
        elif _may_be_data(cell, name == id, [*below, *missing.get(name, ())]):
            return 0
        else:
            evidence += bool(like(below, ".*[0-9].*" if name == id else r"[\d\W]+").sum() > 1)
    return int(evidence >= 2)


def _may_be_data(cell: str, in_ids: bool, known: list[Any]) -> bool:
    if any(map(str.isdigit, cell)):
        return " " not in cell if in_ids else bool(re.fullmatch(r"[\d\WeE]+", cell))
    return cell in BLANKS or is_no_answer(cell) or fold(cell) in map(fold, known)


def check_questions(columns: Sequence[Column]) -> None:
    """Refuse a first row of question texts above answers in words, which would pass for one."""
    long = [column.cells for column in columns if len(column.cells) >= ENOUGH]
    lone = [cells.iloc[0] for cells in long if (cells == cells.iloc[0]).sum() == 1]
    if long and len(lone) == len(long) and (len(set(lone)) > 1 or "?" in lone[0]):
        columns[0].refuse(
            np.arange(len(long[0])) == 0,
            "is nobody else's answer, so the row looks like a second header.",
            "Delete the row, or list the answers, as in $categories.",
            categories=["no", "yes"],
        )


def check_ids(ids: Column, scored: Bools) -> None:
    """Refuse a title, a note or a summary that stands where an id should."""
    ids.refuse(~ids.present, "leaves the row without an id.", "Fill it in, or delete the row.")
    if ids.cells.dtype != TEXT:
        return
    codes, names = pd.factorize(ids.cells)
    odd = np.zeros(len(codes), bool)
    wordy = like(names, "[^0-9]*").copy()
    wordy[-FOOT:] |= like(names[-FOOT:], r".*\s.*\s.*")
    if wordy.any():
        # Random keys, such as Qualtrics's, may lack a digit by chance; serial numbers never do.
        serial = like(names[~wordy], r"[^0-9\s]*\s?[0-9][0-9\W_]*[A-Za-z]?").all()
        few = serial and wordy.sum() <= min(FOOT, (~wordy).sum())
        odd = (wordy if few else names.str.lower().isin(SUMMARIES))[codes]
    if not scored.all() and like(ids.cells[scored], NUMBER).all():
        odd |= ids.words
    if odd.any():
        odd &= ~ids.holds(ids.real)
        ids.refuse(
            odd,
            "is unlike the other ids, and so looks like a summary or a note.",
            "Delete the row, or pass $real if it is a person.",
            real={ids.name: ids.cells[odd].unique().tolist()[:FOOT]},
        )


def check_summaries(columns: Sequence[Column], ids: Column | None) -> None:
    """Refuse a last row that holds the sums or the means of the rows above, unless it has an id."""
    n = len(columns[0].cells)
    numbers = [column.parsed for column in columns if not column.is_text]
    for row in range(max(n - FOOT, 5), n):
        name = "" if ids is None else str(ids.cells.iloc[row])
        if ids is not None and (re.fullmatch(r"\S*\d\S*", name) or name in ids.real):
            continue
        filled = [each[: row + 1] for each in numbers if np.isfinite(each[row])]
        if filled and (_holds_sums(filled) or _holds_means(filled)):
            columns[0].refuse(
                np.arange(n) == row,
                "is the sum or the mean of the rows above, so the row looks like a summary.",
                "Delete the row." + " If it is a person, name the ids with $id." * (ids is None),
                id="id",
            )


def _rounding(value: float) -> float:
    """Half a unit in the value's last decimal place."""
    digits = next((digits for digits in range(9) if round(value, digits) == value), 9)
    return 0.5 * 10.0**-digits + 1e-12 * abs(value)


def _holds_sums(columns: list[Floats]) -> bool:
    """Whether each column's last value is the sum of the others, and far beyond any of them."""
    return all(
        abs(np.nansum(each[:-1]) - each[-1]) <= _rounding(each[-1]) for each in columns
    ) and any(abs(each[-1]) > 3 * np.nanmax(abs(each[:-1]), initial=0) > 0 for each in columns)


def _holds_means(columns: list[Floats]) -> bool:
    """Whether each column's last value is the mean of the others, and that could not be chance."""
    chance, finer = 1.0, 0
    for each in columns:
        above, value, margin = each[:-1][np.isfinite(each[:-1])], each[-1], _rounding(each[-1])
        if above.size < 5 or abs(above.mean() - value) > margin:
            return False
        near = np.mean(abs(above - value) <= margin)
        if near < 0.1:  # A common answer, such as the middle of a scale, proves nothing.
            chance *= min(1, max(near, 2 * margin / above.std()))
        finer += margin < min(map(_rounding, above[-200:])) / 2
    return chance < CHANCE or finer == len(columns)
