"""Whether a solution's classes are real: not collapsed onto a few values, and not copies."""

from itertools import combinations
from statistics import median

import numpy as np

from ...kernels.arrays import Floats
from ...kernels.mixture.measure import NARROWNESS
from .likelihood import Likelihood
from .model import Mixture

# The distinct values that a narrow class needs: few if the others are as narrow, as when classes
# lie far apart, and more if it alone is, since chance puts a few values close together.
EVIDENCE, EVIDENCE_IF_ALONE = 3, 10
ALIKE = 0.01  # in SDs, or in probability


def collapsed(likelihood: Likelihood, theta: Floats) -> bool:
    """Return whether a class is narrow in some direction, and too few values show it to be so."""
    model = likelihood.model
    _, covariances, total, bounded = model.normals(theta)
    if bounded.all():
        return False
    free = np.flatnonzero(~bounded)
    scores, covariances = model.standardised()[..., free], covariances[..., free[:, None], free]
    whitener = np.linalg.inv(
        np.linalg.cholesky(total[free[:, None], free] + 1e-12 * np.eye(len(free)))
    )
    shares, vectors = np.linalg.eigh(whitener @ covariances @ whitener.T)
    classes = likelihood.casewise(theta).posterior.argmax(axis=2)
    for stage, k, axis in np.argwhere(shares < NARROWNESS):
        own, direction = covariances[stage], vectors[stage, k, :, axis] @ whitener
        sharing = (own == own[k]).all(axis=(1, 2))
        used = abs(direction) > 0.01 * abs(direction).max()
        along = scores[sharing[classes] & (model.stages == stage)][:, used] @ direction[used]
        variances = own @ direction @ direction
        alone = variances[k] < 0.01 * median(variances)
        needed = (EVIDENCE_IF_ALONE if alone else EVIDENCE) + used.sum() - 1
        if len(np.unique(along[~np.isnan(along)].round(12))) < needed:
            return True
    return False


def copies(model: Mixture, theta: Floats) -> list[tuple[int, int]]:
    """Return the pairs of classes that have the same distribution."""
    means, covariances, *_ = model.normals(theta)
    responses, found = model.responses(theta), []
    for a, b in combinations(range(model.n_classes), 2):
        sds = np.sqrt(covariances[:, a].diagonal(axis1=1, axis2=2))
        gaps = [
            (means[:, a] - means[:, b]) / sds,
            (covariances[:, a] - covariances[:, b]) / (sds[:, :, None] * sds[:, None]),
            *(table[:, a] - table[:, b] for table in responses),
        ]
        if all(np.all(abs(gap) < ALIKE) for gap in gaps):
            found.append((a, b))
    return found
