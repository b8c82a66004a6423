"""Compilation, threads, progress and safe writing: what every stage needs from the machine."""
