"""The report of a user's fit."""
