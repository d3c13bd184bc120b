"""What reviewers ask of a mixture beside its estimates: how well it classifies, and who is lost.

docs/methods/diagnostics.md has the formulas.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, softmax, xlogy

from ..kernels.arrays import Floats, Ints
from ..panels.panel import Panel
from .mixture.fit import MixtureFit

MAX_PATHS = 1000  # With more, only those that some persons are assigned to are counted.


def posteriors(fit: MixtureFit[Any]) -> dict[Any, pd.DataFrame]:
    """Return (person, class) for each wave that has classes; a growth mixture has one."""
    posterior = fit.casewise.posterior
    waves = fit.model.panel.waves.tolist()
    return {
        wave: pd.DataFrame(posterior[:, t, : len(labels)], columns=labels)
        for t, (wave, labels) in enumerate(zip(waves, fit.labels_by_wave, strict=False))
    }


def entropy_by_wave(fit: MixtureFit[Any]) -> pd.Series:
    """The relative entropy of each wave's posteriors, given all of a person's data."""
    values = {
        wave: 1 + np.average(xlogy(p, p).sum(axis=1), weights=fit.survey.weights) / np.log(k)
        for wave, p in posteriors(fit).items()
        if (k := p.shape[1]) > 1
    }
    return pd.Series(values, name="entropy", dtype=float).rename_axis("wave")


def classification(fit: MixtureFit[Any]) -> pd.DataFrame:
    """By (wave, class): `n` persons have it as their most likely class, with these mean posteriors.

    `OCC`, the odds of correct classification, compares the class's own with its `share`.
    """
    tables = {}
    for wave, table in posteriors(fit).items():
        p, n_classes = table.to_numpy(), table.shape[1]
        assigned = p.argmax(axis=1)[:, None] == np.arange(n_classes)
        weighted, shares = fit.survey.weighted(1.0 * assigned), fit.survey.weighted(p).mean(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            means = weighted.T @ p / weighted.sum(axis=0)[:, None]
            odds = means.diagonal() / (1 - means.diagonal()).clip(0) * (1 - shares) / shares
        own = pd.DataFrame(means, table.columns, [f"p{k + 1}" for k in range(n_classes)])
        tables[wave] = own.assign(n=assigned.sum(axis=0), share=shares, OCC=odds)
    table = pd.concat(tables, names=["wave", "class"])
    return table[["n", "share", *table.filter(regex=r"^p\d"), "OCC"]]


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
    patterns, counts = np.unique(~np.isnan(panel.values).all(axis=2), axis=0, return_counts=True)
    table = pd.DataFrame(patterns, columns=panel.waves).assign(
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
        difference, df = means[1] - means[0], survey.degrees_of_freedom
        with np.errstate(divide="ignore"):
            chi2 = difference**2 / np.sum(survey.deviations(influence) ** 2)
        rows[name] = {
            "stayed": means[0],
            "left": means[1],
            "d": difference / np.sqrt(np.cov(values, aweights=weights.sum(axis=1))),
            "chi2": chi2,
            "df": 1,
            "p": fdtrc(1, df, chi2) if df < np.inf else chdtrc(1, chi2),
        }
    return pd.DataFrame(rows.values(), pd.Index(rows, name="variable"))
