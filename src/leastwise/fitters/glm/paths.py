"""One grid's path on each of several folds, by the route that suits the storage."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from leastwise.data.partition import membership
from leastwise.fitters.fold import Fold
from leastwise.fitters.glm.blocks import OutcomeBlocks
from leastwise.fitters.glm.over_blocks import BlockLikelihood
from leastwise.fitters.glm.over_rows import RowNewton
from leastwise.fitters.glm.row_likelihoods import Outcomes
from leastwise.fitters.method import Grid
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.elastic_net.path import hold_idle
from leastwise.solvers.elastic_net.twins import favour_earliest
from leastwise.solvers.newton import MOST_STEPS, NewtonPath
from leastwise.solvers.problem import Gram, Path, Penalty
from leastwise.solvers.rows.problem import RowProblem

HESSIAN_BYTES = 1 << 30
UNRESOLVED = 1e-10
"""A gradient below this, on the scale of the baseline's loss, is lost in the solver's tolerance."""
NOT_CONVERGED = (
    f"The fit did not converge in {MOST_STEPS} steps, so its coefficients are not the optimum. "
    "Columns may be nearly dependent, or some values extreme: use a larger alpha, fewer terms, or poly for powers."
)


class LinkedFold(Fold):
    """A path's intercept is its value at the columns' means. By way of the target's mean, it would lose digits."""

    predictor_unit = 1.0  # a log or a logit has no units

    def is_spent(self, baseline: float, gradient: Callable[[], Floats]) -> bool:
        return bool((gradient() ** 2 <= UNRESOLVED**2 * baseline * self.curvature * self.problem.diagonal).all())

    def at_origin(self, path: Path) -> Floats:
        return super().at_origin(path) if path.intercept is None else path.intercept


class Training(NamedTuple):
    """A fold before any fit."""

    fold: Fold
    """Its problem has the rows' own weights, and as its gradient at 0 that of the likelihood at `intercept`."""
    cells: tuple[int, ...]
    intercept: float
    independent: Ints | None
    """For an unpenalised fit, the columns that do not depend on earlier ones."""


class Solved(NamedTuple):
    path: Path
    separated: bool


def _penalty(training: Training, grid: Grid) -> Penalty:
    penalty = hold_idle(training.fold.problem, training.fold.penalty(grid.penalty))
    if training.independent is None or (penalty.bounded and grid.penalty):
        return penalty
    kept = np.isin(np.arange(len(penalty.factor)), training.independent)
    return Penalty(penalty.factor, np.where(kept, penalty.low, 0.0), np.where(kept, penalty.high, 0.0))


def _solved(training: Training, grid: Grid, slopes: Path, intercepts: Floats, separated: bool, stalled: bool) -> Solved:
    fold = training.fold
    if grid.l1_ratio == 1:
        slopes = favour_earliest(fold.problem, _penalty(training, grid), slopes)
    at_origin = intercepts.copy() if fold.columns.spec.intercept else None
    return Solved(replace(slopes, warning=NOT_CONVERGED if stalled else None, intercept=at_origin), bool(separated))


def _start(training: Training, start: Path | None) -> tuple[Floats, float]:
    """The slopes, and the value at the columns' means."""
    if start is None:
        return np.zeros(training.fold.columns.count), training.intercept
    return start.dense(training.fold.columns.count)[:, 0], float(training.fold.at_origin(start)[0])


class BlockPaths:
    """All the folds advance together, or as many as there is room for. The first holds all the others' rows."""

    def __init__(self, blocks: OutcomeBlocks, folds: Sequence[Training], grid: Grid, start: Path | None = None) -> None:
        self.folds = folds
        self.grid = grid
        self.count = folds[0].fold.columns.count
        self.has_intercept = folds[0].fold.columns.spec.intercept
        together = max(HESSIAN_BYTES // (16 * blocks.size**2), 2)
        self.groups = [folds[first : first + together] for first in range(0, len(folds), together)]
        self._blocks = blocks
        self._start = start
        self._paths: dict[int, NewtonPath] = {}

    def likelihood(self, folds: Sequence[Training] = ()) -> BlockLikelihood:
        folds = folds or self.folds
        penalties = [_penalty(training, self.grid) for training in folds]
        if self.has_intercept:
            penalties = [penalty.with_free_column() for penalty in penalties]
        members = membership(self._blocks.cells, [training.cells for training in folds])
        transforms = [training.fold.transform for training in folds]
        likelihood = BlockLikelihood(self._blocks, transforms, members, penalties, self.grid.l1_ratio or 0.0)
        likelihood.can_share &= folds[0] is self.folds[0] and bool((members[:, :1] >= members).all())
        return likelihood

    def _new_path(self, folds: Sequence[Training]) -> NewtonPath:
        likelihood = self.likelihood(folds)
        size = self.count + self.has_intercept
        start = np.array([np.append(*_start(training, self._start))[:size] for training in folds])
        sizes = np.zeros((len(folds), size))
        for row, (fold, *_) in zip(sizes, folds, strict=True):
            row[: self.count] = np.where(fold.columns.is_number[: self.count], np.sqrt(fold.problem.diagonal), 1.0)
        at_null = self._start is None and not folds[0].fold.columns.spec.offset
        for problem, (fold, *_) in enumerate(folds if at_null else ()):  # every row then has the same working weight
            hessian = likelihood.hessians[problem]
            hessian[-1] = hessian[:, -1] = np.arange(size) == size - 1
            hessian[: self.count, : self.count] = cast(Gram, fold.problem).matrix
            hessian *= self.folds[0].fold.curvature
            likelihood.weights[problem] = self.folds[0].fold.curvature
        return NewtonPath(likelihood, likelihood.penalties, self.grid.l1_ratio or 0.0, start, sizes, at_null)

    def follow(self, alphas: Floats, tolerance: float) -> list[Solved]:
        solved = []
        for place, folds in enumerate(self.groups):
            path = self._paths.get(place) or self._new_path(folds)
            if len(self.groups) == 1:
                self._paths[place] = path
            for problem, coefs in enumerate(path.follow(alphas, tolerance)):
                support = np.flatnonzero(coefs[:, : self.count].any(axis=0))
                slopes = Path(support, coefs.T[support])
                status = (path.separated[problem], path.stalled[problem])
                solved.append(_solved(folds[problem], self.grid, slopes, coefs[:, -1], *status))
        return solved


class RowPaths:
    """Each fold on its own thread."""

    def __init__(self, blocks: OutcomeBlocks, folds: Sequence[Training], grid: Grid, start: Path | None = None) -> None:
        self.blocks = blocks
        self.folds = folds
        self.grid = grid
        self._start = start
        self._paths: dict[int, RowNewton] = {}

    def follow(self, alphas: Floats, tolerance: float) -> list[Solved]:
        def run(place: int) -> Solved:
            training = self.folds[place]
            if (path := self._paths.get(place)) is None:
                rows = training.fold.problem
                (coef, intercept) = _start(training, self._start)
                assert isinstance(rows, RowProblem)
                outcomes = held_outcomes(self.blocks, training.fold)
                penalty = _penalty(training, self.grid)
                path = self._paths[place] = RowNewton(rows, outcomes, penalty, self.grid.l1_ratio or 0.0, intercept)
                path.coef = np.clip(coef, penalty.low, penalty.high)
            return _solved(training, self.grid, *path.follow(alphas, tolerance), path.separated, path.stalled)

        return in_parallel(run, range(len(self.folds)))


def held_outcomes(blocks: OutcomeBlocks, fold: Fold) -> Outcomes:
    assert isinstance(fold.problem, RowProblem)
    target, _, offsets, least = blocks.outcomes.take(fold.problem.used, axis=1)
    return Outcomes(blocks.family, target, offsets, least, fold.columns.spec.intercept)
