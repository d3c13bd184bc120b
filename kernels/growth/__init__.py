"""The growth model, fitted to moments, and its casewise scores."""
