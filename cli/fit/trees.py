"""`latentcube fit tree`."""

from pathlib import Path
from typing import Any

from ...errors import InputError
from ...models.options import TreeOptions
from .commands import DATA, MODEL, OUTPUT, read_outcome, report_of, session
from .data import Data, Output
from .flags import flags_of, keywords

Tree: Any = flags_of(TreeOptions, MODEL)
TREE = Tree()


def tree(file: Path, /, *, data: Data = DATA, model: Tree = TREE, out: Output = OUTPUT) -> None:
    """Growth-curve tree: subgroups, defined by covariates, whose trajectories differ."""
    with session(out):
        from ...models.trees.grow import fit_tree

        y, covariates, survey = read_outcome(data, file, model)
        if not covariates.shape[1]:
            raise InputError("Name what to split on, with --covariates, --ordered or --unordered.")
        result = fit_tree(y, covariates, **survey, **keywords(model))
        out.deliver(report_of(file, result, y, covariates, None, data, model))
