"""Populations, study files, the crossing of factors, and seeds."""
