"""Do the search's short cuts cost quality? It is set beside a search that takes none.

    python -m benchmarks.quality

That one has the schedule of release 0.1.0: every start gets 10 iterations on all the data, and the
best 100 climb to their optima. The best known optimum is the best of ours and two of those, from
other seeds. Each data set is fitted with the true number of classes, and with one too many.
"""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from latentcube.models.gmm.fit import GmmFit
from latentcube.models.lta.fit import LtaFit
from latentcube.models.mixture.search import FINISH, SAME_OPTIMUM, search
from latentcube.models.mixture.search.climbers import Climbers
from latentcube.models.mixture.search.screening import screened
from latentcube.models.threads import thread_map
from latentcube.pipeline.study import load_study

STARTS, FINALS = 400, 100


def in_full(model: Any, seed: Any) -> float:
    climbers = Climbers(model, 1)
    queue = screened(climbers, model.draw(np.random.default_rng(seed), STARTS), 10)
    logliks = np.empty(0)
    while len(thetas := queue[len(logliks) :][: FINALS - np.isfinite(logliks).sum()]):
        logliks = np.r_[logliks, climbers.climb(thetas, FINISH).logliks]
    return float(logliks.max())


def models() -> Iterator[tuple[str, Any, int]]:
    """Yield the kind of data, a model of them, and their number of classes."""
    conditions, growth = load_study("lta").conditions, load_study("gmm").conditions
    for number, condition in enumerate(conditions * 2):
        rng = np.random.default_rng([23, number])
        y = np.asarray(condition.population.draw(rng)[0])
        yield "Continuous scores", LtaFit.specify(y), 4
        if condition.population.n in (200, 500):
            # Noise makes the classes overlap, as they do on single items.
            items = np.digitize(y + rng.normal(0, 6, y.shape), [40, 46, 54, 60]) + 0 * y
            yield "Five-point scores", LtaFit.specify(items), 4
            yield "Five-point categories", LtaFit.specify(items, categorical=True), 4
        if number % 6 == 0:
            large = condition.population.model_copy(update={"n": 10_000}).draw(rng)[0]
            yield "N = 10,000", LtaFit.specify(large), 4
    for number, condition in enumerate(growth * 2):
        if condition.population.n <= 5000:
            y = condition.population.draw(np.random.default_rng([23, number]))[0]
            yield "Growth", GmmFit.specify(y, degree=2, residuals="equal"), 4


def compare(job: tuple[str, Any, int]) -> list[dict[str, Any]]:
    (kind, one, classes), rows = job, []
    for added in 0, 1:
        model, began = one.with_classes(classes + added), time.thread_time()
        ours, middle = search(model, STARTS, FINALS, 0, 1)[1], time.thread_time()
        full = [in_full(model, seed) for seed in (1, 2)]
        best = max(ours.loglik[0], *full) - SAME_OPTIMUM
        rows.append(
            {
                "data": kind,
                "too many": added,
                "ours": ours.loglik[0] > best,
                "in full": np.mean(np.array(full) > best),
                "ours, if replicated": ours.loglik[0] > best if ours.n_at_best > 1 else np.nan,
                "our seconds": middle - began,
                "its seconds": (time.thread_time() - middle) / 2,
            }
        )
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = pd.DataFrame([row for rows in thread_map(compare, [*models()], None) for row in rows])
    groups = table.astype({"ours, if replicated": float}).groupby(["data", "too many"], sort=False)
    print("The share of fits that reach the best known optimum")
    print(groups.mean().round(3).assign(fits=groups.size()).to_string())
