"""Ridge regression: minimises loss(b) + alpha * sum(factor * b^2) / 2.

Unpenalised columns are regressed out and the rest are divided by sqrt(factor), which leaves (S + alpha I) x = c. That
is solved directly, so there is no stopping rule. On rows, `diagonal_block` eliminates a large category. Other rows are
compressed to a small problem; if they are too many for that, `iterative` solves them by its own rule.
"""

import numpy as np

from leastwise.runtime.arrays import Bools, Floats
from leastwise.solvers.direct.compression import compress
from leastwise.solvers.direct.diagonal_block import diagonal_block, large_category
from leastwise.solvers.direct.iterative import iterative_ridge
from leastwise.solvers.direct.shifted import CHOLESKY_LIMIT, ShiftedSystem
from leastwise.solvers.direct.spectrum import Spectrum, above_rounding, eigenpairs, leaves_gradient
from leastwise.solvers.problem import Gram, Path, Problem
from leastwise.solvers.rows.problem import RowProblem

MOST_OMITTED = 1e-7


def ridge_path(problem: Gram | RowProblem, alphas: Floats, factor: Floats) -> Path:
    """Solutions for each target and alpha. The factorisation stays on `problem`, so a second call is cheap."""
    alphas = np.asarray(alphas, np.float64)
    if isinstance(problem, Gram):
        coef, doubtful = _reduced(problem, factor).solve(problem, alphas)
    elif (levels := large_category(problem, factor > 0)) is not None:
        coef, doubtful = diagonal_block(problem, levels).ridge(alphas, factor, problem.crosses)
    elif small := compress(problem, factor):
        coef, doubtful = _reduced(small.gram, small.factor).solve(small.gram, alphas)
        if len(small.values):
            doubtful |= alphas + small.values[-1] < CHOLESKY_LIMIT * small.values[0]
            # A lost singular value s would add up to s |y| / alpha to the coefficients.
            size = np.linalg.norm(coef[len(small.kept) :], axis=0).reshape(doubtful.shape)
            doubtful |= small.lost * np.sqrt(problem.spreads)[:, None] > MOST_OMITTED * alphas * size
        coef = small.lift(problem, coef)
    else:
        return Path.joined([iterative_ridge(one, alphas, factor) for one in problem.by_target()])
    support = np.flatnonzero(problem.diagonal > 0)
    return Path(support, coef[support]).doubting(doubtful.ravel())


def shares_factorisation(problem: Problem) -> bool:
    """Whether a whole path costs little more than one alpha."""
    if not isinstance(problem, RowProblem):
        return True
    factor = np.ones(len(problem.diagonal))
    return large_category(problem, factor > 0) is None and compress(problem, factor) is not None


def ridge_spectrum(problem: Gram | RowProblem, factor: Floats) -> Spectrum | None:
    """None if `problem` has too many rows and too many columns."""
    if isinstance(problem, Gram):
        values, directions = _reduced(problem, factor).spectrum()
    elif small := compress(problem, factor, needed=True):
        values, directions = _reduced(small.gram, small.factor).spectrum()
        directions = small.lift(problem, directions)
    else:
        return None
    return Spectrum(values, directions, (problem.crosses @ directions).T)


def _reduced(problem: Gram, factor: Floats) -> "_Reduced":
    key = ("ridge", factor.tobytes())
    if key not in problem.factorisations:
        problem.factorisations[key] = _Reduced(problem, factor)
    return problem.factorisations[key]


class _Reduced:
    """The system in the penalised columns, and the way back to all of them. It depends on G alone."""

    def __init__(self, gram: Gram, factor: Floats) -> None:
        self.columns = len(factor)
        live = gram.diagonal > 0
        free = np.flatnonzero(live & (factor == 0))
        penalised = np.flatnonzero(live & (factor > 0))
        self.free = free
        self.penalised = penalised
        matrix = gram.matrix if len(penalised) == self.columns else gram.matrix[penalised][:, penalised]
        self.basis = np.zeros((0, 0))
        self.shaky = False
        if len(free):
            sd = np.sqrt(gram.diagonal[free])
            self.block = gram.matrix[np.ix_(free, free)]
            values, vectors = above_rounding(self.block / np.outer(sd, sd))
            self.basis = vectors / np.sqrt(values) / sd[:, None]
            self.overlap = self.basis.T @ gram.matrix[np.ix_(free, penalised)]
            self.shaky = bool(values[-1] < CHOLESKY_LIMIT * values[0])
            matrix = matrix - self.overlap.T @ self.overlap
        self.scale = 1 / np.sqrt(factor[penalised])
        if (self.scale != 1).any():
            matrix = matrix * np.outer(self.scale, self.scale)
        self.system = ShiftedSystem(matrix, gram.diagonal[penalised] * self.scale**2)

    def _expand(self, solutions: Floats) -> Floats:
        """Full-length coefficients, where the unpenalised columns cancel what they share with the others."""
        coef = np.zeros((self.columns, solutions.shape[1]))
        coef[self.penalised] = solutions * self.scale[:, None]
        if len(self.free):
            coef[self.free] = -self.basis @ (self.overlap @ coef[self.penalised])
        return coef

    def solve(self, gram: Gram, alphas: Floats) -> tuple[Floats, Bools]:
        """Coefficients as in a `Path`, and which are doubtful, with a row for each target."""
        rights = gram.crosses.take(self.penalised, 1)
        shaky = np.full(len(rights), self.shaky)  # whether the unpenalised fit is in doubt
        if len(self.free):
            unpenalised = Gram(self.block, gram.crosses.take(self.free, 1), gram.spreads)
            fitted = unpenalised.crosses @ self.basis
            rights -= fitted @ self.overlap
            shaky |= leaves_gradient(unpenalised, self.basis)
        solutions, doubtful = self.system.solve(rights * self.scale, alphas)
        coef = self._expand(solutions.reshape(len(rights) * len(alphas), len(self.penalised)).T)
        if len(self.free):
            coef[self.free] += np.repeat(self.basis @ fitted.T, len(alphas), axis=1)
        return coef, doubtful | shaky[:, None]

    def spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = eigenpairs(self.system.matrix, self.system.sizes)
        unpenalised = np.zeros((self.columns, self.basis.shape[1]))
        unpenalised[self.free] = self.basis
        directions = np.hstack([unpenalised, self._expand(vectors / np.sqrt(values))])
        return np.concatenate([np.full(self.basis.shape[1], np.inf), values]), directions
