"""What reviewers ask of a mixture beside its estimates: how well it classifies, and who is lost.

docs/methods/diagnostics.md has the formulas.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc, softmax, xlogy

from ..kernels.arrays import Floats, Ints
from ..panels.panel import Panel
from .mixture.fit import MixtureFit

FEWEST = 5  # persons of the smaller group who are expected to differ from the commonest value
MAX_PATHS = 1000  # With more, only those that some persons are assigned to are counted.


def entropy_by_wave(fit: MixtureFit[Any]) -> pd.Series:
    """The relative entropy of each wave's posteriors, given all of a person's data."""
    posterior, sizes = fit.casewise.posterior, fit.model.prior.sizes
    mean = fit.survey.weighted(xlogy(posterior, posterior).sum(axis=2)).mean(axis=0)
    waves = pd.Index(fit.model.panel.waves[: len(sizes)], name="wave")
    return pd.Series(1 + mean / np.log(np.where(sizes > 1, sizes, np.nan)), waves, name="entropy")


def classification(fit: MixtureFit[Any]) -> pd.DataFrame:
    """By (wave, class): `n` persons have it as their most likely class, with these mean posteriors.

    `OCC`, the odds of correct classification, compares the class's own with its `share`.
    """
    posterior, shares, classes = fit.casewise.posterior, fit.class_shares, np.arange(fit.n_classes)
    assigned = posterior.argmax(axis=2)[..., None] == classes
    weighted, present = fit.survey.weighted(1.0 * assigned), fit.present
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.einsum("ntj,ntk->tjk", weighted, posterior) / weighted.sum(axis=0)[..., None]
        own = means.diagonal(0, 1, 2)
        odds = own / (1 - own).clip(0) * (1 - shares) / shares
    means = np.where(present[:, None], means, np.nan)
    columns = {"n": assigned.sum(axis=0), "share": shares}
    columns |= {f"p{k + 1}": means[..., k] for k in classes} | {"OCC": odds}
    levels = fit.model.panel.waves[: len(shares)], fit.class_labels
    index = pd.MultiIndex.from_product(levels, names=["wave", "class"])
    table = pd.DataFrame({name: each.ravel() for name, each in columns.items()}, index)
    return table[present.ravel()]


def patterns(fit: Any) -> pd.DataFrame:
    """By the classes at each wave: the estimated persons on that path, and those assigned to it."""
    labels = fit.labels_by_wave
    assigned = pd.DataFrame(np.array(fit.class_labels)[fit.casewise.paths()]).value_counts()
    if np.prod([float(len(each)) for each in labels]) <= MAX_PATHS:
        index = pd.MultiIndex.from_product(labels)
    else:
        stays = [(k,) * len(labels) for k in labels[0] if all(k in each for each in labels)]
        index = pd.MultiIndex.from_tuples(dict.fromkeys([*assigned.index[:MAX_PATHS], *stays]))
    paths = np.array(
        [pd.Index(each).get_indexer(index.get_level_values(t)) for t, each in enumerate(labels)]
    )
    table = pd.DataFrame({"share": _path_shares(fit, paths.T)}, index)
    table.insert(0, "count", table["share"] * fit.n)
    table.insert(0, "pattern", ["stayer" if len(set(path)) == 1 else "mover" for path in index])
    table["assigned"] = assigned.reindex(index, fill_value=0)
    return table.sort_values("share", ascending=False, kind="stable")


def _path_shares(fit: MixtureFit[Any], paths: Ints) -> Floats:
    """Return the model's probability of each (path, wave), averaged over the persons."""
    prior = fit.model.prior
    (persons, weights), total = prior.conditions.cases, np.zeros(len(paths))
    for part in np.array_split(np.arange(len(persons)), 1 + len(persons) * len(paths) // 10**6):
        chance = prior.chain_shares(fit.theta)[prior.conditions.group[persons[part]]][..., None]
        for wave in range(paths.shape[1]):
            table = prior.chances(fit.theta, wave, persons[part])
            # An axis that does not apply at this wave has one entry.
            cells = (paths[:, max(0, wave - back)] % table.shape[4 - back] for back in (2, 1, 0))
            chance = chance * table[:, :, *cells]
        total += weights[part] @ chance.sum(axis=1)
    return total / weights.sum()


def further_indices(fits: Mapping[Any, MixtureFit[Any]]) -> pd.DataFrame:
    """ICL and AWE, the approximate Bayes factor against the next model, and each one's chance."""
    rows = {}
    for k, fit in fits.items():
        most = fit.n * sum(np.log(len(labels)) for labels in fit.labels_by_wave)
        bic, penalty = fit.indices["BIC"], 2 * (np.log(fit.sample_size) + 1.5)
        rows[k] = {
            "BIC": bic,
            "ICL": bic + 2 * most * (1 - fit.entropy) if most else bic,
            "AWE": -2 * fit.loglik + penalty * fit.n_parameters,
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("classes")
    schwarz = -table.pop("BIC") / 2
    with np.errstate(over="ignore"):
        return table.assign(BF=np.exp(schwarz - schwarz.shift(-1)), cmP=softmax(schwarz))


def missing_patterns(panel: Panel) -> pd.DataFrame:
    """Count the persons by the waves at which they have any value, commonest first."""
    present: Any = ~np.isnan(panel.values).all(axis=2)
    keys = np.ascontiguousarray(np.packbits(present, axis=1))  # Bytes sort faster than rows.
    _, first, counts = np.unique(keys.view(f"S{keys.shape[1]}"), True, return_counts=True)
    table = pd.DataFrame(present[first], columns=panel.waves).assign(
        n=counts, share=counts / counts.sum()
    )
    return table.iloc[np.argsort(-counts, kind="stable")].reset_index(drop=True)


def dropout(panel: Panel, variables: pd.DataFrame) -> pd.DataFrame:
    """Among the persons at the first wave, compare those at the last wave with the rest.

    `variables` has a row for each person. `d` is the difference in the SDs of both together. The
    Wald test allows for the survey's design.
    """
    present: Any = ~np.isnan(panel.values).all(axis=2)
    survey, rows = panel.survey, {}
    for name, column in variables.items():
        values: Floats = column.to_numpy(float, na_value=np.nan)
        used = present[:, 0] & ~np.isnan(values)
        values, groups = np.where(used, values, 0), used[:, None] & (present[:, -1:] == [1, 0])
        if groups.sum(axis=0).min() < 2 or np.ptp(values[used]) == 0:
            continue
        weights = survey.weighted(1.0 * groups)
        totals = weights.sum(axis=0)
        means = values @ weights / totals
        influence = groups * (values[:, None] - means) / totals @ [[-1], [1]]
        difference, chi2 = means[1] - means[0], np.nan
        df = min(survey.degrees_of_freedom, groups.sum(axis=0).min() - 1)
        # A Wald test takes a rare answer that few persons could give for a certain zero.
        commonest = np.unique(values[used], return_counts=True)[1].max() / used.sum()
        if groups.sum(axis=0).min() * (1 - commonest) >= FEWEST:
            with np.errstate(divide="ignore"):
                chi2 = difference**2 / np.sum(survey.deviations(influence) ** 2)
        rows[name] = {
            "stayed": means[0],
            "left": means[1],
            "d": difference / np.sqrt(np.cov(values, aweights=weights.sum(axis=1))),
            "chi2": chi2,
            "df": 1,
            "p": fdtrc(1, df, chi2),
        }
    return pd.DataFrame(rows.values(), pd.Index(rows, name="variable"))
