"""The built-in study kinds: `kind = "lta"` in a study file means `KIND` in lta.py."""

NAMES = ("gmm", "lta", "tree")  # The other modules hold what these share.
