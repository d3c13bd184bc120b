"""Growth mixtures beside scikit-learn and OpenMx, on one core.

    python -m benchmarks.gmm

The data are from the `gmm` study at an effect size of 1. scikit-learn's tied mixture has free
means and covariance, which is the nearest it offers. OpenMx (Rscript is needed) fits our model
from our starting values; our time includes the polish in double precision.
"""

import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import latentcube as lc
from latentcube.models.mixture.likelihood import Likelihood
from latentcube.models.mixture.search import FINISH, POLISH

from .common import SCREEN, draw, one_core, timed

CLASSES = 4


def model_for(n: int) -> Any:
    y = draw("gmm", n=n, effect_size=1.0)
    return lc.fit_gmm(y, CLASSES, degree=2, residuals="equal", starts=1).model


def em_pass(n: int) -> None:
    from sklearn.mixture import GaussianMixture

    model = model_for(n)
    likelihood, thetas = Likelihood(model), model.draw(np.random.default_rng(0), 200)
    seconds, passes = timed(lambda: likelihood.climb(thetas.copy(), SCREEN).passes, repeats=5)
    ours, y = seconds / passes.sum(), model.panel.values[..., 0]

    def theirs(iterations: int) -> float:
        options = {"covariance_type": "tied", "init_params": "random_from_data", "tol": 0}
        with warnings.catch_warnings(action="ignore"):  # that it has not converged
            return timed(
                lambda: GaussianMixture(CLASSES, max_iter=iterations, **options).fit(y), 3
            )[0]

    peer = (theirs(60) - theirs(10)) / 50
    times = f"{ours * 1e6:.0f} us, scikit-learn {peer * 1e6:.0f} us"
    print(f"EM pass, N = {n}: {times}: {peer / ours:.0f}x")


def whole_start(n: int, count: int) -> None:
    model = model_for(n)
    likelihood, thetas = Likelihood(model), model.draw(np.random.default_rng(0), count)

    def ours() -> Any:
        moving = thetas.copy()
        return [likelihood.climb(moving, rule)[0] for rule in (SCREEN, FINISH, POLISH)][-1]

    seconds, logliks = timed(ours, repeats=5)
    starts = []
    for theta in thetas:
        curves = model.curve.reported(model.curves(theta))
        covariance = model.curve.factor_covariance(curves[0])[np.triu_indices(3)]
        starts.append([*curves[:, :3].ravel(), *covariance, curves[0, -1]])
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder) / "data.csv", Path(folder) / "starts.csv"
        y = model.panel.values[..., 0]
        np.savetxt(files[0], y, delimiter=",", header="y1,y2,y3,y4", comments="")
        np.savetxt(files[1], starts, delimiter=",")
        output = subprocess.check_output(["Rscript", Path(__file__).with_suffix(".R"), *files])
    peer, theirs = np.array(output.split(), float).reshape(-1, 2).T
    whole = lc.fit_gmm(y, CLASSES, degree=2, residuals="equal").loglik - theirs.max()
    print(
        f"One start, N = {n}: {seconds / count * 1e3:.2f} ms, OpenMx {peer.mean():.1f} s: "
        f"{peer.sum() / seconds:,.0f}x; our best log-likelihood of {count} less its "
        f"{logliks.max() - theirs.max():+.3f}, and that of our whole search {whole:+.3f}"
    )


if __name__ == "__main__":
    one_core()
    em_pass(20_000)
    whole_start(1000, 5)
    whole_start(5000, 3)
