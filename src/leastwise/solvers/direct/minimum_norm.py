"""Least squares on `RowProblem`: of the b that minimise loss(b), the one with the least |b|.

A direct solution is refined against the rows until the corrections stop shrinking. An iterative one stops when the
gradient is 1e-13 of its size at b = 0, and either it is as small beside the residual or the fit is exact.
"""

import numpy as np

from leastwise.runtime.arrays import EPS, Floats
from leastwise.solvers.direct.compression import Compression, compress
from leastwise.solvers.direct.diagonal_block import diagonal_block, large_category
from leastwise.solvers.direct.iterative import FINEST, RidgeSystem, unfinished
from leastwise.solvers.direct.spectrum import eigenpairs
from leastwise.solvers.problem import Path
from leastwise.solvers.rows.problem import RowProblem

REFINEMENTS = 20
NULL = 256 * EPS
"""A combination of columns that is this small beside its terms is 0 but for rounding."""
MOST_GAIN = 1e5
"""Coefficients this many times the residual that they fit show a condition number too large for iteration."""


def minimum_norm(rows: RowProblem) -> Path:
    """The solution, as a path with one setting. The norm is on the scale of Z."""
    if len(rows.spreads) > 1:
        return Path.joined([minimum_norm(one) for one in rows.by_target()])
    support = np.flatnonzero(rows.diagonal > 0)
    if (coef := _by_elimination(rows)) is not None:
        return Path(support, coef[support, None])
    small = compress(rows, np.ones(len(rows.cross)))
    coef, warning, doubtful = _iterative(rows) if small is None else _direct(rows, small)
    return Path(support, coef[support, None], warning).doubting(np.array([doubtful]))


def _by_elimination(rows: RowProblem) -> Floats | None:
    """Beside a large category. None unless each direction is either clearly determined or null on the rows."""
    if (levels := large_category(rows, rows.diagonal > 0)) is None:
        return None
    solve, null = diagonal_block(rows, levels).pseudo_inverse()
    if null.size:
        probe = null @ np.random.default_rng(0).standard_normal(null.shape[1])
        probe -= solve(rows.times(probe))
        if np.linalg.norm(rows.fitted(probe)) > NULL * np.linalg.norm(probe * rows.magnitudes):
            return None
        null = np.linalg.qr(null)[0]
    coef = solve(rows.cross)
    coef -= null @ (coef @ null)
    for _ in range(2):  # each gains seven digits or more
        step = solve(rows.correlate(rows.target - rows.fitted(coef)))
        coef += step - null @ (step @ null)
    return coef


def _direct(rows: RowProblem, small: Compression) -> tuple[Floats, None, bool]:
    """The solution from the small problem's eigenvectors, no warning, and whether it is doubtful."""
    if "eigenpairs" not in small.gram.factorisations:
        small.gram.factorisations["eigenpairs"] = eigenpairs(small.gram.matrix)
    values, vectors = small.gram.factorisations["eigenpairs"]
    coef = np.zeros(len(rows.cross))
    previous = np.inf
    amounts = small.gram.cross @ vectors / np.sqrt(values)
    for _ in range(REFINEMENTS):
        size = float(np.linalg.norm(amounts))  # the change in the fitted values
        if not EPS * rows.spread**0.5 < size < previous:
            break
        coef += small.lift(rows, (vectors @ (amounts / np.sqrt(values)))[:, None])[:, 0]
        amounts = small.correlate(rows, rows.target - rows.fitted(coef)) @ vectors / np.sqrt(values)
        previous = size / 2
    return coef, None, bool(small.faint(values, vectors).any()) or not small.complete(rows, values, vectors)


def _iterative(rows: RowProblem) -> tuple[Floats, str | None, bool]:
    """Plain conjugate gradients keep to the least norm. Preconditioned ones may be used if the minimum is unique."""
    system = RidgeSystem(rows, 0.0)
    live = rows.diagonal > 0
    preconditioner = live.astype(np.float64)
    is_uneven = np.count_nonzero(live) <= len(rows.used) and rows.diagonal.max() > 2 * rows.diagonal[live].min()
    if is_uneven and np.linalg.norm(system.recovery_errors()) < 1e-4:  # a null space would lose part of the probe
        preconditioner = system.measure
    whole = system.norm(rows.cross) or 1.0
    coef, norm = system.solve(rows.cross, FINEST * whole, preconditioner)
    warning = unfinished(norm / whole, FINEST)
    sd = np.sqrt(rows.diagonal)
    doubtful = np.linalg.norm(sd * coef) > MOST_GAIN * rows.spread**0.5
    residual = rows.target - rows.fitted(coef)
    left = float(np.linalg.norm(residual))
    if warning or doubtful or not 1e-11 * rows.spread**0.5 < left < 1e-3 * rows.spread**0.5:
        return coef, warning, bool(doubtful)
    # A small residual may lie along singular values too faint to have shown in the gradient so far.
    step, norm = system.solve(rows.correlate(residual), 10 * FINEST * left, preconditioner)
    return coef + step, unfinished(norm / left, 10 * FINEST), bool(np.linalg.norm(sd * step) > MOST_GAIN * left)
