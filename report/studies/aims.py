"""What a study asked, and its answer in a few sentences."""

from collections.abc import Iterator

import pandas as pd

from ...models.display import label, number
from ...pipeline.cube.view import chooses
from ..page import Note
from .estimates import Estimates, spoken
from .parameters import MAX_FOCAL, focal


def aims(estimates: Estimates, parameters: pd.DataFrame) -> Iterator[Note]:
    accuracy = estimates.tidy("accuracy") if chooses(estimates.cube) else pd.DataFrame()
    names, asked = focal(estimates, parameters) if len(parameters) else ([], False)
    questions = ["how often each rule finds the true number of classes"] * (len(accuracy) > 0)
    if asked:
        more = f" and {len(names) - MAX_FOCAL} more" * (len(names) > MAX_FOCAL)
        questions.insert(0, f"how well {'; '.join(names[:MAX_FOCAL])}{more} can be estimated")
    elif names:
        questions.append("how well the parameters are estimated")
    if not questions:
        return
    varying = ", ".join(map(spoken, estimates.others + estimates.x))
    yield Note(f"The study asks {', and '.join(questions)}{f', by {varying}' * bool(varying)}.")
    for name in names[:MAX_FOCAL] if asked else ():
        yield Note(_of_estimand(name, parameters[parameters["estimand"] == name]))
    if "fit_index" in accuracy and len(accuracy):
        yield Note(_of_choice(accuracy))
    if "test_size" in estimates.cube:
        yield from map(Note, _of_tests(estimates))
    if (covered := parameters.get("coverage", pd.Series()).dropna()).size:
        yield Note(
            f"Over all the parameters and conditions, the 95% intervals held the true value in "
            f"{covered.mean():.1%} of the replications, and for any one in {_shares(covered)}."
        )


def _of_estimand(name: str, rows: pd.DataFrame) -> str:
    if rows["truth"].isna().all():
        return f"{name} has no true value, and its mean estimate was {_numbers(rows['mean'])}."
    text = f"The true value of {name} is {_numbers(rows['truth'])}, and the bias was "
    text += f"{_numbers(rows['bias'])}. It was significant in {_shares(rows['power'])} of the "
    return text + f"replications, and its interval held the truth in {_shares(rows['coverage'])}."


def _of_choice(accuracy: pd.DataFrame) -> str:
    groups = accuracy.groupby("fit_index", sort=False)["accuracy"]
    # An index that only some conditions have would be judged on other data.
    means = groups.mean()[groups.size() == groups.size().max()].sort_values(ascending=False)
    shares = ", ".join(f"{label(index)} in {share:.0%}" for index, share in means.items())
    return (
        f"Averaged over the conditions, the true number was chosen by {shares} of the replications."
    )


def _of_tests(estimates: Estimates) -> Iterator[str]:
    verdicts = {"size": "the true number of classes", "power": "one class too few"}
    found = {what: estimates.tidy(f"test_{what}") for what in verdicts}
    for test in estimates.cube.indexes["test"]:
        parts = [
            f"{verdicts[what]} in {_shares(own)} (its {what})"
            for what, frame in found.items()
            if len(own := frame.loc[frame["test"] == test, f"test_{what}"])
        ]
        if parts:
            yield f"The {test} test rejected {', and '.join(parts)}."


def _shares(values: pd.Series) -> str:
    ends = (f"{x:.0%}" for x in values.dropna().agg(["min", "max"]) if x == x)
    return " to ".join(dict.fromkeys(ends)) or "none"


def _numbers(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys(map(number, values.agg(["min", "max"]))))
