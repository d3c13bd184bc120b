"""How well a latent transition model with the true number of profiles recovers the population."""

from typing import Any

import numpy as np

from ...cautions import quietly
from ...conditions.populations.lta import LtaPopulation
from ...kernels.arrays import Floats, Ints
from ...models.lta.fit import LtaFit
from ...models.mixture.parameters import DERIVED, SHARED
from ..kind import Variable
from .recovery import confusion, match_labels

PARAMETERS = {
    "mean": ("wave", "profile", "indicator"),
    "variance": ("wave", "profile", "indicator"),
    "initial": ("profile",),
    "transition": ("to_wave", "origin", "target"),
}
RECOVERY = {
    "classification_accuracy": Variable(
        "Share of observed person-waves whose most likely profile is the true one", mean=True
    ),
}
for name, dims in PARAMETERS.items():
    RECOVERY |= {
        f"true_{name}": Variable("Value in the population", dims, per_condition=True),
        f"{name}_estimate": Variable(
            "Estimate with the true number of profiles", dims, truth=f"true_{name}"
        ),
        f"{name}_coverage": Variable(
            "1 if the 95% interval holds the truth, 0 if not or if there is no interval",
            dims,
            "int8",
            mean=True,
        ),
        f"{name}_no_interval": Variable(
            "1 if the estimate is on a boundary or has no standard error", dims, "int8", mean=True
        ),
    }


def true_parameters(population: LtaPopulation, waves: int) -> dict[str, Floats]:
    """Return each of PARAMETERS over the first waves."""
    classes = population.n_profiles
    means, sds = (each[:waves, :, : population.n_continuous] for each in population.moments)
    return {
        "mean": means,
        "variance": sds**2,
        "initial": np.array(population.initial),
        "transition": np.reshape(population.transitions, (-1, classes, classes))[: waves - 1],
    }


def recover(fit: LtaFit, y: Floats, paths: Ints, population: LtaPopulation) -> dict[str, Any]:
    """Return the variables of RECOVERY, given the analysed scores and their true profiles."""
    seen: Any = ~np.isnan(y).all(axis=2)
    kept = seen.any(axis=1)
    order, accuracy = _match(fit, paths[kept], seen[kept])
    result: dict[str, Any] = {"classification_accuracy": accuracy}
    truths = true_parameters(population, len(order))
    for name, values in _estimates(fit, order).items():
        truth = truths[name]
        estimate, low, high = values[..., : truth.shape[-1]]  # less the items
        covered = (low <= truth) & (truth <= high)
        # An estimate of 0 or 1 has no interval, so coverage means nothing there.
        moot = np.isin(truth, (0, 1)) & (name in ("initial", "transition"))
        result |= {
            f"{name}_estimate": estimate,
            f"{name}_coverage": np.where(moot, -1, covered),
            f"{name}_no_interval": np.isnan(low + high),
        }
    return result


def _match(fit: LtaFit, paths: Ints, seen: Any) -> tuple[Ints, float]:
    """Return the class matched to each (wave, true profile), and the share that then agree."""
    model, likeliest = fit.model, fit.casewise.posterior.argmax(axis=2)
    waves, shape = np.arange(paths.shape[1]), (fit.n_classes,) * 2
    counts = np.array(
        [confusion(paths[s, t], likeliest[s, t], shape) for t, s in enumerate(seen.T)]
    )
    if model.n_sets > 1 and model.n_matrices == len(waves) - 1:  # Each wave has its own labels.
        order = np.array([match_labels(each) for each in counts])
    else:
        order = np.tile(match_labels(counts.sum(axis=0)), (len(waves), 1))
    return order, float(np.mean((order[waves, paths] == likeliest)[seen]))


def _estimates(fit: LtaFit, order: Ints) -> dict[str, Floats]:
    """Return each of PARAMETERS in the true order, behind an axis of (estimate, low, high)."""
    rows, (n_waves, k) = fit.model.parameters, order.shape
    with quietly():  # See no_interval.
        values = np.column_stack([fit.estimates["estimate"], fit.intervals()])
    shape = 3, n_waves, k, len(fit.model.panel.indicators)
    found = {"mean": np.full(shape, np.nan), "variance": np.full(shape, np.nan)}
    found |= {"initial": np.empty((3, 1, k, 1)), "transition": np.empty((3, n_waves - 1, k, k))}
    # A population describes its scores before they are rounded, as the latent rows do.
    row: Any
    for row, value in zip(rows.itertuples(), values, strict=True):
        if row.slot != DERIVED and (kind := str(row.kind).removeprefix("latent ")) in found:
            places = row.wave, row.k, row.target if kind == "transition" else row.indicator
            cells = found[kind][
                :, *(slice(None) if i == SHARED else slice(i, i + 1) for i in places)
            ]
            cells[:] = value[:, None, None, None]
    waves = np.arange(n_waves)[:, None]
    return {
        "mean": found["mean"][:, waves, order],
        "variance": found["variance"][:, waves, order],
        "initial": found["initial"][:, 0, order[0], 0],
        "transition": found["transition"][
            :, waves[:-1, None], order[:-1, :, None], order[1:, None]
        ],
    }
