"""What solvers take and give.

A problem is weighted least squares on columns Z that are already centred and scaled, with weights that sum to 1:

    loss(b) = sum(w (y - Z b)^2) / 2 = b'Gb / 2 - c'b + spread / 2,    G = Z'WZ,  c = Z'Wy,  spread = y'Wy

A column that takes no part (constant, unseen or a baseline) is all zeros, and its coefficient is 0.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from leastwise.runtime.arrays import Bools, Floats, Ints


class Problem(Protocol):
    """A problem in either form: a `Gram`, or the rows themselves."""

    @property
    def cross(self) -> Floats: ...

    @property
    def spread(self) -> float: ...

    @property
    def diagonal(self) -> Floats: ...

    def times(self, coef: Floats) -> Floats:
        """G @ coef, for a vector or a matrix of them."""


@dataclass
class Gram:
    """A problem held as its moments. Solvers leave the arrays unchanged."""

    matrix: Floats
    """G: symmetric, C-ordered, both triangles filled."""
    cross: Floats
    spread: float
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """Factorisations that a solver keeps for its next call."""

    @property
    def diagonal(self) -> Floats:
        return self.matrix.diagonal()

    def times(self, coef: Floats) -> Floats:
        return self.matrix @ coef

    def loss(self, coef: Floats) -> Floats:
        """For each column of `coef`."""
        return (np.einsum("jk,jk->k", coef, self.times(coef)) + self.spread) / 2 - self.cross @ coef


@dataclass
class Penalty:
    """alpha * sum(factor * (l1_ratio |b| + (1 - l1_ratio) b^2 / 2)), subject to low <= b <= high."""

    factor: Floats
    low: Floats
    high: Floats

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def value(self, coef: Floats, alphas: Floats, l1_ratio: float) -> Floats:
        """For each column of `coef` and its alpha."""
        return alphas * (self.factor @ (l1_ratio * np.abs(coef) + (1 - l1_ratio) * coef**2 / 2))

    def take(self, columns: Ints) -> "Penalty":
        return Penalty(self.factor[columns], self.low[columns], self.high[columns])


@dataclass
class Path:
    """Solutions for a sequence of settings."""

    support: Ints
    """The columns that may be non-zero anywhere on the path."""
    coef: Floats
    """One row for each of `support`, one column for each setting."""
    problem: str | None = None
    """A warning for the user if the tolerance was missed, with what was reached and what was wanted."""
    doubtful: Bools | None = None
    """Settings whose accuracy the solver cannot vouch for, on nearly dependent columns. None if there are none."""
    trace: Floats | None = None
    """For gradient descent with one setting, the objective at each step."""
    intercept: Floats | None = None
    """For gradient descent on uncentred columns, the intercept that it reached for each setting."""

    def doubting(self, settings: Bools) -> "Path":
        """With these settings marked doubtful, or all of them if the tolerance was missed."""
        settings = settings | bool(self.problem)
        return replace(self, doubtful=settings) if settings.any() else self

    def amended(self, better: "Path") -> "Path":
        """With the solutions of `better` in place of the doubtful ones."""
        assert self.doubtful is not None
        support = np.union1d(self.support, better.support)
        coef = np.zeros((len(support), self.coef.shape[1]))
        coef[np.searchsorted(support, self.support)] = self.coef
        coef[:, self.doubtful] = 0.0
        coef[np.ix_(np.searchsorted(support, better.support), self.doubtful)] = better.coef
        return Path(support, coef, better.problem)


def running_path(problem: Problem, steps: Floats, counts: Ints) -> Path:
    """The sums of the first `counts` columns of `steps`. A count past the last column takes them all."""
    support = np.flatnonzero(problem.diagonal > 0)
    sums = np.zeros((len(support), steps.shape[1] + 1))
    np.cumsum(steps[support], axis=1, out=sums[:, 1:])
    return Path(support, sums[:, np.minimum(counts, steps.shape[1])])
