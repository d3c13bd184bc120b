"""A model's state space as the kernels take it: its states, their edges, and working memory."""

from typing import Any, NamedTuple

import numpy as np

from ...errors import LimitError
from ...kernels.arrays import Floats, Ints
from ...kernels.mixture import climb
from ...kernels.mixture.lattice import Lattice
from ...kernels.mixture.space import Dense
from ...kernels.simd.lanes import FOLDED, LANES, aligned_zeros
from .model import Mixture

MAX_CELLS = 4_000_000  # waves x (states + transitions); a thread needs up to 768 bytes for each


class Edges(NamedTuple):
    origin: Ints
    target: Ints
    cell: Ints


def spaces(model: Mixture, trail: climb.Trail) -> list[Any]:
    """Return the state space in single precision and in double."""
    prior, size = model.prior, model.size
    step, gradient = trail.trial[climb.STEP, :size], trail.trial[climb.GRADIENT, :size]
    plain = prior.plain and model.constraints.movable.all() and len(model.trait.nodes) == 1
    # Beside a measure's own work the general space costs nothing, and one compilation serves all.
    if plain and not model.own_work:
        rows = [
            each[: prior.n_roots].reshape(-1, prior.n_classes) for each in (trail.values, gradient)
        ]
        shapes = rows[0].shape, (*rows[0].shape, FOLDED)
        return [
            Dense(3, rows[0], rows[1], *(aligned_zeros(shape, dtype) for shape in shapes))
            for dtype in (np.float32, np.float64)
        ]
    return _lattices(model, trail.values, step, gradient)


def _lattices(model: Mixture, values: Floats, step: Floats, gradient: Floats) -> list[Lattice]:
    prior, constraints, packed = model.prior, model.constraints, model.packed
    (n_tiles, n_waves), k = packed.exact.slot.shape, prior.n_classes
    per_class = prior.n_chains * (k if prior.second_order else 1)
    n_states, n_cells = len(model.trait.nodes) * k * per_class, per_class * k * k
    if (cells := (n_waves + k) * n_states + n_waves * n_cells) > MAX_CELLS:
        raise LimitError(
            f"The chain is too large: its states and transitions over all waves make {cells:,}, "
            f"and the limit is {MAX_CELLS:,}."
        )
    steps, first = _steps(model)
    bounds, pairs = _lists(_edges(model, per_class), max(n_states, n_cells))
    tile, lane = np.divmod(packed.position, LANES)
    group = np.zeros(n_tiles, np.int64)
    group[tile] = prior.conditions.group

    def lattice(dtype: Any, floor: float) -> Lattice:
        terms = aligned_zeros((n_tiles, n_waves, prior.conditions.terms.shape[2], LANES), dtype)
        terms[tile, :, :, lane] = prior.conditions.terms
        belief = aligned_zeros((n_waves + 2, n_states, LANES), dtype)
        belief[int(prior.n_chains == 1), : len(model.trait.nodes)] = model.trait.weights[:, None]
        return Lattice(
            waves_per_log=1,
            floor=floor,
            states_per_class=per_class,
            steps=steps,
            first=first,
            group=group,
            bounds=bounds,
            pairs=pairs,
            terms=terms,
            n_roots=prior.n_roots,
            first_slope=model.size - prior.n_slopes,
            damping=max(prior.covariates(which).redundancy for which in (0, 1)),
            possible=np.where(constraints.zero, 0.0, 1.0),
            leader=constraints.leader,
            factor=constraints.factor,
            values=values,
            step=step,
            gradient=gradient,
            prob=aligned_zeros((model.size,), dtype),
            sums=aligned_zeros((2, model.size, FOLDED), dtype),
            chance=aligned_zeros((n_waves + 1, n_cells, LANES), dtype),
            belief=belief,
            ahead=aligned_zeros((2, n_states, LANES), dtype),
            odds=aligned_zeros((3, max(k * k, prior.n_chains), LANES), dtype),
            pooled=np.zeros((2, model.size)),
        )

    # The product of two beliefs at the floor must still be a normal number.
    return [lattice(np.float32, 1e-15), lattice(np.float64, 1e-140)]


def _steps(model: Mixture) -> tuple[Ints, Ints]:
    """Return `Lattice.steps` and `Lattice.first`."""
    prior, slots = model.prior, np.arange(model.size)
    tables, slopes = prior.tables(slots), prior.slopes(slots)  # type: ignore[arg-type]
    steps: list[Any] = [(0, int(prior.n_chains > 1), prior.n_chains, 0, 0, 0)]
    first: list[Any] = [prior.blocks[-1][0] + prior.n_chains * np.arange(prior.n_groups)]
    for wave in prior.distinct_waves:
        (table, matrix), (which, own) = prior.place(wave), prior.slope_place(wave)
        cells, tilts = tables[table][:, matrix].reshape(prior.n_groups, -1), slopes[which][own]
        tilt = (int(tilts.min()), len(tilts), tilts.shape[2]) if tilts.size else (0, 0, 0)
        steps.append((1 + table, cells.shape[1] // prior.n_classes, prior.n_classes, *tilt))
        first.append(cells[:, 0])
    repeated = np.arange(len(prior.sizes) + 1).clip(max=len(steps) - 1)
    return np.array(steps)[repeated], np.ascontiguousarray(np.array(first)[repeated].T)


def _edges(model: Mixture, per_class: int) -> list[Edges]:
    """List each kind of step's edges. A state is (node, class, chain, class at the wave before)."""
    prior, nodes = model.prior, np.arange(len(model.trait.nodes))[:, None]
    k, c, remembered = prior.n_classes, prior.n_chains, per_class // prior.n_chains

    def state(current: Ints, chain: Ints, before: Ints) -> Ints:
        return (nodes * k + current) * per_class + chain * remembered + before % remembered

    chains = np.arange(c)
    kinds = [(nodes, nodes * c + chains, chains)]
    for table, possible in enumerate(prior.tables(~model.constraints.zero)):  # type: ignore[arg-type]
        cells = possible.any(axis=(0, 1))
        chain, before, origin, target = np.nonzero(cells)
        leaving = state(origin, chain, before) if table else nodes * c + chain
        kinds.append((leaving, state(target, chain, origin), np.flatnonzero(cells)))
    return [Edges(*(each.ravel() for each in np.broadcast_arrays(*kind))) for kind in kinds]


def _lists(kinds: list[Edges], size: int) -> tuple[Any, Any]:
    """Return `Lattice.bounds` and `Lattice.pairs`."""
    bounds, pairs, count = np.empty((3, len(kinds), size + 1), np.uint32), [], 0
    for way, key in enumerate((1, 0, 2)):  # as INTO, OUT_OF and OF_CELL
        for kind, edges in enumerate(kinds):
            order = np.argsort(edges[key], kind="stable")
            bounds[way, kind] = count + np.searchsorted(edges[key][order], np.arange(size + 1))
            pairs.append(np.delete(edges, key, axis=0).T[order])
            count += len(order)
    return bounds, np.ascontiguousarray(np.concatenate(pairs), np.uint32)
