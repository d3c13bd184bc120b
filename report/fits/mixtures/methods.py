"""A paragraph for a paper's methods: the model, the search and the software."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .... import __version__
from ....models.display import label
from ....models.gmm.fit import GmmFit
from ....models.indices import INDICES
from ....models.lta.fit import LtaFit
from ....models.mixture.fit import MixtureFit
from ....models.selection.comparison import Comparison
from ....models.stepwise.steps import Step
from ...journal import labelled
from ...page import Note, Section
from ..data import Labels, count
from .enumeration import HYPOTHESES

TESTS = {
    "lmr": "the Lo-Mendell-Rubin test",
    "bootstrap": "the parametric bootstrap likelihood-ratio test",
}


def in_words(parts: Sequence[Any]) -> str:
    *others, last = map(str, parts)
    return f"{', '.join(others)} and {last}" if others else last


def classes_in_words(fit: MixtureFit[Any]) -> str:
    if fit.model.prior.unequal:
        return f"{in_words(fit.model.prior.sizes.tolist())} classes at the successive waves"
    return count(fit.n_classes, "class", "classes")


def structure(fit: Any) -> str:
    """Say what the model assumes."""
    if isinstance(fit, GmmFit):
        return fit.description
    return " ".join([*_measurement(fit), *_chain(fit), *_constraints(fit.model.options)])


def _measurement(fit: LtaFit) -> Iterator[str]:
    model, options, measurement = fit.model, fit.model.options, fit.model.measurement
    spread = {
        "class": "free over classes",
        "equal": "equal over classes",
        "wave": "equal over classes and free over waves",
    }
    kinds = {
        "categorical": model.items.indicators,
        "Poisson counts": measurement.counts.indicators,
        "normal within classes": model.scores.indicators,
    }
    text = f"The indicators were {in_words([kind for kind, own in kinds.items() if own])}"
    if model.scores.indicators:
        text += f", with variances{' and covariances' * measurement.correlated} "
        text += spread[options.variances]
    yield text + "."
    for over, alike, several in (
        ("waves", measurement.invariant, len(model.panel.waves) > 1),
        ("groups", measurement.group_invariant, model.prior.n_groups > 1),
    ):
        if several and 0 < alike.mean() < 1:
            names = in_words(model.panel.indicators[alike].tolist())
            yield f"Of the indicators, invariance over {over} was imposed only on {names}."
        elif several:
            yield f"The measurement was {'invariant' if alike.all() else 'free'} over {over}."
    if options.random_intercept:
        yield (
            "Every indicator loaded on a normal random intercept, which was integrated over "
            f"{len(model.trait.nodes)} nodes."
        )


def _chain(fit: LtaFit) -> Iterator[str]:
    prior, options = fit.model.prior, fit.model.options
    if len(prior.sizes) > 1:
        kind = "free over waves" if options.transitions == "free" else "the same between all waves"
        yield f"The transitions were {'of second order and ' * prior.second_order}{kind}."
    if prior.n_groups > 1:
        groups = in_words([label(each) for each in prior.conditions.group_labels])
        yield f"The known groups ({groups}) had class probabilities of their own."
    if prior.n_movers > 1:
        yield f"There were {prior.n_movers} latent types of persons, each with its own chain."
    if prior.stayers:
        alike = ", and started in the same shares as the movers" * (prior.stayers == "shared")
        yield f"A latent type of stayers never moved{alike}."
    if names := prior.conditions.initial.names:
        yield f"The {'first ' * (len(prior.sizes) > 1)}class was regressed on {in_words(names)}."
    if names := prior.conditions.moves.names:
        slopes = "slopes for each" if options.by_origin else "the same slopes from every"
        yield f"The transitions were regressed on {in_words(names)}, with {slopes} class of origin."
    if options.allowed is not None:
        labels = fit.class_labels
        if barred := [f"{labels[a]} to {labels[b]}" for a, b in np.argwhere(~prior.allowed)]:
            yield f"These transitions were fixed at zero: {in_words(barred)}."


def _constraints(options: Any) -> Iterator[str]:
    if fixed := getattr(options, "fixed", None):
        yield f"We fixed {in_words([f'{name} at {value:g}' for name, value in fixed.items()])}."
    if equal := getattr(options, "equal", None):
        yield f"We held equal: {'; '.join(in_words(list(each)) for each in equal)}."


def methods_section(
    fit: MixtureFit[Any],
    comparison: Comparison | None,
    steps: Sequence[Step],
    versus: Iterable[str],
    labels: Labels,
) -> Section:
    first = [_sample(fit), structure(fit), *fit.remarks, _search(fit, comparison)]
    first += [*(flag.anonymous for flag in fit.flags if flag.serious), *_tests(fit, comparison)]
    if versus := list(versus):
        first.append(f"We also fitted these variants of it: {'; '.join(versus)}.")
    last = [*(_step(step, labels) for step in steps), f"We used latentcube {__version__}."]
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
    text += f"We report the model with {classes_in_words(fit)}."
    if fit.n_classes > 1:
        text += (
            f" It was estimated from {count(starts.n_drawn, 'random start')}, of which the best "
            f"{min(starts.n_finals, starts.n_drawn):,} entered the final optimisation; "
            f"{starts.n_at_best:,} reached the best log-likelihood ({fit.loglik:.3f}, with "
            f"{fit.n_parameters} free parameters). Its entropy was {fit.entropy:.2f}."
        )
    return text


def _tests(fit: MixtureFit[Any], comparison: Comparison | None) -> Iterator[str]:
    for name, hypothesis in HYPOTHESES.items() if comparison is not None else ():
        if test := comparison.tests.get(name, {}).get(fit.n_classes):  # type: ignore[union-attr]
            p = "p < .001" if test.p < 0.001 else f"p = {test.p:.3f}".replace(" 0.", " .")
            yield (
                f"The {'scaled ' * (not fit.survey.simple)}likelihood-ratio test of the hypothesis "
                f"{hypothesis} gave χ²({test.df}) = {test.statistic:.2f}, {p}."
            )


def _step(step: Any, labels: Labels) -> str:
    kind, _, rest = step.description.partition(" of ")
    names = [labelled(name, labels) for name in step.tests.index.unique(0)]
    role = kind.lower() if names[1:] else f"a {kind.lower().removesuffix('s')}"
    return f"We examined {in_words(names)} as {role} of {rest}"


def _errors(fit: MixtureFit[Any]) -> str:
    if not fit.identified:
        return "The model was not identified, and so has no standard errors."
    if fit.few_series:
        return "Standard errors come from the observed information."
    design = "" if fit.survey.simple else f", which allow for the {fit.survey.features}"
    return f"Intervals rest on robust (sandwich) standard errors{design}."
