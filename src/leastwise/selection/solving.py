"""Hand one training problem to the solver that its method and form call for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from leastwise.errors import OptionError
from leastwise.features.columns import NUMBER
from leastwise.runtime.arrays import Floats
from leastwise.runtime.double import Double, rounded
from leastwise.selection.methods import OLS, PCR, Method, Penalised
from leastwise.selection.penalties import scaled_penalty
from leastwise.selection.training import NeedsDigits, Training, View
from leastwise.solvers.direct.least_squares import Solution, least_squares, minimum_norm
from leastwise.solvers.problem import Gram, Path, Penalty

if TYPE_CHECKING:
    from leastwise.solvers.descent.settings import GradientDescent
    from leastwise.solvers.direct.root import Root

ROUNDED_MOMENTS = 1e7
"""How much more noise moments carry in double precision than in double-double."""
TOO_FEW_DIGITS = (
    "The columns are so nearly dependent that the fit may be far from its minimum, and more digits cannot be had from "
    "a scan or from a table this large. Use a larger alpha, fewer components or fewer columns."
)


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
    if not training.scale.any():
        return Path(np.empty(0, np.int64), np.empty((0, len(family.values))))
    if not isinstance(family.method, OLS | Penalised):
        return _projected(training, family)
    if penalty is not None:
        penalty = scaled_penalty(penalty, training)
    if settings.solver is None:
        return _direct(training, family, penalty, settings, start)
    count = training.columns.count
    penalty = penalty or Penalty(np.ones(count), np.full(count, -np.inf), np.full(count, np.inf))
    return _checked(training, _descend(training, family, penalty, settings), family, penalty, settings)


def _direct(
    training: Training, family: Family, penalty: Penalty | None, settings: Settings, start: Floats | None = None
) -> Path:
    values = family.values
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


def root_of(training: Training) -> "Root | None":
    """A square root of the problem, from the rows or from moments in double-double. None if neither can be had."""
    from leastwise.solvers.direct.root import root_of_moments, root_of_rows

    problem = training.problem
    if not training.final:
        raise NeedsDigits
    if "root" not in problem.cache:
        if not isinstance(problem, Gram):
            problem.cache["root"] = root_of_rows(problem)
        elif training.exact is not None:
            problem.cache["root"] = root_of_moments(training.exact, training.noise, np.flatnonzero(training.scale))
    return problem.cache.get("root")


def _resolved(training: Training, path: Path, values: np.ndarray, again: Callable[..., Path]) -> Path:
    """`path` with its doubtful settings solved `again` from a square root, or failing that with a warning."""
    if path.doubtful is None:
        return path
    if (root := root_of(training)) is None:
        return replace(path, problem=path.problem or TOO_FEW_DIGITS)
    return path.amended(again(root, values[path.doubtful]))


def _projected(training: Training, family: Family) -> Path:
    from leastwise.solvers.direct.singular import singular_pcr
    from leastwise.solvers.projection.components import pcr_path
    from leastwise.solvers.projection.pls import pls_path

    problem, counts = training.problem, family.values.astype(np.int64)
    if not isinstance(family.method, PCR):
        return pls_path(problem, counts)
    return _resolved(training, pcr_path(problem, counts), counts, partial(singular_pcr, problem))


def _penalised(training: Training, family: Family, penalty: Penalty, start: Floats | None) -> Path:
    alphas, l1_ratio = family.values, family.l1_ratio or 0.0
    if l1_ratio or penalty.bounded:
        from leastwise.solvers.elastic_net.path import elastic_net_path
        from leastwise.solvers.elastic_net.qr_active_set import qr_path

        path = elastic_net_path(training.problem, alphas, l1_ratio, penalty, start)
        return _resolved(training, path, alphas, partial(qr_path, l1_ratio=l1_ratio, penalty=penalty))
    from leastwise.solvers.direct.ridge import ridge_path
    from leastwise.solvers.direct.singular import singular_ridge

    path = ridge_path(training.problem, alphas, penalty.factor)
    if path.doubtful is not None and training.exact is not None:
        from leastwise.solvers.direct.exact_least_squares import exact_ridge

        active = np.flatnonzero(training.scale)
        return path.amended(exact_ridge(training.exact, training.noise, active, alphas[path.doubtful], penalty.factor))
    return _resolved(training, path, alphas, partial(singular_ridge, factor=penalty.factor))


def least_squares_path(training: Training, settings: Settings) -> tuple[Path, Solution | None]:
    """OLS, with its factorisation unless it is a minimum-norm solution."""
    if training.least_squares is None:
        training.least_squares = _least_squares(training, settings)
    return training.least_squares


def _least_squares(training: Training, settings: Settings) -> tuple[Path, Solution | None]:
    problem, active = training.problem, np.flatnonzero(training.scale)
    if not isinstance(problem, Gram):
        from leastwise.solvers.direct.minimum_norm import minimum_norm as minimum_norm_on_rows
        from leastwise.solvers.direct.singular import singular_ridge

        again = partial(singular_ridge, factor=np.ones(len(problem.diagonal)))
        return _resolved(training, minimum_norm_on_rows(problem), np.zeros(1), again), None
    solution = None if training.exact is not None else least_squares(problem, training.noise, active)
    if solution is None:
        if not training.final:
            raise NeedsDigits
        from leastwise.solvers.direct.exact_least_squares import exact_least_squares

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


def _checked(training: Training, path: Path, family: Family, penalty: Penalty, settings: Settings) -> Path:
    """Descent's `path`, with a warning if a direct solver does much better at its doubtful alphas."""
    if path.doubtful is None:
        return path
    from leastwise.solvers.descent.shortfall import above_minimum

    assert settings.solver is not None
    alphas, problem = family.values[path.doubtful], training.problem
    best = _direct(training, replace(family, values=alphas), penalty, settings)
    loss = (problem if training.exact is None else root_of(training) or problem).loss
    reached, least = (
        loss(coef) + penalty.value(coef, alphas, family.l1_ratio or 0.0)
        for coef in (path.coef[:, path.doubtful], training.spread_out(best.support, best.coef))
    )
    warning = above_minimum(reached, least, problem.spread, settings.solver.tol) or best.problem
    return replace(path, problem=warning, doubtful=None)


def _descend(training: Training, family: Family, penalty: Penalty, settings: Settings) -> Path:
    solver = settings.solver
    assert solver is not None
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
