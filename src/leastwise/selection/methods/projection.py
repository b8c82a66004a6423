"""Least squares on a few components: principal ones, or those of partial least squares."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.errors import OptionError
from leastwise.fitters.fold import Fold
from leastwise.fitters.least_squares.doubtful import from_root, resolved
from leastwise.fitters.method import Curve, Grid, PathMethod, Setting, Settings
from leastwise.runtime.arrays import Floats
from leastwise.selection.alphas import still_falling
from leastwise.selection.methods.registry import grid_values, registered
from leastwise.solvers.direct.root import Root
from leastwise.solvers.direct.singular import singular_pcr
from leastwise.solvers.problem import Gram, Path
from leastwise.solvers.projection.components import pcr_path, principal_components
from leastwise.solvers.projection.pls import pls_path

FIRST_COMPONENTS = 30


def most_components(whole: Fold) -> int:
    return max(min(len(whole.active), whole.rows - whole.columns.spec.intercept), 1)


@dataclass(frozen=True)
class Projected(PathMethod):
    tuned = "components"

    components: int | Sequence[int] | np.ndarray | None = None

    def __post_init__(self) -> None:
        counts = grid_values(self.components, "components", 1)
        if counts is not None and (counts % 1).any():
            raise OptionError(f"components must be whole numbers; got {self.components!r}.")

    def first_count(self, whole: Fold) -> int:
        """How many components the grid starts with."""
        return min(most_components(whole), FIRST_COMPONENTS)

    def grids(self, whole: Fold, settings: Settings) -> list[Grid]:
        if settings.solver is not None:
            raise OptionError(
                f"Gradient descent fits ols, ridge, lasso and elastic_net. Leave out solver for {self.name}."
            )
        if (given := grid_values(self.components, "components", 1)) is None:
            return [Grid(self, np.arange(1.0, 1 + self.first_count(whole)), grows=True)]
        if given[-1] > (most := most_components(whole)):
            raise OptionError(f"components={given[-1]:g} is more than this data has. Use at most {most}.")
        return [Grid(self, given)]

    def extension(self, curve: Curve, whole: Fold, baseline: float, gradient: Callable[[], Floats]) -> Floats:
        last = curve.grid.values[-1]
        if not still_falling(curve, baseline):
            return np.empty(0)
        return np.arange(last + 1, min(2 * last, most_components(whole)) + 1)

    def setting(self, grid: Grid, place: int) -> Setting:
        return Setting(components=int(grid.values[place]))


@registered
@dataclass(frozen=True)
class PCR(Projected):
    """Least squares on the leading principal components."""

    name = "pcr"

    def first_count(self, whole: Fold) -> int:
        one_decomposition = isinstance(whole.problem, Gram) or most_components(whole) <= 1000
        return most_components(whole) if one_decomposition else super().first_count(whole)

    def path(self, fold: Fold, grid: Grid, settings: Settings, start: Floats | None) -> Path | None:
        def by_svd(root: Root, counts: Floats) -> Path:
            return singular_pcr(fold.problem, root, counts.astype(np.int64))

        path = pcr_path(fold.problem, grid.values.astype(np.int64))
        return resolved(fold, path, grid.values, partial(from_root, fold, by_svd))

    def notes(self, curve: Curve, whole: Fold, baseline: float) -> Iterator[str]:
        """Point out leading components that carry the variance but not the signal."""
        problem = whole.problem
        columns = len(whole.active)
        if columns < 2 or not problem.spread or baseline == 0:
            return
        if columns < whole.rows / 2:
            best = pls_path(problem, np.array([min(columns, 10)]))
            signal = problem.cross[best.support] @ best.coef[:, 0] / problem.spread - columns / whole.rows
        else:
            signal = 1 - curve.mean_loss().min() / baseline
        variances, vectors = principal_components(problem, min(columns, 10))
        shares = np.cumsum(variances) / problem.diagonal.sum()
        explained = np.cumsum((problem.cross @ vectors) ** 2 / variances) / problem.spread
        idle = np.flatnonzero(explained < 0.1 * signal)
        if signal > 0.1 and len(idle) and shares[last := idle[-1]] > 0.4:
            leading = "component carries" if last == 0 else f"{last + 1} components carry"
            yield (
                f"The leading principal {leading} {shares[last]:.0%} of the columns' variance but almost no signal "
                f"({explained[last]:.1%} of the target's). PCR picks directions without the target: try ridge or PLS."
            )


@registered
@dataclass(frozen=True)
class PLS(Projected):
    """Partial least squares."""

    name = "pls"

    def path(self, fold: Fold, grid: Grid, settings: Settings, start: Floats | None) -> Path:
        return pls_path(fold.problem, grid.values.astype(np.int64))
