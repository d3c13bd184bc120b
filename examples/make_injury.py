"""Write synthetic_injury.csv: patients in the year after an injury. Nobody in it is real.

Distress follows one of three trajectories. Five symptoms, asked at months 0 and 12, come from three
classes that patients move between. Social support protects, and the distressed drop out more.

    python examples/make_injury.py [FILE]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

MONTHS = np.array([0, 3, 6, 9, 12])
CURVES = np.array([[14, -0.2], [38, -1.9], [42, 0.1]])  # resilient, recovering, chronic
SYMPTOMS = ("sleep", "startle", "memories", "avoids", "numb")
CHANCES = np.array(  # few symptoms, aroused, all symptoms
    [[0.10, 0.08, 0.10, 0.06, 0.05], [0.80, 0.85, 0.45, 0.15, 0.10], [0.92, 0.88, 0.90, 0.85, 0.80]]
)
MOVES = np.array([[0.88, 0.08, 0.04], [0.45, 0.43, 0.12], [0.15, 0.25, 0.60]])


def make_injury(n: int = 900, seed: int = 12) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"id": 1 + np.arange(n), "sex": rng.choice(["female", "male"], n)})
    data["support"] = rng.normal(size=n).round(1) + 0.0
    risk = np.outer(-data.support + 0.5 * (data.sex == "female"), [0, 0.4, 0.9])

    def pick(logits: np.ndarray) -> np.ndarray:
        return (rng.random((n, 1)) > softmax(logits, axis=1).cumsum(axis=1)).sum(axis=1)

    course = pick(np.log([0.58, 0.27, 0.15]) + risk)
    factors = CURVES[course] + rng.normal(0, [4.5, 0.3], (n, 2))
    distress = factors[:, :1] + factors[:, 1:] * MONTHS + rng.normal(0, 4, (n, len(MONTHS)))
    leaves = rng.random((n, 4)) < expit(-3.6 + 0.03 * distress[:, :-1])
    gone = np.column_stack([np.zeros(n, bool), leaves.cumsum(axis=1) > 0])
    for month, scores, absent in zip(MONTHS, distress.T, gone.T, strict=True):
        data[f"distress{month}"] = np.where(absent, np.nan, scores.round(1) + 0.0)

    first = pick(np.log([0.4, 0.35, 0.25]) + risk)
    last = pick(np.log(MOVES[first]) + 0.5 * risk)
    for month, classes, absent in (0, first, gone[:, 0]), (12, last, gone[:, -1]):
        answers = np.where(rng.random((n, len(SYMPTOMS))) < CHANCES[classes], "yes", "no")
        for symptom, column in zip(SYMPTOMS, answers.T, strict=True):
            data[f"{symptom}{month}"] = np.where(absent, "", column)
    wellbeing = 70 - np.array([0, 3, 12])[course] - np.array([0, 4, 11])[last]
    data["wellbeing"] = np.where(gone[:, -1], np.nan, rng.normal(wellbeing, 9).round(1))
    return data


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("synthetic_injury.csv")
    make_injury().to_csv(path, index=False)
