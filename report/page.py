"""A report is a list of titled sections, which print, display and save themselves."""

import base64
import io
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar

import pandas as pd
import rich.table
from rich.console import Console
from rich.text import Text

from .. import __version__
from ..errors import InputError, check_choice
from ..models.display import Format, rounded
from .files import CONTROL, NUMERIC, csv_bytes, flat, json_bytes, records, write_folder
from .journal import set_for_print, title_and_note
from .latex import latex_bytes
from .style import Draw, figure, render

FIGURE_FORMATS = ("svg", "png", "pdf")
PAGE_ROWS, TEXT_ROWS, BRIEF_ROWS = 300, 60, 20
BRIEF_CAPTION = 150  # characters; of a longer one, a fit shows only the title in a terminal
PAGE_CELLS, OPEN_ROWS, PART_ROWS, MAX_PARTS = 60_000, 12, 45, 12  # of a table that has a view


@dataclass(frozen=True)
class Note:
    text: str
    caution: bool = False
    reach: Literal["text", "page", "paper"] = "text"  # The last is on the page and in Word.

    def __str__(self) -> str:
        return "Caution: " * self.caution + self.text


@dataclass(frozen=True, eq=False)
class Table:
    """`reach` is the briefest view that shows it: the "text", the "page" or only its "file"."""

    name: str  # of its file, and its key in the JSON
    caption: str
    frame: pd.DataFrame
    reach: Literal["text", "page", "file"] = "text"
    every: Format | None = None  # one format for all numbers
    show: Callable[[pd.DataFrame], pd.DataFrame] | None = None  # in place of plain rounding
    view: pd.DataFrame | None = None  # as text, arranged for reading; also saved as LaTeX
    personal: bool = False  # It names persons, so only its own CSV file may hold it.

    def __post_init__(self) -> None:
        if self.personal and (self.reach != "file" or self.view is not None):
            raise InputError(f"Table {self.name!r} is personal, so its reach must be 'file'.")

    @property
    def n_rows(self) -> int:
        return len(self._shown if self.view is None else self.view)

    def parts(self, labels: Mapping[Any, str] | None = None) -> list[tuple[str, pd.DataFrame]]:
        """What the page shows. A long view is folded under titles, by its first column.

        With the variables' `labels`, the table is set as in a journal.
        """
        if labels is not None and self.view is None:
            cells = flat(self.printed(labels))
            return [(f"Show the {len(cells):,} rows" * (len(cells) > PART_ROWS), cells)]
        cells = self.cells(PAGE_ROWS if self.view is None else PAGE_CELLS // self.cells(0).shape[1])
        if self.view is None or len(cells) <= (PART_ROWS if self.reach == "text" else OPEN_ROWS):
            return [("", cells)]
        groups = cells.groupby(cells.iloc[:, 0].to_numpy(), sort=False)
        if len(cells) <= PART_ROWS or not 1 < groups.ngroups <= MAX_PARTS:
            return [(f"Show the {len(cells):,} rows", cells)]
        return [(f"{cells.columns[0]} = {level}", part.iloc[:, 1:]) for level, part in groups]

    def cells(self, limit: int) -> pd.DataFrame:
        """The first rows, as text."""
        if self.view is not None:
            return flat(self.view.head(limit))
        return flat(self._rounded(limit)).astype(str)

    def printed(self, labels: Mapping[Any, str]) -> pd.DataFrame:
        """The table as a journal sets it."""
        if self.view is not None:
            return self.view
        return set_for_print(self._rounded(PAGE_ROWS).astype(str), self.every, labels)

    @property
    def printed_caption(self) -> str:
        cut = self.view is None and self.n_rows > PAGE_ROWS
        return self.caption + f" These are the first {PAGE_ROWS} of {self.n_rows:,} rows." * cut

    @cached_property
    def _shown(self) -> pd.DataFrame:
        return self.frame if self.show is None else self.show(self.frame)

    def _rounded(self, limit: int) -> pd.DataFrame:
        head = self._shown.head(limit)
        return head if self.show else rounded(head, self.every)


@dataclass(frozen=True, eq=False)
class Plot:
    name: str
    caption: str
    draw: Draw
    _kept: list[Any] = field(default_factory=list, init=False, repr=False)

    def figure(self) -> Any:
        """Return the matplotlib Figure. The report shows and saves it with your changes."""
        if not self._kept:
            self._kept.append(figure(self.draw))
        return self._kept[0]

    def render(self, formats: Iterable[str] = ("svg",)) -> dict[str, bytes]:
        return render(self._kept[0] if self._kept else figure(self.draw), formats)

    def _repr_svg_(self) -> str:
        return self.render()["svg"].decode()


@dataclass(frozen=True, eq=False)
class Section:
    title: str
    items: list[Note | Table | Plot]


Item = TypeVar("Item", Note, Table, Plot)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Append to `sections` to extend it."""

    title: str
    sections: list[Section]
    about: dict[str, Any] = field(default_factory=dict)  # how it was made, for the page and JSON
    json: bool = True  # whether `save` repeats the notes and tables in one JSON file
    # The variables' labels. A report that has these, even none, is set for a manuscript.
    labels: Mapping[Any, str] | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # further ones to save, by name

    def _all(self, kind: type[Item]) -> Iterator[Item]:
        return (item for each in self.sections for item in each.items if isinstance(item, kind))

    @property
    def notes(self) -> list[Note]:
        return list(self._all(Note))

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {table.name: table.frame for table in self._all(Table)}

    @property
    def plots(self) -> dict[str, Plot]:
        return {plot.name: plot for plot in self._all(Plot)}

    def save(
        self,
        folder: str | PathLike[str],
        *,
        formats: Iterable[str] = ("svg", "png"),
        overwrite: bool = False,
    ) -> Path:
        """Write the page, the tables and the figures; return the page's path."""
        formats = check_formats(formats)
        drawn = {name: plot.render({"svg": 0, **formats}) for name, plot in self.plots.items()}
        written = {
            "report.html": self._html(drawn, whole=True).encode(),
            **({"results.json": self._json()} if self.json else {}),
            **{f"{name}.csv": csv_bytes(table) for name, table in self.tables.items()},
            **self._typeset(drawn),
            **self.files,
            **{f"{name}.{kind}": drawn[name][kind] for name in drawn for kind in formats},
        }
        return write_folder(folder, written, overwrite) / "report.html"

    def _typeset(self, drawn: dict[str, dict[str, bytes]]) -> dict[str, bytes]:
        """Return the tables for LaTeX, and for a manuscript everything in Word too."""
        manuscript = self.labels is not None
        tables = {
            table.name: (table.printed_caption, table.printed(self.labels or {}))
            for table in self._all(Table)
            if table.view is not None or (manuscript and table.reach != "file")
        }
        written = {
            f"{name}.tex": latex_bytes(cells, text) for name, (text, cells) in tables.items()
        }
        if manuscript:
            from .word import word_bytes

            methods = [note.text for note in self.notes if note.reach == "paper"]
            images = [
                (plot.caption, drawn[name]["png"])
                for name, plot in self.plots.items()
                if "png" in drawn[name]
            ]
            written["report.docx"] = word_bytes(self.title, methods, tables.values(), images)
        return written

    def _json(self) -> bytes:
        content = {
            "title": self.title,
            "version": __version__,
            "about": self.about,
            "notes": list(map(str, self.notes)),
            "tables": {
                each.name: records(each.frame) for each in self._all(Table) if not each.personal
            },
        }
        return json_bytes(content)

    def _html(self, drawn: dict[str, dict[str, bytes]], whole: bool) -> str:
        import jinja2  # Only a page needs it.

        source = files(__package__).joinpath("page.html.jinja").read_text("utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        return template.render(
            report=self,
            whole=whole,
            is_note=lambda item: isinstance(item, Note),
            is_plot=lambda item: isinstance(item, Plot),
            version=__version__,
            title_and_note=title_and_note,
            numeric=lambda cells: [all(map(NUMERIC.fullmatch, each)) for each in cells.values.T],
            images={name: base64.b64encode(each["svg"]).decode() for name, each in drawn.items()},
        )

    def _repr_html_(self) -> str:
        return self._html({name: plot.render() for name, plot in self.plots.items()}, whole=False)

    def __repr__(self) -> str:
        blocks = [f"{self.title}\n{'=' * len(self.title)}"]
        for section in self.sections:
            if parts := [
                text
                for item in section.items
                if (text := _text(item, brief=self.labels is not None))
            ]:
                body = "\n".join(parts).strip("\n").replace("\n\n\n", "\n\n")
                blocks.append(f"{section.title}\n{'-' * len(section.title)}\n{body}")
        # A name in a data file must not be able to steer the terminal.
        return CONTROL.sub(" ", "\n\n".join(blocks))


def check_formats(formats: Iterable[str]) -> dict[str, None]:
    """Return the figure formats, each once and in order."""
    kinds = dict.fromkeys([formats] if isinstance(formats, str) else formats)
    for kind in kinds:
        check_choice("A figure format", kind, FIGURE_FORMATS)
    return kinds


def _text(item: Note | Table | Plot, *, brief: bool) -> str:
    if isinstance(item, Plot) or item.reach != "text":
        return ""
    if isinstance(item, Note):
        return textwrap.fill(str(item), 100, subsequent_indent="  ", break_on_hyphens=False)
    rows, caption = BRIEF_ROWS if brief else TEXT_ROWS, item.caption
    if brief and len(caption) > BRIEF_CAPTION:
        caption = title_and_note(caption)[0] + "."
    cells, more = item.cells(rows), item.n_rows - rows
    grid, printed = rich.table.Table(box=None, pad_edge=False), io.StringIO()
    for name, column in cells.items():
        numeric = all(map(NUMERIC.fullmatch, column))
        grid.add_column(Text(str(name)), justify="right" if numeric else "left")
    for row in cells.to_numpy():
        grid.add_row(*map(Text, row))
    Console(file=printed, width=100_000, color_system=None, force_jupyter=False).print(grid)
    lines = [line.rstrip() for line in printed.getvalue().splitlines()]
    lines += [f"... and {more:,} more rows"] * (more > 0)
    return "\n".join(["", textwrap.fill(caption, 100), *lines, ""])
