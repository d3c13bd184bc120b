"""What the tests of predictors and distal outcomes share."""

import numpy as np

import latentcube as lc

SEARCH = {"starts": 12, "finals": 3, "threads": 1}


def jacobian(function, at, step=1e-5):
    steps = step * np.eye(len(at))
    return np.array([function(at + s) - function(at - s) for s in steps]).T / (2 * step)


def known(classes, rng):
    """Return a fit whose classes are so far apart that they are these."""
    y = 40.0 * classes[..., None] + rng.normal(size=(*classes.shape, 1))
    fit = lc.fit_lta(y, classes.max() + 1, variances="equal", **SEARCH)
    assert (fit.paths == classes + 1).all()
    return fit
