"""`latentcube fit tree`."""

from pathlib import Path
from typing import Any

from ...errors import InputError
from ...models.options import TreeOptions
from .commands import DATA, MODEL, OUTPUT
from .data import Data
from .flags import flags_of, keywords
from .session import Output, session

Tree: Any = flags_of(TreeOptions, MODEL)
TREE = Tree()


def tree(file: Path, /, *, data: Data = DATA, model: Tree = TREE, out: Output = OUTPUT) -> None:
    """Growth-curve tree: subgroups, defined by covariates, whose trajectories differ."""
    with session("tree", file, out, data, model) as deliver:
        from ...models.trees.grow import fit_tree
        from ...report.fits.results import results

        y, covariates, survey = data.read_outcome(file, model)
        if not covariates.shape[1]:
            raise InputError("Name what to split on, with --covariates, --ordered or --unordered.")
        result = fit_tree(y, covariates, **survey, **keywords(model))
        deliver(results(result, y, covariates=covariates))
