import numpy as np
import pytest
from numpy.testing import assert_allclose

import latentcube as lc

# Table 1 of Edelsbrunner, Flaig and Schneider: one to five profiles, N = 137.
LOGLIK = [-1513, -1350, -1278, -1245, -1212]
PARAMETERS = [24, 25, 41, 63, 91]
TABLE = {
    "AIC": [3074, 2750, 2638, 2616, 2606],
    "BIC": [3144, 2823, 2758, 2800, 2872],
    "aBIC": [3067, 2743, 2627, 2599, 2581],
    "AIC3": [3098, 2775, 2679, 2679, 2697],
    "CAIC": [3168, 2848, 2799, 2863, 2963],
}


def test_the_papers_table_is_reproduced_with_its_form_of_abic():
    indices = lc.fit_indices(LOGLIK, PARAMETERS, 137, abic="paper")
    assert {name: np.round(values).tolist() for name, values in indices.items()} == TABLE


def test_the_default_abic_is_that_of_mplus():
    indices = lc.fit_indices(-2088.659, 8, 488)
    printed = [4193.317, 4226.840, 4201.448]
    assert_allclose([indices[name] for name in ("AIC", "BIC", "aBIC")], printed, atol=2e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"), [((-10, 3, 0), "n is 0"), ((3, -10, 50), "n_parameters is -10")]
)
def test_impossible_counts_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        lc.fit_indices(*arguments)
