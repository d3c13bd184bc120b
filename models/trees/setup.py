"""From the arguments that trees and forests share to the tests of their nodes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import InputError, as_list, check_choice
from ...panels.panel import as_panel
from ...panels.persons import align
from ...panels.sampling import sampled
from ..growth.curve import Curve
from ..growth.fit import GrowthFit
from ..growth.prepare import prepare
from ..options.trees import ForestOptions, NodeOptions
from .covariates import Covariates, code
from .node_model import NodeModel
from .tester import Tester


def tester_of(
    y: Any,
    covariates: Any,
    times: Any,
    sampling: dict[str, Any],
    how: NodeOptions,
    partykit: bool = False,
) -> Tester:
    """Check the input, and fit everyone's curve."""
    sample = prepare(
        sampled(as_panel(y, "wave"), **sampling),
        times,
        how,
        in_parts=isinstance(how, ForestOptions),
    )
    coded = [code(*column) for column in align(covariates, sample.panel, "covariates").items()]
    if not coded:
        raise InputError("covariates has no columns, so there is nothing to split on.")
    curve = sample.curve
    focus = free_positions(how.focus, curve)
    root = GrowthFit(sample, *sample.fit())
    counted = counted_parameters(root, partykit)
    usual = max(math.ceil(10 * counted / len(curve.waves)), 0 if partykit else counted)
    size, columns = int(how.min_size or usual), Covariates(coded, sample.rows)
    return Tester(NodeModel(root), columns, how.ordinal_test, size, focus, partykit)


def counted_parameters(root: GrowthFit, partykit: bool) -> int:
    """partykit is handed a shared residual variance once for each wave."""
    curve = root.curve
    return root.n_parameters + partykit * (curve.model.slots.size - curve.n_terms)


def free_positions(focus: Any, curve: Curve) -> list[int] | None:
    """Return the free parameters that some names stand for; None stands for all."""
    if focus is None:
        return None
    words = [(term.kind, term.stem, term.name) for term in curve.table if term.name]
    rows = curve.jacobian[focus_positions(focus, words)]
    # The rows of parameters that are held equal are alike, and those of fixed ones are zero.
    chosen = np.flatnonzero(abs(rows @ curve.inverse_jacobian).max(axis=0) > 0.5)
    if not len(chosen):
        raise InputError(
            f"{focus!r} is fixed, so it cannot differ between subgroups.", option="focus"
        )
    return curve.free[chosen].tolist()


def focus_positions(focus: Any, words: Sequence[Sequence[str]]) -> list[int]:
    """Return the parameters that are asked for; `words` lists what each one answers to."""
    wanted = as_list(focus) or [""]
    known = dict.fromkeys(word for column in zip(*words, strict=True) for word in column)
    for each in wanted:
        check_choice("focus", each, known)
    return [j for j, own in enumerate(words) if not set(own).isdisjoint(wanted)]
