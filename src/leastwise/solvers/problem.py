"""What solvers take and give.

A problem is weighted least squares on columns Z that are already centred and scaled, with weights that sum to 1:

    loss(b) = sum(w (y - Z b)^2) / 2 = b'Gb / 2 - c'b + spread / 2

G = Z'WZ is the Gram matrix, c = Z'Wy is `cross`, and `spread` = y'Wy is the target's mean square: its variance, if
there is an intercept. Several targets may share one Z, and each has its own c and spread.

A column that takes no part (constant, unseen or a baseline) is all zeros, and its coefficient is 0.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from leastwise.runtime.arrays import Bools, Floats, Ints


class Problem(Protocol):
    """A one-target problem in either form: a `Gram`, or the rows themselves."""

    @property
    def cross(self) -> Floats: ...

    @property
    def spread(self) -> float: ...

    @property
    def diagonal(self) -> Floats: ...

    def times(self, coef: Floats) -> Floats:
        """G @ coef, for a vector or a matrix of them."""


class Gram:
    """A problem held as its moments. Solvers leave the arrays unchanged."""

    def __init__(self, matrix: Floats, crosses: Floats, spreads: Floats | float) -> None:
        self.matrix = matrix
        """G: symmetric, C-ordered, both triangles filled."""
        self.crosses = crosses if crosses.ndim == 2 else crosses[None]
        """A row c for each target."""
        self.spreads: Floats = np.array(spreads, np.float64, ndmin=1)
        self.cache: dict[Hashable, Any] = {}
        """Work on these targets that a solver keeps for its next call."""
        self.factorisations: dict[Hashable, Any] = {}
        """Work that depends on G alone, shared by every problem with this matrix."""

    @property
    def cross(self) -> Floats:
        assert len(self.spreads) == 1
        return self.crosses[0]

    @property
    def spread(self) -> float:
        return self.spreads.item()

    def with_targets(self, crosses: Floats, spreads: Floats | float) -> "Gram":
        other = Gram(self.matrix, crosses, spreads)
        other.factorisations = self.factorisations
        return other

    def by_target(self) -> list["Gram"]:
        if len(self.spreads) == 1:
            return [self]
        return [self.with_targets(cross, spread) for cross, spread in zip(self.crosses, self.spreads, strict=True)]

    @property
    def diagonal(self) -> Floats:
        return self.matrix.diagonal()

    def times(self, coef: Floats) -> Floats:
        return self.matrix @ coef

    def loss(self, coef: Floats) -> Floats:
        """For each column of `coef`."""
        return (np.einsum("jk,jk->k", coef, self.times(coef)) + self.spread) / 2 - self.cross @ coef


class Diagonal(NamedTuple):
    """A problem of which only the diagonal of G is held. It is enough to choose alphas by."""

    cross: Floats
    spread: float
    diagonal: Floats

    def times(self, coef: Floats) -> Floats:
        return self.diagonal * coef


@dataclass
class Penalty:
    """alpha * sum(factor * (l1_ratio |b| + (1 - l1_ratio) b^2 / 2)), subject to low <= b <= high."""

    factor: Floats
    low: Floats
    high: Floats

    @cached_property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def value(self, coef: Floats, alphas: Floats, l1_ratio: float) -> Floats:
        """For each column of `coef` and its alpha."""
        return alphas * (self.factor @ (l1_ratio * np.abs(coef) + (1 - l1_ratio) * coef**2 / 2))

    def with_free_column(self, reach: float = np.inf) -> "Penalty":
        """With one more column that has no penalty, and lies within `reach` of 0."""
        return Penalty(np.append(self.factor, 0.0), np.append(self.low, -reach), np.append(self.high, reach))

    def take(self, columns: Ints) -> "Penalty":
        return Penalty(self.factor[columns], self.low[columns], self.high[columns])


@dataclass
class Path:
    """Solutions for a sequence of settings. With several targets, column t * settings + s is target t at setting s."""

    support: Ints
    """The columns that may be non-zero anywhere on the path."""
    coef: Floats
    """One row for each of `support`, one column for each target and setting."""
    warning: str | None = None
    """For the user if the tolerance was missed, with what was reached and what was wanted."""
    doubtful: Bools | None = None
    """Settings whose accuracy the solver cannot vouch for, on nearly dependent columns. None if there are none."""
    trace: Floats | None = None
    """For gradient descent with one setting, the objective at each step."""
    intercept: Floats | None = None
    """For gradient descent on uncentred columns, the intercept that it reached for each setting."""

    @staticmethod
    def trimmed(coef: Floats, warning: str | None = None) -> "Path":
        """From the coefficients of all the problem's columns, leaving out those that are always 0."""
        support = np.flatnonzero(coef.any(axis=1))
        return Path(support, coef[support], warning)

    def dense(self, count: int) -> Floats:
        """The coefficients of all `count` columns of the problem."""
        return self.over(np.arange(count))

    def over(self, support: Ints) -> Floats:
        """The coefficients of the columns in `support`, which is ascending and includes this path's own."""
        coef = np.zeros((len(support), self.coef.shape[1]))
        coef[np.searchsorted(support, self.support)] = self.coef
        return coef

    def take(self, columns: Ints | Bools | list[int] | slice) -> "Path":
        """The solutions in these columns of `coef`."""
        doubtful = None if self.doubtful is None or not self.doubtful[columns].any() else self.doubtful[columns]
        trace = self.trace if self.coef.shape[1] == 1 else None
        intercept = None if self.intercept is None else self.intercept[columns]
        return Path(self.support, self.coef[:, columns], self.warning, doubtful, trace, intercept)

    @staticmethod
    def joined(paths: Sequence["Path"], targets: int = 1) -> "Path":
        """The settings of `paths` side by side, for each of the `targets` that every one of them holds."""
        if len(paths) == 1:
            return paths[0]
        support = np.unique(np.concatenate([path.support for path in paths]))
        edges = np.cumsum([0, *(path.coef.shape[1] // targets for path in paths)])
        places = np.arange(targets * edges[-1]).reshape(targets, edges[-1])
        coef = np.zeros((len(support), places.size))
        doubtful = np.zeros(places.size, bool)
        first = paths[0].intercept
        has_intercepts = first is not None and all(path.intercept is not None for path in paths)
        intercept = np.zeros((places.size, *np.shape(first)[1:])) if has_intercepts else None  # type: ignore[arg-type]
        for index, path in enumerate(paths):
            columns = places[:, edges[index] : edges[index + 1]].ravel()
            coef[np.ix_(np.searchsorted(support, path.support), columns)] = path.coef
            if path.doubtful is not None:
                doubtful[columns] = path.doubtful
            if intercept is not None:
                intercept[columns] = path.intercept
        warning = next((path.warning for path in paths if path.warning), None)
        return Path(support, coef, warning, doubtful if doubtful.any() else None, intercept=intercept)

    def doubting(self, settings: Bools | None) -> "Path":
        """With these settings marked doubtful, or all of them if the tolerance was missed."""
        if self.warning:
            settings = np.ones(self.coef.shape[1], bool)
        return replace(self, doubtful=settings) if settings is not None and settings.any() else self

    def amended(self, better: "Path") -> "Path":
        """With the solutions of `better` in place of the doubtful ones."""
        assert self.doubtful is not None
        support = np.union1d(self.support, better.support)
        coef = self.over(support)
        coef[:, self.doubtful] = better.over(support)
        return Path(support, coef, better.warning)


def running_path(problem: Problem, steps: Floats, counts: Ints) -> Path:
    """The sums of the first `counts` columns of `steps`. A count past the last column takes them all."""
    support = np.flatnonzero(problem.diagonal > 0)
    sums = np.zeros((len(support), steps.shape[1] + 1))
    np.cumsum(steps[support], axis=1, out=sums[:, 1:])
    return Path(support, sums[:, np.minimum(counts, steps.shape[1])])
