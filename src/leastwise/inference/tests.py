"""Joint tests that some coefficients are all 0."""

import numpy as np

from leastwise.inference.records import JointTest
from leastwise.runtime.arrays import Floats


def wald_test(name: str, coef: Floats, factor: Floats, dof: int) -> JointTest:
    """From b' V^-1 b, with the covariance V = factor @ factor.T. Too few clusters make V singular, and it undefined."""
    sizes = np.linalg.norm(factor, axis=1)
    if len(coef) and sizes.all():
        scores, _, rank, _ = np.linalg.lstsq(factor / sizes[:, None], coef / sizes, rcond=1e-12)
        if rank == len(coef):
            return f_test(name, float(scores @ scores), len(coef), dof)
    return JointTest(name, len(coef))


def f_test(name: str, chi_square: float, count: int, dof: int) -> JointTest:
    from scipy.special import fdtrc

    statistic = max(chi_square, 0.0) / count
    return JointTest(name, count, statistic, float(fdtrc(count, dof, statistic)))
