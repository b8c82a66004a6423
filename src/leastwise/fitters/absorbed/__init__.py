"""Least squares with categories that are absorbed, and never given columns."""
