"""Ordinary least squares from moments, by Cholesky factorisation, with an estimate of the digits at risk.

Minimises b'Gb / 2 - c'b. With G = LL', the `root` L^-T gives the solution, its covariance and leverages alike.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dtrtri

from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.runtime.double import Double, rounded
from leastwise.solvers.problem import Gram

MOST_ERROR = 1e-9
"""The relative error beyond which a factorisation in double precision is of no use, even for validation."""


@dataclass
class Solution:
    """Arrays are `Double` when the moments were."""

    kept: Ints
    """The independent columns. Every other coefficient is 0."""
    coef: Floats | Double
    """A row for each kept column, and a column for each target."""
    root: Floats | Double
    """A row for each kept column, with root @ root.T the inverse of their G."""
    residual: Floats
    """The weighted mean squared residual of each target."""
    dependencies: dict[int, Floats] = field(default_factory=dict)
    """For each dependent column, the combination of kept columns that equals it."""

    def in_order(self) -> "Solution":
        """With the columns ascending."""
        order = np.argsort(self.kept)
        dependencies = {place: self.dependencies[place][order] for place in sorted(self.dependencies)}
        return Solution(
            self.kept[order], self.coef.take(order, 0), self.root.take(order, 0), self.residual, dependencies
        )


def least_squares(problem: Gram, noise: Floats, active: Ints) -> Solution | None:
    """Solve, or give None if double precision cannot tell the `active` columns apart.

    `noise` is each column's rounding, as a root mean square.
    """
    gram = problem.matrix.take(active, 0).take(active, 1)
    if not len(active):
        return Solution(active, np.empty((0, len(problem.spreads))), np.empty((0, 0)), problem.spreads)
    factor, failed = dpotrf(gram.T, lower=0)
    if failed:
        return None
    root = dtrtri(factor, overwrite_c=1)[0]
    inflation = np.einsum("ij,ij->i", root, root).dot(gram.diagonal())  # the sum of the variance inflation factors
    if not (EPS * inflation < MOST_ERROR and noise[active].dot(np.abs(root)).max() < 0.25):
        return None
    projections = problem.crosses.take(active, 1).dot(root)  # L^-1 c, a row for each target
    explained = np.einsum("tj,tj->t", projections, projections)
    return Solution(active, root.dot(projections.T), root, problem.spreads - explained)


def rounding_errors(solution: Solution, scales: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """Likely errors in `coef` and in `residual`, when G_ij is rounded at `scales_i * scales_j`."""
    root = rounded(solution.root)
    variances = np.square(scales)
    sizes = np.sqrt(variances.dot(np.square(rounded(solution.coef)))) + np.sqrt(spreads)
    sensitivity = np.sqrt(np.square(root.dot(root.T)).dot(variances))  # the row norms of G^-1 diag(scales)
    errors = EPS * sizes
    return sensitivity[:, None] * errors, errors * sizes


def minimum_norm(upper: Floats, projections: Floats) -> Floats:
    """The shortest b with upper @ b = each column of `projections`, for independent rows.

    QR keeps the condition number unsquared.
    """
    order = np.argsort(-np.abs(upper).max(axis=0, initial=0.0), kind="stable")  # large first suits badly scaled columns
    basis, triangle = np.linalg.qr(upper.T[order])
    shortest = np.empty((len(order), projections.shape[1]))
    shortest[order] = basis @ solve_triangular(triangle, projections, trans="T")
    return shortest
