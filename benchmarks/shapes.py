"""Mixtures of many shapes beside the processor's limit, on one core.

    python -m benchmarks.shapes

The limit is the time that the multiply-adds of a pass would take at the rate of a single-precision
matrix product. It counts the densities, the transitions and the sums, and none of the M-step.
"""

from functools import partial
from typing import Any

import numpy as np

import latentcube as lc

from .common import one_core, timed

FEW = {"starts": 40, "finals": 10}
# persons, waves, indicators (0 for a growth mixture), classes, share missing, categories, options
SHAPES: dict[str, tuple[Any, ...]] = {
    "small": (30, 3, 3, 2, 0, 0, {}),
    "a million": (10**6, 3, 3, 4, 0, 0, {"starts": 8, "finals": 2}),
    "one wave, one indicator": (1000, 1, 1, 2, 0, 0, {}),
    "50 waves": (300, 50, 2, 3, 0, 0, {"transitions": "stationary"}),
    "40 indicators": (1000, 3, 40, 4, 0, 0, {}),
    "10 classes": (1000, 3, 8, 10, 0, 0, {}),
    "30% missing": (1000, 3, 8, 4, 0.3, 0, {}),
    "five-point items, 20% missing": (1000, 3, 10, 4, 0.2, 5, {"categorical": True}),
    "covariances": (1000, 3, 6, 4, 0, 0, {"covariances": True}),
    "covariances, 20% missing": (1000, 3, 6, 4, 0.2, 0, {"covariances": True}),
    "12 covarying, 20% missing": (1000, 2, 12, 3, 0.2, 0, {"covariances": True, **FEW}),
    "growth": (1000, 5, 0, 3, 0, 0, {}),
    "growth, 25% missing": (1000, 5, 0, 3, 0.25, 0, {}),
    "growth, 30 waves, 25% missing": (500, 30, 0, 3, 0.25, 0, FEW),
}


def draw(n: int, waves: int, size: int, k: int, missing: float, categories: int) -> Any:
    rng = np.random.default_rng(0)
    classes = rng.integers(k, size=(n, waves))
    if size:
        for wave in range(1, waves):
            classes[:, wave] = np.where(rng.random(n) < 0.7, *classes.T[wave - 1 : wave + 1])
        y = 2.2 / size**0.4 * rng.normal(size=(k, size))[classes]
    else:
        level, slope = rng.normal(size=(2, n, 1))
        y = 2.5 * classes[:, :1] + level + (1.5 + slope) * np.linspace(0, 1, waves)
    y += rng.normal(size=y.shape)
    if categories:
        y = np.digitize(y, np.linspace(-1, 1, categories - 1)).astype(float)
    y[rng.random(y.shape) < missing] = np.nan
    return y


def multiply_adds(fit: Any) -> int:
    _, waves, features, _ = fit.model.packed.exact.features.shape
    k = fit.n_classes
    return int(fit.n * (2 * waves * k * features + 3 * (waves - 1) * k**2))


def main() -> None:
    one_core()
    a = np.ones((1000, 1000), np.float32)
    rate = len(a) ** 3 / timed(lambda: a @ a, 9)[0]
    print(f"A matrix product does {rate / 1e9:.0f} billion multiply-adds a second.")
    for name, (*shape, options) in SHAPES.items():
        estimator = partial(lc.fit_lta if shape[2] else lc.fit_gmm, n_classes=shape[3], threads=1)
        y = draw(*shape)
        estimator(y[:300], **options | FEW).estimates  # noqa: B018  Compile.
        seconds, fit = timed(partial(estimator, y, **options), 1 if len(y) > 10**5 else 3)
        errors = timed(partial(getattr, fit, "estimates"))[0]
        each = seconds / fit.starts.n_passes
        # A measure that goes person by person has no features to count.
        ratio = np.nan if fit.model.own_work else each * rate / multiply_adds(fit)
        print(
            f"{name:>30}: {seconds:6.3f} s, {1e6 * each:8.1f} us a pass, "
            f"{ratio:5.1f}x the limit; standard errors {errors:.3f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
