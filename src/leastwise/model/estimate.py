"""The chosen setting's coefficients on all the fitted rows, refined where their digits are at risk."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.runtime.arrays import EPS, Floats
from leastwise.runtime.double import Double, like, rounded
from leastwise.runtime.threads import quiet_blas
from leastwise.selection.candidates import SCORE_ERROR, Candidates
from leastwise.selection.methods import OLS
from leastwise.selection.search import Curve, Search
from leastwise.selection.solving import Family, least_squares_path
from leastwise.selection.training import NeedsDigits, Training, convert
from leastwise.solvers.direct.least_squares import Solution, rounding_errors
from leastwise.solvers.problem import Gram, Path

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


@dataclass
class Estimate:
    candidates: Candidates
    training: Training
    path: Path
    """With the one chosen setting."""
    solution: Solution | None
    stable: Floats
    coef: Floats
    intercept: float
    mse: float


def estimate(search: Search, curve: Curve, place: int) -> Estimate:
    family = replace(curve.family, values=curve.family.values[[place]], grows=False)
    path = None
    if len(curve.family.values) == 1:
        path = curve.path
    elif search.settings.solver is None:
        path = Path(curve.path.support, curve.path.coef[:, [place]])
    with quiet_blas(search.study.route.work()):
        try:
            return _estimate(curve.candidates, family, path)
        except NeedsDigits:
            return _estimate(search.exact, family, None)


def _estimate(candidates: Candidates, family: Family, path: Path | None) -> Estimate:
    training, fitted = candidates.whole(family.method), candidates.study.fitted
    if path is None:
        path = candidates.solve(family, fitted, {})[1]
    solution = None
    if isinstance(family.method, OLS) and training.view.form == "stable" and training.scale.any():
        solution = least_squares_path(training, candidates.settings)[1]
        if solution is not None and training.exact is not None:
            solution = _polished(candidates, training, solution)
    elif isinstance(family.method, OLS) and isinstance(training.problem, Gram) and not training.scale.any():
        solution = Solution(path.support, np.empty(0), np.empty((0, 0)), training.problem.spread)
    if solution is None:
        own = training.spread_out(*training.unscaled(path))
        errors, rounding = candidates.route.squared_errors(*training.residual_vectors(path), fitted)
        if not training.final and rounding[0] > SCORE_ERROR * errors[0]:
            raise NeedsDigits
        mse = float(errors[0]) / training.statistics.weight
    else:
        own, mse = settled(training, solution, solution.coef[:, None]), solution.residual
    reported = rounded(report(training, own, training.offset[-1] + training.statistics.shift[-1]))[:, 0]
    if solution is not None and not training.final and _at_risk(training, solution, reported):
        raise NeedsDigits
    stable = rounded(convert(training.columns, own, training.view.form, "stable")[1])[:, 0]
    intercept = float(reported[0] + np.sum(training.intercept_drift(path)))
    return Estimate(candidates, training, path, solution, stable, reported[1:] + 0.0, intercept, max(mse, 0.0))


def _polished(candidates: Candidates, training: Training, solution: Solution) -> Solution:
    """One step of iterative refinement, where the squared condition number eats into double-double's digits too."""
    kept, root, route = solution.kept, solution.root, candidates.route
    diagonal, rough = training.problem.diagonal[kept], replace(solution, coef=solution.coef.high, root=root.high)
    if np.square(root.high).sum(axis=1) @ diagonal < MOST_INFLATION:
        return solution
    errors = DOUBLE_GAIN * rounding_errors(rough, np.sqrt(diagonal), training.problem.spread)[0]
    if (errors < CHEAP_ERROR / 10 * np.abs(rough.coef)).all():
        return solution
    from leastwise.moments.residuals import ResidualSums

    columns, one, places = training.columns, len(route.shift), np.arange(len(kept))
    to_raw = Double(np.zeros((len(kept) + 1, route.encoding.size)))  # each centred column, and the target
    chosen, gappy = np.append(kept, columns.count), places[columns.gap[kept] >= 0]
    to_raw[np.arange(len(chosen)), route.layout(columns)[0][chosen]] = 1.0
    to_raw[gappy, columns.gap[kept[gappy]]] = training.statistics.fill[kept[gappy]]
    to_raw[:, one] = -training.offset[chosen]
    vector = to_raw[-1] - (solution.coef[None] @ to_raw[:-1])[0]
    access = candidates.study.access("Refining")
    start = partial(ResidualSums, route.encoding, route.shift, access.selector, vector)
    sums = access.reader.gather(access.selector.columns, start, "Refining").sums
    step = root @ (root.T @ (to_raw[:-1] @ sums[:, None])) / training.statistics.weight
    return replace(solution, coef=solution.coef + step[:, 0])


def report(training: Training, coef: Any, mean: Any) -> Any:
    """The intercept (row 0) and coefficients as users see them, from columns of coefficients in the view's form.

    `mean` is what each fit gives at the columns' means.
    """
    columns, form = training.columns, training.view.form
    reported = like(coef, np.zeros((columns.count + 1, coef.shape[1])))
    reported[1:] = convert(columns, coef, form, "raw")[1]
    if columns.design.intercept:
        stable = convert(columns, coef, form, "stable")[1]
        means = like(coef, training.statistics.mean[:-1]) + training.statistics.shift[:-1]
        reported[0] = like(coef, mean) - (means[None] @ stable)[0] + convert(columns, stable, "stable", "raw")[0]
    return reported


def settled(training: Training, solution: Solution, kept_rows: Any) -> Any:
    """Spread rows for the kept columns over all the columns, so that each dependent one is reported as 0.

    Inside a polynomial that takes a step along the dependency, since higher powers of the stable basis hold lower ones.
    """
    columns, full = training.columns, training.spread_out(solution.kept, kept_rows)
    inside = [place for place in solution.dependencies if any(at.start <= place < at.stop for at, _ in columns.polys)]
    if not inside:
        return full
    null = training.spread_out(solution.kept, -np.array([solution.dependencies[place] for place in inside]).T)
    null[inside, range(len(inside))] = 1.0
    raw_null, raw = (
        rounded(convert(columns, Double(part) if part is null else part, "stable", "raw")[1]) for part in (null, full)
    )
    return full - null @ np.linalg.lstsq(raw_null[inside], raw[inside], rcond=None)[0]


def _at_risk(training: Training, solution: Solution, reported: Floats) -> bool:
    columns, statistics, kept, spread = training.columns, training.statistics, solution.kept, training.problem.spread
    cheap = statistics.rows * columns.count**2 < CHEAP_WORK
    allowed, sd = CHEAP_ERROR if cheap else COSTLY_ERROR, np.sqrt(training.problem.diagonal[kept])
    errors, residual_error = rounding_errors(solution, sd, spread)
    if residual_error > 20 * allowed * solution.residual:
        return True
    floor = NEGLIGIBLE_EFFECT * spread**0.5
    well_conditioned = not columns.polys and (errors * sd).max(initial=0.0) < 2e3 * EPS * spread**0.5
    if cheap and not well_conditioned:
        floor = 0.0
    if (errors > allowed * np.maximum(np.abs(solution.coef), floor / sd)).any():
        return True
    intercept_error = np.abs(statistics.level[kept]) @ errors * columns.design.intercept
    for at, change in columns.changes("stable", "raw"):  # plain powers are sums of stable ones, which may cancel
        own = training.spread_out(kept, errors[:, None])[at, 0]
        mapped = np.abs(change.high) @ own
        intercept_error += mapped[0]
        magnified = mapped[1:] > 100 * own * np.abs(change.high[1:].diagonal()) * bool(floor)
        if (magnified & (mapped[1:] > allowed * np.abs(reported[1:][at]))).any():
            return True
    return bool(intercept_error > 20 * allowed * max(abs(reported[0]), floor))
