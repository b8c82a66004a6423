"""How near some columns are to being dependent, as far as their Gram matrix can tell."""

from enum import Enum, auto

import numpy as np

from leastwise.runtime.arrays import Ints, reciprocal
from leastwise.runtime.blas import lapack
from leastwise.solvers.direct.compression import SMALL
from leastwise.solvers.direct.shifted import CHOLESKY_LIMIT
from leastwise.solvers.direct.spectrum import noise_level
from leastwise.solvers.problem import Gram
from leastwise.solvers.rows.problem import RowProblem


class Dependence(Enum):
    NONE = auto()
    EXACT = auto()
    """There are null directions, as among a category's levels, and the others are well conditioned."""
    NEAR = auto()
    """Some eigenvalue stands above rounding, but has few digits."""


def dependence(problem: Gram | RowProblem, columns: Ints) -> Dependence:
    """Judged on the standardised scale. A block too large to form is taken to have null directions only."""
    if isinstance(problem, Gram):
        sd = np.sqrt(problem.diagonal[columns])
        matrix = problem.matrix[np.ix_(columns, columns)] / np.outer(sd, sd)
    elif min(len(columns), len(problem.used)) > SMALL:
        return Dependence.EXACT
    else:
        block = problem.block(columns, np.sqrt(reciprocal(problem.diagonal)))
        matrix = block.gram() if len(columns) <= len(problem.used) else block.kernel()
    if not np.isfinite(matrix).all():
        return Dependence.NEAR
    order = len(matrix)
    if order == len(columns) and lapack("dpotrf", "L", order, matrix - CHOLESKY_LIMIT * np.eye(order), order) == 0:
        return Dependence.NONE
    values = np.linalg.eigvalsh(matrix)
    faint = (values > noise_level(order, values[-1])) & (values < CHOLESKY_LIMIT * values[-1])
    return Dependence.NEAR if faint.any() else Dependence.EXACT
