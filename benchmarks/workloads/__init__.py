"""The named workloads. Importing a module registers its own."""

from benchmarks.workloads import arrays, cluster, defaults, families, files, found, frames, memory, panels, startup  # noqa: F401
from benchmarks.workloads.registry import WORKLOADS

__all__ = ["WORKLOADS"]
