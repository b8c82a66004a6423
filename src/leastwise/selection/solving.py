"""Hand one training problem to the solver that its method and form call for."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from leastwise.errors import OptionError
from leastwise.features.columns import NUMBER
from leastwise.runtime.arrays import Floats
from leastwise.runtime.double import Double, rounded
from leastwise.selection.methods import OLS, PCR, Method, Penalised
from leastwise.selection.penalties import scaled_penalty
from leastwise.selection.training import NeedsDigits, Training, View
from leastwise.solvers.least_squares import Solution, least_squares, minimum_norm
from leastwise.solvers.problem import Gram, Path, Penalty

if TYPE_CHECKING:
    from leastwise.solvers.descent.settings import GradientDescent

ROUNDED_MOMENTS = 1e7
"""How much more noise moments carry in double precision than in double-double."""


@dataclass(frozen=True)
class Settings:
    standardize: bool = True
    solver: "GradientDescent | None" = None
    seed: int = 0
    shortest: bool = False
    """OLS gives the minimum-norm solution in the data's units whenever columns are dependent."""
    summed_penalty: bool = False
    """Every fold's loss is divided by the weight of all the rows, as if the penalty were added to a plain sum."""


@dataclass
class Family:
    """One method along one sequence of settings, from the simplest model to the richest."""

    method: Method
    values: Floats
    """Alphas or numbers of components. OLS has the single value 0."""
    l1_ratio: float | None = None
    grows: bool = False
    """The sequence is ours, so it may be extended."""


def view_for(method: Method, settings: Settings, direct: bool) -> View:
    """`direct` says that OLS will be solved by factorising moments, where any basis and scale gives one answer."""
    if isinstance(method, OLS) and settings.solver is None:
        return View(True, "stable", False) if direct else View(True, "standard", not settings.shortest)
    return View(isinstance(method, OLS), "standard" if settings.standardize else "raw", settings.standardize)


def solve(
    training: Training, family: Family, penalty: Penalty | None, settings: Settings, start: Floats | None = None
) -> Path:
    problem, values = training.problem, family.values
    if not training.scale.any():
        return Path(np.empty(0, np.int64), np.empty((0, len(values))))
    if not isinstance(family.method, OLS | Penalised):
        from leastwise.solvers.components import pcr_path
        from leastwise.solvers.pls import pls_path

        return (pcr_path if isinstance(family.method, PCR) else pls_path)(problem, values.astype(np.int64))
    if penalty is not None:
        penalty = scaled_penalty(penalty, training)
    if settings.solver is not None:
        return _descend(training, family, penalty, settings)
    if penalty is None or (values[0] == 0 and not penalty.bounded):
        return least_squares_path(training, settings)[0]
    if values[-1] == 0 and not penalty.bounded:
        penalised = _penalised(training, replace(family, values=values[:-1]), penalty, start)
        return joined([penalised, least_squares_path(training, settings)[0]])
    return _penalised(training, family, penalty, start)


def joined(paths: list[Path]) -> Path:
    support = np.unique(np.concatenate([path.support for path in paths]))
    edges = np.cumsum([0, *(path.coef.shape[1] for path in paths)])
    coef = np.zeros((len(support), edges[-1]))
    for path, first in zip(paths, edges, strict=False):
        coef[np.searchsorted(support, path.support), first : first + path.coef.shape[1]] = path.coef
    return Path(support, coef, next((path.problem for path in paths if path.problem), None))


def _penalised(training: Training, family: Family, penalty: Penalty, start: Floats | None) -> Path:
    if family.l1_ratio or penalty.bounded:
        from leastwise.solvers.elastic_net import elastic_net_path

        return elastic_net_path(training.problem, family.values, family.l1_ratio or 0.0, penalty, start)
    from leastwise.solvers.ridge import ridge_path

    path = ridge_path(training.problem, family.values, penalty.factor)
    if path.doubtful is None or not path.doubtful.any():
        return path
    if not training.final:
        raise NeedsDigits
    if training.exact is None:
        return path
    from leastwise.solvers.exact_least_squares import exact_least_squares

    coef, active = training.spread_out(path.support, path.coef), np.flatnonzero(training.scale)
    for place in np.flatnonzero(path.doubtful):
        matrix = training.exact.copy()
        matrix[active, active] += Double(penalty.factor[active]) * family.values[place]
        solution = exact_least_squares(matrix, training.noise, active)[0]
        coef[:, place] = training.spread_out(solution.kept, solution.coef.high[:, None])[:, 0]
    return Path(active, coef[active])


def least_squares_path(training: Training, settings: Settings) -> tuple[Path, Solution | None]:
    """OLS, with its factorisation unless it is a minimum-norm solution."""
    if training.least_squares is None:
        training.least_squares = _least_squares(training, settings)
    return training.least_squares


def _least_squares(training: Training, settings: Settings) -> tuple[Path, Solution | None]:
    problem, active = training.problem, np.flatnonzero(training.scale)
    if not isinstance(problem, Gram):
        from leastwise.solvers.minimum_norm import minimum_norm as minimum_norm_on_rows

        return minimum_norm_on_rows(problem), None
    solution = None if training.exact is not None else least_squares(problem, training.noise, active)
    if solution is None:
        if not training.final:
            raise NeedsDigits
        from leastwise.solvers.exact_least_squares import exact_least_squares

        matrix, noise = training.exact, training.noise
        if matrix is None:
            last = np.append(problem.cross, problem.spread)
            matrix, noise = (
                Double(np.vstack([np.column_stack([problem.matrix, problem.cross]), last])),
                noise * ROUNDED_MOMENTS,
            )
        solution, upper = exact_least_squares(matrix, noise, active)
        if solution.dependencies and (settings.shortest or len(active) >= training.statistics.rows):
            return _shortest(training, upper, active, settings), None
    return Path(solution.kept, rounded(solution.coef)[:, None]), solution


def _shortest(training: Training, upper: Floats, active: np.ndarray, settings: Settings) -> Path:
    """The least-squares solution of least norm on the standardised scale, from the rows of a triangular factor."""
    columns, scale = training.columns, training.scale
    factor = np.zeros((len(upper), columns.count))
    factor[:, active] = upper[:, :-1] / scale[active]
    changes = columns.changes("standard", training.view.form)
    for at, change in changes:
        factor[:, at] = factor[:, at] @ change.high[1:]
    units = np.ones(columns.count)
    if not settings.shortest:
        variance = training.statistics.variance[:-1].copy()
        for at, _ in changes:
            variance[at] = np.square(factor[:, at]).sum(axis=0)
        np.sqrt(variance, out=units, where=(columns.role == NUMBER) & (variance > 0))
    coef = minimum_norm(factor / units, upper[:, -1]) / units
    for at, change in changes:
        coef[at] = change.high[1:] @ coef[at]
    return Path(active, (coef[active] / scale[active])[:, None])


def _descend(training: Training, family: Family, penalty: Penalty | None, settings: Settings) -> Path:
    solver, count = settings.solver, training.columns.count
    assert solver is not None
    penalty = penalty or Penalty(np.ones(count), np.full(count, -np.inf), np.full(count, np.inf))
    arguments = (training.problem, family.values, family.l1_ratio or 0.0, penalty, solver)
    if solver.batch_size is not None:
        from leastwise.solvers.descent.minibatch import descend_rows

        return descend_rows(*arguments, settings.seed)
    from leastwise.solvers.descent.batch import descend

    if solver.step is None or settings.standardize or not training.columns.design.intercept:
        return descend(*arguments)
    level = training.statistics.level
    return descend(*arguments, means=training.for_solver(level[:-1] * training.scale), target_mean=float(level[-1]))


def check_solver(method: Method, settings: Settings) -> None:
    if settings.solver is not None and not isinstance(method, OLS | Penalised):
        raise OptionError(
            f"Gradient descent fits ols, ridge, lasso and elastic_net. Leave out solver for {method.name}."
        )
