"""Gradient descent. Each method is a generator of states, and `loop.follow` runs and diagnoses them all."""
