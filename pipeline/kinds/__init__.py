"""The built-in study kinds: `kind = "lta"` in a study file means `KIND` in lta.py."""

# Raise a kind's revision with every change that can alter what it stores for a data set, as one to
# its estimator or to a default. A cube is then not extended unless the user says so.
REVISIONS = {
    "enumeration": 1,
    "gmm": 2,
    "lta": 2,
    "tree": 2,
}
NAMES = tuple(REVISIONS)  # The other modules hold what these share.
