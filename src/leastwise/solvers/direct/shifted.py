"""Solve (S + alpha I) x = c for many alphas, where S is positive semi-definite.

Many alphas share one reduction S = Q T Q' to tridiagonal form, after which each costs O(p) and its share of one
product with Q. That reduction is accurate only relative to the norm of S, so an alpha for which it would lose more than
eight digits gets its own Cholesky factorisation, whose accuracy does not depend on the scales of the columns.
"""

import numpy as np

from leastwise.runtime.arrays import EPS, Bools, Floats
from leastwise.runtime.blas import INTEGER, lapack

FEW = 6
"""Up to this many Cholesky factorisations cost less than one reduction."""
SPECTRAL_LIMIT = 1e-8
CHOLESKY_LIMIT = 1e-9
"""The reciprocal condition numbers below which a method is not trusted."""
BLOCK = 64


class ShiftedSystem:
    """S and c. Entry (j, k) of S is right to about eps * sqrt(sizes[j] * sizes[k])."""

    def __init__(self, matrix: Floats, right: Floats, sizes: Floats) -> None:
        self.matrix, self.right, self.sizes = matrix, right, sizes
        self._reduced: _Tridiagonal | None = None

    def solve(self, alphas: Floats) -> tuple[Floats, Bools]:
        """The solutions, a column for each alpha, and which of them may have fewer than eight digits."""
        solutions = np.empty((len(alphas), len(self.right)))
        doubtful, shared = np.zeros(len(alphas), bool), np.zeros(len(alphas), bool)
        if not len(self.right):
            return solutions.T, doubtful
        if self._reduced is None and len(alphas) > FEW:
            self._reduced = _Tridiagonal(self.matrix, self.right)
        if self._reduced is not None:
            shared = self._reduced.trusted(alphas, self.sizes.max())
            if shared.any():
                solutions[shared] = self._polish(self._reduced.solve(alphas[shared]), alphas[shared])
        for index in np.flatnonzero(~shared):
            solutions[index], doubtful[index] = self._by_cholesky(alphas[index])
        return solutions.T, doubtful

    def _polish(self, solutions: Floats, alphas: Floats) -> Floats:
        """Give the entries of very small columns their own digits, by one Jacobi step."""
        faint = np.flatnonzero(self.sizes < 1e-4 * SPECTRAL_LIMIT * self.sizes.max())
        if len(faint):
            rows, own = self.matrix[faint], self.matrix.diagonal()[faint]
            rows[np.arange(len(faint)), faint] = 0.0
            solutions[:, faint] = (self.right[faint] - solutions @ rows.T) / (own + alphas[:, None])
        return solutions

    def _by_cholesky(self, alpha: float) -> tuple[Floats, bool]:
        order = len(self.right)
        scale = 1 / np.sqrt(self.sizes + alpha)
        ridge = alpha * scale**2
        jitter = 0.0
        while True:
            factor = self.matrix * scale
            factor *= scale[:, None]
            factor.flat[:: order + 1] += ridge + jitter
            # The norm is at most the order, so a ridge this large settles the matter without an estimate.
            safe = ridge.min() > CHOLESKY_LIMIT * order
            norm = 1.0 if safe else max(1.0, float(np.linalg.norm(factor)))
            if lapack("dpotrf", "L", order, factor, order) == 0 or jitter > 1:
                break
            jitter = max(16 * jitter, 16 * EPS)
        solution = self.right * scale
        lapack("dpotrs", "L", order, 1, factor, order, solution, order)
        reciprocal = np.ones(1)
        if not safe:
            lapack("dpocon", "L", order, factor, order, norm, reciprocal, np.empty(3 * order), np.empty(order, INTEGER))
        return solution * scale, bool(jitter > 0 or not reciprocal[0] >= CHOLESKY_LIMIT)


class _Tridiagonal:
    """T, the reflectors that make up Q, and Q'c."""

    def __init__(self, matrix: Floats, right: Floats) -> None:
        order = len(right)
        self.reflectors = np.array(matrix, np.float64, order="C")
        self.diagonal, self.beside, self.tau = np.empty(order), np.zeros(order), np.empty(order)
        work = np.empty(BLOCK * order)
        lapack("dsytrd", "L", order, self.reflectors, order, self.diagonal, self.beside, self.tau, work, len(work))
        self.right = self._rotate("T", np.array(right, np.float64, ndmin=2))[0]

    def _rotate(self, transpose: str, rows: Floats) -> Floats:
        count, order = rows.shape
        work = np.empty(1 if count == 1 else BLOCK * (count + BLOCK + 1))  # no room selects the unblocked method
        lapack(
            "dormtr", "L", "L", transpose, order, count, self.reflectors, order, self.tau, rows, order, work, len(work)
        )
        return rows

    def trusted(self, alphas: Floats, size: float) -> Bools:
        needed = SPECTRAL_LIMIT * max(size, self.diagonal.max() + np.abs(self.beside).max())
        if alphas.min() > needed:
            return np.ones(len(alphas), bool)
        values = self.diagonal.copy()
        lapack("dsterf", len(values), values, self.beside.copy())
        return alphas + values[0] > needed

    def solve(self, alphas: Floats) -> Floats:
        """A row for each alpha. `beside` ends in 0, so the systems laid end to end are one tridiagonal system."""
        rows = np.tile(self.right, (len(alphas), 1))
        lapack(
            "dptsv", rows.size, 1, self.diagonal + alphas[:, None], np.tile(self.beside, len(alphas)), rows, rows.size
        )
        return self._rotate("N", rows)
