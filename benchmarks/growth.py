"""Growth models that go person by person, in CPU seconds on one core.

    python -m benchmarks.growth [personal] [linear] [diary]

`personal` needs Rscript with OpenMx, which fits our model from our starting values.
"""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import latentcube as lc
from latentcube.cautions import quietly
from latentcube.models.mixture.likelihood import Likelihood
from latentcube.models.mixture.search import FINISH, POLISH

from .common import SCREEN, least_cpu, one_core, run_cases


def visits(n: int, waves: int = 5, missing: float = 0.0) -> tuple[Any, Any]:
    """Return two classes' scores, and each person's own times."""
    rng = np.random.default_rng(0)
    times = (np.arange(waves) + rng.uniform(-0.4, 0.4, (n, waves))) * 4 / (waves - 1)
    second, (level, slope) = rng.random((n, 1)) < 0.45, rng.normal(size=(2, n, 1))
    y = 10 + 4 * second + 1.4 * level + (0.4 + 1.4 * second + 0.4 * slope) * times
    y += rng.normal(size=y.shape)
    y[rng.random(y.shape) < missing] = np.nan
    return y, times


def personal(n: int = 400, count: int = 4) -> None:
    y, times = visits(n)
    model = lc.fit_gmm(y, 2, times, residuals="equal", starts=1).model
    likelihood, thetas = Likelihood(model), model.draw(np.random.default_rng(0), count)

    def ours() -> Any:
        moving = thetas.copy()
        return [likelihood.climb(moving, rule)[0] for rule in (SCREEN, FINISH, POLISH)][-1]

    seconds, logliks = least_cpu(ours)
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder) / "data.csv", Path(folder) / "starts.csv"
        header = ",".join(f"{letter}{wave}" for letter in "yt" for wave in range(1, 6))
        np.savetxt(files[0], np.c_[y, times], delimiter=",", header=header, comments="")
        np.savetxt(files[1], model.reported(thetas)[:, 2:], delimiter=",")
        output = subprocess.check_output(["Rscript", Path(__file__).with_suffix(".R"), *files])
    peer, theirs = np.array(output.split(), float).reshape(-1, 2).T
    print(
        f"One start with personal times, N = {n}: {seconds / count * 1e3:.2f} ms, OpenMx "
        f"{peer.mean():.2f} s: {peer.sum() / seconds:,.0f}x; our best log-likelihood of {count} "
        f"less its {logliks.max() - theirs.max():+.3f}"
    )


def linear() -> None:
    effort = {"starts": 8, "finals": 2, "threads": 1}
    cases: dict[str, tuple[int, float, Callable[[Any, Any], Any]]] = {
        "A curve with personal times": (5, 0, lambda y, t: lc.fit_growth(y, t)),
        "A mixture with personal times": (5, 0, lambda y, t: lc.fit_gmm(y, 2, t, **effort)),
        "A curve of 30 waves with gaps": (30, 0.25, lambda y, t: lc.fit_growth(y)),
        "A mixture of 30 waves with gaps": (30, 0.25, lambda y, t: lc.fit_gmm(y, 2, **effort)),
    }
    for name, (waves, missing, fit) in cases.items():
        sizes = 2000, 20_000
        data = (visits(n, waves, missing) for n in sizes)
        small, large = (least_cpu(lambda: fit(*each), 2)[0] for each in data)  # noqa: B023
        print(
            f"{name}: {small:.3f} s for {sizes[0]} persons; ten times as many {large / small:.1f}x"
        )


def diary() -> None:
    y = visits(200, 365, 0.2)[0]
    for residuals in ("equal", "wave"):
        curve = least_cpu(lambda: lc.fit_growth(y, residuals=residuals).estimates, 2)[0]  # noqa: B023
        mixture = least_cpu(lambda: lc.fit_gmm(y, 2, residuals=residuals, threads=1), 1)[0]  # noqa: B023
        print(
            f"200 diaries of 365 days, residuals {residuals}: a curve with its standard errors "
            f"{curve:.2f} s; two classes {mixture:.1f} s"
        )


if __name__ == "__main__":
    one_core()
    with quietly():
        run_cases({"personal": personal, "linear": linear, "diary": diary})
