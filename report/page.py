"""A report is a list of titled sections, which print, display and save themselves."""

import base64
import io
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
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
from .latex import latex_bytes
from .style import Draw, figure, render

FIGURE_FORMATS = ("svg", "png", "pdf")
PAGE_ROWS, TEXT_ROWS = 300, 60
PAGE_CELLS, OPEN_ROWS, PART_ROWS, MAX_PARTS = 60_000, 12, 45, 12  # of a table that has a view


@dataclass(frozen=True)
class Note:
    text: str
    caution: bool = False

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
        return len(self.frame if self.view is None else self.view)

    def parts(self) -> list[tuple[str, pd.DataFrame]]:
        """What the page shows. A long view is folded under titles, by its first column."""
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
        head = self.frame.head(limit)
        return flat(self.show(head) if self.show else rounded(head, self.every)).astype(str)


@dataclass(frozen=True, eq=False)
class Plot:
    name: str
    caption: str
    draw: Draw

    def figure(self) -> Any:
        """Return the matplotlib Figure, to change or save as you like."""
        return figure(self.draw)

    def render(self, formats: Iterable[str] = ("svg",)) -> dict[str, bytes]:
        return render(self.draw, formats)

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
        """Write the page, the JSON, the tables and the figures; return the page's path."""
        formats = check_formats(formats)
        drawn = {name: plot.render({"svg": 0, **formats}) for name, plot in self.plots.items()}
        written = {
            "report.html": self._html(drawn, whole=True).encode(),
            **({"results.json": self._json()} if self.json else {}),
            **{f"{name}.csv": csv_bytes(table) for name, table in self.tables.items()},
            **{
                f"{table.name}.tex": latex_bytes(table.view, table.caption)
                for table in self._all(Table)
                if table.view is not None
            },
            **{f"{name}.{kind}": drawn[name][kind] for name in drawn for kind in formats},
        }
        return write_folder(folder, written, overwrite) / "report.html"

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
            numeric=lambda cells: [all(map(NUMERIC.fullmatch, each)) for each in cells.values.T],
            images={name: base64.b64encode(each["svg"]).decode() for name, each in drawn.items()},
        )

    def _repr_html_(self) -> str:
        return self._html({name: plot.render() for name, plot in self.plots.items()}, whole=False)

    def __repr__(self) -> str:
        blocks = [f"{self.title}\n{'=' * len(self.title)}"]
        for section in self.sections:
            if parts := [text for item in section.items if (text := _text(item))]:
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


def _text(item: Note | Table | Plot) -> str:
    if isinstance(item, Note):
        return textwrap.fill(str(item), 100, subsequent_indent="  ", break_on_hyphens=False)
    if isinstance(item, Plot) or item.reach != "text":
        return ""
    cells, more = item.cells(TEXT_ROWS), item.n_rows - TEXT_ROWS
    grid, printed = rich.table.Table(box=None, pad_edge=False), io.StringIO()
    for name, column in cells.items():
        numeric = all(map(NUMERIC.fullmatch, column))
        grid.add_column(Text(str(name)), justify="right" if numeric else "left")
    for row in cells.to_numpy():
        grid.add_row(*map(Text, row))
    Console(file=printed, width=100_000, color_system=None, force_jupyter=False).print(grid)
    lines = [line.rstrip() for line in printed.getvalue().splitlines()]
    lines += [f"... and {more:,} more rows"] * (more > 0)
    return "\n".join(["", textwrap.fill(item.caption, 100), *lines, ""])
