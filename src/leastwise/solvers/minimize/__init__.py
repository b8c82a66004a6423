"""Gradient descent on a user's own function."""
