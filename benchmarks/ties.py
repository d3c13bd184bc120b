"""What tied scores cost: one to six classes on Likert data, beside the same data without ties.

python -m benchmarks.ties
"""

import warnings
from functools import partial

import numpy as np

import latentcube as lc
from latentcube.conditions.populations.lta import LtaPopulation

from .common import one_core, timed

MOVES = (0.7 * np.eye(3) + 0.1).tolist()
SCALES = {  # the items in a score, and the classes' centres
    "Single items": (1, (2, 3, 4)),
    "Single items with a floor": (1, (0.8, 2, 3.2)),
    "Means of four items with a ceiling": (4, (2.8, 3.8, 4.8)),
}


def main() -> None:
    one_core()
    warnings.simplefilter("ignore", lc.CautionWarning)
    for name, (items, centres) in SCALES.items():
        for n in (300, 3000):
            means = [[float(centre)] * 4 for centre in centres]
            population = LtaPopulation(
                n=n, means=means, sd=0.65, initial=[0.4, 0.3, 0.3], transitions=[MOVES] * 2
            )
            plain = population.draw(np.random.default_rng(0))[0]
            tied = (np.round(plain * items) / items).clip(1, 5)
            lc.fit_lta(tied, 2, starts=1)  # Compile.
            ours, theirs = (
                np.array([timed(partial(lc.fit_lta, y, k), 3)[0] for k in range(1, 7)])
                for y in (tied, plain)
            )
            print(
                f"{name}, N = {n}: {ours.sum():.2f} s, {ours.sum() / theirs.sum():.1f}x the plain "
                f"fits; the true 3 classes alone, {ours[2] / theirs[2]:.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
