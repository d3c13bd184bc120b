"""The steps that follow a mixture: predictors and distal outcomes."""
