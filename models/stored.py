"""Fits as JSON, without the data: docs/reference/stored-fits.md describes the format.

Parameters are stored by name and in the data's units, so a release may lay out theta as it likes.
Every later release must open what this one writes; tests/reference/fits-format-1 pins that.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import __version__
from ..cautions import Caution
from ..errors import FitError, InputError, LimitError
from ..panels.panel import Panel
from .display import label
from .mixture.fit import MixtureFit
from .mixture.likelihood import Likelihood
from .mixture.search import SAME_OPTIMUM, Starts
from .options import Effort, Sampling
from .selection.candidates import Candidates
from .selection.compare import ESTIMATORS, conclude
from .selection.comparison import Comparison
from .selection.lrt import BootstrapTest, LmrTest
from .selection.nested import LrTest

FORMAT, VERSION = "latentcube fits", 1
MAX_BYTES = 200_000_000
TEST_RESULTS: dict[str, Any] = {"lmr": LmrTest, "bootstrap": BootstrapTest}  # The others: LrTest.
Record = dict[str, Any]


def save_fits(
    result: Comparison | MixtureFit[Any], path: str | PathLike[str], *, overwrite: bool = False
) -> None:
    """Write a mixture, or a comparison of mixtures, to a JSON file that holds no person's data.

    Args:
        result: A result of `fit_lta`, `fit_gmm` or `compare`.
        path: The file.
        overwrite: Replace the file if it exists.
    """
    content, file = file_bytes([record_of(result)]), Path(path).expanduser()
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists.", "Name a new file, or pass $overwrite.", overwrite=True)
    file.write_bytes(content)


def load_fits(path: str | PathLike[str], y: Any, **columns: Any) -> Any:
    """Return what `save_fits` or `latentcube fit` stored, without a search.

    Args:
        path: The JSON file.
        y: The data that were fitted, in the same order.
        columns: What the file cannot hold: `cluster`, `weights`, `strata`, `frequencies`,
            personal `times`, and any groups or covariates that were not passed by name.

    Raises:
        InputError: if the data or the options are not those of the stored fits.
    """
    record = read_records(path)[0]
    with _well_formed():
        wanted = [name for name, value in record["options"].items() if value is None]
        for name in set(wanted) - set(columns):
            raise InputError(f"The fits took {name} as values, so pass {name} again.")
        for name in set(columns) - {*wanted, "times", *(each.name for each in fields(Sampling))}:
            raise InputError(f"The file decides the model, so leave out {name}.")
        return restored(record, y, record["options"] | columns)


def file_bytes(records: list[Record]) -> bytes:
    content = {"format": FORMAT, "version": VERSION, "made_by": __version__, "analyses": records}
    return json.dumps(plain(content), ensure_ascii=False, allow_nan=False, indent=1).encode()


def read_records(path: str | PathLike[str]) -> list[Record]:
    file = Path(path).expanduser()
    if file.stat().st_size > MAX_BYTES:
        raise LimitError(f"A file of fits may have at most {MAX_BYTES:,} bytes.")
    with _well_formed():
        content = json.loads(file.read_bytes())
        if content["format"] != FORMAT or not content["analyses"]:
            raise InputError(f"{file} holds no stored fits.")
        if content["version"] > VERSION:
            raise InputError(f"{file} is from a later latentcube, {content['made_by']}.")
        return [dict(each) for each in content["analyses"]]


@contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"The file of fits is damaged ({error!r:.100}).") from error


def plain(value: Any) -> Any:
    """Return a value as JSON holds it, with None for a number that is not finite."""
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist())
    if np.iterable(value) and not isinstance(value, str):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def record_of(result: Comparison | MixtureFit[Any]) -> Record:
    if not isinstance(result, Comparison | MixtureFit):
        raise InputError(f"Only mixtures are stored, and this is a {type(result).__name__}.")
    fits = list(result.fits.values()) if isinstance(result, Comparison) else [result]
    panel = fits[0].model.panel
    record = {
        "model": next(name for name, kind in ESTIMATORS.items() if isinstance(fits[0], kind)),
        "options": _options(fits[0]),
        "data": {
            "persons": len(panel.persons),
            "waves": list(map(label, panel.waves)),
            "indicators": list(map(label, panel.indicators)),
            "design": panel.survey.features,
            "sha256": _fingerprint(panel),
        },
        "fits": list(map(_fit_record, fits)),
    }
    if isinstance(result, Comparison):
        record["comparison"] = {
            "tests": {
                name: {k: _test_record(test, result.fits[k]) for k, test in own.items()}
                for name, own in result.tests.items()
            },
            "failures": {
                k: [_caution(note) for note in notes if note.code in ("failed", "no_test")]
                for k, notes in result.notes.items()
            },
        }
    return dict(plain(record))


def _options(fit: Any) -> Record:
    """Those that are not at their defaults. None stands for the persons' own values."""
    options = fit.model.options
    given = {name: vars(options)[name] for name in sorted(options.given())}
    if hasattr(fit, "times"):
        given["times"] = None if fit.model.curve.personal else fit.times
    return given | dict.fromkeys(options.by_value())


def _fingerprint(panel: Panel) -> str:
    """Single precision forgives a reader's last digit. Covariates show in the log-likelihood."""
    digest, survey = hashlib.sha256(), panel.survey
    for values in panel.values, survey.weights, survey.cluster, survey.strata:
        numbers = np.nan_to_num(np.array([] if values is None else values, "<f4"), nan=-np.inf)
        digest.update(repr(numbers.shape).encode() + (numbers + 0).tobytes())
    return digest.hexdigest()


def _fit_record(fit: MixtureFit[Any]) -> Record:
    model, starts = fit.model, fit.starts
    record: Record = {
        "classes": model.prior.sizes if model.prior.unequal else fit.n_classes,
        "names": fit.names,
        "loglik": fit.loglik,
        "n_parameters": fit.n_parameters,
        "parameters": dict(zip(model.parameters.index, model.reported(fit.theta), strict=True)),
        "starts": {
            "drawn": starts.n_drawn,
            "finals": starts.n_finals,
            "discarded": starts.n_discarded,
            "passes": starts.n_passes,
            "loglik": starts.loglik,
            "converged": starts.converged,
        },
    }
    if starts.thetas is not None and not fit.proper:  # The best proper solution starts from these.
        distinct = np.flatnonzero(-np.diff(starts.loglik) >= SAME_OPTIMUM / 10) + 1
        record["starts"]["optima"] = {i: model.reported(starts.thetas[i]) for i in distinct}
    return record


def _test_record(test: Any, fit: MixtureFit[Any]) -> Record:
    record = vars(test) | {"larger": None}
    if test.larger.starts is not fit.starts:
        record["larger"] = _fit_record(test.larger) | {"options": _options(test.larger)}
    return record | ({"flags": list(map(_caution, test.flags))} if "flags" in record else {})


def _caution(caution: Caution) -> list[Any]:
    return [caution.code, caution.anonymous, caution.serious]


def restored(record: Record, y: Any, options: dict[str, Any]) -> Any:
    """Rebuild a record's result on data, and check that these give its log-likelihoods."""
    with _well_formed():
        estimator, data = ESTIMATORS[record["model"]], record["data"]
        sizes = [each["classes"] for each in record["fits"]]
        model = estimator.prepare(y, sizes, dict(options))
        if _fingerprint(model.panel) != data["sha256"]:
            design = f", with {data['design']}" if data["design"] else ""
            raise InputError(
                "These are not the data of the stored fits, which were of "
                f"{data['persons']:,} persons at {len(data['waves'])} waves{design}.",
                "The values, their order and the sampling design must be the same.",
            )
        fits = [_fit(estimator, model, each) for each in record["fits"]]
        if "comparison" not in record:
            return fits[0]
        found = Candidates(estimator, Effort(), None, {fit.n_classes: fit for fit in fits})
        for name, tests in record["comparison"]["tests"].items():
            found.tests[name] = {
                int(k): _test(name, test, found.fits[int(k)], options) for k, test in tests.items()
            }
        failures = record["comparison"]["failures"]
        for k, cautions in failures.items():
            for code, text, _ in cautions:
                subject, _, cause = text.partition(". ")  # as "Failed", or "No lmr test"
                if code == "failed":
                    found.failures[int(k)] = FitError(cause)
                else:
                    found.failed_tests[subject.split()[1], int(k)] = FitError(cause)
        return conclude(found, sorted(map(int, failures)), y)


def _fit(estimator: Any, specified: Any, record: Record) -> Any:
    model, own = specified.with_classes(record["classes"]), record["starts"]
    estimates = pd.Series(record["parameters"], dtype=float)
    other = InputError("The stored fits are of another model, or of other covariates or times.")
    if model.n_parameters != record["n_parameters"]:
        raise other
    starts = Starts(
        np.array(own["loglik"], float),
        np.array(own["converged"], bool),
        n_drawn=int(own["drawn"]),
        n_finals=int(own["finals"]),
        n_discarded=int(own["discarded"]),
        n_passes=int(own["passes"]),
    )
    fit = estimator.at(model, model.working(estimates), starts)
    # Blurring adds to the variances what only the fit itself can tell.
    for _ in range(50 if model.blurs and model.grids else 0):
        fit, before = estimator.at(fit.model, fit.model.working(estimates), starts), fit.theta
        if abs(fit.theta - before).max() < 1e-11:
            break
    if not abs(Likelihood(fit.model).at(fit.theta) - record["loglik"]) < SAME_OPTIMUM:
        raise other
    if "optima" in own:
        thetas = np.tile(fit.theta, (len(starts.loglik), 1))
        for place, values in own["optima"].items():
            thetas[int(place) :] = fit.model.working(pd.Series(values, estimates.index, float))
        fit = replace(fit, starts=replace(starts, thetas=thetas))
    return fit.relabel(dict(enumerate(record["names"], 1))) if record["names"] else fit


def _test(name: str, record: Record, fit: MixtureFit[Any], options: dict[str, Any]) -> Any:
    values: Record = {key: np.nan if value is None else value for key, value in record.items()}
    values["larger"] = fit
    if (larger := record["larger"]) is not None:
        own = {key: options[key] if v is None else v for key, v in larger["options"].items()}
        specified = fit.prepare(fit.model.panel, [larger["classes"]], own)
        values["larger"] = _fit(type(fit), specified, larger)
    if "null" in values:
        values["null"] = np.array(values["null"], float)
    if "flags" in values:
        values["flags"] = tuple(Caution(*each) for each in values["flags"])
    return TEST_RESULTS.get(name, LrTest)(**values)
