"""How well estimated classes recover the true ones, whatever labels they were given."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...kernels.arrays import Ints
from ..kind import Variable

CLASSIFICATION = {
    name: Variable(meaning, ("fit_index",), mean=True)
    for name, meaning in {
        "classification_accuracy": "Share of persons in the class matched to their true one",
        "macro_precision": "Mean over true classes of the matched class's precision",
        "macro_recall": "Mean over true classes of the share in the matched class",
        "macro_f1": "Mean over true classes of the harmonic mean of precision and recall",
    }.items()
}


def confusion(true: Ints, estimated: Ints, shape: tuple[int, int]) -> Ints:
    """Count persons by (true class, estimated class); both are coded 0, 1, 2, ..."""
    cells = np.ravel_multi_index((true.ravel(), estimated.ravel()), shape)
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def match_labels(counts: Ints) -> Ints:
    """Pair classes one to one so that most persons agree.

    Return each true class's estimated class, or -1 where there are too few.
    """
    matched = np.full(len(counts), -1)
    true, estimated = linear_sum_assignment(counts, maximize=True)
    matched[true] = estimated
    return matched


def classification(counts: Ints) -> dict[str, float]:
    """Return the variables of CLASSIFICATION. A true class without a match scores 0."""
    matched = match_labels(counts)
    agreeing = np.where(matched < 0, 0, counts[np.arange(len(counts)), matched])
    actual, predicted = counts.sum(axis=1).clip(1), counts.sum(axis=0).clip(1)[matched]
    return {
        "classification_accuracy": agreeing.sum() / counts.sum(),
        "macro_precision": np.mean(agreeing / predicted),
        "macro_recall": np.mean(agreeing / actual),
        "macro_f1": np.mean(2 * agreeing / (actual + predicted)),
    }
