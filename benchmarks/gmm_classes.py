"""How often `compare` finds the number of classes in the richer growth mixtures.

    python -m benchmarks.gmm_classes [REPLICATIONS]

Each data set has 300 persons, five waves and 15% missing, and is fitted with one to four classes.
Neighbouring classes lie 2.5 SDs apart in level and 2 in slope.
"""

import sys
from typing import Any

import numpy as np
import xarray as xr

import latentcube as lc
from latentcube.cautions import quietly

N, WAVES = 300, np.arange(5)
EFFORT: dict[str, Any] = {"starts": 30, "finals": 8, "max_starts": 60, "threads": 1}
MODELS: dict[str, dict[str, Any]] = {
    "A line": {},
    "Personal times": {"times": "age"},
    "Personal times, five-point scores": {"times": "age"},
    "Latent basis": {"basis": "latent"},
    "Two pieces": {"knots": [2]},
    "Only the intercept varies": {"random": ["intercept"]},
    "A variance by class": {"by_class": ["var(intercept)"]},
    "Covariate on factors and class": {"factors_on": ["x"], "classes_on": ["x"]},
    "Covariate on class, its direct effect left out": {"classes_on": ["x"]},
    "Weights": {"weights": "w"},
    "Proper solutions only": {"solution": "proper"},
    "Two pieces, proper solutions only": {"knots": [2], "solution": "proper"},
}


def draw(name: str, n_classes: int, rng: np.random.Generator) -> xr.DataArray:
    options, x = MODELS[name], rng.normal(size=N)
    tilt = 0.7 * ("classes_on" in options)
    own = (tilt * x[:, None] * np.arange(n_classes) + rng.gumbel(size=(N, n_classes))).argmax(1)
    age = WAVES + rng.uniform(-0.4, 0.4, (N, len(WAVES))) * ("times" in options)
    shape = np.array([0, 2, 3.1, 3.7, 4]) if "basis" in options else age
    spread = 1 - 0.2 * own * ("by_class" in options)
    level = 2.5 * own + spread * rng.normal(size=N) + tilt * x
    slope = 0.3 + 0.6 * own + 0.3 * rng.normal(size=N) * ("random" not in options)
    y = level[:, None] + slope[:, None] * shape + rng.normal(0, 0.8, age.shape)
    if "knots" in options:
        y += rng.normal(-0.4, 0.4, (N, 1)) * (age - 2).clip(0)
    if "five-point" in name:
        y = (3 + (y - y.mean()) / y.std()).round().clip(1, 5)
    y[:, 1:][rng.random((N, len(WAVES) - 1)) < 0.15] = np.nan
    dims = "person", "wave"
    columns = {"x": ("person", x), "w": ("person", rng.uniform(0.2, 2, N)), "age": (dims, age)}
    return xr.DataArray(y, {"person": np.arange(N), "wave": WAVES, **columns}, dims)


def main(replications: int) -> None:
    print("Data sets right, of", replications, "with 1, 2 and 3 classes; BIC's are in brackets.")
    for place, (name, options) in enumerate(MODELS.items()):
        cells, none = [], 0
        for k in (1, 2, 3):
            rng, right = np.random.default_rng([place, k]), np.zeros(2, int)
            for _ in range(replications):
                found = lc.compare(draw(name, k, rng), range(1, 5), "gmm", **options, **EFFORT)
                right += [found.suggested == k, found.table["BIC"].idxmin() == k]
                none += found.suggested is None
            cells.append(f"{right[0]} ({right[1]})")
        print(f"| {name} | {' | '.join(cells)} | {none} |", flush=True)


if __name__ == "__main__":
    with quietly():
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
