"""What a search already knows about a fit, as the few numbers that the rule reads."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..mixture.fit import MixtureFit


class Evidence(NamedTuple):
    """Each field is a number for one fit, or an array over many."""

    loglik: Any
    n_parameters: Any
    observations: Any  # person-waves with a value; persons, in a growth mixture
    smallest_class: Any
    nearest: Any  # the distance between the two most similar classes, in SDs
    tightest: Any  # the log ratio of the classes' usual SD to the lowest, on any score
    scores: Any  # the number of normal variables in an observation
    items: Any  # the number of categorical ones
    tied: Any  # the share of the scores that are tied

    @classmethod
    def of(cls, fit: MixtureFit[Any]) -> "Evidence":
        model, k = fit.model, fit.n_classes
        means, covariances, _, bounded = model.normals(fit.theta)
        responses, nearest = model.responses(fit.theta), np.inf
        volumes = np.linalg.slogdet(covariances)[1]
        for a, b in combinations(range(k), 2):
            # Eight times Bhattacharyya's distance is Mahalanobis's, squared, if the spreads agree.
            gap, pooled = means[:, a] - means[:, b], (covariances[:, a] + covariances[:, b]) / 2
            squared = np.sum(gap * np.linalg.solve(pooled, gap[..., None])[..., 0], axis=1)
            squared += 4 * np.linalg.slogdet(pooled)[1] - 2 * (volumes[:, a] + volumes[:, b])
            overlaps = [
                np.sqrt(table[:, a] * table[:, b]).sum(axis=1).mean() for table in responses
            ]
            nearest = min(nearest, squared.mean() - 8 * np.log(overlaps).sum())
        sds = np.log(covariances.diagonal(0, 2, 3)) / 2
        waves = fit.casewise.posterior.shape[1]
        seen = ~np.isnan(model.panel.values).reshape(fit.n, waves, -1).all(axis=2)
        return cls(
            fit.loglik / fit.survey.design_effect,  # Weights inflate every gain by that factor.
            fit.n_parameters,
            int(seen.sum()),
            fit.smallest_class,
            float(np.sqrt(max(nearest, 0))) if k > 1 else np.nan,
            float(np.max(np.median(sds, axis=1) - sds.min(axis=1), initial=0)),
            means.shape[2],
            len(responses),
            float(np.mean(bounded)) if len(bounded) else 0.0,
        )
