"""Forests of growth-curve trees."""
