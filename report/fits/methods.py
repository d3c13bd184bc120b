"""A paragraph for a paper's methods: the model, the search and the software."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import __version__
from ...models.gmm.fit import GmmFit
from ...models.indices import INDICES
from ...models.mixture.fit import MixtureFit
from ...models.selection.comparison import Comparison
from ...models.stepwise.steps import Step
from ..page import Note, Section
from .data import count

TESTS = {
    "lmr": "the Lo-Mendell-Rubin test",
    "bootstrap": "the parametric bootstrap likelihood-ratio test",
}


def in_words(parts: Sequence[Any]) -> str:
    *others, last = map(str, parts)
    return f"{', '.join(others)} and {last}" if others else last


def structure(fit: Any) -> str:
    """Say what the model assumes."""
    model, options = fit.model, fit.model.options
    if isinstance(fit, GmmFit):
        spread = {"equal": "equal over classes", "class": "free by class", "none": "fixed at zero"}
        return (
            f"The curves have degree {options.degree} at times {model.curve.when}, with the "
            f"factors' variances and covariances {spread[options.factor_covariance]}."
        )
    spread = {"class": "by class", "equal": "equal over classes", "wave": "by wave"}
    traits = ["categorical indicators"] * bool(model.items.indicators)
    traits += [f"normal indicators with variances {spread[options.variances]}"] * bool(
        model.scores.indicators
    )
    traits += ["covariances within classes"] * model.measurement.correlated
    if len(model.panel.waves) > 1:
        traits.append(f"classes that {'are invariant' if options.invariant else 'vary'} over waves")
        traits.append(f"{options.transitions} transitions")
    return f"The model has {in_words(traits)}."


def methods_section(
    fit: MixtureFit[Any], comparison: Comparison | None, steps: Sequence[Step]
) -> Section:
    first = [_sample(fit), structure(fit), *fit.remarks, _search(fit, comparison)]
    last = [
        *(
            f"We estimated the {step.description[0].lower()}{step.description[1:]}"
            for step in steps
        ),
        f"We used latentcube {__version__}.",
    ]
    paragraphs = [[*first, _errors(fit)], last] if steps else [[*first, _errors(fit), *last]]
    return Section("Methods", [Note(" ".join(each), reach="paper") for each in paragraphs])


def _sample(fit: MixtureFit[Any]) -> str:
    values, weighted = fit.model.panel.values, fit.survey.weights is not None
    n, n_waves, n_indicators = values.shape
    model = fit.analysis.lower().removesuffix(" analysis")
    text = (
        f"We fitted {model} models to {count(n, 'person')}, with "
        f"{count(n_indicators, 'indicator')} "
        f"at {count(n_waves, 'wave')}, by {'weighted (pseudo) ' * weighted}maximum likelihood."
    )
    if missing := np.isnan(values).mean():
        text += (
            f" Of the values, {missing:.1%} were missing. The likelihood used every observed value "
            "(FIML), which assumes that values are missing at random."
        )
    return text


def _search(fit: MixtureFit[Any], comparison: Comparison | None) -> str:
    text, starts = "", fit.starts
    if comparison is not None and len(counts := comparison.table.index.tolist()) > 1:
        whole = len(counts) > 2 and counts[-1] - counts[0] == len(counts) - 1
        tools = [*INDICES, *(TESTS[name] for name in comparison.tests if name in TESTS)]
        text = (
            f"Models with {f'{counts[0]} to {counts[-1]}' if whole else in_words(counts)} classes "
            f"were compared by {in_words(tools)}. "
        )
        if (k := comparison.suggested) is not None:
            text += f"The calibrated rule of latentcube suggested {count(k, 'class', 'classes')}. "
    text += f"We report the model with {count(fit.n_classes, 'class', 'classes')}."
    if fit.n_classes > 1:
        text += (
            f" It was estimated from {count(starts.n_drawn, 'random start')}, of which the best "
            f"{min(starts.n_finals, starts.n_drawn):,} were run to convergence; "
            f"{starts.n_at_best:,} reached the best log-likelihood ({fit.loglik:.3f}, with "
            f"{fit.n_parameters} free parameters). Its entropy was {fit.entropy:.2f}."
        )
    return text


def _errors(fit: MixtureFit[Any]) -> str:
    if not fit.identified:
        return "The model was not identified, and so has no standard errors."
    if fit.few_series:
        return "Standard errors come from the observed information."
    design = "" if fit.survey.simple else f", which allow for the {fit.survey.features}"
    return f"Intervals rest on robust (sandwich) standard errors{design}."
