"""Fisher's information at an unpenalised fit, and the coefficients that separation leaves without an optimum."""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from leastwise.fitters.fitter import Estimate, Information
from leastwise.fitters.glm.kernels import INFORMATION
from leastwise.fitters.glm.over_blocks import BlockLikelihood
from leastwise.runtime.double import rounded

LEAST_INFORMATION = 1e-7
"""Under separation, a direction with less than this share of its information under the null model has none."""
LEAST_LOADING = 1e-4


def with_information(estimate: Estimate, likelihood: BlockLikelihood) -> Estimate:
    """It is factorised in a basis where the columns are orthonormal under the rows' own weights."""
    fold = estimate.fold
    solution = estimate.solution
    assert solution is not None
    count = fold.columns.count
    lead = int(fold.columns.spec.intercept)
    coef = np.append(estimate.path.dense(count)[:, 0], fold.at_origin(estimate.path)[:lead])
    likelihood.renew(coef[None], np.ones(1, dtype=bool), False, INFORMATION)
    matrix = np.zeros((count + 1, count + 1))
    places = np.append(np.arange(1, count + 1), [0] * lead).astype(np.intp)
    matrix[np.ix_(places, places)] = likelihood.hessians[0]
    basis = np.zeros((count + 1, lead + len(solution.kept)))
    basis[0, :lead] = 1.0
    basis[solution.kept + 1, lead:] = rounded(solution.root)
    whitened = basis.T @ matrix @ basis
    unbounded = np.zeros(count + 1, dtype=bool)
    factor, failed = dpotrf(whitened)
    if not (failed or estimate.separated):
        return replace(estimate, information=Information(matrix, basis @ dtrtri(factor)[0], unbounded))
    values, vectors = np.linalg.eigh(whitened)
    finite = values > LEAST_INFORMATION * fold.curvature
    directions = basis @ vectors
    loadings = np.square(rounded(fold.transform.reported(directions[1:], directions[0])))
    unbounded = loadings[:, ~finite].sum(axis=1) > LEAST_LOADING**2 * loadings.sum(axis=1)
    root = directions[:, finite] / np.sqrt(values[finite])
    return replace(estimate, information=Information(matrix, root, unbounded))
