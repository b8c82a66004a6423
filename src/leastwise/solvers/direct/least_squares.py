"""Ordinary least squares from moments, by Cholesky factorisation, with an estimate of the digits at risk.

Minimises b'Gb / 2 - c'b. With G = LL', the `root` L^-T gives the solution, its covariance and leverages alike.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.solvers.problem import Gram

MOST_ERROR = 1e-9
"""The relative error beyond which a factorisation in double precision is of no use, even for validation."""


@dataclass
class Solution:
    """Arrays are `Double` when the moments were."""

    kept: Ints
    """The independent columns. Every other coefficient is 0."""
    coef: Any
    root: Any
    """Upper triangular, over the kept columns, with root @ root.T the inverse of their G."""
    residual: float
    """The weighted mean squared residual."""
    dependencies: dict[int, Floats] = field(default_factory=dict)
    """For each dependent column, the combination of kept columns that equals it."""


def least_squares(problem: Gram, noise: Floats, active: Ints) -> Solution | None:
    """Solve, or give None if double precision cannot tell the `active` columns apart.

    `noise` is each column's rounding, as a root mean square.
    """
    count = len(active)
    gram = problem.matrix if count == len(problem.cross) else problem.matrix.take(active, 0).take(active, 1)
    if not count:
        return Solution(active, np.empty(0), np.empty((0, 0)), problem.spread)
    factor, failed = dpotrf(gram.T, lower=0)
    if failed:
        return None
    root = dtrtri(factor, overwrite_c=1)[0]
    inflation = np.einsum("ij,ij->i", root, root) @ gram.diagonal()
    if not (EPS * inflation < MOST_ERROR and (noise[active] @ np.abs(root)).max() < 0.25):
        return None
    projection = problem.cross[active] @ root
    return Solution(active, root @ projection, root, float(problem.spread - projection @ projection))


def rounding_errors(solution: Solution, scales: Floats, spread: float) -> tuple[Floats, float]:
    """Likely errors in the coefficients and in the residual, when G_ij is rounded at `scales_i * scales_j`."""
    size = np.linalg.norm(solution.coef * scales) + spread**0.5
    inverse = solution.root @ solution.root.T
    return EPS * size * np.sqrt(np.square(inverse) @ np.square(scales)), float(EPS * size**2)


def minimum_norm(upper: Floats, projection: Floats) -> Floats:
    """The shortest b with upper @ b = projection, for independent rows. QR keeps the condition number unsquared."""
    from scipy.linalg import solve_triangular

    order = np.argsort(-np.abs(upper).max(axis=0, initial=0.0), kind="stable")  # large first suits badly scaled columns
    basis, triangle = np.linalg.qr(upper.T[order])
    shortest = np.empty(len(order))
    shortest[order] = basis @ solve_triangular(triangle, projection, trans="T")
    return shortest
