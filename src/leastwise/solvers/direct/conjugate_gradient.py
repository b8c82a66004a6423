"""Solve (G + alpha diag(factor)) b = c using only products with G.

Conjugate gradients stop when the residual is a given fraction of c, both measured with each entry divided by the root
of the matrix's diagonal, so that the scales of the columns do not matter. The error is at most that residual over the
least eigenvalue. Where the ridge is too small to keep it low, a problem with a known answer is tried as well.
"""

import numpy as np

from leastwise.runtime.arrays import EPS, Bools, Floats
from leastwise.solvers.direct.conditioning import Dependence, dependence
from leastwise.solvers.problem import Path, Problem
from leastwise.solvers.rows.problem import RowProblem

ITERATIONS = 5000
FINEST = 1e-13
"""The smallest relative residual that is asked for."""
MOST_ERROR = 1e-6
SINGLE_STEPS, CAPACITY = 60, 120
"""A basis takes single steps up to the first size, and then whole solutions up to the second."""


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 for a column that takes no part."""
    return 1 / np.where(values > 0, values, np.inf)


def conjugate_gradient(
    problem: Problem, ridge: Floats, right: Floats, goal: float, preconditioner: Floats
) -> tuple[Floats, float]:
    """An x for (G + diag(ridge)) x = right, and its residual's scaled norm, which is at most `goal` on success."""
    measure = reciprocal(problem.diagonal + ridge)
    solution, residual, direction = np.zeros(len(right)), right.copy(), np.zeros(len(right))
    best, least, previous = solution, np.inf, np.inf
    for _ in range(ITERATIONS):
        norm = float(residual**2 @ measure) ** 0.5
        if norm < least:
            best, least = solution, norm
        if norm <= goal:
            break
        steepest = preconditioner * residual
        energy = float(residual @ steepest)
        direction = steepest + energy / previous * direction
        image = problem.times(direction) + ridge * direction
        curvature = direction @ image
        if not curvature > 0:
            break
        solution = solution + energy / curvature * direction
        residual -= energy / curvature * image
        previous = energy
    return best, least


def unfinished(reached: float, wanted: float) -> str | None:
    """The warning for a relative residual that is far enough from the one wanted to cost promised digits."""
    if reached <= 100 * wanted:
        return None
    return (
        f"Conjugate gradients stopped at a relative residual of {reached:.1e}, short of {wanted:.0e}. "
        "The columns are nearly dependent: use ridge with a larger alpha."
    )


class IterativeRidge:
    """A ridge path. Solutions vary smoothly with alpha, so a small basis of earlier work nearly holds the next one.

    Each alpha starts from the best point in that basis, and what it adds is kept. The first additions are single
    preconditioned residuals: on standardised columns they span a Krylov space, which serves every alpha at once.
    """

    def __init__(self, problem: RowProblem, factor: Floats) -> None:
        self.problem, self.factor, self.size = problem, factor, 0
        self.basis, self.images = np.empty((2, CAPACITY, len(factor)))  # V, orthonormal under diag(G), and VG
        self.gram, self.penalty = np.empty((2, CAPACITY, CAPACITY))  # VGV' and VFV'
        self.cross = np.empty(CAPACITY)

    def path(self, alphas: Floats) -> Path:
        if len(self.problem.spreads) > 1:  # the basis that suits one target is of little use to another
            return Path.joined([IterativeRidge(one, self.factor).path(alphas) for one in self.problem.by_target()])
        support = np.flatnonzero(self.problem.diagonal > 0)
        coef, warning = np.empty((len(alphas), len(support))), None
        for index, alpha in enumerate(alphas):
            solution, trouble = self._solve(alpha)
            coef[index], warning = solution[support], trouble or warning
        path = Path(support, coef.T, warning)
        return path.doubting(None if warning else self._doubtful(path, alphas))

    def _doubtful(self, path: Path, alphas: Floats) -> Bools:
        problem, factor = self.problem, self.factor[path.support]
        diagonal, free = problem.diagonal[path.support], path.support[factor == 0]
        if len(free) and dependence(problem, free) is Dependence.NEAR:
            return np.ones(len(alphas), bool)
        least_ridge = alphas * np.min(factor / diagonal, where=factor > 0, initial=1 / EPS)
        whole = np.linalg.norm(problem.cross[path.support] / np.sqrt(diagonal))
        size = np.sqrt(np.einsum("j,jk,jk->k", diagonal, path.coef, path.coef))
        weak = (least_ridge < 1e-5) & (FINEST * whole + EPS * size > MOST_ERROR * least_ridge * size)
        return weak & (weak.any() and not self._recovers(alphas[weak].min()))

    def _recovers(self, alpha: float) -> bool:
        """Whether random coefficients are found again from their own right-hand side."""
        problem = self.problem
        ridge = np.where(problem.diagonal > 0, alpha * self.factor, 0.0)
        measure = reciprocal(problem.diagonal + ridge)
        probe = np.random.default_rng(0).standard_normal(len(ridge)) * np.sqrt(measure)
        right = problem.times(probe) + ridge * probe
        found = conjugate_gradient(problem, ridge, right, FINEST * float(right**2 @ measure) ** 0.5, measure)[0]
        errors = (found - probe)[ridge > 0] / np.sqrt(measure[ridge > 0])
        return bool(np.linalg.norm(errors) <= 10 * MOST_ERROR * len(ridge) ** 0.5)

    def _solve(self, alpha: float) -> tuple[Floats, str | None]:
        problem = self.problem
        ridge = np.where(problem.diagonal > 0, alpha * self.factor, 0.0)
        measure = reciprocal(problem.diagonal + ridge)
        # The scaled matrix has no eigenvalue far below its smallest scaled ridge, so this leaves b eight digits.
        tolerance = max(1e-8 * float(np.min(ridge * measure, where=ridge > 0, initial=0.1)), FINEST)
        whole = float(problem.cross**2 @ measure) ** 0.5
        while True:
            coef, residual = self._project(alpha, ridge)
            if residual**2 @ measure <= (tolerance * whole) ** 2:
                return coef, None
            if self.size >= SINGLE_STEPS or not self._add(measure * residual):
                break
        correction, norm = conjugate_gradient(problem, ridge, residual, tolerance * whole / 4, measure)
        self._add(correction)
        return coef + correction, unfinished(norm / whole, tolerance)

    def _project(self, alpha: float, ridge: Floats) -> tuple[Floats, Floats]:
        """The minimum within the basis, and its residual."""
        size = self.size
        matrix = self.gram[:size, :size] + alpha * self.penalty[:size, :size]
        matrix.flat[:: size + 1] += 4 * EPS * (1 + matrix.diagonal())  # unpenalised columns may be dependent
        shares = np.linalg.solve(matrix, self.cross[:size])
        coef = shares @ self.basis[:size]
        return coef, self.problem.cross - shares @ self.images[:size] - ridge * coef

    def _add(self, vector: Floats) -> bool:
        size, diagonal = self.size, self.problem.diagonal
        if size == CAPACITY:
            return False
        before = vector**2 @ diagonal
        for _ in range(2):
            vector = vector - (self.basis[:size] @ (diagonal * vector)) @ self.basis[:size]
        after = vector**2 @ diagonal
        if not after > 1e-20 * before:
            return False
        vector = self.basis[size] = vector / after**0.5
        image = self.images[size] = self.problem.times(vector)
        self.size = end = size + 1
        self.gram[size, :end] = self.gram[:end, size] = self.basis[:end] @ image
        self.penalty[size, :end] = self.penalty[:end, size] = self.basis[:end] @ (self.factor * vector)
        self.cross[size] = vector @ self.problem.cross
        return True
