"""The tests that set an LTA against a twin, which differs from it in one respect."""

from typing import Any, NamedTuple

from ...errors import FitError, InputError
from ..lta.fit import LtaFit
from ..lta.model import LtaModel
from ..mixture.model import Mixture
from ..options import Sampling
from .candidates import Candidates
from .nested import nested_test


class Twin(NamedTuple):
    needs: str
    changes: dict[str, Any]  # to the options; a test applies if they change any


TWINS = {
    "invariance": Twin("that is fitted as invariant", {"invariant": False}),
    "stationarity": Twin("of three or more waves", {}),
    "groups": Twin("with groups", {"groups": None, "group_invariant": True}),
    "group_invariance": Twin(
        "with groups that share their measurement", {"group_invariant": False}
    ),
    "covariates": Twin(
        "with covariates", {"initial_on": None, "transitions_on": None, "by_origin": False}
    ),
    "constraints": Twin(
        "with constraints", {"allowed": None, "fixed": None, "equal": None, "keep_order": False}
    ),
}


def twin_of(name: str, model: LtaModel, options: dict[str, Any]) -> Mixture:
    """Return the twin of a model with one class, on the same persons."""
    changes, own = TWINS[name].changes, model.options
    applies = bool(own.given() & set(changes))
    if name == "stationarity":
        changes = {"transitions": "stationary" if own.transitions == "free" else "free"}
        applies = len(model.panel.waves) > own.order + 1
    elif name == "invariance":
        applies = any(model.measurement.invariant) and len(model.panel.waves) > 1
    elif name == "group_invariance":
        applies = own.groups is not None and any(model.measurement.group_invariant)
    if not applies:
        raise InputError(f"The {name} test needs an LTA {TWINS[name].needs}.", option="tests")
    Sampling.take(options := options | changes)  # The panel has its survey already.
    return LtaFit.specify(model.panel, **options)


def run_twin(found: Candidates[Any], name: str, twin: Mixture, seed: Any) -> None:
    """Fit the twin with each candidate's classes, and test the smaller against the larger."""
    found.tests[name] = {}
    for k, fit in found.fits.items():
        try:
            model = twin.with_classes(fit.model.prior.sizes)
            if model.n_parameters != fit.n_parameters:  # One class has no chain to differ in.
                freer = model.n_parameters > fit.n_parameters
                other = found.search(model, fit if freer else None, seed)
                found.tests[name][k] = nested_test(*((fit, other) if freer else (other, fit)))
        except (FitError, InputError) as error:
            found.failed_tests[name, k] = error
