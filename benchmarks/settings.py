"""What one run of the benchmarks was asked for."""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path


class Unavailable(Exception):
    """A peer or a data file is absent. That is reported, and is not a failure."""


@dataclass(frozen=True)
class Settings:
    scale: float = 1.0
    repeats: int = 5
    ours_only: bool = False
    all_peers: bool = False
    data: Path | None = None
    slow: float = 3.0
    """Seconds above which a run is timed only once."""
    pause: float = 0.5
    """Seconds before each side, in which the other's spinning BLAS and OpenMP threads go to sleep."""

    def rows(self, full: int, least: int = 500) -> int:
        """A multiple of 10, so that folds are equal and a mean over folds is a mean over rows."""
        return max(round(full * self.scale / 10) * 10, least)

    def file(self, name: str) -> Path:
        if self.data is None or not (self.data / name).exists():
            raise Unavailable(f"needs --data DIR, a folder that holds {name}")
        return (self.data / name).resolve()


@cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="leastwise-benchmarks-")


def scratch(name: str) -> Path:
    """A path in a folder that is removed when the run ends."""
    return Path(_scratch_folder().name, name)
