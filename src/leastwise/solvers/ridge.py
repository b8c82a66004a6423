"""Ridge regression: minimises loss(b) + alpha * sum(factor * b^2) / 2.

Unpenalised columns are regressed out and the rest are divided by sqrt(factor), which leaves (S + alpha I) x = c. That
is solved directly, so there is no stopping rule.
"""

import numpy as np

from leastwise.runtime.arrays import Floats
from leastwise.solvers.problem import Gram, Path
from leastwise.solvers.shifted import CHOLESKY_LIMIT, ShiftedSystem
from leastwise.solvers.spectrum import above_rounding, eigenpairs


def ridge_path(problem: Gram, alphas: Floats, factor: Floats) -> Path:
    """Solutions for each of `alphas`. The factorisation stays on `problem`, so a second call is cheap."""
    return _reduced(problem, factor).path(np.asarray(alphas, np.float64))


def ridge_spectrum(problem: Gram, factor: Floats) -> tuple[Floats, Floats] | None:
    """`values` and `directions` D with D'GD = I, such that b = D @ (D'c / (1 + alpha / values)).

    Unpenalised directions have the value infinity, and null directions are left out.
    """
    return _reduced(problem, factor).spectrum()


def _reduced(problem: Gram, factor: Floats) -> "_Primal":
    key = ("ridge", factor.tobytes())
    if key not in problem.cache:
        problem.cache[key] = _Primal(problem, factor)
    return problem.cache[key]


class _Primal:
    """The p x p form."""

    def __init__(self, gram: Gram, factor: Floats) -> None:
        self.columns = len(factor)
        live = gram.diagonal > 0
        free, penalised = np.flatnonzero(live & (factor == 0)), np.flatnonzero(live & (factor > 0))
        self.support, self.free, self.penalised = np.flatnonzero(live), free, penalised
        matrix = gram.matrix if len(penalised) == self.columns else gram.matrix[penalised][:, penalised]
        right = gram.cross[penalised]
        self.basis, self.shaky = np.zeros((0, 0)), False
        if len(free):
            sd = np.sqrt(gram.diagonal[free])
            values, vectors = above_rounding(gram.matrix[np.ix_(free, free)] / np.outer(sd, sd))
            self.basis = vectors / np.sqrt(values) / sd[:, None]
            self.shaky = bool(values[-1] < CHOLESKY_LIMIT * values[0])
            self.overlap = self.basis.T @ gram.matrix[np.ix_(free, penalised)]
            self.fitted = self.basis.T @ gram.cross[free]
            matrix, right = matrix - self.overlap.T @ self.overlap, right - self.overlap.T @ self.fitted
        self.scale = 1 / np.sqrt(factor[penalised])
        if (self.scale != 1).any():
            matrix = matrix * np.outer(self.scale, self.scale)
        self.system = ShiftedSystem(matrix, right * self.scale, gram.diagonal[penalised] * self.scale**2)

    def _expand(self, solutions: Floats) -> Floats:
        """Full-length coefficients, where the unpenalised columns cancel what they share with the others."""
        coef = np.zeros((self.columns, solutions.shape[1]))
        coef[self.penalised] = solutions * self.scale[:, None]
        if len(self.free):
            coef[self.free] = -self.basis @ (self.overlap @ coef[self.penalised])
        return coef

    def path(self, alphas: Floats) -> Path:
        solutions, doubtful = self.system.solve(alphas)
        coef = self._expand(solutions)
        if len(self.free):
            coef[self.free] += (self.basis @ self.fitted)[:, None]
        doubtful |= self.shaky
        return Path(self.support, coef[self.support], doubtful=doubtful if doubtful.any() else None)

    def spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = eigenpairs(self.system.matrix, self.system.sizes)
        unpenalised = np.zeros((self.columns, self.basis.shape[1]))
        unpenalised[self.free] = self.basis
        directions = np.hstack([unpenalised, self._expand(vectors / np.sqrt(values))])
        return np.concatenate([np.full(self.basis.shape[1], np.inf), values]), directions
