"""Estimators for one data set, with their checks and labelled results."""
