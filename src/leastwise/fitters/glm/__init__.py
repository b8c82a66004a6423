"""Generalised linear models: binomial, Poisson, Gamma and Tweedie."""
