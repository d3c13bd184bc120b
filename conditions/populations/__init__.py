"""The populations from which studies draw their data."""
