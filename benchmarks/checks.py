"""The two ways in which answers are compared."""

from typing import Any, NamedTuple

import numpy as np


class Check(NamedTuple):
    what: str
    gap: float
    tolerance: float

    @property
    def passed(self) -> bool:
        """NaN fails."""
        return bool(self.gap <= self.tolerance)

    def __str__(self) -> str:
        return f"{self.what} {self.gap:.1e}" + ("" if self.passed else f" (limit {self.tolerance:g})")


def no_worse(what: str, ours: float, theirs: float, tolerance: float = 1e-6) -> Check:
    """The gap is our relative excess, so it is negative when ours is the better."""
    return Check(what, ours / theirs - 1, tolerance)


def agree(what: str, ours: Any, theirs: Any, tolerance: float = 1e-6) -> Check:
    """The gap is the largest difference, relative to their largest value."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    gap = np.abs(ours - theirs).max() / np.abs(theirs).max() if ours.shape == theirs.shape else np.inf
    return Check(what, float(gap), tolerance)
