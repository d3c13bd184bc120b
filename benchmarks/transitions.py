"""One start of the richer transition models beside depmixS4 and OpenMx, on one core.

    python -m benchmarks.transitions [covariates] [trait]

The data are the reference cases of the tests. The peer (Rscript is needed) takes our starting
values, and both run all of them to convergence. Our time includes setting up, and polishing the
best in double precision.
"""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import latentcube as lc
from latentcube.models.mixture.search import search

from .common import one_core, run_cases, timed

CASES = Path(__file__).parents[1] / "tests" / "reference" / "lta"
STARTS = 5


def beside(peer: str, name: str, file: Path, model: Any) -> None:
    thetas = model.draw(np.random.default_rng(0), STARTS)
    seconds, (_, record) = timed(lambda: search(model, STARTS, STARTS, 0, threads=1), repeats=7)
    measured = model.parameters["kind"].isin(["mean", "variance", "loading"]).to_numpy()
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(
            starts := Path(folder) / "starts.csv",
            model.reported(thetas)[:, measured],
            delimiter=",",
        )
        output = subprocess.check_output(
            ["Rscript", Path(__file__).with_suffix(".R"), name, file, starts]
        )
    times, theirs = np.array(output.split(), float).reshape(-1, 2).T
    print(
        f"One start with {name}: {seconds / STARTS * 1e3:.2f} ms, {peer} {times.mean():.2f} s: "
        f"{times.sum() / seconds:,.0f}x; our best log-likelihood of {STARTS} less its "
        f"{record.loglik[0] - theirs.max():+.4f}"
    )


def read(file: Path, **more: Any) -> Any:
    return lc.read_panel(file, id="id", wave="wave", indicators=["a", "b", "c"], **more)


def covariates() -> None:
    file = CASES / "lta_covariates" / "data.csv"
    fit = lc.fit_lta(
        read(file, covariates=["treated", "age"], varying=["stress"]),
        3,
        transitions="stationary",
        initial_on=["treated", "age"],
        transitions_on=["treated", "stress"],
        by_origin=True,
    )
    beside("depmixS4", "covariates", file, fit.model)


def trait() -> None:
    file = CASES / "ri_lta_continuous" / "data.csv"
    fit = lc.fit_lta(read(file), 2, random_intercept=True, variances="equal")
    beside(
        "OpenMx",
        "trait",
        file,
        fit.specify(fit.model.panel, **vars(fit.model.options)).with_classes(2),
    )


if __name__ == "__main__":
    one_core()
    run_cases({"covariates": covariates, "trait": trait})
