"""Rival shapes of one growth curve: linear against quadratic, equal against free residuals."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from ...cautions import quietly
from ...errors import FitError, InputError
from ..indices import INDICES
from .fit import fit_growth

GOODNESS = ["chi_square", "df", "p", "CFI", "TLI", "RMSEA", "SRMR"]


def compare_growth(
    y: Any, times: ArrayLike | None = None, degrees: Iterable[int] = (1, 2)
) -> pd.DataFrame:
    """Tabulate the fit of each degree with each kind of residuals; `note` holds any fault."""
    rows: dict[tuple[int, str], dict[str, Any]] = {}
    errors = []
    for shape in product(degrees, ("equal", "wave")):
        try:
            with quietly():  # See `note`.
                fit = fit_growth(y, times, *shape)
        except (FitError, InputError) as error:  # such as too few waves for this shape
            rows[shape] = {"note": f"Failed. {error}"}
            errors.append(error)
            continue
        note = " ".join(f"Improper solution: {fault}." for fault in fit.improper)
        sizes = {"loglik": fit.loglik, "parameters": fit.n_parameters}
        rows[shape] = sizes | fit.indices | fit.goodness[GOODNESS].to_dict() | {"note": note}
    if len(errors) == len(rows):
        raise errors[0] if errors else InputError("degrees is empty.")
    index = pd.MultiIndex.from_tuples(list(rows), names=["degree", "residuals"])
    columns = ["loglik", "parameters", *INDICES, *GOODNESS, "note"]
    table = pd.DataFrame(list(rows.values()), index, columns)
    return table.astype({"parameters": "Int64", "df": "Int64"})
