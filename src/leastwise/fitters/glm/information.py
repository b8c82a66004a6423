"""Fisher's information at an unpenalised fit, and the coefficients that separation leaves without an optimum."""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from leastwise.fitters.fitter import Estimate, Information
from leastwise.fitters.glm.kernels import INFORMATION
from leastwise.fitters.glm.over_blocks import BlockLikelihood
from leastwise.runtime.arrays import Floats
from leastwise.runtime.double import rounded
from leastwise.solvers.direct.least_squares import Solution

LEAST_INFORMATION = 1e-7
"""Under separation, a direction with less than this share of its information under the null model has none."""
LEAST_LOADING = 1e-4


def with_information(
    estimates: list[Estimate], solution: Solution | None, likelihood: BlockLikelihood, coef: Floats
) -> list[Estimate]:
    """For each predictor. It is factorised in a basis where the columns are orthonormal under the rows' own weights."""
    assert solution is not None
    fold = estimates[0].fold
    size = fold.columns.count + 1
    lead = int(fold.columns.spec.intercept)
    likelihood.renew(coef[None], np.ones(1, dtype=bool), False, INFORMATION)
    firsts = size * np.arange(len(estimates))
    places = np.append(np.add.outer(firsts, np.arange(1, size)), firsts)[: len(coef)]
    matrix = np.zeros((len(firsts) * size,) * 2)
    matrix[np.ix_(places, places)] = likelihood.hessians[0]
    basis: np.ndarray = np.zeros((size, lead + len(solution.kept)))
    basis[0, :lead] = 1.0
    basis[solution.kept + 1, lead:] = rounded(solution.root)
    if len(estimates) > 1:  # the first class is the reference
        basis = np.kron(np.eye(len(estimates))[:, 1:], basis)
    whitened = basis.T @ matrix @ basis
    factor, failed = dpotrf(whitened)
    if failed or estimates[0].separated:
        values, vectors = np.linalg.eigh(whitened)
        finite = values > LEAST_INFORMATION * (fold.curvature if len(estimates) == 1 else 1 / len(estimates))
        directions = basis @ vectors
        root = directions[:, finite] / np.sqrt(values[finite])
    else:
        root = directions = basis @ dtrtri(factor)[0]
        finite = np.ones(len(factor), dtype=bool)

    def information(own: slice) -> Information:
        loadings = np.square(rounded(fold.transform.reported(directions[own][1:], directions[own][0])))
        unbounded = loadings[:, ~finite].sum(axis=1) > LEAST_LOADING**2 * loadings.sum(axis=1)
        return Information(matrix[own, own], root[own], unbounded)

    pairs = zip(estimates, firsts, strict=True)
    return [replace(each, solution=solution, information=information(slice(at, at + size))) for each, at in pairs]
