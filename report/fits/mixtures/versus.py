"""The section that sets a mixture against other models with the same classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ....errors import FitError, InputError
from ....models.display import with_lowest_starred
from ....models.mixture.fit import MixtureFit
from ....models.selection.nested import check_same_data, nested_test
from ...page import Note, Section, Table

SHOWN = "the model shown"
INDICES = ["AIC", "BIC", "aBIC"]


def versus_section(fit: MixtureFit[Any], others: Mapping[str, MixtureFit[Any]]) -> Section:
    rows, notes = {SHOWN: _row(fit)}, []
    for name, other in others.items():
        try:
            check_same_data(fit, other)
            if _scale(other) != _scale(fit):
                raise InputError("It takes the scores as another kind, so no index compares.")
        except InputError as error:
            notes.append(Note(f"{name}: {error}", caution=True))
            continue
        rows[name], doubts = _row(other), [f for f in other.flags if f not in other.data_flags]
        try:
            test = nested_test(*sorted([fit, other], key=lambda each: each.n_parameters))
            if not any(flag.serious for flag in test.flags):
                rows[name] |= {"chi2": test.statistic, "df": test.df, "p": test.p}
                doubts += test.flags
        except (FitError, InputError):
            pass  # The caption says when there is no test.
        notes += [Note(each.about(name).anonymous, caution=True) for each in doubts]
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="model"))
    table = table.astype({"df": "Int64"}) if "df" in table else table
    scaled = f", scaled for the {fit.survey.features}" * (not fit.survey.simple)
    caption = (
        f"Other models. A likelihood-ratio test{scaled} is against the model shown. There is none "
        "unless one model is a special case of the other, with the same latent variables. A star "
        "marks each index's lowest value."
    )
    return Section("Other models", [Table("versus", caption, table, show=_starred), *notes])


def _row(fit: MixtureFit[Any]) -> dict[str, Any]:
    indices = {name: fit.indices[name] for name in INDICES}
    return {"loglik": fit.loglik, "parameters": fit.n_parameters, **indices, "entropy": fit.entropy}


def _scale(fit: MixtureFit[Any]) -> Any:
    """Densities, blurred densities and probabilities are not in the same units."""
    rows = fit.model.parameters
    discrete = np.unique(rows["indicator"][rows["kind"].isin(["response", "rate"])])
    return fit.rounded, bool(fit.rounded) and fit.model.blurs, discrete.tolist()


def _starred(table: pd.DataFrame) -> pd.DataFrame:
    return with_lowest_starred(table, INDICES)
