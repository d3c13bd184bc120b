import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from latentcube.kernels import linalg


@njit
def everything(a, size, b):
    if not linalg.cholesky(a, size, 0.0):
        return np.nan
    log_determinant = linalg.log_determinant(a, size)
    linalg.solve(a, size, b)
    linalg.invert(a, size)
    return log_determinant


@pytest.mark.parametrize(("size", "unit"), [(1, 1.0), (4, 1.0), (40, 1e30), (40, 1e-30)])
def test_steps_agree_with_lapack(size, unit):
    rng = np.random.default_rng(size)
    matrix = unit * np.cov(rng.normal(size=(50, 200)))
    a, b = matrix.copy(), rng.normal(size=50)
    block, x = matrix[:size, :size], b.copy()

    assert_allclose(everything(a, size, x), np.linalg.slogdet(block)[1])
    assert_allclose(x[:size], np.linalg.solve(block, b[:size]))
    assert_allclose(a[:size, :size], np.linalg.inv(block))


@pytest.mark.parametrize("corner", [1.0, 1 + 1e-14, 0.5, np.nan])
def test_a_matrix_that_is_not_positive_definite_is_refused(corner):
    assert np.isnan(everything(np.array([[1.0, 1.0], [1.0, corner]]), 2, np.ones(2)))
