"""Solve (S + alpha I) x = c for many alphas and many c, where S is positive semi-definite.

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
    """S, whose entry (j, k) is right to about eps * sqrt(sizes[j] * sizes[k])."""

    def __init__(self, matrix: Floats, sizes: Floats) -> None:
        self.matrix = matrix
        self.sizes = sizes
        self._reduced: _Tridiagonal | None = None

    def solve(self, rights: Floats, alphas: Floats) -> tuple[Floats, Bools]:
        """x[t, a] for each row t of `rights` and each alpha a, and the alphas that may give fewer than eight digits."""
        solutions = np.empty((len(rights), len(alphas), len(self.sizes)))
        doubtful = np.zeros(len(alphas), bool)
        shared = np.zeros(len(alphas), bool)
        if not len(self.sizes):
            return solutions, doubtful
        if self._reduced is None and len(alphas) > FEW:
            self._reduced = _Tridiagonal(self.matrix)
        if self._reduced is not None:
            shared = self._reduced.trusted(alphas, self.sizes.max())
            if shared.any():
                rough = self._reduced.solve(rights, alphas[shared])
                solutions[:, shared] = self._polish(rough, rights, alphas[shared])
        for index in np.flatnonzero(~shared):
            solutions[:, index], doubtful[index] = self._by_cholesky(rights, alphas[index])
        return solutions, doubtful

    def _polish(self, solutions: Floats, rights: Floats, alphas: Floats) -> Floats:
        """Give the entries of very small columns their own digits, by one Jacobi step."""
        faint = np.flatnonzero(self.sizes < 1e-4 * SPECTRAL_LIMIT * self.sizes.max())
        if len(faint):
            rows = self.matrix[faint]
            own = self.matrix.diagonal()[faint]
            rows[np.arange(len(faint)), faint] = 0.0
            solutions[:, :, faint] = (rights[:, None, faint] - solutions @ rows.T) / (own + alphas[:, None])
        return solutions

    def _by_cholesky(self, rights: Floats, alpha: float) -> tuple[Floats, bool]:
        count, order = rights.shape
        scale = 1 / np.sqrt(self.sizes + alpha)
        jitter = 0.0
        while True:
            factor = self.matrix * scale
            factor *= scale[:, None]
            factor.flat[:: order + 1] += alpha * scale**2 + jitter
            norm = max(1.0, float(np.linalg.norm(factor)))
            if lapack("dpotrf", "L", order, factor, order) == 0 or jitter > 1:
                break
            jitter = max(16 * jitter, 16 * EPS)
        solution = np.multiply(rights, scale, order="C")
        lapack("dpotrs", "L", order, count, factor, order, solution, order)
        reciprocal = np.ones(1)
        lapack("dpocon", "L", order, factor, order, norm, reciprocal, np.empty(3 * order), np.empty(order, INTEGER))
        return solution * scale, bool(jitter > 0 or not reciprocal[0] >= CHOLESKY_LIMIT)


class _Tridiagonal:
    """T, and the reflectors that make up Q."""

    def __init__(self, matrix: Floats) -> None:
        order = len(matrix)
        self.reflectors = np.array(matrix, np.float64, order="C")
        self.diagonal = np.empty(order)
        self.beside = np.zeros(order)
        self.tau = np.empty(order)
        work = np.empty(BLOCK * order)
        lapack("dsytrd", "L", order, self.reflectors, order, self.diagonal, self.beside, self.tau, work, len(work))

    def _rotate(self, transpose: str, rows: Floats) -> Floats:
        """Multiply each row by Q ("N") or Q' ("T"), in place."""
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

    def solve(self, rights: Floats, alphas: Floats) -> Floats:
        """x[t, a] = Q (T + alpha_a I)^-1 Q' c_t. The alphas' systems, laid end to end, are one tridiagonal system."""
        rows = np.repeat(self._rotate("T", np.array(rights, order="C")), len(alphas), axis=0)
        links = np.tile(self.beside, len(alphas))  # its last entry is 0
        lapack("dptsv", len(links), len(rights), self.diagonal + alphas[:, None], links, rows, len(links))
        return self._rotate("N", rows).reshape(len(rights), len(alphas), -1)
