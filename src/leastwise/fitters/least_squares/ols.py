"""Unpenalised least squares on one fold, with dependent columns found and set aside."""

from functools import partial

import numpy as np

from leastwise.designs.columns import NUMBER
from leastwise.fitters.fold import Fold
from leastwise.fitters.least_squares.doubtful import from_root, resolved
from leastwise.fitters.least_squares.precedence import elimination_order
from leastwise.fitters.method import Settings
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import Double, Reals, like, rounded
from leastwise.solvers.direct.least_squares import Solution, least_squares, minimum_norm
from leastwise.solvers.problem import Gram, Path
from leastwise.solvers.rows.problem import RowProblem

ROUNDED_MOMENTS = 1e7
"""How much more noise moments carry in double precision than in double-double."""


def solve_ols(fold: Fold, settings: Settings) -> tuple[Path, Solution | None] | None:
    """The OLS fit, and its factorisation unless it is a minimum-norm solution. None if it needs double-double."""
    if fold.least_squares is None:
        if isinstance(fold.problem, Gram):
            fold.least_squares = _on_gram(fold, fold.problem, settings)
        elif (path := _on_rows(fold, fold.problem)) is not None:
            fold.least_squares = path, None
    return fold.least_squares


def independent_columns(fold: Fold) -> Ints:
    """The columns that do not depend on earlier ones. The fold's moments are as precise as they can be."""
    if (solved := solve_ols(fold, Settings())) is None or solved[1] is None:
        return fold.active
    return solved[1].kept


def _on_rows(fold: Fold, problem: RowProblem) -> Path | None:
    from leastwise.solvers.direct.minimum_norm import minimum_norm as minimum_norm_on_rows
    from leastwise.solvers.direct.singular import singular_ridge

    by_svd = partial(singular_ridge, factor=np.ones(len(problem.diagonal)))
    return resolved(fold, minimum_norm_on_rows(problem), np.zeros(1), partial(from_root, fold, by_svd))


def _on_gram(fold: Fold, gram: Gram, settings: Settings) -> tuple[Path, Solution | None] | None:
    active = fold.active
    targets = len(gram.spreads)
    solution = None if fold.exact is not None else least_squares(gram, fold.noise, active)
    if solution is None:
        if fold.refinable:
            return None
        from leastwise.solvers.direct.exact_least_squares import exact_least_squares

        matrix = fold.exact
        noise = fold.noise
        if matrix is None:  # a scan: the elimination is exact, but its moments are not
            matrix = Double(np.block([[gram.matrix, gram.crosses.T], [gram.crosses, np.diag(gram.spreads)]]))
            noise = noise * ROUNDED_MOMENTS
        is_least_norm = settings.minimum_norm or len(active) >= fold.rows
        order = active if is_least_norm or not fold.columns.level_spans else elimination_order(fold, gram.matrix)
        solution, upper = exact_least_squares(matrix, noise, order, targets)
        if solution.dependencies and is_least_norm:
            return _least_norm(fold, upper[:, :-targets], upper[:, -targets:], settings), None
        solution = solution.in_order()
    return Path(solution.kept, rounded(solution.coef)), solution


def _least_norm(fold: Fold, upper: Floats, projections: Floats, settings: Settings) -> Path:
    """Of the solutions of upper @ b = projections, the shortest on the standardised scale, or in the data's units."""
    columns = fold.columns
    active = fold.active
    scale = fold.scale[fold.active]
    factor = np.zeros((len(upper), columns.count))
    factor[:, active] = upper / scale
    changes = columns.changes("standard", fold.transform.coding.form)
    for at, change in changes:
        factor[:, at] = factor[:, at] @ change.high[1:]
    units = np.ones(columns.count)
    if not settings.minimum_norm:
        variance = fold.transform.variance[: columns.count].copy()
        for at, _ in changes:
            variance[at] = np.square(factor[:, at]).sum(axis=0)
        np.sqrt(variance, out=units, where=(columns.role == NUMBER) & (variance > 0))
    coef = minimum_norm(factor / units, projections) / units[:, None]
    for at, change in changes:
        coef[at] = change.high[1:] @ coef[at]
    return Path(active, coef[active] / scale[:, None])


def on_all_columns(fold: Fold, solution: Solution, on_kept: Reals) -> Reals:
    """Spread rows for the kept columns over all the columns, so that each dependent one is reported as 0.

    Inside a polynomial that takes a step along the dependency, since higher powers of the stable basis hold lower ones.
    """
    columns = fold.columns
    if len(solution.kept) == columns.count:
        return on_kept
    full = like(on_kept, np.zeros((columns.count, on_kept.shape[1])))
    full[solution.kept] = on_kept
    if not (inside := list(filter(columns.in_polynomial, solution.dependencies))):
        return full
    null = np.zeros((columns.count, len(inside)))
    null[solution.kept] = -np.array([solution.dependencies[place] for place in inside]).T
    null[inside, range(len(inside))] = 1.0
    null_powers = rounded(columns.convert(Double(null), "stable", "raw")[1])
    powers = rounded(columns.convert(full, "stable", "raw")[1])
    return full - null @ np.linalg.lstsq(null_powers[inside], powers[inside], rcond=None)[0]
