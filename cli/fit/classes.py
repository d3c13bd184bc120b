"""The flags that choose, name and compare a mixture's classes, and the reuse of stored fits."""

import shlex
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cyclopts import App, CycloptsError, Group, Parameter

from ...errors import FitError, InputError, check_count
from ..options import Listed, as_flag, counts, split, typed
from .analysis import as_words, settings
from .flags import keywords

CLASSES = Group("Number of classes", sort_key=3)
STORED = "fits.json"


@Parameter(name="*", group=CLASSES)
@dataclass(frozen=True, kw_only=True)
class Search:
    classes: str = "1-6"
    """The numbers of classes to compare, as 4, 1-6 or 2,3,5. 3/2/4 has a number for each wave."""
    show: int | None = None
    """The number of classes to show in detail; by default the suggested one."""
    class_names: Listed = ()
    """Name all the classes that are shown, as calm,anxious. 2=anxious,1=calm also orders them."""
    tests: Listed = ()
    """Any of lmr and bootstrap, against the next smaller model. For an LTA also invariance,
    stationarity, groups, group_invariance, covariates and constraints."""
    versus: Listed = ()
    """Set the model that is shown against one with other flags, as '--variances equal', or with
    a name for it, 'Equal variances=--variances equal'."""
    fits: Path | None = None
    """Stored fits to use where they match; by default those in the output folder."""
    seed: int = 0
    """The seed of the starts and the bootstrap."""
    threads: int | None = None
    """Cores to use; by default all."""

    @property
    def candidates(self) -> list[Any]:
        found: list[Any] = []
        for word in split([self.classes]) or [""]:
            found += [[*counts(word.replace("/", ","))]] if "/" in word else counts(word)
        return found

    @property
    def largest(self) -> list[int]:
        """A candidate with classes for each wave goes by its largest number."""
        return [max(each) if isinstance(each, list) else each for each in self.candidates]

    @property
    def labels(self) -> Any:
        """What `relabel` takes."""
        words = split(self.class_names)
        pairs = [(typed(word.partition("=")[0]), word.partition("=")[2].strip()) for word in words]
        if pairs and all(isinstance(number, int) and name for number, name in pairs):
            if len(dict(pairs)) < len(pairs):
                raise InputError("--class-names lists a class twice.")
            return dict(pairs)
        if any(isinstance(number, int) and name for number, name in pairs):
            raise InputError("Write --class-names as calm,anxious, or as 2=anxious,1=calm.")
        return [int(word) for word in words] if all(map(str.isdigit, words)) else words

    @property
    def shown(self) -> int | None:
        return len(self.labels) or None if self.show is None else self.show

    def check(self) -> list[Any]:
        """Fail before the search, and return the labels that the classes shown may have."""
        from ...models.labels import read_labels

        check_count("--seed", self.seed, low=0)
        if self.show not in (None, *self.largest):
            raise InputError(f"--show {self.show} is not among --classes {self.classes}.")
        if not self.labels:
            return list(range(1, (self.show or max(self.largest)) + 1))
        if self.shown != len(self.labels) or self.shown not in self.largest:
            shown = f"--show {self.show}" if self.show else f"--classes {self.classes}"
            raise InputError(
                f"--class-names has {len(self.labels)} names, which {shown} rules out."
            )
        numbers = list(range(1, len(self.labels) + 1))
        return list(read_labels(self.labels, numbers)[1] or numbers)

    def settled(self, model: Any) -> Any:
        """With classes for each wave nothing is invariant, and the analysis file must say so."""
        untyped = getattr(model, "invariant", False) is None
        return replace(model, no_invariant=True) if untyped and _by_wave(self.candidates) else model

    def variants(self, model: Any) -> dict[str, Any]:
        """Return the model's flags as each --versus changes them."""
        app = App(name="--versus", default_parameter=Parameter(negative=()), help_flags=[])
        kind = type(model)

        def command(*, flags: Any = None) -> None: ...

        command.__annotations__["flags"] = kind
        app.default(command)
        variants = {}
        for given in self.versus:
            name, _, text = (
                given.partition("=") if given.lstrip()[:1] != "-" else (given, "", given)
            )
            try:
                words = shlex.split(text)
                words = [*as_words(app, settings(model), words), *words]
                variant = app.parse_args(words, exit_on_error=False, print_error=False)[1].kwargs
            except (CycloptsError, ValueError) as error:
                cause = f"--versus {given!r} must hold flags of the model: {error}"
                raise InputError(cause) from None
            if name in variants:
                raise InputError(f"--versus has {name!r} twice.")
            variants[name] = variant.get("flags", kind())
            if keywords(variants[name]) == keywords(model):
                remedy = "Write flags that change it, as in '--variances equal'."
                raise InputError(f"--versus {given!r} is the model itself.", remedy)
        return variants


@dataclass
class Searches:
    """Runs the comparisons of one command, unless the same ones are stored."""

    y: Any
    kind: str
    search: Search
    common: dict[str, Any]  # the keywords of the survey
    effort: Any
    old: list[dict[str, Any]] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)

    def open(self, folder: Path | None) -> None:
        from ...models.stored import read_records

        if self.search.fits is not None:
            self.old = read_records(self.search.fits)
        elif folder is not None and (file := folder.expanduser() / STORED).is_file():
            try:
                self.old = read_records(file)
            except InputError as error:
                _say(f"Searching again. {error}")

    def compare(self, model: Any, classes: list[Any], tests: Listed = ()) -> Any:
        from ...models.selection.compare import compare
        from ...models.stored import plain, record_of, restored

        usual = keywords(type(model)())
        options = {key: value for key, value in keywords(model).items() if value != usual[key]}
        if _by_wave(classes) and "invariant" in usual:  # It is refused even at its default.
            options["invariant"] = keywords(model)["invariant"]
        options |= self.common
        effort = keywords(self.effort) | {"seed": self.search.seed}
        request = plain({"classes": classes, "tests": split(tests), **options, **effort})
        result, why = None, "The options differ from those of the stored fits."
        for record in self.old:
            asked = record.get("model"), record.get("request")
            if result is None and asked == (self.kind, request):
                try:
                    result = restored(record, self.y, options)
                except (InputError, FitError) as error:
                    why = error.cause
        if self.old and not self.records:
            _say(f"Searching again. {why}" if result is None else "Using the stored fits.")
        if result is None:
            effort["threads"] = self.search.threads
            result = compare(self.y, classes, self.kind, split(tests), **options, **effort)  # type: ignore[arg-type]
        self.records.append(record_of(result) | {"request": request})
        return result

    def versus(self, variants: dict[str, Any], fit: Any) -> tuple[dict[str, Any], list[str]]:
        """Fit each variant with the classes of a fit. Return those fits, and why others failed."""
        prior, fits, faults = fit.model.prior, {}, []
        classes = prior.sizes.tolist() if prior.unequal else fit.n_classes
        for name, variant in variants.items():
            try:
                fits[name] = self.compare(variant, [classes]).fits[fit.n_classes]
            except (FitError, InputError) as error:
                faults.append(f"{name}: {error.worded(as_flag)}")
        return fits, faults


def _by_wave(candidates: list[Any]) -> bool:
    return any(isinstance(each, list) for each in candidates)


def _say(text: str) -> None:
    print(text, file=sys.stderr)
