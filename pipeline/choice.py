"""Choosing the number of classes by each fit index, for every mixture study."""

import time
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from ..models.errors import FitError
from ..models.indices import INDICES, fit_indices
from .kind import SELECTION, Variable

BY_CANDIDATE = ("n_classes",)
CHOICE = SELECTION | {
    "criterion": Variable("The index's value; lower is better", ("fit_index", "n_classes")),
    "loglik": Variable("Log-likelihood of the best admissible start", BY_CANDIDATE),
    "n_parameters": Variable("Free parameters", BY_CANDIDATE, "int32"),
    "converged": Variable("1 if the best start converged, else 0", BY_CANDIDATE, "int8", mean=True),
    "starts_at_best": Variable("Final starts that reached the best fit", BY_CANDIDATE, "int32"),
    "fitted_entropy": Variable("Entropy of the fit", BY_CANDIDATE, mean=True),
    "smallest_class": Variable("Share of the smallest class", BY_CANDIDATE, mean=True),
    "seconds": Variable("Processor time of the search", BY_CANDIDATE, "float32"),
}

# The type of an analysis table's `classes`: ascending, so that a tie goes to the smaller model.
Candidates = Annotated[
    list[Annotated[int, Field(ge=1)]],
    Field(min_length=1),
    AfterValidator(lambda classes: sorted(set(classes))),
]


def compare_candidates(
    fit: Callable[[int, list[int]], Any], classes: Sequence[int], rng: np.random.Generator
) -> tuple[dict[str, Any], dict[int, Any]]:
    """Call `fit(n_classes, seed)` for each candidate, and let each of INDICES choose.

    Returns the variables of CHOICE, and the admissible fits by their number of classes.
    """
    result: dict[str, Any] = {
        name: np.full(len(classes), variable.fill, variable.dtype)
        for name, variable in CHOICE.items()
        if variable.dims == BY_CANDIDATE
    }
    criterion = np.full((len(INDICES), len(classes)), np.nan)
    fits, failures = {}, []
    root = int(rng.integers(2**63))  # A candidate's starts do not depend on its rivals.
    for place, n_classes in enumerate(classes):
        began = time.thread_time()
        try:
            fits[n_classes] = best = fit(n_classes, [root, n_classes])
        except FitError as error:
            failures.append(f"{n_classes} classes: {error}")
        else:
            indices = fit_indices(best.loglik, best.n_parameters, best.n)
            criterion[:, place] = [indices[name] for name in INDICES]
            result["loglik"][place] = best.loglik
            result["n_parameters"][place] = best.n_parameters
            result["converged"][place] = best.converged
            result["starts_at_best"][place] = best.starts.n_at_best
            result["fitted_entropy"][place] = best.entropy
            result["smallest_class"][place] = best.smallest_class
        result["seconds"][place] = time.thread_time() - began
    selected = lowest(criterion, classes)
    result |= {"criterion": criterion, "selected": selected, "failure": " ".join(failures)}
    return result, fits


def lowest(criterion: Any, classes: Sequence[int]) -> Any:
    """Return the candidate with the lowest value along the last axis, or -1 where all are NaN."""
    absent = np.isnan(criterion)
    best = np.where(absent, np.inf, criterion).argmin(axis=-1)
    return np.where(absent.all(axis=-1), -1, np.asarray(classes)[best])
