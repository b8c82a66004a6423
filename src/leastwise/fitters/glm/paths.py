"""One grid's path on each of several folds, by the route that suits the storage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from leastwise.data.partition import membership
from leastwise.designs.linear import Stack
from leastwise.fitters.fold import Fold
from leastwise.fitters.glm.blocks import OutcomeBlocks
from leastwise.fitters.glm.over_blocks import BlockLikelihood, ClassLikelihood
from leastwise.fitters.glm.over_rows import RowNewton
from leastwise.fitters.glm.row_likelihoods import Outcomes
from leastwise.fitters.method import Grid
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.elastic_net.path import hold_idle
from leastwise.solvers.elastic_net.twins import favour_earliest
from leastwise.solvers.newton import MOST_STEPS, NewtonPath
from leastwise.solvers.problem import Gram, Path, Penalty
from leastwise.solvers.quasi_newton import QuasiNewtonPath
from leastwise.solvers.rows.problem import RowProblem

HESSIAN_BYTES = 1 << 30
MOST_FOR_NEWTON = 1000
"""Coefficients of all the classes, under a penalty."""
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

    def by_predictor(self, path: Path) -> tuple[Fold, Path]:
        """The fold of one linear predictor, and on it a column for each predictor of each setting."""
        return self, path


@dataclass
class ClassFold(LinkedFold):
    """The solver has the `single` fold's columns for each class in turn, and an intercept for each."""

    single: Fold = field(kw_only=True)

    def by_predictor(self, path: Path) -> tuple[Fold, Path]:
        count = self.columns.count
        classes = self.columns.spec.family.predictors
        coef = path.dense(classes * count).reshape(classes, count, path.coef.shape[1]).transpose(1, 2, 0)
        columns = Path.trimmed(coef.reshape(count, classes * path.coef.shape[1]), path.warning)
        return self.single, replace(columns, intercept=None if path.intercept is None else path.intercept.ravel())

    def fitted_function(self, path: Path) -> Any:
        fold, columns = self.by_predictor(path)
        return Stack([fold.fitted_function(columns.take([place])) for place in range(columns.coef.shape[1])])


class Training(NamedTuple):
    """A fold before any fit."""

    fold: LinkedFold
    """Its problem has the rows' own weights, and as its gradient at 0 that of the likelihood at `intercept`."""
    cells: tuple[int, ...]
    intercept: Any
    independent: Ints | None
    """For an unpenalised fit, the columns that do not depend on earlier ones."""


class Solved(NamedTuple):
    path: Path
    separated: bool


def _penalty(training: Training, grid: Grid) -> Penalty:
    """Where there is no penalty to choose among equal fits, dependent columns and the first class are held at 0."""
    fold = training.fold
    penalty = hold_idle(fold.problem, fold.penalty(grid.penalty))
    places = np.arange(len(penalty.factor))
    kept = np.ones(len(places), dtype=bool)
    if training.independent is not None and not (penalty.bounded and grid.penalty):
        kept = np.isin(places % max(fold.columns.count, 1), training.independent)
    if isinstance(fold, ClassFold):
        is_free = (penalty.factor * grid.values.max() == 0) & np.isinf(penalty.low) & np.isinf(penalty.high)
        kept &= ~is_free | (places >= fold.columns.count)
    return Penalty(penalty.factor, np.where(kept, penalty.low, 0.0), np.where(kept, penalty.high, 0.0))


def _solved(training: Training, grid: Grid, slopes: Path, intercepts: Floats, separated: bool, stalled: bool) -> Solved:
    fold = training.fold
    if grid.l1_ratio == 1 and not isinstance(fold, ClassFold):
        slopes = favour_earliest(fold.problem, _penalty(training, grid), slopes)
    at_origin = intercepts.copy() if fold.columns.spec.intercept else None
    return Solved(replace(slopes, warning=NOT_CONVERGED if stalled else None, intercept=at_origin), bool(separated))


def _start(training: Training, start: Path | None) -> tuple[Floats, Any]:
    """The slopes, and the value at the columns' means."""
    count = len(training.fold.problem.diagonal)
    if start is None:
        return np.zeros(count), training.intercept
    return start.dense(count)[:, 0], training.fold.at_origin(start)[0]


class BlockPaths:
    """All the folds advance together, or as many as there is room for. The first holds all the others' rows."""

    def __init__(self, blocks: OutcomeBlocks, folds: Sequence[Training], grid: Grid, start: Path | None = None) -> None:
        self.folds = folds
        self.grid = grid
        self.count = len(folds[0].fold.problem.diagonal)
        self.has_intercept = folds[0].fold.columns.spec.intercept
        together = max(HESSIAN_BYTES // (16 * (blocks.size * blocks.predictors) ** 2), 2)
        self.groups = [folds[first : first + together] for first in range(0, len(folds), together)]
        self._blocks = blocks
        self._start = start
        self._paths: dict[int, NewtonPath | QuasiNewtonPath] = {}

    def likelihood(self, folds: Sequence[Training] = ()) -> BlockLikelihood:
        folds = folds or self.folds
        penalties = [_penalty(training, self.grid) for training in folds]
        classes = self._blocks.predictors
        for place in range(classes * self.has_intercept):
            penalties = [penalty.with_free_column(np.inf if place or classes == 1 else 0.0) for penalty in penalties]
        members = membership(self._blocks.cells, [training.cells for training in folds])
        transforms = [training.fold.transform for training in folds]
        kind = ClassLikelihood if classes > 1 else BlockLikelihood
        likelihood = kind(self._blocks, transforms, members, penalties, self.grid.l1_ratio or 0.0)
        if isinstance(likelihood, ClassLikelihood):
            slopes = np.argsort(folds[0].fold.order, kind="stable").reshape(-1, classes)  # type: ignore[arg-type]
            likelihood.layout = np.vstack([slopes, np.arange(self.count, likelihood.size).reshape(-1, classes)]).T
        likelihood.can_share &= folds[0] is self.folds[0] and bool((members[:, :1] >= members).all())
        return likelihood

    def _new_path(self, folds: Sequence[Training]) -> NewtonPath | QuasiNewtonPath:
        likelihood = self.likelihood(folds)
        size = likelihood.size
        has_classes = self._blocks.predictors > 1
        start = np.array([np.append(*_start(training, self._start))[:size] for training in folds])
        if has_classes and size > MOST_FOR_NEWTON and not self.grid.method.unpenalised:
            diagonals = np.array([fold.problem.diagonal for fold, *_ in folds])
            diagonals = self.folds[0].fold.curvature * np.pad(
                diagonals, ((0, 0), (0, size - self.count)), constant_values=1
            )
            return QuasiNewtonPath(likelihood, likelihood.penalties, likelihood.l1_ratio, start, diagonals)
        sizes = np.zeros((len(folds), size))
        for row, (fold, *_) in zip(sizes, folds, strict=True):
            is_number = fold.for_solver(fold.columns.is_number[: fold.columns.count])
            row[: self.count] = np.where(is_number, np.sqrt(fold.problem.diagonal), 1.0)
        at_null = self._start is None and not (folds[0].fold.columns.spec.offset or has_classes)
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
                intercepts = coefs[:, -1] if self._blocks.predictors == 1 else coefs[:, self.count :]
                solved.append(_solved(folds[problem], self.grid, slopes, intercepts, *status))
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
                path = self._paths[place] = RowNewton(
                    rows, outcomes, penalty, self.grid.l1_ratio or 0.0, float(intercept)
                )
                path.coef = np.clip(coef, penalty.low, penalty.high)
            return _solved(training, self.grid, *path.follow(alphas, tolerance), path.separated, path.stalled)

        return in_parallel(run, range(len(self.folds)))


def held_outcomes(blocks: OutcomeBlocks, fold: Fold) -> Outcomes:
    assert isinstance(fold.problem, RowProblem)
    target, _, offsets, least = blocks.outcomes.take(fold.problem.used, axis=1)
    return Outcomes(blocks.family, target, offsets, least, fold.columns.spec.intercept)
