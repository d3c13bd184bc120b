"""One Word file with a report's methods, tables and figures, laid out as APA style has them."""

import io
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from docx import Document
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor

from .files import CONTROL, NUMERIC, flat
from .journal import title_and_note

FONT = "Times New Roman"
# In inches: the text's width on an upright and a turned page, a character of 9 points, and the
# margins of a cell. Characters are as wide as in the fonts that may stand in for ours.
UPRIGHT, TURNED, CHARACTER, PADDING = 6.5, 9.0, 0.08, 0.13
WRAPPED = 14  # characters; longer text may wrap, down to this width
UNBROKEN = 20  # rows; a table with no more stays on one page
TALLEST = 7.5  # inches, of a figure


def word_bytes(
    title: str,
    paragraphs: Iterable[str],
    tables: Iterable[tuple[str, pd.DataFrame]],
    figures: Iterable[tuple[str, bytes]],
) -> bytes:
    """Set captioned tables of text and captioned PNG images after some paragraphs."""
    document = Document()
    about = document.core_properties
    about.title, about.author, about.comments = _clean(title), "", "Made by latentcube."
    _set_styles(document)
    document.add_heading(_clean(title), 1)
    for text in paragraphs:
        document.add_paragraph(re.sub(r"(?<=[ (])-(?=\d)", "\N{MINUS SIGN}", _clean(text)))
    for number, (caption, cells) in enumerate(tables, 1):
        cells = flat(cells)
        least, wanted = _widths(cells)
        room = _turn(document, turned=least.sum() > UPRIGHT)
        note = _caption(document, f"Table {number}", caption)
        spare = np.clip((room - least.sum()) / max(1e-9, (wanted - least).sum()), 0, 1)
        widths = least + spare * (wanted - least)
        _table(document, cells, widths * min(1, room / widths.sum()))
        _note(document, note)
    for number, (caption, image) in enumerate(figures, 1):
        _turn(document, turned=False)
        note = _caption(document, f"Figure {number}", caption)
        holder = document.add_paragraph()
        holder.paragraph_format.keep_with_next = bool(note)
        picture: Any = holder.add_run().add_picture(io.BytesIO(image))
        scale = min(1, Inches(UPRIGHT) / picture.width, Inches(TALLEST) / picture.height)
        picture.width, picture.height = int(picture.width * scale), int(picture.height * scale)
        _note(document, note)
    document.save(file := io.BytesIO())
    return file.getvalue()


def _clean(text: str) -> str:
    return CONTROL.sub(" ", text)  # XML cannot hold these.


def _set_styles(document: Any) -> None:
    styles, page = document.styles, document.sections[0]
    page.left_margin = page.right_margin = Inches(1)
    styles["Normal"].font.name, styles["Normal"].font.size = FONT, Pt(11)
    heading = styles["Heading 1"]
    heading.element.rPr.remove(heading.element.rPr.rFonts)
    heading.font.color.rgb, heading.paragraph_format.space_after = RGBColor(0, 0, 0), Pt(8)
    for name, side in (
        ("Cell text", WD_ALIGN_PARAGRAPH.LEFT),
        ("Cell number", WD_ALIGN_PARAGRAPH.RIGHT),
    ):
        style = styles.add_style(name, styles["Normal"].type)
        style.base_style, style.font.size = styles["Normal"], Pt(9)
        layout = style.paragraph_format
        layout.alignment, layout.line_spacing = side, 1
        layout.space_before = layout.space_after = Pt(1.5)


def _turn(document: Any, *, turned: bool) -> float:
    """Go on with pages that are upright or turned, and return the width of their text."""
    if turned != (document.sections[-1].orientation == WD_ORIENT.LANDSCAPE):
        page = document.add_section()
        page.orientation = WD_ORIENT.LANDSCAPE if turned else WD_ORIENT.PORTRAIT
        page.page_width, page.page_height = page.page_height, page.page_width
    return TURNED if turned else UPRIGHT


def _caption(document: Any, number: str, caption: str) -> str:
    """Set the number and the title, and return what is left for the note."""
    title, note = title_and_note(_clean(caption))
    paragraph = document.add_paragraph()
    paragraph.add_run(number + "\n").bold = True
    paragraph.add_run(title).italic = True
    layout = paragraph.paragraph_format
    layout.keep_with_next = layout.keep_together = True
    layout.space_before, layout.space_after = Pt(14), Pt(4)
    return note


def _note(document: Any, note: str) -> None:
    paragraph = document.add_paragraph(style="Cell text")
    if note:
        paragraph.add_run("Note. ").italic = True
        paragraph.add_run(note)


def _widths(cells: pd.DataFrame) -> tuple[Any, Any]:
    """Return each column's narrowest width, and the width at which no cell wraps."""
    least, wanted = [], []
    for name, column in cells.items():
        longest = max(map(len, column), default=0)
        words = [len(word) for text in {str(name), *column} for word in text.split()]
        numeric = all(map(NUMERIC.fullmatch, column))
        least.append(max([longest if numeric else min(longest, WRAPPED), *words]))
        wanted.append(max(least[-1] + 0.5, longest * 0.9, min(len(str(name)) + 1, WRAPPED)))
    return PADDING + CHARACTER * np.array(least), PADDING + CHARACTER * np.array(wanted)


def _table(document: Any, cells: pd.DataFrame, widths: Any) -> None:
    table = document.add_table(0, cells.shape[1])
    table.autofit = False
    margins = OxmlElement("w:tblCellMar")
    for side in "left", "right":
        margins.append(OxmlElement(f"w:{side}", {qn("w:w"): "50", qn("w:type"): "dxa"}))
    table._tbl.tblPr.find(qn("w:tblLayout")).addnext(margins)
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Inches(width)
    numeric = [all(map(NUMERIC.fullmatch, column)) for _, column in cells.items()]
    styles = [document.styles["Cell number" if each else "Cell text"].style_id for each in numeric]
    for place, texts in enumerate([list(map(str, cells.columns)), *cells.to_numpy()]):
        row = table.add_row()
        rules = ["top", "bottom"] if place == 0 else ["bottom"] * (place == len(cells))
        if place == 0:  # It is repeated on each page.
            row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
        for cell, text, style, is_number in zip(row.cells, texts, styles, numeric, strict=True):
            paragraph = cell.paragraphs[0]
            paragraph._p.style = style  # The public setter searches all styles for each cell.
            if len(cells) <= UNBROKEN:
                paragraph.paragraph_format.keep_with_next = True
            minus = is_number and place > 0 and text[:1] == "-"
            paragraph.add_run("\N{MINUS SIGN}" + text[1:] if minus else _clean(text))
            if rules:
                borders = OxmlElement("w:tcBorders")
                for side in rules:
                    line = {qn("w:val"): "single", qn("w:sz"): "6"}
                    borders.append(OxmlElement(f"w:{side}", line))
                cell._tc.get_or_add_tcPr().append(borders)
