"""Does speed cost quality? Our search beside plain double-precision EM, over the `lta` design.

    python -m benchmarks.lta_quality [DATA_SETS]

Plain EM runs the 400/100 schedule twice: from our starting values, and from others of the same
law. How often one of those runs falls short of the other shows what is mere luck.
"""

import sys
from typing import Any

import numpy as np
import pandas as pd

import latentcube as lc
from latentcube.kernels.mixture.climb import Schedule
from latentcube.models.mixture.likelihood import Likelihood
from latentcube.models.threads import thread_map
from latentcube.pipeline.study import load_study

STEPS = 10
PLAIN = Schedule(em_passes=STEPS, max_passes=STEPS, tolerance=0.0, exact=True)


def plain_em(model: Any, seed: Any) -> float:
    likelihood, thetas = Likelihood(model), model.draw(np.random.default_rng(seed), 400)
    logliks = likelihood.climb(thetas, PLAIN)[0]
    best = np.argsort(-logliks)[:100]
    thetas, logliks = thetas[best], logliks[best]
    active = np.isfinite(logliks)
    while active.any():
        moving = thetas[active]
        reached = likelihood.climb(moving, PLAIN)[0]
        gains = (reached - logliks[active]) / STEPS
        thetas[active], logliks[active] = moving, reached
        active[active] = gains >= 1e-4
    return float(logliks.max())


def main(data_sets: int) -> None:
    conditions = load_study("lta").conditions

    def compare(number: int) -> list[tuple[Any, ...]]:
        population = conditions[number % len(conditions)].population
        y, rows = population.draw(np.random.default_rng([number, 0]))[0], []
        for k in (3, 4, 5):
            fit = lc.fit_lta(y, k, seed=[number, 1], threads=1)
            same, other = (plain_em(fit.model, [number, use]) for use in (1, 2))
            group = "N >= 100, K <= 4" if population.n >= 100 and k <= 4 else "the rest"
            rows.append((group, fit.loglik - same, fit.loglik - other, same - other))
        return rows

    rows = [row for each in thread_map(compare, range(data_sets), None) for row in each]
    names = ["ours less EM from our starts", "ours less EM from others", "EM less EM"]
    for group, gaps in pd.DataFrame(rows, columns=["group", *names]).groupby("group"):
        print(f"{group}: {len(gaps)} fits")
        for name in names:
            within = np.mean(gaps[name] >= -0.01)
            print(f"  {name}: at least -0.01 in {within:.1%}, mean {gaps[name].mean():+.3f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 210)
