"""Every parameter of the fit with the true number of classes, against the population's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from ...cautions import quietly
from ...conditions.populations import names
from ...conditions.populations.base import Population
from ...errors import FitError, InputError
from ...kernels.arrays import Bools, Floats
from ...models.mixture.fit import MixtureFit
from ...models.mixture.inference import STEP, derivatives
from ...models.sandwich import wald
from ...models.stepwise.distal import fit_distal
from ...models.stepwise.predictors import fit_predictors
from ..formula import Formula
from ..kind import Variable
from .estimands import ON_CLASSES, Estimation, before_rounding, estimands, true_values

COLUMNS = ["estimate", "se", "low", "high", "p"]


def measures(name: str, dims: tuple[str, ...], truth: str) -> dict[str, Variable]:
    """Declare what is stored of one sort of parameter. `judge` gives the values."""
    shares = {
        "coverage": "1 if the 95% interval holds the truth, 0 if not or if there is no interval",
        "no_interval": "1 if the estimate is on a boundary or has no standard error",
        "power": "1 if the estimate differs significantly from 0",
    }
    return {
        truth: Variable("Value in the population", dims, per_condition=True),
        f"{name}_estimate": Variable("Estimate with the true number of classes", dims, truth=truth),
        f"{name}_se": Variable("Standard error of the estimate", dims, "float32", mean=True),
        f"{name}_width": Variable("Width of the 95% interval", dims, "float32", mean=True),
    } | {f"{name}_{k}": Variable(text, dims, "int8", mean=True) for k, text in shares.items()}


PARAMETERS = measures("parameter", ("estimand",), "true_value") | {
    f"parameter_{end}": Variable(f"The {end} end of the 95% interval", ("estimand",), "float32")
    for end in ("low", "high")
}


def judge(
    name: str, found: Floats, truth: Floats, probability: Bools | bool, alpha: float
) -> dict[str, Any]:
    """Return the variables of `measures`. `found` has COLUMNS along its first axis."""
    estimate, se, low, high, p = found
    # An estimate of 0 or 1 has no interval, so coverage means nothing there.
    moot = np.isnan(truth) | (np.isin(truth, (0, 1)) & probability)
    values = {
        "estimate": estimate,
        "se": se,
        "width": high - low,
        "coverage": np.where(moot, -1, (low <= truth) & (truth <= high)),
        "no_interval": np.isnan(low + high),
        "power": p <= alpha,
    }
    return {f"{name}_{key}": value for key, value in values.items()}


def judge_all(table: pd.DataFrame, truth: Floats, probability: Any, alpha: float) -> dict[str, Any]:
    """Return the variables of PARAMETERS, from a row for each estimand."""
    ends = {f"parameter_{end}": table[end].to_numpy() for end in ("low", "high")}
    return judge("parameter", table[COLUMNS].to_numpy().T, truth, probability, alpha) | ends


@quietly()  # What a caution would say is stored, as a missing interval.
def tabulate(fit: MixtureFit[Any], robust: bool) -> pd.DataFrame:
    """Return COLUMNS for each row of a model's parameters."""
    robust = robust and not fit.few_series
    estimate, se = fit.estimates[["estimate", "se_robust" if robust else "se"]].to_numpy().T
    table = wald(estimate, se, fit.survey.degrees_of_freedom).to_numpy(copy=True)
    others = (fit.model.parameters["kind"] != "slope").to_numpy()  # as `fit.effects` has the slopes
    table[others, 2:4] = fit.intervals(robust=robust).to_numpy()[others]
    return pd.DataFrame(table, fit.estimates.index, COLUMNS)


@quietly()
def recover(
    fit: MixtureFit[Any],
    table: pd.DataFrame,
    population: Population,
    analysis: Estimation,
    later: dict[str, Any],
) -> tuple[dict[str, Any], str]:
    """Return PARAMETERS for a fit that is `matched` and its table, and why any step failed."""
    wanted, rows = estimands(population, analysis), before_rounding(fit.model.parameters)
    parts, failure = [table.loc[rows].set_axis(rows.index)], ""
    if wanted.formulas:
        parts.append(_derived(fit, rows, wanted.formulas, analysis.robust))
    try:
        parts += _outcomes(fit, population, analysis) if fit.n_classes > 1 else ()
        parts += _predictors(fit, later, analysis.method) if later and fit.n_classes > 1 else ()
    except (FitError, InputError) as error:  # as where a small sample has nobody in one arm
        failure = f"A later step: {error}"
    table = pd.concat([part[COLUMNS] for part in parts])
    absent, table = ~np.isin(wanted.names, table.index), table.reindex(wanted.names)
    # The model has no parameter for an answer that nobody gave.
    table.loc[unanswered := absent & table.index.str.startswith("P("), "estimate"] = 0.0
    absent |= table.index.isin([*(getattr(analysis, "fixed", None) or ())])
    probability = table.index.isin(wanted.probabilities)
    result = judge_all(table, true_values(population, analysis), probability, analysis.alpha)
    # Nothing counts against what was not estimated.
    for name in "parameter_coverage", "parameter_no_interval", "parameter_power":
        result[name] = np.where(absent & ~unanswered, -1, result[name])
    return result, failure


def _derived(
    fit: MixtureFit[Any], rows: pd.Series, formulas: dict[str, Formula], robust: bool
) -> pd.DataFrame:
    """Carry the covariance to functions of the parameters, by the delta method."""
    inference, places = fit.inference, fit.model.parameters.index.get_indexer(pd.Index(rows))
    robust = (robust or fit.survey.weights is not None) and not fit.few_series
    covariance = inference.robust(fit.survey) if robust else inference.covariance
    jacobian = dict(
        zip(rows.index, derivatives(fit.model, fit.theta, inference)[places], strict=True)
    )
    values = dict(zip(rows.index, fit.estimates["estimate"].to_numpy()[places], strict=True))
    found = np.full((2, len(formulas)), np.nan)
    for place, formula in enumerate(formulas.values()):
        if values.keys() >= {*formula.names}:
            # A fixed parameter has no standard error, and adds nothing to that of the formula.
            fixed = getattr(fit.model.options, "fixed", None) or ()
            steps = {n: 0.0 if n in fixed else STEP * jacobian[n] for n in formula.names}
            up, down = (formula({n: values[n] + s * steps[n] for n in steps}) for s in (1, -1))
            gradient = (up - down) / (2 * STEP) * np.ones(len(covariance))
            found[:, place] = formula(values), np.sqrt(gradient @ covariance @ gradient)
    return wald(found[0], found[1], fit.survey.degrees_of_freedom).set_axis(list(formulas))


def _outcomes(
    fit: MixtureFit[Any], population: Population, analysis: Estimation
) -> Iterator[pd.DataFrame]:
    waves = fit.model.panel.waves if fit.casewise.posterior.shape[1] > 1 else None
    for name in dict.fromkeys(analysis.distal):
        wave = None if waves is None else waves[(population.outcomes[name].wave or 0) - 1]
        result = fit_distal(fit, name, covariates=analysis.distal_covariates or None, wave=wave)
        means = result.means.assign(p=wald(result.means["estimate"], result.means["se"])["p"])
        yield _renamed(means, names.outcome_mean)
        yield _renamed(result.pairwise, names.outcome_difference)
        if result.slopes is not None:
            yield _renamed(result.slopes, names.outcome_slope)


def _predictors(fit: MixtureFit[Any], later: dict[str, Any], method: Any) -> Iterator[pd.DataFrame]:
    """Name the log odds as the one-step model does, whose references are the same."""
    first = next(later[key] for key in ON_CLASSES if key in later)
    moves = later.get("transitions_on") or []
    by_origin = later.get("by_origin", not moves)
    result = fit_predictors(fit, first, method=method, transitions_on=moves, by_origin=by_origin)
    head = "initial" if "initial_on" in later else "share"

    def logged(odds: pd.DataFrame) -> pd.DataFrame:
        return odds.assign(low=xlogy(1, odds["low"]), high=xlogy(1, odds["high"]))

    def move(wave: Any, origin: Any, target: int, term: str) -> str:
        name = f"transition({f'{origin} ' * by_origin}to {target}) on {term}"
        return name + f" wave {wave}" * (fit.model.prior.n_matrices > 1)

    yield _renamed(logged(result.odds), lambda k, term: f"{head}({k}) on {term}")
    if moves:
        yield _renamed(logged(result.transition_odds), move)


def _renamed(table: pd.DataFrame, name: Any) -> pd.DataFrame:
    return table.set_axis([name(*levels) for levels in table.index])
