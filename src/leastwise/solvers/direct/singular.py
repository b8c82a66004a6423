"""Ridge, principal components and minimum-norm least squares from the singular values of a `Root`.

Unpenalised columns are regressed out, and the rest are divided by sqrt(factor), which leaves U S V'. The ridge solution
is then V S / (S^2 + alpha) U't. Nothing is squared before it is decomposed, and there is no stopping rule.
"""

import numpy as np
from scipy.linalg import qr

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.blas import lapack
from leastwise.solvers.direct.root import Root, independent_part
from leastwise.solvers.direct.spectrum import Spectrum
from leastwise.solvers.problem import Path, Problem, running_path

GRADED = 1e3
"""A ratio between the norms of columns past which an ordinary SVD costs the small ones digits."""


def singular_ridge(root: Root, alphas: Floats, factor: Floats) -> Path:
    """With alpha 0 and factors of 1, this is minimum-norm least squares."""
    return Path(root.columns, singular_spectrum(root, factor).ridge(alphas)[root.columns])


def singular_pcr(problem: Problem, root: Root, components: Ints) -> Path:
    spectrum = singular_spectrum(root, np.ones(len(problem.diagonal)))
    return running_path(problem, spectrum.directions * spectrum.projection.T, components)


def singular_spectrum(root: Root, factor: Floats) -> Spectrum:
    """`factor` has an entry for every column of the problem."""
    free = factor[root.columns] == 0
    matrix = root.matrix[:, ~free]
    noise = root.noise[~free]
    target = root.target
    scale = factor[root.columns[~free]] ** -0.5

    # Of dependent unpenalised columns, the shortest combination on the standardised scale is taken.
    sd = np.linalg.norm(root.matrix[:, free], axis=0)
    basis, upper, _ = independent_part(root.matrix[:, free], root.noise[free])
    left, singular, right = _svd(upper / sd)
    basis = basis @ left
    inverse = right / singular / sd[:, None]
    fitted = target @ basis
    overlap = basis.T @ matrix
    if free.any():
        noise = noise + root.noise[free] @ np.abs(inverse @ overlap)
        complement, matrix, _ = independent_part(matrix - basis @ overlap, noise)
        target = (target - basis @ fitted) @ complement

    left, singular, right = _svd(matrix * scale)
    penalised = right / singular * scale[:, None]
    directions = np.zeros((len(factor), len(fitted) + len(singular)))
    directions[root.columns[free]] = np.hstack([inverse, -inverse @ (overlap @ penalised)])
    directions[root.columns[~free], len(fitted) :] = penalised
    values = np.append(np.full(len(fitted), np.inf), singular**2)
    return Spectrum(values, directions, np.append(fitted, target @ left)[:, None])


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """U, S descending and V, for independent rows, whatever the scales of the columns."""
    rank = len(matrix)
    norms = np.linalg.norm(matrix, axis=0)
    if not rank:
        return np.empty((0, 0)), np.empty(0), matrix.T
    if norms.max() <= GRADED * norms.min():
        left, singular, right = np.linalg.svd(matrix, full_matrices=False)
        return left, singular, right.T
    # Sorted and pivoted QR keeps each column's digits, and so do Jacobi rotations of its triangle.
    order = np.argsort(-norms, kind="stable")
    basis, upper, pivots = qr(matrix.T[order], mode="economic", pivoting=True)
    left = np.array(upper.T, order="F")
    turns = np.empty((rank, rank), order="F")
    singular = np.empty(rank)
    work = np.empty(2 * rank + 6)
    lapack("dgesvj", "L", "U", "V", rank, rank, left, rank, singular, 0, turns, rank, work, len(work))
    return left[np.argsort(pivots)], singular * work[0], (basis @ turns)[np.argsort(order)]
