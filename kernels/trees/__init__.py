"""Passes over a node's rows, and the tails of the instability tests."""
