"""The named workloads. Importing a module registers its own."""

# ruff: noqa: F401

from benchmarks.workloads import (
    arrays,
    cluster,
    defaults,
    families,
    files,
    forecasts,
    found,
    frames,
    memory,
    panels,
    standard,
    startup,
)
from benchmarks.workloads.registry import WORKLOADS

__all__ = ["WORKLOADS"]
