"""Check that the data identify a growth model, and put both into working units."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import InputError, LimitError, as_list, check_choice
from ...kernels.arrays import Bools, Floats, Ints
from ...kernels.growth import core as growth
from ...panels.panel import Panel
from ...panels.times import FEWER_WAVES
from ..options import GrowthOptions
from .basis import Basis
from .constraints import checked, wishes
from .curve import Curve, lay_out
from .inputs import Inputs, wave_times
from .sample import MAX_MOMENTS, Own, Sample

MAX_WAVES = 1000
MAX_ADDITIVE = 100  # waves
MAX_TERMS = 2500
MAX_CHANNELS = 3 * 10**8  # numbers that describe the persons one by one; 2.4 GB


def prepare(
    panel: Panel, times: Any, options: GrowthOptions, random: bool = True, in_parts: bool = False
) -> Sample:
    """Without `random` coefficients the factors have no variances to identify.

    With `in_parts`, most fits will be of a few of the persons, as in a forest.
    """
    basis, (fixed, equal) = Basis.of(options), checked(options.fixed, options.equal)
    varying = _varying(options.random, basis.factors)
    _check_shape(panel, times)
    inputs = Inputs.of(panel, times, options)
    if inputs.personal and basis.latent:
        raise InputError("A latent basis has a loading for each wave, and takes no personal times.")
    waves, q = len(panel.waves), len(basis.factors)
    if basis.latent and waves < 3:
        raise InputError(f"A latent basis takes three waves or more, and the data have {waves}.")
    if random and waves <= len(varying) and not (fixed or equal or inputs.personal):
        raise InputError(
            f"A curve of {basis} is not identified by {waves} wave(s): it takes "
            f"{len(varying) + 1} to tell residual variance from the growth factors' variances."
        )
    panel, unused = inputs.usable(panel)
    inputs = inputs.coded(panel)
    y, observed, starts, rows = _sorted(panel)
    counts = (starts[1:] - starts[:-1]) @ observed
    if not counts.all():
        raise InputError(f"Wave {panel.waves[counts.argmin()]} has no values; leave it out.")
    seen = None if observed.all() else observed.repeat(np.diff(starts), axis=0).T

    if inputs.personal:
        own, unit = inputs.own_times(panel)[rows].T, inputs.unit(panel)
        present = np.ones(y.shape, dtype=bool) if seen is None else seen
        used, times = own[present], np.where(present, own, 0).sum(axis=1) / counts
    else:
        times, unit = wave_times(panel, times, basis.degree == 0 or basis.latent)
        used = times
    basis = basis.scaled_to(used, waves)
    loadings = basis.loadings(np.linspace(0, 1, waves) if basis.latent else times)
    if inputs.personal:
        origin = basis.loadings(used).T @ y[present] * (waves / len(used))
    elif basis.latent:  # Its loadings move, so only a level can be taken out.
        origin = np.array([y.sum() / counts.sum(), 0.0])
    else:
        origin = loadings.T @ (y.sum(axis=1) / counts)
    extras = _own(inputs, panel, rows, times)
    _centre(y, seen, basis, loadings, origin, extras)
    scale = float(np.sqrt(np.vdot(y, y) / counts.sum()))
    if not 1e-14 * np.abs(origin).max() < scale < 1e150:
        raise InputError("The outcome does not vary between persons, or is too large to square.")
    y /= scale

    spanned = basis.factors.index(varying[-1]) + 1 if varying else 0
    effects = len(inputs.factor_names), len(inputs.outcome_names)
    one = options.residuals == "equal"
    blocks, pairs, slots = lay_out(q, spanned, waves, effects, basis.latent, one)
    additive = not (inputs.any or basis.latent) and _moments_pay(len(rows), *observed.shape)
    if in_parts and 2 * y.size <= MAX_CHANNELS:
        additive = additive and _parts_share_patterns(np.diff(starts) / len(rows), waves)
    if not additive:
        _check_size(y.size, slots.size, effects[1] + q * inputs.personal)
    start = np.zeros(blocks.residuals.stop)
    start[blocks.residuals] = 1.0
    if constrained := bool(fixed or equal or len(varying) < spanned) or basis.latent:
        start[q : q + spanned] = 0.5  # A residual variance may be fixed at zero.
    if basis.latent:
        start[blocks.loadings] = loadings[1:-1, 1]
        start[blocks.means] = np.linalg.lstsq(loadings, y.sum(axis=1) / counts)[0]
    closed = additive and one and seen is None and spanned == q < waves
    model = growth.Model(loadings, observed, pairs, slots, closed, start=start)
    curve = Curve(
        waves=panel.waves.tolist(),
        times=times,
        span=(float(used.min()), float(used.max())),
        unit=unit,
        basis=basis,
        random=varying,
        options=options,
        inputs=inputs,
        blocks=blocks,
        model=model,
        origin=origin,
        scale=scale,
        additive=additive,
    )
    if constrained:
        curve = curve.constrained(wishes(curve.table, fixed, equal))
    sample = Sample(curve, panel, y, starts, rows, extras, unused)
    # Complete data at distinct times identify any polynomial that got this far.
    surely = additive and seen is None and not (constrained or basis.knots)
    if random and not (surely and (closed or len(set(times.tolist())) == waves)):
        _check_identified(sample)
    return sample


def read(curve: Curve, panel: Panel) -> Sample:
    """Return other data in a curve's working units, so that its parameters keep their meaning."""
    if panel.values.shape[1:] != (len(curve.waves), 1):
        raise InputError(f"The model is of one outcome at the waves {curve.waves!r:.200}.")
    panel, unused = curve.inputs.usable(panel)
    y, observed, starts, rows = _sorted(panel)
    extras = _own(curve.inputs, panel, rows, curve.times)
    seen = observed.repeat(np.diff(starts), axis=0).T
    _centre(y, seen, curve.basis, curve.model.loadings, curve.origin, extras)
    closed = curve.model.closed and bool(observed.all())
    additive = curve.additive and len(observed) * (len(y) + 1) ** 2 <= MAX_MOMENTS
    model = curve.model._replace(observed=observed, closed=closed)
    curve = replace(curve, model=model, additive=additive)
    return Sample(curve, panel, y / curve.scale, starts, rows, extras, unused)


def _varying(random: Any, factors: list[str]) -> list[str]:
    if random is None or isinstance(random, bool | np.bool_):
        return factors if random or random is None else []
    names = as_list(random)
    for name in names:
        check_choice("random", name, factors)
    return [factor for factor in factors if factor in names]


def _check_shape(panel: Panel, times: Any) -> None:
    persons, waves, indicators = panel.values.shape
    if indicators > 1:
        raise InputError(
            f"A growth model has one outcome, but the data have {indicators} indicators.",
            f"Choose one, as in y.sel(indicator={panel.indicators.tolist()[0]!r}).",
        )
    if (name := panel.indicators.tolist()[0]) in panel.nominal:
        raise InputError(
            f"The answers in {name!r} are words, whose order is not known.",
            "List them from lowest to highest, as in $categories.",
            categories=panel.categories[name],
        )
    if not panel.labelled and times is None and persons <= 12 and waves > MAX_ADDITIVE:
        raise InputError(
            f"The data have {persons} persons and {waves:,} waves.",
            "Check that rows are persons and columns waves. If they are, give $times.",
            times=...,
        )
    if waves > MAX_WAVES:
        cause = f"The data have {waves:,} waves, and the limit is {MAX_WAVES:,}."
        raise LimitError(cause, FEWER_WAVES)


def _check_size(cells: int, terms: int, per_cell: int) -> None:
    if terms > MAX_TERMS:
        raise LimitError(f"The model has {terms:,} terms, and the limit is {MAX_TERMS:,}.")
    if cells * (2 + per_cell) > MAX_CHANNELS:
        raise LimitError(
            f"The data are too large: persons x waves make {cells:,}, and this model's limit is "
            f"{MAX_CHANNELS // (2 + per_cell):,}."
        )


def _moments_pay(persons: int, patterns: int, waves: int) -> bool:
    """Weigh a step's work: cubic in the waves for each pattern, or square for each person."""
    if waves > MAX_ADDITIVE or patterns * (waves + 1) ** 2 > MAX_MOMENTS:
        return False
    return patterns <= 32 or patterns * waves**2 < persons * (15 + waves)


def _parts_share_patterns(shares: Floats, waves: int) -> bool:
    """Whether moments pay for a hundred persons. The bound is where forests took equally long."""
    expected = np.sum(1 - (1 - shares) ** 100)
    return bool((expected - 1) * waves < 150)


def _sorted(panel: Panel) -> tuple[Floats, Bools, Ints, Ints]:
    """Return the scores by pattern, each pattern's waves and start, and the persons' order."""
    y = np.array(panel.values[:, :, 0].T, order="C")
    missing, (waves, n) = np.isnan(y), y.shape
    if not missing.any():
        return y, np.ones((1, waves), dtype=bool), np.array([0, n]), np.arange(n)
    y[missing] = 0.0
    keys = np.packbits(missing, axis=0)
    rows = np.lexsort(keys)
    starts = np.flatnonzero(np.r_[True, np.diff(keys[:, rows]).any(axis=0), True])
    return y.take(rows, 1), np.ascontiguousarray(~missing[:, rows[starts[:-1]]].T), starts, rows


def _own(inputs: Inputs, panel: Panel, rows: Ints, usual: Floats) -> Own | None:
    if not inputs.any:
        return None
    times = np.empty((0, len(rows)))
    if inputs.personal:
        times = inputs.own_times(panel)
        times = np.where(np.isnan(times), usual, times).T
    parts = inputs.on_factors(panel), inputs.on_outcome(panel), times
    return Own(*(each[..., rows] for each in parts))


def _centre(
    y: Floats, seen: Bools | None, basis: Basis, loadings: Floats, origin: Floats, own: Own | None
) -> None:
    y -= (basis.loadings(own.times) if own and len(own.times) else loadings[:, None]) @ origin
    if seen is not None:
        y *= seen


def _check_identified(sample: Sample) -> None:
    """Apart from free loadings the model is linear, so the information has one rank everywhere."""
    curve = sample.curve
    information = sample.information(curve.model.start, observed=False)
    if np.isnan(sample.derivatives(curve.model.start)[0] if curve.ties else 0):
        raise InputError(
            "With these fixed values the scores' covariance is not positive definite.",
            "Fix fewer variances at zero, or a covariance at a value that its variances allow.",
            option="fixed",
        )
    values = np.linalg.eigvalsh(information)
    if values[0] < 1e-12 * values[-1]:
        raise InputError(
            f"A curve of {curve.basis} with these residuals is not identified: too few "
            "distinct waves are observed together in the same persons"
            + ", or a covariate does not vary at a wave" * bool(curve.inputs.outcome_names)
            + ".",
            "Try fewer factors or fewer that are $random"
            + (", or $residuals." if curve.residuals == "wave" else "."),
            random=...,
            residuals="equal",
        )
