"""One look for every figure: colour-blind safe, legible in grey, and sized for a journal page.

matplotlib loads only when something is drawn, since that takes as long as a quick fit.
"""

import io
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..models.display import label
from .files import CONTROL

WIDTH = 6.5  # inches: the text width of a manuscript
# Okabe and Ito's palette, with the faint yellow last.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#333333", "#56B4E9", "#D9C722")
GREY = "#777777"
MARKERS = "os^Dv<>"
DASHES = ("-", "--", ":")
PATTERNS = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5)), (0, (8, 2)))
HATCHES = ("", "///", "...", "\\\\\\", "xxx", "---", "|||", "+++")
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "hatch.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "text.parse_math": False,  # A dollar sign in a user's name is a dollar sign.
    "text.usetex": False,
    "svg.fonttype": "none",  # Text stays editable.
    "svg.hashsalt": "latentcube",
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "savefig.dpi": 300,
}
UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_DRAWING = threading.RLock()

Draw = Callable[[Any], None]  # fills a matplotlib Figure


def series(position: int) -> dict[str, Any]:
    """Return the colour, marker and dashes of a line; the first 168 all differ."""
    return {
        "color": COLOURS[position % len(COLOURS)],
        "marker": MARKERS[position % len(MARKERS)],
        "linestyle": DASHES[position // len(COLOURS) % len(DASHES)],
    }


def class_line(position: int) -> dict[str, Any]:
    """As `series`, with dashes that tell even the first few apart in grey print."""
    return series(position) | {"linestyle": PATTERNS[position % len(PATTERNS)]}


def class_fill(position: int) -> dict[str, Any]:
    """Return a bar's colour, and its hatching for grey print."""
    hatch = HATCHES[(position + position // len(COLOURS)) % len(HATCHES)]
    return {"fc": series(position)["color"], "hatch": hatch, "ec": "white", "lw": 0.5}


def wrapped(text: Any, width: int, lines: int = 3) -> str:
    """Break a label into lines. One that is still too long keeps its ends, where names differ."""
    text = CONTROL.sub(" ", label(text))  # An SVG file cannot hold these.
    # textwrap breaks after hyphens but not after underscores, so lend each underscore a space.
    pieces = textwrap.wrap(text.replace("_", "_ "), width)
    pieces = [piece.replace("_ ", "_") for piece in pieces]
    if len(pieces) > lines:
        pieces[lines - 1 :] = ["…" + text[1 - width :]]
    return "\n".join(pieces)


@contextmanager
def _styled() -> Iterator[None]:
    """matplotlib's settings are global, so threads take turns to change and restore them."""
    from matplotlib import rc_context

    with _DRAWING, rc_context(STYLE):
        yield


def figure(draw: Draw) -> Any:
    """Draw on a new figure, which no window or global state knows of."""
    from matplotlib.figure import Figure

    with _styled():
        result = Figure((WIDTH, 3.6), layout="constrained")
        draw(result)
    return result


def render(drawn: Any, formats: Iterable[str]) -> dict[str, bytes]:
    """Return a Figure's file in each format."""
    files, engine = {}, drawn.get_layout_engine()
    with _styled():
        for kind in formats:
            drawn.savefig(buffer := io.BytesIO(), format=kind, metadata=UNDATED.get(kind))
            drawn.set_layout_engine("none")  # Laying out takes as long as drawing; do it once.
            files[kind] = buffer.getvalue()
        drawn.set_layout_engine(engine)
    return files
