"""A user's data as estimators see them. Nothing here imports numba."""
