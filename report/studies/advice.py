"""What a study advises: the indices to weigh, and the sizes at which they can be trusted."""

import numpy as np
import xarray as xr
from scipy.special import bdtr

from ...models.display import label
from ...pipeline.cube.view import correct, judged
from ...pipeline.kind import CELL
from ...pipeline.planning.result import Plan
from ..files import flat
from ..page import Table
from .estimates import Estimates, with_errors

MARGIN, ALPHA = 0.05, 0.05  # how far, and how surely, an index must trail to leave the guideline
TARGET = 0.8


def guideline(estimates: Estimates) -> Table:
    """Name each condition's best index, and those that the data sets do not show to be worse."""
    cube = estimates.cube
    scored = judged(cube).transpose(*CELL, "fit_index").to_numpy()
    right = correct(cube).transpose(*CELL, "fit_index").to_numpy() & scored
    shares = np.where(scored.any(axis=1), right.sum(axis=1) / scored.sum(axis=1).clip(1), -1)
    order = np.argsort(-shares, axis=1, kind="stable")
    best = np.take_along_axis(right, order[:, None, :1], axis=2)
    both = scored & np.take_along_axis(scored, order[:, None, :1], axis=2)
    # The indices saw the same data sets, so only those on which two differ tell them apart.
    lost, won = (both & best & ~right).sum(axis=1), (both & right & ~best).sum(axis=1)
    trails = (bdtr(won, won + lost, 0.5) < ALPHA) & (lost - won > MARGIN * both.sum(axis=1))
    trails |= shares < 0.5
    indices = cube["fit_index"].to_numpy().astype(object)
    frame = estimates.conditions.assign(
        **{
            "fit_index": indices[order[:, 0]],
            "indices to weigh": [
                ", ".join(map(label, indices[own[~out[own]]]))
                for own, out in zip(order, trails, strict=True)
            ],
        }
    )
    frame = estimates.tidy("accuracy").merge(frame)
    numbers = (text.replace(" ", "\N{NO-BREAK SPACE}") for text in with_errors(frame, "accuracy"))
    cells = [
        f"{weighed or 'no index'}: {accuracy}"
        for weighed, accuracy in zip(frame["indices to weigh"], numbers, strict=True)
    ]
    caption = (
        "Guideline: the indices to weigh, best first, and the best one's accuracy. An index is "
        f"left out if it is right less than half the time, or trails the best by over {MARGIN} "
        f"with p < {ALPHA} in a sign test on the same data sets. It holds for this population."
    )
    view = estimates.spread(frame, cells, [], "guideline")
    return Table("guideline", caption, frame.rename(columns={"fit_index": "best index"}), view=view)


def sizes(cube: xr.Dataset) -> Table:
    """Tabulate a plan's answer."""
    needed = Plan.of(cube, TARGET).needed
    caption = (
        f"The smallest size tried at which each index has an accuracy of {TARGET} (smallest_n), at "
        "which its whole 95% interval has (assured_n), and the "
        "first larger one at which it has not (falls_at)."
    )
    view = flat(needed.astype("string").fillna("none")).astype(str)
    return Table("needed", caption, flat(needed), view=view)
