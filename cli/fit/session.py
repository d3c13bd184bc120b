"""What surrounds every fit: the checks before it, and the printing and saving after it."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from ...cautions import quietly
from ..options import Switch, split
from .analysis import settings, written
from .classes import STORED


@Parameter(name="*", group=Group("Output", sort_key=4))
@dataclass(frozen=True, kw_only=True)
class Output:
    output: Annotated[Path | None, Parameter(alias="-o")] = None
    """A new folder for the page, the figures, and the tables as Word, LaTeX, CSV and JSON."""
    formats: str = "svg,png"
    """The figures' formats, from svg, png and pdf."""
    overwrite: Switch = False
    """Replace the results that the folder holds."""

    def check(self) -> None:
        """Fail before the work, not after it."""
        from ...report.files import check_folder
        from ...report.page import check_formats

        check_formats(split([self.formats]))
        if self.output is not None:
            check_folder(self.output, self.overwrite)

    def deliver(self, report: Any) -> None:
        """Save first, so that a closed pipe loses nothing; print even if saving fails."""
        closing = "Add -o FOLDER for the figures, all the tables, and a page that holds them."
        try:
            if self.output is not None:
                closing, formats = "", split([self.formats])
                page = report.save(self.output, formats=formats, overwrite=self.overwrite)
                closing = f"Open {page}. The tables and figures are beside it."
        finally:
            print(f"{report}\n\n{closing}")


@contextmanager
def session(model: str, file: Path, out: Output, *flags: Any) -> Iterator[Callable[[Any], None]]:
    """Yield the function that delivers a report, with the options that can make it again."""
    if sys.stderr.isatty():
        logging.basicConfig(format="%(message)s")
        logging.getLogger("latentcube.models").setLevel(logging.INFO)
    keys = settings(*flags)

    def deliver(report: Any) -> None:
        keys.pop("fits", None)
        report.about.update(file=file.name, **{name: _brief(each) for name, each in keys.items()})
        if out.output is not None:
            stored = {"fits": STORED} if STORED in report.files else {}
            again = keys | stored | {"formats": out.formats}
            report.files["analysis.toml"] = written(model, file, out.output, again)
        out.deliver(report)

    with quietly():  # They are printed.
        out.check()
        yield deliver


def _brief(value: Any) -> Any:
    """Word a list or a table as its flags do."""
    if isinstance(value, dict):
        return "; ".join(f"{name}={_brief(each)}" for name, each in value.items())
    if isinstance(value, list):
        nested = any(isinstance(each, list | dict) for each in value)
        return ("; " if nested else ",").join(str(_brief(each)) for each in value)
    return value
