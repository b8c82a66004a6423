"""Joint tests that some coefficients are all 0."""

import numpy as np

from leastwise.inference.records import JointTest
from leastwise.runtime.arrays import Floats


def wald_test(name: str, coef: Floats, factor: Floats, signs: Floats, dof: int | None) -> JointTest:
    """From b' V^-1 b, with V = factor @ diag(signs) @ factor.T. It is undefined unless V is positive definite."""
    sizes = np.linalg.norm(factor, axis=1)
    if len(coef) and sizes.all():
        scores, _, rank, _ = np.linalg.lstsq(factor / sizes[:, None], coef / sizes, rcond=1e-12)
        if rank == len(coef) and (signs > 0).all():
            return f_test(name, float(scores @ scores), len(coef), dof)
        if rank == len(coef):
            values, vectors = np.linalg.eigh((factor * signs) @ factor.T / sizes / sizes[:, None])
            if values[0] > 1e-12:
                return f_test(name, float(np.square(coef / sizes @ vectors) @ (1 / values)), len(coef), dof)
    return JointTest(name, len(coef))


def f_test(name: str, chi_square: float, count: int, dof: int | None) -> JointTest:
    """With no `dof`, the chi-square test."""
    from scipy.special import chdtrc, fdtrc

    chi_square = max(chi_square, 0.0)
    if dof is None:
        return JointTest(name, count, chi_square, float(chdtrc(count, chi_square)))
    return JointTest(name, count, chi_square / count, float(fdtrc(count, dof, chi_square / count)))


def two_sided(statistics: Floats, dof: int | None) -> Floats:
    """The p-values of t statistics, or with no `dof` of z statistics."""
    from scipy.special import ndtr, stdtr

    return 2 * (ndtr(-np.abs(statistics)) if dof is None else stdtr(dof, -np.abs(statistics)))


def quantile(chance: float, dof: int | None) -> float:
    from scipy.special import ndtri, stdtrit

    return float(ndtri(chance) if dof is None else stdtrit(dof, chance))
