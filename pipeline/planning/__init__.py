"""Plans: which index to trust for data like mine, and with how many persons."""
