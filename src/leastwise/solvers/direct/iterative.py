"""Solve (G + alpha diag(factor)) b = c using only products with G.

Conjugate gradients stop when the residual is a given fraction of c, both measured with each entry divided by the root
of the matrix's diagonal, so that the scales of the columns do not matter. The error is at most that residual over the
least eigenvalue. Where the ridge is too small to keep it low, a problem with a known answer is tried as well.
"""

import numpy as np

from leastwise.runtime.arrays import EPS, Bools, Floats, reciprocal
from leastwise.solvers.conjugate_gradients import conjugate_gradients
from leastwise.solvers.direct.conditioning import Dependence, dependence
from leastwise.solvers.problem import Path
from leastwise.solvers.rows.problem import RowProblem

ITERATIONS = 5000
FINEST = 1e-13
"""The smallest relative residual that is asked for."""
MOST_ERROR = 1e-6
SINGLE_STEPS, CAPACITY = 60, 120


class RidgeSystem:
    """G + diag(ridge), by its products with the rows."""

    def __init__(self, rows: RowProblem, ridge: Floats | float) -> None:
        self.rows = rows
        self.ridge = ridge * (rows.diagonal > 0)
        self.measure = reciprocal(rows.diagonal + self.ridge)

    def times(self, coef: Floats) -> Floats:
        return self.rows.times(coef) + self.ridge * coef

    def norm(self, residual: Floats) -> float:
        return float(residual**2 @ self.measure) ** 0.5

    def solve(self, right: Floats, goal: float, preconditioner: Floats) -> tuple[Floats, float]:
        """A solution, and its residual's `norm`, which is at most `goal` on success."""
        found = conjugate_gradients(self.times, right, preconditioner.__mul__, self.measure, goal, ITERATIONS)
        return found.solution, float(found.norm)

    def recovery_errors(self) -> Floats:
        """The standardised errors with which random coefficients are found again from their own right side."""
        probe = np.random.default_rng(0).standard_normal(len(self.ridge)) * np.sqrt(self.measure)
        right = self.times(probe)
        found = self.solve(right, FINEST * self.norm(right), self.measure)[0]
        return (found - probe) * np.sqrt(self.rows.diagonal + self.ridge)


def unfinished(reached: float, wanted: float) -> str | None:
    """The warning for a relative residual that is far enough from the one wanted to cost promised digits."""
    if reached <= 100 * wanted:
        return None
    return (
        f"Conjugate gradients stopped at a relative residual of {reached:.1e}, short of {wanted:.0e}. "
        "The columns are nearly dependent: use ridge with a larger alpha."
    )


class Subspace:
    """A small basis of earlier work, which nearly holds the next alpha's solution. It is orthonormal under diag(G)."""

    def __init__(self, rows: RowProblem, factor: Floats) -> None:
        self.rows = rows
        self.factor = factor
        self.size = 0
        self.basis, self.images = np.empty((2, CAPACITY, len(factor)))  # V and VG
        self.gram, self.penalty = np.empty((2, CAPACITY, CAPACITY))  # VGV' and VFV'

    def minimum(self, alpha: float) -> tuple[Floats, Floats]:
        """The best coefficients within it, and their residual."""
        size = self.size
        matrix = self.gram[:size, :size] + alpha * self.penalty[:size, :size]
        matrix.flat[:: size + 1] += 4 * EPS * (1 + matrix.diagonal())  # unpenalised columns may be dependent
        shares = np.linalg.solve(matrix, self.basis[:size] @ self.rows.cross)
        coef = shares @ self.basis[:size]
        return coef, self.rows.cross - shares @ self.images[:size] - alpha * self.factor * coef

    def add(self, vector: Floats) -> bool:
        """False if there is no room, or the vector brings nothing new."""
        size = self.size
        diagonal = self.rows.diagonal
        before = vector**2 @ diagonal
        for _ in range(2):
            vector = vector - (self.basis[:size] @ (diagonal * vector)) @ self.basis[:size]
        after = vector**2 @ diagonal
        if size == CAPACITY or not after > 1e-20 * before:
            return False
        vector = self.basis[size] = vector / after**0.5
        image = self.images[size] = self.rows.times(vector)
        self.size = end = size + 1
        self.gram[size, :end] = self.gram[:end, size] = self.basis[:end] @ image
        self.penalty[size, :end] = self.penalty[:end, size] = self.basis[:end] @ (self.factor * vector)
        return True


def iterative_ridge(rows: RowProblem, alphas: Floats, factor: Floats) -> Path:
    """A ridge path for one target.

    The subspace first takes in single preconditioned residuals. On standardised columns they span a Krylov space,
    which serves every alpha at once. Later it takes in whole corrections.
    """
    support = np.flatnonzero(rows.diagonal > 0)
    coefs = np.empty((len(support), len(alphas)))
    subspace = Subspace(rows, factor)
    warning = None
    for index, alpha in enumerate(alphas):
        system = RidgeSystem(rows, alpha * factor)
        # The scaled matrix has no eigenvalue far below its smallest scaled ridge, so this leaves b eight digits.
        tolerance = max(1e-8 * np.min(system.ridge * system.measure, where=system.ridge > 0, initial=0.1), FINEST)
        whole = system.norm(rows.cross)
        coef, residual = subspace.minimum(alpha)
        while system.norm(residual) > tolerance * whole:
            if subspace.size >= SINGLE_STEPS or not subspace.add(system.measure * residual):
                correction, norm = system.solve(residual, tolerance * whole / 4, system.measure)
                subspace.add(correction)
                coef += correction
                warning = unfinished(norm / whole, tolerance) or warning
                break
            coef, residual = subspace.minimum(alpha)
        coefs[:, index] = coef[support]
    path = Path(support, coefs, warning)
    return path.doubting(None if warning else _doubtful(rows, path, alphas, factor))


def _doubtful(rows: RowProblem, path: Path, alphas: Floats, factor: Floats) -> Bools:
    """The alphas whose ridge is too small to bound the error, unless a known answer is recovered at the least."""
    own_factor = factor[path.support]
    diagonal = rows.diagonal[path.support]
    free = path.support[own_factor == 0]
    if len(free) and dependence(rows, free) is Dependence.NEAR:
        return np.ones(len(alphas), bool)
    least_ridge = alphas * np.min(own_factor / diagonal, where=own_factor > 0, initial=1 / EPS)
    whole = np.linalg.norm(rows.cross[path.support] / np.sqrt(diagonal))
    size = np.sqrt(diagonal @ path.coef**2)
    weak = (least_ridge < 1e-5) & (FINEST * whole + EPS * size > MOST_ERROR * least_ridge * size)
    if weak.any():
        system = RidgeSystem(rows, alphas[weak].min() * factor)
        weak &= not np.linalg.norm(system.recovery_errors()[system.ridge > 0]) <= 10 * MOST_ERROR * len(factor) ** 0.5
    return weak
