"""The options for reading a data file."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from ...errors import InputError, check_choice
from ...models.options import Sampling
from ..options import Listed, Switch, assignment, numbers, split, typed
from .flags import columns_of

AMOUNTS = ("weights", "frequencies")


def _assignments(texts: Iterable[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Part plain lists from those of the form COLUMN=a,b."""
    plain, named = list[str](), dict[str, list[str]]()
    for text in texts:
        if assigned := assignment(text):
            named.setdefault(assigned[0], []).extend(split([assigned[1]]))
        else:
            plain += split([text])
    return plain, named


def factors(term: str) -> list[str]:
    """Return the columns in a covariate or an interaction, as age:sex."""
    return [part.strip() for part in term.split(":")]


def _by_column(texts: Iterable[str], columns: list[str]) -> Any:
    """Give the reader one list for all columns, or a list for each."""
    plain, named = _assignments(texts)
    lists = {name: plain + named.get(name, []) for name in [*columns, *named]}
    return lists if named else plain


@Parameter(name="*", group=Group("Data", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Data:
    id: str | None = None
    """The column that names the person."""
    wave: str | None = None
    """Long data: the column that names the wave, or #row for the order of the rows."""
    indicators: Annotated[Listed, Parameter(alias="--outcome")] = ()
    """Long data or one wave: the columns to model, as a,b,c. Wide data: names for them."""
    waves: Listed = ()
    """Wide data: y1,y2,y3, or --waves a1,b1 --waves a2,b2. Long data: the labels in order."""
    times: Listed = ()
    """The waves' values, in place of those in the data. For dates, a unit such as months. For
    everyone's own times in a growth model, the name of a varying column."""
    missing: Listed = ()
    """Missing codes, as -99,9999 or COLUMN=9."""
    real: Listed = ()
    """Values that only look like missing codes, as 9 or COLUMN=NA."""
    categories: Listed = ()
    """The labels of categorical indicators, as no,yes or INDICATOR=no,yes."""
    covariates: Listed = ()
    """Columns with one value a person."""
    varying: Listed = ()
    """Columns with a value for each wave. Long data: a,b. Wide data: NAME=a1,a2,a3."""
    ordered: Listed = ()
    """Ordered covariates: a,b for numeric codes, or COLUMN=low,mid,high."""
    unordered: Listed = ()
    """Covariates whose numbers are mere codes."""
    numeric: Listed = ()
    """Covariates that are numbers, whatever their value labels."""
    label: Listed = ()
    """A column's name in tables and figures, as 'a=Enjoys science'; by default the file's label."""
    cluster: str | None = None
    """A column, such as the school, that robust errors and tests allow for."""
    weights: str | None = None
    """A column of sampling weights. Persons of weight zero are left out."""
    strata: str | None = None
    """A column that names the strata, within which clusters or persons were drawn."""
    frequencies: str | None = None
    """In a table of response patterns, the column that counts the persons."""
    listwise: Switch = False
    """Drop everyone who lacks any value."""
    names: Listed = ()
    """All the columns of a file with no header."""
    widths: Listed = ()
    """Their widths, if fixed columns touch."""
    sheet: str | None = None
    """A workbook's sheet."""
    encoding: str | None = None
    """The text encoding, if not UTF-8, UTF-16 or Windows-1252."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the file leaves it in doubt."""

    @property
    def own_times(self) -> str | None:
        plain, by_wave = _assignments(self.varying)
        times = split(self.times)
        return times[0] if len(times) == 1 and times[0] in [*plain, *by_wave] else None

    def read(
        self, file: Path, *flags: Any, also: Iterable[str] = ()
    ) -> tuple[Any, Any, dict[str, Any]]:
        """Return the panel, the covariates that were declared, and the survey's keywords.

        The panel also holds the columns that the models' `flags` name, and those in `also`.
        """
        named = [columns_of(each) for each in flags]
        terms = [*also, *(name for covariates, _ in named for name in covariates)]
        labels = [name for _, own in named for name in own]
        try:
            return self._read(file, [part for term in terms for part in factors(term)], labels)
        except InputError as error:
            if any(":" in term for term in terms):
                with suppress(InputError):  # The colon may belong to a column's name.
                    return self._read(file, terms, labels)
            raise error from None

    def _read(
        self, file: Path, terms: list[str], labels: list[str]
    ) -> tuple[Any, Any, dict[str, Any]]:
        from ...panels.read.reader import read_covariates, read_panel

        if not (self.indicators or self.waves):
            raise InputError(
                "Name the columns to model. Long data: --id id --wave wave --indicators a,b. Wide "
                "data: --waves y1,y2,y3 for one indicator, or --waves a1,b1 --waves a2,b2 for two."
            )
        indicators = split(self.indicators)
        waves: Any = split(self.waves) or None
        measured = indicators
        if waves and self.wave is None:
            measured = [name for name in waves if name]
            if len(self.waves) > 1:
                waves = [[name or None for name in split([each])] for each in self.waves]
        times = [] if self.own_times else split(self.times)
        if not all(isinstance(typed(word), str) for word in times):
            times = numbers("times", self.times)  # A typing slip must not turn them into names.
        ranked, levels = _assignments(self.ordered)
        ordered: dict[str, Any] = dict.fromkeys(ranked, ()) | levels
        covariates, unordered, numeric = map(split, (self.covariates, self.unordered, self.numeric))
        plain, by_wave = _assignments(self.varying)
        varying: Any = {name: [c or None for c in each] for name, each in by_wave.items()} or plain
        if plain and by_wave:
            raise InputError(
                "Write --varying as a,b for long data, or as NAME=a1,a2 for wide data."
            )
        named = [
            name
            for name in dict.fromkeys([*covariates, *ordered, *unordered, *numeric])
            if name not in varying
        ]
        survey = {each.name: getattr(self, each.name) for each in fields(Sampling)}
        survey = {option: column for option, column in survey.items() if column is not None}
        known = {*varying, *ordered, *unordered, *numeric}
        numeric += [survey[each] for each in AMOUNTS if survey.get(each) not in {None, *known}]
        covariates += [name for name in terms if name not in varying]
        known |= {*numeric, *covariates}
        unordered += [name for name in [*survey.values(), *labels] if name not in known]
        columns = list(
            dict.fromkeys([*measured, *covariates, *ordered, *unordered, *numeric, *varying])
        )
        y = read_panel(
            file,
            id=self.id,
            wave=self.wave,
            indicators=indicators,
            waves=waves,
            times=times or None,
            categories=_by_column(self.categories, []),
            covariates=list(dict.fromkeys(covariates)),
            varying=varying,
            ordered=ordered,
            unordered=list(dict.fromkeys(unordered)),
            numeric=list(dict.fromkeys(numeric)),
            missing=_by_column(self.missing, columns),
            real=_by_column(self.real, [*filter(None, [self.id]), *columns]),
            listwise=self.listwise,
            names=split(self.names) or None,
            widths=numbers("widths", self.widths) or None,
            sheet=self.sheet,
            encoding=self.encoding,
            decimal=self.decimal,
        )
        y.attrs["labels"] = y.attrs.get("labels", {}) | self._labels(y)
        return y, read_covariates(y)[named], survey

    def read_outcome(
        self, file: Path, *flags: Any, also: Iterable[str] = ()
    ) -> tuple[Any, Any, dict[str, Any]]:
        """As `read`, for a growth model."""
        y, covariates, survey = self.read(file, *flags, also=also)
        if y.sizes["indicator"] > 1:
            raise InputError(
                f"A growth model has one outcome, but {y.sizes['indicator']} are named. Wide data: "
                "--waves y1,y2,y3. Long data: --id id --wave wave --outcome y."
            )
        return y, covariates, survey | ({"times": self.own_times} if self.own_times else {})

    def refuse_idle(
        self, covariates: Any, terms: Iterable[str], *remedy: str, **settings: Any
    ) -> None:
        """A column that is read but enters no model would pass for one that was controlled for."""
        plain, by_wave = _assignments(self.varying)
        used = {name for term in terms for name in (term, *factors(term))}
        used |= {getattr(self, each.name) for each in fields(Sampling)}
        if idle := [name for name in [*covariates, *plain, *by_wave] if name not in used]:
            cause = f"No part of the model names {idle[0]!r}, so it would go unused."
            raise InputError(cause, *remedy, option=None, **dict.fromkeys(settings, idle))

    def _labels(self, y: Any) -> dict[str, str]:
        names = [*y["indicator"].to_numpy().tolist(), *(c for c in y.coords if c not in y.dims)]
        labels = {}
        for text in self.label:
            name, _, label = (part.strip() for part in text.partition("="))
            if not label:
                raise InputError(f"--label is {text!r}; write one 'NAME=LABEL' for each flag.")
            check_choice("A name in --label", name, names)
            labels[name] = label
        return labels
