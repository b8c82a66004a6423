"""Least squares and ridge, by factorisation."""
