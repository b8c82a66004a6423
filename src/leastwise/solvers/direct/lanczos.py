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
    most = len(matrix) // 8
    size = float(np.linalg.norm(right))
    least = alphas.min()
    if len(matrix) < LEAST_ORDER or not size or least < LEAST_ALPHA * matrix.diagonal().max():
        return None
    basis = np.empty((most + 1, len(right)))
    diagonal, beside = np.empty((2, most))
    previous = np.inf
    basis[0] = right / size
    for count in range(1, most + 1):
        vector = matrix @ basis[count - 1]
        diagonal[count - 1] = vector @ basis[count - 1]
        for _ in range(2):
            vector -= (basis[:count] @ vector) @ basis[:count]
        beside[count - 1] = length = np.linalg.norm(vector)
        if (norm := diagonal[:count].max() + beside[:count].max()) * LEAST_ALPHA > least:
            return None
        if count % CHECK == 0 or length < ERROR * LEAST_ALPHA * norm:
            solutions = solve_tridiagonal(diagonal[:count], beside[:count], np.eye(1, count), alphas)
            shares = solutions[alphas.argmin()]
            excess = length * abs(shares[-1]) / (ERROR * least * np.linalg.norm(shares))
            if excess <= 1:
                return size * solutions @ basis[:count]
            if np.log(excess) * CHECK > np.log(previous / excess) * (most - count):
                return None
            previous = excess
        basis[count] = vector / length
    return None


def solve_tridiagonal(diagonal: Floats, beside: Floats, rights: Floats, alphas: Floats) -> Floats:
    """(T + alpha I)^-1 c, with a row for each row c of `rights` and each alpha. `beside` has a spare last entry.

    With that entry at 0, the systems for all the alphas, laid end to end, are one tridiagonal system.
    """
    rows = np.repeat(rights, len(alphas), axis=0)
    links = np.tile(np.append(beside[:-1], 0.0), len(alphas))
    lapack("dptsv", len(links), len(rights), diagonal + alphas[:, None], links, rows, len(links))
    return rows
