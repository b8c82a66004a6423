"""The final coefficients in the data's units, with a check on their digits and a step of refinement if it helps."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.fitters.fitter import Estimate
from leastwise.fitters.fold import Fold
from leastwise.fitters.least_squares.folds import LOSS_ERROR, Folds
from leastwise.fitters.least_squares.ols import on_all_columns, solve_ols
from leastwise.runtime.arrays import EPS, Floats
from leastwise.runtime.double import Double, rounded, stacked, widen
from leastwise.solvers.direct.least_squares import Solution, rounding_errors
from leastwise.solvers.problem import Path

CHEAP_WORK = 1e7
"""Rows times squared columns, below which refining takes no time that a user would notice."""
CHEAP_ERROR, COSTLY_ERROR = 5e-13, 1e-10
"""The likely relative errors that are accepted without refining."""
MOST_INFLATION = 1e12
"""The sum of variance inflation factors up to which double-double moments give every digit by themselves."""
DOUBLE_GAIN = 1e-15
"""Errors in double-double, as a share of those in double precision."""
NEGLIGIBLE_EFFECT = 0.1
"""On well-conditioned data, a coefficient is judged against at least the value that explains this much of sd(y)."""


def final_estimate(folds: Folds, fold: Fold, path: Path, refined: bool) -> Estimate | None:
    """The estimate from a `path` with one solution for each target. None if it needs double-double."""
    transform = fold.transform
    solution = None
    if transform.coding.form == "stable":  # only OLS on a Gram matrix is coded so
        if (solved := solve_ols(fold, folds.settings)) is None:
            return None
        solution = solved[1]

    if solution is None:
        squares, rounding = folds.storage.sums_of_squares(*fold.residuals(path), folds.dataset.fitted)
        if fold.refinable and (rounding > LOSS_ERROR * squares).any():
            return None
        coef = transform.unscaled(fold.support(path), path.coef)
        loss = squares / fold.weight
        reported = fold.reported(path)
        stable = fold.columns.convert(coef, transform.coding.form, "stable")[1]
    else:
        if fold.exact is not None and _needs_polish(fold, solution):
            solution = _polished(folds, fold, solution)
        stable = on_all_columns(fold, solution, solution.coef)
        loss = solution.residual
        reported = rounded(transform.reported(stable, transform.target_origin))
        if fold.refinable and _at_risk(fold, solution, reported):
            return None
    unsigned_zeros = reported[1:] + 0.0
    return Estimate(fold, path, solution, rounded(stable), unsigned_zeros, reported[0], np.maximum(loss, 0.0), refined)


def _needs_polish(fold: Fold, solution: Solution) -> bool:
    """Whether the squared condition number eats into double-double's digits too."""
    diagonal = fold.problem.diagonal[solution.kept]
    rough = replace(solution, coef=rounded(solution.coef), root=rounded(solution.root))
    if np.square(rounded(rough.root)).sum(axis=1) @ diagonal < MOST_INFLATION:
        return False
    errors = DOUBLE_GAIN * rounding_errors(rough, np.sqrt(diagonal), fold.problem.spreads)[0]
    return not (errors < CHEAP_ERROR / 10 * np.abs(rounded(rough.coef))).all()


def _polished(folds: Folds, fold: Fold, solution: Solution) -> Solution:
    """One step of iterative refinement, b += G^-1 Z'Wr, with the residuals r found on the rows in double-double."""
    from leastwise.fitters.least_squares.residuals import correlate_residuals

    transform = fold.transform
    kept = solution.kept
    root = widen(solution.root)
    one = fold.columns.encoder.one
    targets = len(fold.columns.spec.targets)
    support = np.append(kept, fold.columns.count + np.arange(targets))
    index, weights = transform.to_raw(support, stacked([-solution.coef, np.eye(targets)]), np.zeros(targets))
    raw = Double(np.zeros((targets, folds.storage.encoder.size)))
    for place, column in enumerate(index):
        raw[:, column] += weights[place]
    sums = Double(np.zeros(raw.T.shape))
    for target in range(targets):
        function = partial(correlate_residuals, raw[target], fold.columns.encoder, folds.storage.shift)
        (sums[:, target],) = folds.dataset.reduce(function, "Refining", one + 1)
    gradient = transform.to_columns(sums)[kept] - widen(transform.origin)[kept][:, None] * sums[one]
    return replace(solution, coef=solution.coef + root @ (root.T @ gradient) / fold.weight)


def _at_risk(fold: Fold, solution: Solution, reported: Floats) -> bool:
    """Whether rounding in G is likely to show in the residual, a coefficient or the intercept."""
    columns = fold.columns
    kept = solution.kept
    target_sd = np.sqrt(fold.problem.spreads)
    cheap = fold.rows * columns.count**2 < CHEAP_WORK
    allowed = CHEAP_ERROR if cheap else COSTLY_ERROR
    sd = np.sqrt(fold.problem.diagonal[kept])
    errors, residual_error = rounding_errors(solution, sd, fold.problem.spreads)
    at_risk = residual_error > 20 * allowed * solution.residual

    floor = NEGLIGIBLE_EFFECT * target_sd
    if cheap:  # refining is then avoided only on well-conditioned data
        largest = (errors * sd[:, None]).max(axis=0, initial=0.0)
        floor = floor * (not columns.polys) * (largest < 2e3 * EPS * target_sd)
    if (errors > allowed * np.maximum(np.abs(rounded(solution.coef)), floor / sd[:, None])).any():
        return True

    intercept_error = np.abs(fold.transform.level[kept]) @ errors * columns.spec.intercept
    for at, change in columns.changes("stable", "raw"):  # plain powers are sums of stable ones, which may cancel
        own = Path(kept, errors).dense(columns.count)[at]
        mapped = np.abs(change.high) @ own
        intercept_error += mapped[0]
        magnified = mapped[1:] > 100 * own * np.abs(change.high[1:].diagonal())[:, None] * (floor > 0)
        if (magnified & (mapped[1:] > allowed * np.abs(reported[1:][at]))).any():
            return True
    at_risk |= intercept_error > 20 * allowed * np.maximum(np.abs(reported[0]), floor)
    return bool(at_risk.any())
