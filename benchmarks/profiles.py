"""A latent profile search beside mclust, on one core.

    python -m benchmarks.profiles

Both fit 3, 4 and 5 classes to four profiles on six indicators, from our 400 starting values. mclust
(Rscript is needed) gives each 10 iterations, and runs the best 100 on.
"""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import latentcube as lc

from .common import one_core, timed
from .shapes import draw


def compare(y: Any, k: int) -> Any:
    seconds, fit = timed(lambda: lc.fit_lta(y, k, threads=1), repeats=5)
    starts = fit.model.reported(fit.model.draw(np.random.default_rng(0), 400))[:, k:]
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder) / "data.csv", Path(folder) / "starts.csv"
        for file, values in zip(files, (y[:, 0], starts), strict=True):
            np.savetxt(file, values, delimiter=",")
        output = subprocess.check_output(
            ["Rscript", Path(__file__).with_suffix(".R"), *files, str(k)]
        )
    peer, loglik = map(float, output.split())
    return seconds, peer, fit.loglik - loglik


if __name__ == "__main__":
    one_core()
    for n in (500, 2000):
        ours, peer, gaps = np.transpose([compare(draw(n, 1, 6, 4, 0, 0), k) for k in (3, 4, 5)])
        print(
            f"N = {n}: {ours.sum():.2f} s, mclust {peer.sum():.1f} s: "
            f"{peer.sum() / ours.sum():.0f}x; our log-likelihoods less its {gaps.round(3)}"
        )
