import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from latentcube.kernels.jit import lean_kernel
from latentcube.kernels.trees import tails
from latentcube.kernels.trees.tails import COARSE, FINE

log_chi_square_tail = lean_kernel(tails.log_chi_square_tail.py_func)
with_room = lean_kernel(tails.log_maximum_tail.py_func)
ROOMS = {detail: tails.tail_room(detail) for detail in (COARSE, FINE)}  # Each is used again.


def log_maximum_tail(x, df, cuts, n, detail):
    return with_room(x, df, cuts, n, detail, ROOMS[detail])


def by_quadrature(x, df, ends):
    """Sum the chances of a first excess at each cut, with the exact transition density."""
    nodes, weights = special.roots_legendre(120)
    z, weights = (nodes + 1) / 2 * np.sqrt(x), weights / 2 * np.sqrt(x)
    density, p = stats.chi.pdf(z, df), stats.chi2.sf(x, df)
    for gap in np.diff(special.logit(ends[:-1] / ends[-1])):
        variance = -np.expm1(-gap)
        shift = z**2 * np.exp(-gap) / variance
        p += weights * density @ stats.ncx2.sf(x / variance, df, shift)
        step = stats.ncx2.pdf(z**2 / variance, df, shift[:, None]) * 2 * z / variance
        density = weights * density @ step
    return p


@pytest.mark.parametrize("df", [1, 2, 10, 49, 9990])
def test_chi_square_tail_agrees_with_scipy(df):
    x = df + np.array([-0.5, 0, 2.1, 30]) * np.sqrt(df)
    assert_allclose([log_chi_square_tail(each, df) for each in x], stats.chi2.logsf(x, df))


def test_chi_square_tail_outlives_underflow():
    assert_allclose(log_chi_square_tail(1e6, 1), np.log(2) + special.log_ndtr(-1e3), rtol=1e-14)


@pytest.mark.parametrize(("x", "df"), [(2.0, 1), (40.0, 1), (12.0, 10), (30.0, 10), (70.0, 25)])
@pytest.mark.parametrize(
    ("ends", "tolerance"),
    [
        ([200, 400, 600, 800], 1e-3),
        ([3, 10, 500, 505, 997], 1e-3),
        (range(100, 901, 25), 0.01),
        ([*range(100, 200, 8), *range(700, 901, 10)], 0.03),
    ],
)
def test_maximum_agrees_with_quadrature(x, df, ends, tolerance):
    ends = np.array([*ends, 1000])
    rough = log_maximum_tail(x, df, ends[:-1], ends[-1], COARSE)
    assert_allclose(np.exp(rough), by_quadrature(x, df, ends), 0.25)
    assert_allclose(
        np.exp(log_maximum_tail(x, df, ends[:-1], ends[-1], FINE)),
        by_quadrature(x, df, ends),
        tolerance,
    )


def test_maximum_reaches_the_continuous_limit_and_independence():
    ends = np.append(np.arange(200_000, 1_800_001), 2_000_000)
    limits = [
        np.exp(log_maximum_tail(x, 10, ends[:-1], ends[-1], FINE)) for x in (20.0, 30.0, 40.0)
    ]
    assert_allclose(limits, [0.400, 0.0285, 0.000919], rtol=0.01)
    far = log_maximum_tail(1e5, 10, np.arange(1, 51), 51, FINE) - log_chi_square_tail(1e5, 10)
    assert_allclose(np.exp(far), 50, rtol=0.03)


@pytest.mark.parametrize("df", [1, 13, 130])
def test_maximum_falls_steadily_between_its_bounds(df):
    rng = np.random.default_rng(df)
    for cuts in (2, 20, 40, 3000):
        ends = np.cumsum(np.ceil(rng.pareto(0.7, cuts + 1))).astype(np.int64)
        x = np.geomspace(1e-9, 1e7, 200)
        single = np.array([log_chi_square_tail(each, df) for each in x])
        log_p = np.array([log_maximum_tail(each, df, ends[:-1], ends[-1], FINE) for each in x])
        assert np.all(np.diff(log_p) < 2e-3)
        assert np.all(
            (single - 2e-3 <= log_p) & (log_p <= np.minimum(single + np.log(cuts), 0) + 0.02)
        )
