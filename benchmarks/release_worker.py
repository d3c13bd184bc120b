"""Run `benchmarks.release`'s jobs in any version: each is read pickled, and answered so."""

import pickle
import sys
import time
import warnings
from contextlib import suppress
from typing import Any

import latentcube as lc

compiled = set()


def run(task: str, y: Any, k: int, options: dict[str, Any]) -> tuple[float, float]:
    """Return the seconds, and the log-likelihood if the task is a search."""
    fit = {"gmm": lc.fit_gmm, "curve": lambda y, *_, **__: lc.fit_growth(y)}.get(task, lc.fit_lta)
    if (kind := (task, y.shape[1], *options)) not in compiled:
        compiled.add(kind)
        fit(y[:300], 2, **options | {"starts": 4, "finals": 2}).estimates  # noqa: B018
    if task == "errors":
        result, began = fit(y, k, **options), time.perf_counter()
        result.estimates  # noqa: B018
        return time.perf_counter() - began, float("nan")
    if task == "bootstrap":
        pair, began = (fit(y, k - 1), fit(y, k)), time.process_time()
        lc.bootstrap_lrt(*pair, draws=99, threads=1)
        return time.process_time() - began, float("nan")
    if task == "compare":
        began, table = time.process_time(), lc.compare(y, range(1, k + 1), threads=1).table
        return time.process_time() - began, table.loglik.iloc[-1]
    began, loglik = time.process_time(), -float("inf")
    with suppress(RuntimeError):  # no admissible fit
        loglik = fit(y, k, threads=1, **options).loglik
    return time.process_time() - began, loglik


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with suppress(EOFError):
        while True:
            pickle.dump(run(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.flush()
