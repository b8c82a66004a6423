"""What a fit says beyond its coefficients: covariances, tests, effects and diagnoses."""
