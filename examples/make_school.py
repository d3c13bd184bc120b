"""Write synthetic_school.csv: pupils followed from grade 9 to 12. Nobody in it is real.

The grade point averages and covariates imitate Tables 1 to 5 of Lee's (2022) dissertation on
growth-curve trees, whose data are restricted. The three motivation scales are our own invention.

    python examples/make_school.py [PERSONS [FILE]]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

GRADES = (9, 10, 11, 12)
SCHOOL_SIZE = 20
RACES = {"White": 0.613, "Hispanic": 0.138, "Other": 0.094, "Asian": 0.083, "Black": 0.072}
LOCATIONS = {"city": 0.272, "suburb": 0.354, "town": 0.130, "rural": 0.244}
# The intercept, slope and quadratic within a subgroup; the subgroups add the rest of Table 5's.
FACTOR_COVARIANCE = [[0.30, -0.005, -0.009], [-0.005, 0.057, -0.016], [-0.009, -0.016, 0.007]]
RESIDUAL_VARIANCE = 0.084
SCALES = ("interest", "confidence", "anxiety")
PROFILES = np.array([[35, 42, 44], [48, 38, 63], [62, 60, 40]])  # detached, anxious, engaged
FIRST_PROFILE = [0.25, 0.30, 0.45]
MOVES = np.array([[0.85, 0.10, 0.05], [0.20, 0.65, 0.15], [0.08, 0.12, 0.80]])


def make_school(n: int = 2000, seed: int = 2009) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    school = np.arange(n) // SCHOOL_SIZE
    n_schools = school[-1] + 1

    def pick(shares: dict[str, float], size: int) -> np.ndarray:
        return rng.choice(list(shares), size, p=list(shares.values()))

    data = pd.DataFrame({"id": 10_001 + np.arange(n), "school": 101 + school})
    data["sex"] = pick({"female": 0.498, "male": 0.502}, n)
    data["race"] = pick(RACES, n)
    data["location"] = pick(LOCATIONS, n_schools)[school]
    data["free_lunch"] = 1 + rng.binomial(11, rng.beta(2, 4.3, n_schools))[school]
    data["activities"] = 1 + rng.binomial(5, rng.beta(1.1, 2.3, n))
    data["misbehaviour"] = 1 + rng.binomial(4, rng.beta(1.3, 3.4, n_schools))[school]
    data["ses"] = rng.normal(0.18, 0.78, n).round(1)
    data["maths_efficacy"] = (0.17 * data.ses + rng.normal(0.06, 1, n)).clip(-2.5, 1.7).round(1)
    data["behaviour"] = (1.2 - rng.gamma(1.5, 0.71, n)).round(1) + 0.0
    data["climate"] = rng.normal(0.25, 1, n_schools).round(1)[school]

    # Four subgroups: by behaviour, then by socio-economic status, then by activities.
    subgroup = np.select(
        [data.behaviour <= -0.5, data.ses > 0.5, data.activities <= 1], [0, 1, 2], 3
    )
    means = np.array([[2.45, -0.25, 0.07], [3.5, -0.05, 0.02], [2.65, 0, 0.02], [3.1, -0.08, 0.03]])
    factors = means[subgroup] + rng.multivariate_normal(
        np.zeros(3), FACTOR_COVARIANCE, n, method="cholesky"
    )
    gpa = factors @ np.vander(range(4), 3, increasing=True).T
    gpa += rng.normal(0, RESIDUAL_VARIANCE**0.5, gpa.shape)  # No ceiling at 4: it stays normal.
    gone = np.cumsum(rng.random((n, 4)) < [0, 0.04, 0.04, 0.04], axis=1) > 0
    for wave, grade in enumerate(GRADES):
        data[f"gpa{grade}"] = np.where(gone[:, wave], np.nan, gpa[:, wave].round(2))

    profile = rng.choice(3, n, p=FIRST_PROFILE)
    for wave, grade in enumerate(GRADES[:3]):
        scores = rng.normal(PROFILES[profile], 8).round().clip(0, 100)
        for scale, column in zip(SCALES, scores.T, strict=True):
            data[f"{scale}{grade}"] = np.where(gone[:, wave], -99, column).astype(int)
        profile = (rng.random((n, 1)) > MOVES[profile].cumsum(axis=1)).sum(axis=1)
    return data


if __name__ == "__main__":
    persons = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    path = sys.argv[2] if len(sys.argv) > 2 else Path(__file__).with_name("synthetic_school.csv")
    make_school(persons).to_csv(path, index=False)
