import numpy as np
import pandas as pd
import pytest
from later_steps import SEARCH, known

import latentcube as lc


@pytest.fixture(scope="module")
def case():
    rng, n = np.random.default_rng(1), 900
    table = pd.DataFrame({"age": rng.normal(10, 2, n), "arm": rng.choice(list("abc"), n)})
    push = 0.3 * (table["age"] - 10) + (table["arm"] == "b")
    classes = (push.to_numpy()[:, None, None] * [0, 1, -0.5] + rng.gumbel(size=(n, 2, 3))).argmax(2)
    x = np.c_[np.ones(n), table["age"], table["arm"] == "b", table["arm"] == "c"]
    return known(classes, rng), table, classes, x


@pytest.fixture(scope="module")
def blurred():
    """Two overlapping profiles, with a treatment and an outcome, labelled by id."""
    rng, n = np.random.default_rng(2), 600
    treated = rng.integers(2, size=n)
    classes = rng.random(n) < 0.3 + 0.3 * treated
    ids = pd.Index([f"p{i}" for i in range(n)])
    y = pd.DataFrame(1.8 * classes[:, None] + rng.normal(size=(n, 2)), ids)
    table = pd.DataFrame({"treated": treated, "later": classes + rng.normal(size=n)}, ids)
    return lc.fit_lta(y, 2, variances="equal", **SEARCH), y, table
