"""Blocks in, per-cell moments out."""
