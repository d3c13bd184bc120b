"""Growth-curve trees."""
