"""The E-step, the climb, and each measurement model's coefficients and M-step."""
