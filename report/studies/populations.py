"""What a built-in kind adds to its report: figures of the population that the data come from."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...conditions.design import Condition
from ...models.display import label, number
from ...models.growth.basis import FACTORS
from ...models.indices import INDICES, fit_indices
from ..page import Note, Plot
from ..style import GREY, WIDTH, series, wrapped
from .estimates import spoken
from .plots import legend, wrap_panels

MAX_PANELS = 8
Panels = list[tuple[list[str], Any]]  # each population that differs, with its title


def lta(conditions: list[Condition]) -> Iterator[Plot]:
    yield from _plot(
        "profiles",
        "The profiles' means on each indicator, at the first wave.",
        _profiles,
        [each for each in conditions if each.population.means],
        lambda each: each.means,
    )
    yield from _plot(
        "transitions",
        "Each profile's share at each wave. A line's width is the probability of that transition.",
        _transitions,
        conditions,
        lambda each: (each.initial, each.transitions),
    )
    yield _penalties(conditions)


def growth(conditions: list[Condition]) -> Iterator[Plot]:
    def curves(population: Any) -> Any:
        return population.times, population.factor_means.tolist()

    caption = "The subgroups' expected trajectories."
    yield from _plot("trajectories", caption, _trajectories, conditions, curves)
    title, first = distinct(conditions, curves)[0]
    if any(subgroup.where for subgroup in first.subgroups):
        caption = "The true tree, with each subgroup's factor means"
        caption += f" at {spoken('; '.join(title))}." if title else "."
        yield Plot("true_tree", caption, partial(_tree, population=first))
    yield _penalties(conditions)


def tree(conditions: list[Condition]) -> Iterator[Note | Plot]:
    yield from growth(conditions)
    yield Note("For trees, fit_index is the pruning rule, and the number chosen is of leaves.")


POPULATIONS: dict[str, Any] = {"lta": lta, "tree": tree, "gmm": growth}  # A kind needs none.


def _plot(
    name: str, caption: str, draw: Any, conditions: list[Condition], key: Callable[[Any], Any]
) -> Iterator[Plot]:
    if not conditions:
        return
    panels = distinct(conditions, key)
    if len(panels) > MAX_PANELS:
        caption += f" These are the first {MAX_PANELS} of {len(panels)} populations."
    yield Plot(name, caption, partial(draw, panels=panels[:MAX_PANELS]))


def distinct(conditions: list[Condition], key: Callable[[Any], Any]) -> Panels:
    """Give a panel to each value of `key`, titled by the levels at which it holds."""
    groups: dict[str, list[Condition]] = {}
    for each in conditions:
        groups.setdefault(repr(key(each.population)), []).append(each)

    def levels(group: list[Condition]) -> dict[str, dict[str, None]]:
        names = group[0].coordinates
        return {name: dict.fromkeys(label(c.coordinates[name]) for c in group) for name in names}

    every = levels(conditions)
    return [
        (
            [f"{k} = {', '.join(own)}" for k, own in levels(group).items() if own != every[k]],
            group[0].population,
        )
        for group in groups.values()
    ]


def _profiles(figure: Any, panels: Panels) -> None:
    grid, handles = wrap_panels(figure, [title for title, _ in panels], sharey=True), {}
    for axes, (_, population) in zip(grid, panels, strict=True):
        first = np.array(population.means, ndmin=3)[0]
        places = np.arange(first.shape[1]) + 1
        for k, means in enumerate(first):
            handles[f"Profile {k + 1}"] = axes.plot(places, means, **series(k))[0]
        axes.set(xticks=places[:: -(-len(places) // 12)], xlim=(0.7, len(places) + 0.3))
    figure.supxlabel("Indicator", size=9)
    figure.supylabel("Mean", size=9)
    legend(figure, list(handles.values()), list(handles))


def _transitions(figure: Any, panels: Panels) -> None:
    grid = wrap_panels(figure, [title for title, _ in panels], most=3)
    for axes, (_, population) in zip(grid, panels, strict=True):
        shares = [np.array(population.initial)]
        for wave, matrix in enumerate(map(np.array, population.transitions), 1):
            shares.append(shares[-1] @ matrix)
            for origin, target in np.argwhere(matrix):
                style = {"lw": 7 * matrix[origin, target], "c": series(origin)["color"]}
                axes.plot([wave, wave + 1], [origin + 1, target + 1], alpha=0.75, **style)
        for (wave, k), share in np.ndenumerate(shares):
            box = {"boxstyle": "round", "fc": "white", "ec": series(k)["color"]}
            axes.text(wave + 1, k + 1, f"{share:.0%}", ha="center", va="center", size=7, bbox=box)
        waves, classes = np.shape(shares)
        axes.set(xticks=range(1, waves + 1), yticks=range(1, classes + 1))
        axes.set(xlim=(0.7, waves + 0.3), ylim=(classes + 0.4, 0.6))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    figure.supxlabel("Wave", size=9)
    figure.supylabel("Profile", size=9)


def _penalties(conditions: list[Condition]) -> Plot:
    sizes = np.unique([each.population.n for each in conditions])

    def draw(figure: Any) -> None:
        n = np.union1d(sizes, np.geomspace(max(1, sizes[0] / 2), 2 * sizes[-1], 30))
        axes, penalties = figure.subplots(), fit_indices(0 * n, 1, n)
        marked = n.searchsorted(sizes).tolist()
        for place, name in enumerate(INDICES):
            axes.plot(n, penalties[name], markevery=marked, **series(place))
        axes.set(xscale="log", xlabel="Persons (log scale)", ylabel="Penalty for each parameter")
        axes.set_xticks(ticks := sizes[:: -(-len(sizes) // 8)], [f"{each:,}" for each in ticks])
        axes.minorticks_off()
        legend(figure, list(axes.lines), list(INDICES))

    caption = "What each index charges for a parameter. Markers stand at the study's sample sizes."
    return Plot("penalties", caption, draw)


def _trajectories(figure: Any, panels: Panels) -> None:
    grid, handles = wrap_panels(figure, [title for title, _ in panels], sharey=True), {}
    for axes, (_, population) in zip(grid, panels, strict=True):
        times = np.array(population.times)
        for k, curve in enumerate(
            np.polynomial.polynomial.polyval(times, population.factor_means.T)
        ):
            handles[f"Subgroup {k + 1}"] = axes.plot(times, curve, **series(k))[0]
        axes.set_xticks(times[:: -(-len(times) // 5)])
    figure.supxlabel("Time", size=9)
    figure.supylabel("Outcome", size=9)
    legend(figure, list(handles.values()), list(handles))


def branches(rules: dict[int, dict[str, str]]) -> dict[int, tuple[str, ...]]:
    """Order each subgroup's rules from the root: a covariate that all of them name comes first."""
    shared = [name for name in next(iter(rules.values())) if all(name in r for r in rules.values())]
    if len(rules) == 1 or not shared:
        return {k: (" and ".join(own.values()) or "all others",) for k, own in rules.items()}
    first = min(shared, key=lambda name: len({own[name] for own in rules.values()}))
    paths: dict[int, tuple[str, ...]] = {}
    for rule in dict.fromkeys(own[first] for own in rules.values()):
        below = {
            k: {name: each for name, each in own.items() if name != first}
            for k, own in rules.items()
            if own[first] == rule
        }
        rest = branches(below) if any(below.values()) else dict.fromkeys(below, ())
        paths |= {k: (rule, *path) for k, path in rest.items()}
    return paths


def _rule(name: str, rule: Any) -> str:
    parts = [] if rule.among is None else [f"in {', '.join(map(label, rule.among))}"]
    bounds = {">": rule.above, "≤": rule.at_most}
    parts += [f"{sign} {label(value)}" for sign, value in bounds.items() if value is not None]
    return f"{name} {' and '.join(parts)}"


def _tree(figure: Any, population: Any) -> None:
    paths = branches(
        {
            k: {name: _rule(name, rule) for name, rule in subgroup.where.items()}
            for k, subgroup in enumerate(population.subgroups)
        }
    )
    depth, rows = max(map(len, paths.values())), {}  # type: ignore[var-annotated]
    figure.set_size_inches(max(WIDTH, 2.6 + 1.4 * depth), 0.3 + 0.6 * len(paths))
    axes = figure.subplots()
    axes.set(xlim=(-0.4, depth + 2), ylim=(len(paths) - 0.5, -0.5))
    axes.set_axis_off()
    box = {"boxstyle": "round,pad=0.4", "fc": "white", "ec": GREY, "lw": 0.7}
    for row, (k, path) in enumerate(paths.items()):
        for size in range(len(path) + 1):
            rows.setdefault(path[:size], []).append(row)
        means = zip(FACTORS, population.factor_means[k], strict=False)
        text = ", ".join(f"{factor} {number(mean)}" for factor, mean in means)
        axes.plot([len(path), depth + 0.7], [np.mean(rows[path]), row], ":", c=GREY, lw=0.8)
        leaf = box | {"ec": series(k)["color"], "lw": 1.4}
        text = f"Subgroup {k + 1}\n{wrapped(text, 30)}"
        axes.text(depth + 0.7, row, text, va="center", size=7.5, bbox=leaf)
    for path, own in rows.items():
        x, y = len(path), np.mean(own)
        if path:
            axes.plot([x - 1, x - 1, x], [np.mean(rows[path[:-1]]), y, y], c=GREY, lw=0.8)
        text = wrapped(path[-1], 20) if path else "everyone"
        axes.text(x, y, text, ha="center", va="center", size=7.5, bbox=box)
