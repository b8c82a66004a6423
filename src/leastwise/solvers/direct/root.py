"""A square root of a problem, for the settings at which its Gram matrix has too few digits.

G = A'A has the square of A's condition number. R and t with loss(b) = |t - R b|^2 / 2 + constant have A's own, and
come from the rows by orthogonal steps, or from moments in double-double by Cholesky factorisation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from leastwise.runtime import memory
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import Double
from leastwise.solvers.direct.exact_least_squares import exact_least_squares
from leastwise.solvers.direct.spectrum import noise_level
from leastwise.solvers.rows.problem import RowProblem

MOST_ENTRIES = 1 << 26
"""The size up to which a sparse table may be made dense."""
COPIES = 16
"""Of the table, at worst, with two folds at work."""


@dataclass
class Root:
    columns: Ints
    """The problem's columns that take part, ascending."""
    matrix: Floats
    """R, whose rows are independent."""
    target: Floats
    noise: Floats
    """For each column, the norm of its rounding."""
    spread: float

    def loss(self, coef: Floats) -> Floats:
        """For each column of `coef`, which has a row for every column of the problem."""
        residuals = self.target[:, None] - self.matrix @ coef[self.columns]
        return (np.square(residuals).sum(axis=0) + max(self.spread - self.target @ self.target, 0.0)) / 2


def root_of_rows(rows: RowProblem) -> Root | None:
    """None if a dense copy would be too large."""
    live = np.flatnonzero(rows.diagonal > 0)
    entries = len(live) * len(rows.used)
    if entries > max(MOST_ENTRIES, 2 * rows.store.entries) or 8 * COPIES * entries > memory.budget():
        return None
    block = rows.block(live)
    matrix = block.array()[:, np.argsort(block.columns)]
    target = rows.target
    noise = noise_level(min(matrix.shape), 1.0) * rows.magnitudes[live]
    means = rows.root @ matrix
    if (np.abs(means) <= 16 * noise).all():  # the rounding of the means must not pass for a direction
        matrix -= np.outer(rows.root, means)
    if len(matrix) > len(live):
        upper = qr(np.column_stack([matrix, target]), mode="raw", overwrite_a=True, check_finite=False)[1]
        matrix = upper[:-1, :-1]
        target = upper[:-1, -1]
    basis, matrix, _ = independent_part(matrix, noise)
    return Root(live, matrix, target @ basis, noise, rows.spread)


def root_of_moments(moments: Double, noise: Floats, active: Ints) -> Root:
    """From [G c; c' spread], and the rounding of its columns."""
    upper = exact_least_squares(moments, noise, active)[1]
    return Root(active, upper[:, :-1], upper[:, -1], noise[active], float(moments.high[-1, -1]))


def independent_part(matrix: Floats, noise: Floats) -> tuple[Floats, Floats, Ints]:
    """Orthonormal Q and R with Q R = matrix to within each column's `noise`, and the columns where R is triangular."""
    if not matrix.size:
        return np.empty((len(matrix), 0)), np.empty((0, len(noise))), np.empty(0, np.intp)
    basis, upper, order = qr(matrix / noise, mode="economic", pivoting=True, overwrite_a=True, check_finite=False)
    rank = np.count_nonzero(np.abs(upper.diagonal()) > 1)
    return basis[:, :rank], upper[:rank, np.argsort(order)] * noise, order[:rank]
