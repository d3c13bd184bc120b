"""Rival shapes of one growth curve: linear against quadratic, equal against free residuals."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import pandas as pd

from ...cautions import quietly
from ...errors import FitError, InputError
from ..indices import INDICES
from .fit import fit_growth

GOODNESS = ["chi_square", "df", "p", "CFI", "TLI", "RMSEA", "SRMR", "chi_square_scaled", "p_scaled"]


def compare_growth(
    y: Any, times: Any = None, degrees: Iterable[int] = (1, 2), **options: Any
) -> pd.DataFrame:
    """Tabulate the fit of each shape with each kind of residuals; `note` holds any fault.

    Args:
        y, times: As in `fit_growth`.
        degrees: The polynomials to fit.
        options: Those of `fit_growth`, for every shape. `knots` adds straight pieces to the
            shapes, and `basis="latent"` a latent basis.
    """
    shapes: dict[Any, dict[str, Any]] = {degree: {"degree": degree} for degree in degrees}
    if (knots := options.pop("knots", None)) is not None:
        shapes["pieces"] = {"knots": knots}
    if (basis := options.pop("basis", "polynomial")) != "polynomial":
        shapes[basis] = {"basis": basis}
    rows: dict[tuple[Any, str], dict[str, Any]] = {}
    errors = []
    for shape in product(shapes, ("equal", "wave")):
        try:
            with quietly():  # See `note`.
                fit = fit_growth(y, times, residuals=shape[1], **shapes[shape[0]], **options)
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
