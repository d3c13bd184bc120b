"""What all mixtures share: the model's interface, the search and standard errors."""
