"""A population with something of everything, and any transition model's likelihood by enumeration.

The likelihood reads only the names and values in a table of estimates.
"""

import re
from itertools import product

import numpy as np
import xarray as xr
from scipy.special import expit, logit, logsumexp, softmax
from scipy.stats import norm, poisson

NODES = np.linspace(-7, 7, 71)


def draw_pupils(n=200, waves=3, classes=2, trait=0.0, seed=0):
    """Return two scores, a Likert item, an ordinal item and a count, with gaps and dropout."""
    rng = np.random.default_rng(seed)
    sex, age, stress = rng.integers(2, size=n), rng.normal(12, 2, n), rng.normal(size=(n, waves))
    state = np.empty((n, waves), int)
    state[:, 0] = np.digitize(
        rng.normal(size=n) + 0.2 * (age - 12), np.linspace(-1, 1, classes + 1)[1:-1]
    )
    stayer = rng.random(n) < 0.3
    for t in range(1, waves):
        moves = ~stayer & (rng.random(n) < expit(0.8 + 0.6 * stress[:, t] - 0.5 * sex))
        state[:, t] = np.where(moves, rng.integers(classes, size=n), state[:, t - 1])
    z = 2.0 * state[..., None] + trait * rng.normal(size=(n, 1, 1)) + rng.normal(size=(n, waves, 5))
    z[..., 1] = 50 - 10 * z[..., 1]
    z[..., 2] = (1.5 + z[..., 2]).round().clip(1, 5)
    z[..., 3] = np.digitize(z[..., 3], [0.3, 1.7])
    z[..., 4] = rng.poisson(np.exp(0.3 * z[..., 4]))
    z[:, :, 1:][rng.random(z[:, :, 1:].shape) < 0.1] = np.nan
    left = rng.random(n) < 0.15
    z[left, -1] = stress[left, -1] = np.nan
    per_person = {"sex": np.array(["boy", "girl"])[sex], "age": age, "w": rng.uniform(0.3, 3, n)}
    per_person |= {"school": np.arange(n) % 40, "copies": rng.integers(1, 4, n)}
    coords = {name: ("person", values) for name, values in per_person.items()}
    coords |= {"person": np.arange(n) + 100, "wave": np.arange(1, waves + 1)}
    coords |= {"indicator": ["a", "b", "likert", "item", "count"]}
    coords["stress"] = ("person", "wave"), stress
    return xr.DataArray(z, coords, ("person", "wave", "indicator"))


def finder(estimates):
    """Return a look-up by a name's head. A name without a qualifier holds for all its values."""
    table = {}
    for name, value in estimates.items():
        head, *qualifiers = re.split(r" (?=(?:class|wave|group|chain) \w+(?: |$))", name)
        table.setdefault(head, []).append((set(qualifiers), value))

    def find(head, default=None, **where):
        here = {f"{key} {value}" for key, value in where.items()}
        found = [value for own, value in table.get(head, []) if own <= here]
        assert len(found) == 1 or (not found and default is not None), (head, where)
        return found[0] if found else default

    find.heads = list(table)
    return find


def emission(y, find, nodes, **where):
    """Return the (person, node) log density of one wave's values in one class."""
    result = np.zeros((len(y), len(nodes)))
    given = " | trait = 0" * (len(nodes) > 1)
    for name in y["indicator"].values:
        values = y.sel(indicator=name).values[:, None]
        shift = find(f"loading({name})", 0.0, **where) * nodes
        if name == "item":
            p = [find(f"P(item = {c}{given})", **where) for c in range(3)]
            below = expit(logit(np.array([0, p[0], p[0] + p[1], 1]))[:, None] - shift)
            own = np.log(np.diff(below, axis=0).clip(1e-300))[
                np.nan_to_num(values[:, 0]).astype(int)
            ]
        elif name == "count":
            own = poisson.logpmf(values, find(f"mean(count{given})", **where) * np.exp(shift))
        elif name == "likert":
            mean, variance = (find(f"latent {what}(likert)", **where) for what in ("mean", "var"))
            ends = np.array([-np.inf, 1.5, 2.5, 3.5, 4.5, np.inf])[:, None]
            chances = np.diff(norm.cdf(ends, mean + shift, variance**0.5), axis=0).clip(1e-300)
            own = np.log(chances)[np.nan_to_num(values[:, 0], nan=1).astype(int) - 1]
        else:
            mean, variance = (find(f"{what}({name})", **where) for what in ("mean", "var"))
            own = norm.logpdf(values, mean + shift, variance**0.5)
        result += np.where(np.isnan(values), 0, own)
    return result


def chance(y, find, path, t, size, chain, **where):
    """Return each person's probability of the path's class at wave t, given the earlier ones."""
    if chain == "stayers" and t:
        return float(path[t] == path[t - 1])
    where |= {"chain": chain, "wave": t + 1}
    second = t > 1 and any(re.match(r"transition\(\d, ", head) for head in find.heads)
    origin = ", ".join(map(str, path[t - 1 - second : t]))
    heads = [f"transition({origin} to {k})" if t else f"initial({k})" for k in range(1, size + 1)]
    chances = np.array([find(head, 0.0, **where) for head in heads])
    terms = {"age": y["age"].values, "sex = girl": y["sex"].values == "girl"}
    terms["stress"] = y["stress"].values[:, t]
    tilted = any(head.startswith(heads[0][:5]) and " on " in head for head in find.heads)
    if not (tilted and chances.any()):
        return chances[path[t] - 1]
    logits = np.zeros((size, len(y)))
    for k, head in enumerate(heads):
        logits[k] += find(f"{head} on (intercept)", 0.0, **where) if chances[k] > 1e-11 else -np.inf
        slopes = (
            [f"transition({path[t - 1]} to {k + 1})", f"transition(to {k + 1})"] if t else [head]
        )
        for slope, (term, x) in product(slopes, terms.items()):
            logits[k] += find(f"{slope} on {term}", 0.0, **where) * x
    return softmax(logits, axis=0)[path[t] - 1]


def joint_densities(y, estimates, sizes):
    """Return the paths, and the (person, chain, path) log joint density with the data."""
    find, paths = finder(estimates), list(product(*(range(1, size + 1) for size in sizes)))
    nodes = NODES if "loading(a)" in find.heads or "loading(item)" in find.heads else np.zeros(1)
    weights = np.log(softmax(norm.logpdf(nodes)))
    chains = [head[6:-1] for head in find.heads if head.startswith("chain(")] or [None]
    result = np.empty((len(y), len(chains), len(paths)))
    y = y.assign_coords(stress=y["stress"].fillna(y["stress"][:, 1:].mean().item()))
    for group in "boy", "girl":
        own = y[members := y["sex"].values == group]
        densities = {
            (t, k): emission(own[:, t], find, nodes, **{"class": k}, wave=t + 1, group=group)
            for t, size in enumerate(sizes)
            for k in range(1, size + 1)
        }
        for (c, chain), (p, path) in product(enumerate(chains), enumerate(paths)):
            prior = find(f"chain({chain})", 1.0, group=group)
            for t, size in enumerate(sizes):
                prior = prior * chance(own, find, path, t, size, chain, group=group)
            data = logsumexp(sum(densities[each] for each in enumerate(path)) + weights, axis=1)
            result[members, c, p] = np.log(np.clip(prior, 1e-300, None)) + data
    return np.array(paths), result
