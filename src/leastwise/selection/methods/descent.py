"""Solve a grid by gradient descent, in place of the method's own solver."""

from dataclasses import replace

import numpy as np

from leastwise.fitters.fold import Fold
from leastwise.fitters.least_squares.doubtful import root_of
from leastwise.fitters.method import Grid, Settings
from leastwise.solvers.problem import Path
from leastwise.solvers.rows.problem import RowProblem


def descent_path(fold: Fold, grid: Grid, settings: Settings) -> Path | None:
    """With a warning if, at an alpha where descent is doubtful, a direct solver does much better."""
    from leastwise.solvers.descent.shortfall import above_minimum

    path = _descend(fold, grid, settings)
    problem = fold.problem
    if path.doubtful is None:
        return path
    doubtful = grid.only(np.flatnonzero(path.doubtful))
    if (best := grid.method.path(fold, doubtful, replace(settings, solver=None), None)) is None:
        return None
    root = None if fold.exact is None else root_of(fold, 0)
    loss = (root or problem).loss
    penalty = fold.penalty(grid.penalty)
    reached, least = (
        loss(coef) + penalty.value(coef, doubtful.values, grid.l1_ratio or 0.0)
        for coef in (path.coef[:, path.doubtful], best.dense(fold.columns.count))
    )
    assert settings.solver is not None
    warning = above_minimum(reached, least, problem.spread, settings.solver.tol) or best.warning
    return replace(path, warning=warning, doubtful=None)


def _descend(fold: Fold, grid: Grid, settings: Settings) -> Path:
    solver = settings.solver
    problem = fold.problem
    assert solver is not None
    arguments = (grid.values, grid.l1_ratio or 0.0, fold.penalty(grid.penalty), solver)
    if solver.batch_size is not None:
        from leastwise.solvers.descent.minibatch import descend_rows

        assert isinstance(problem, RowProblem)
        return descend_rows(problem, *arguments, settings.seed)

    from leastwise.solvers.descent.batch import descend

    if solver.step is None or settings.standardize or not fold.columns.spec.intercept:
        return descend(problem, *arguments)
    # A given step on unscaled columns is the textbook iteration, in which the intercept descends too.
    level = fold.transform.level
    return descend(problem, *arguments, means=fold.for_solver(level[:-1] * fold.scale), target_mean=float(level[-1]))
