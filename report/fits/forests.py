"""The sections on a growth-curve forest, and their figures."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ... import __version__
from ...models.forests.fit import Forest
from ..page import Note, Plot, Section, Table
from ..style import COLOURS, GREY, WIDTH, wrapped
from .curves import label_axes
from .data import Labels, count
from .trees import model_words

MAX_RANKED, MAX_DEPENDENT, MAX_CURVES = 30, 4, 200  # covariates and persons in the figures
MAX_CATEGORIES = 12  # that are named along an axis


def forest_sections(forest: Forest, labels: Labels) -> list[Section]:
    ranking, how = forest.ranking, forest.options
    unit = "persons" if forest.model.survey.cluster is None else "clusters"
    about = (
        f"{count(forest.n_trees, 'tree', 'trees')}, each grown on {how.subsample:.1%} of the "
        f"{unit}. In each node, {how.candidates} of the {len(ranking)} covariates were drawn, and "
        "the node was split on the one with the most significant score test. A tree has "
        f"{forest.mean_leaves:.1f} leaves on average, of at least {how.min_size} persons."
    )
    scope = "all parameters" if how.focus is None else "the parameters in focus"
    meaning = (
        f"Permutation importance, for {scope} and for each mean growth factor alone. It is the "
        "log-likelihood, to second order, that a person loses in trees that did not see the person "
        "when a covariate's values are shuffled."
    )
    cut = f" These are the first {MAX_RANKED}." * (len(ranking) > MAX_RANKED)
    importance: list[Any] = [
        Note(about),
        Table("importance", meaning, ranking, every=lambda value: f"{value:z.4f}"),
        Note(
            "A covariate that does not matter has an importance of zero on average, so negative "
            "values show the size of chance. Covariates that are correlated share their importance."
        ),
        Plot(
            "importance",
            f"The covariates by importance.{cut}",
            partial(ranks, table=ranking.head(MAX_RANKED), labels=labels),
        ),
        Table(
            "importance_by_parameter",
            "The importance for each parameter alone.",
            forest.importance_by_parameter.loc[ranking.index],
            "page",
            every=lambda value: f"{value:z.4f}",
        ),
    ]
    seen = [each.name for each in forest.covariates if each.codes.max() >= 0]
    shown = [name for name in ranking.index if name in seen][:MAX_DEPENDENT]
    tables = {name: forest.partial_dependence(name) for name in shown}
    long = pd.concat({name: table.rename(str) for name, table in tables.items()})
    predictions: list[Any] = [
        Plot(
            "dependence",
            "Partial dependence on the most important covariates. Each point is the mean growth "
            "factor if everyone had that value.",
            partial(dependence, forest=forest, tables=tables, labels=labels),
        ),
        Table(
            "dependence",
            "Partial dependence of every parameter on those covariates.",
            long.rename_axis(["covariate", "value"]),
            "file",
        ),
        Plot(
            "predictions",
            f"The predicted curves of {min(forest.root.n, MAX_CURVES)} randomly chosen persons.",
            partial(curves, forest=forest, labels=labels),
        ),
        Table(
            "persons",
            "Each person's predicted outcomes and parameters, from the trees that did not see the "
            "person.",
            pd.concat([forest.curves.add_prefix("wave "), forest.parameters], axis=1),
            "file",
            personal=True,
        ),
    ]
    methods = (
        f"We grew a forest of latent growth curves: {about} {model_words(forest.root)} Importance "
        f"was judged out of bag, by permutation, for {scope}. We used latentcube {__version__}, "
        f"with the seed {how.seed}."
    )
    return [
        Section("The covariates' importance", importance),
        Section("Predictions", predictions),
        Section("Methods", [Note(methods, reach="paper")]),
    ]


def ranks(figure: Any, table: pd.DataFrame, labels: Labels) -> None:
    figure.set_size_inches(max(WIDTH, 2 + 1.3 * table.shape[1]), 1 + 0.26 * len(table))
    panels = figure.subplots(1, table.shape[1], sharex=True, sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, table, strict=True):
        axes.barh(range(len(table)), table[name], 0.7, color=COLOURS[0 if axes is panels[0] else 6])
        axes.axvline(0, c="black", lw=0.8)
        axes.spines["left"].set_visible(False)
        axes.tick_params(axis="y", length=0)
        axes.locator_params(axis="x", nbins=3)
        axes.set_title("Overall" if axes is panels[0] else name)
    names = [wrapped(labels.get(name, name), 34, 1) for name in table.index]
    panels[0].set(yticks=range(len(table)), yticklabels=names, ylim=(len(table) - 0.4, -0.6))
    figure.supxlabel("Importance", size=9)


def dependence(
    figure: Any, forest: Forest, tables: dict[Any, pd.DataFrame], labels: Labels
) -> None:
    """A row for each factor, on one scale, so that a flat line looks flat."""
    means = forest.ranking.columns[1:]
    means = means if len(means) else forest.importance_by_parameter.columns[:1]
    kinds = {each.name: each.kind for each in forest.covariates}
    figure.set_size_inches(WIDTH, 1 + 1.4 * len(means))
    grid = figure.subplots(len(means), len(tables), sharex="col", sharey="row", squeeze=False)
    for column, (name, table) in zip(grid.T, tables.items(), strict=True):
        numeric = kinds[name] == "numeric"
        places = table.index if numeric else np.arange(len(table))
        for axes, mean in zip(column, means, strict=True):
            axes.plot(
                places, table[mean], "o" if kinds[name] == "unordered" else ".-", c=COLOURS[0]
            )
            axes.set_ylabel(mean)
            axes.label_outer()
        column[-1].set_xlabel(wrapped(labels.get(name, name), 22))
        if not numeric:
            names = [wrapped(each, 14, 1) for each in table.index]
            upright = sum(len(each) + 1 for each in names) * len(tables) > 70
            if len(table) <= MAX_CATEGORIES:
                column[-1].set_xticks(places, names, rotation=90 * upright)
            else:
                column[-1].set_xticks([])
            column[-1].set_xlim(-0.5, len(table) - 0.5)
        elif len(table) <= 5:
            column[-1].set_xticks(places)
    figure.align_labels()


def curves(figure: Any, forest: Forest, labels: Labels) -> None:
    root, axes = forest.root, figure.subplots()
    persons = np.random.default_rng(0).permutation(root.n)[:MAX_CURVES]
    values = forest.curves.loc[root.panel.persons[persons]].to_numpy()
    for times, curve in zip(root.sample.person_times[persons], values, strict=True):
        axes.plot(times[~np.isnan(curve)], curve[~np.isnan(curve)], c=GREY, lw=0.6, alpha=0.5)
    label_axes(axes, root.panel, root.curve, labels)
