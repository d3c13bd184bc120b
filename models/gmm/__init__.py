"""Growth mixtures."""
