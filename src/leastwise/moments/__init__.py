"""Blocks in, per-cell moments out; or the rows held in memory, where moments would be too large."""
