"""(S + alpha I) x = c for many alphas from one Krylov space, where S is large and well conditioned.

The error in x is at most its residual over alpha, and the least alpha has the largest residual.
"""

import numpy as np

from leastwise.runtime.arrays import Floats
from leastwise.runtime.blas import lapack

LEAST_ORDER = 1_000
ERROR, LEAST_ALPHA = 1e-8, 1e-6
"""Relative to x, and to the norm of S."""
CHECK = 20


def lanczos(matrix: Floats, right: Floats, alphas: Floats) -> Floats | None:
    """A row x for each alpha. None as soon as it seems that a factorisation would be quicker."""
    most, size, least = len(matrix) // 8, float(np.linalg.norm(right)), alphas.min(keepdims=True)
    if len(matrix) < LEAST_ORDER or not size or least[0] < LEAST_ALPHA * matrix.diagonal().max():
        return None
    basis, diagonal, beside, previous = np.empty((most + 1, len(right))), np.empty(most), np.empty(most), np.inf
    basis[0] = right / size
    for count in range(1, most + 1):
        vector = matrix @ basis[count - 1]
        diagonal[count - 1] = vector @ basis[count - 1]
        for _ in range(2):
            vector -= (basis[:count] @ vector) @ basis[:count]
        beside[count - 1] = length = np.linalg.norm(vector)
        if (norm := diagonal[:count].max() + beside[:count].max()) * LEAST_ALPHA > least[0]:
            return None
        if count % CHECK == 0 or length < ERROR * LEAST_ALPHA * norm:
            (shares,) = _shares(diagonal[:count], beside[:count], least)
            excess = length * abs(shares[-1]) / (ERROR * least[0] * np.linalg.norm(shares))
            if excess <= 1:
                return size * _shares(diagonal[:count], beside[:count], alphas) @ basis[:count]
            if np.log(excess) * CHECK > np.log(previous / excess) * (most - count):
                return None
            previous = excess
        basis[count] = vector / length
    return None


def _shares(diagonal: Floats, beside: Floats, alphas: Floats) -> Floats:
    """(T + alpha I)^-1 e_1 for each alpha, as one long tridiagonal system."""
    rows = np.zeros((len(alphas), len(diagonal)))
    rows[:, 0] = 1.0
    links = np.tile(np.append(beside[:-1], 0.0), len(alphas))
    lapack("dptsv", rows.size, 1, diagonal + alphas[:, None], links, rows, rows.size)
    return rows
