"""The commands for a researcher's own data."""
