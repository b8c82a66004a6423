"""Wald tests and their reference distributions. With `dof=None`, t becomes the normal and F becomes chi-square."""

import numpy as np

from leastwise.inference.records import JointTest
from leastwise.runtime.arrays import Floats


def wald_test(name: str, coef: Floats, factor: Floats, signs: Floats, dof: int | None) -> JointTest:
    """Test that all of `coef` are 0, by b' V^-1 b with V = factor @ diag(signs) @ factor.T.

    The test is undefined unless V is positive definite.
    """
    undefined = JointTest(name, len(coef))
    sizes = np.linalg.norm(factor, axis=1)
    if not (len(coef) and sizes.all()):
        return undefined
    coef = coef / sizes
    factor = factor / sizes[:, None]
    whitened, _, rank, _ = np.linalg.lstsq(factor, coef, rcond=1e-12)
    if rank < len(coef):
        return undefined
    if (signs < 0).any():
        values, vectors = np.linalg.eigh((factor * signs) @ factor.T)
        if values[0] <= 1e-12:
            return undefined
        whitened = coef @ vectors / np.sqrt(values)
    return f_test(name, float(whitened @ whitened), len(coef), dof)


def f_test(name: str, chi_square: float, count: int, dof: int | None) -> JointTest:
    """The test of `count` restrictions, from their Wald statistic."""
    from scipy.special import chdtrc, fdtrc

    chi_square = max(chi_square, 0.0)
    if dof is None:
        return JointTest(name, count, chi_square, float(chdtrc(count, chi_square)))
    return JointTest(name, count, chi_square / count, float(fdtrc(count, dof, chi_square / count)))


def two_sided(statistics: Floats, dof: int | None) -> Floats:
    """The two-sided p-values of t statistics."""
    from scipy.special import ndtr, stdtr

    return 2 * (ndtr(-np.abs(statistics)) if dof is None else stdtr(dof, -np.abs(statistics)))


def quantile(chance: float, dof: int | None) -> float:
    """Of the t distribution."""
    from scipy.special import ndtri, stdtrit

    return float(ndtri(chance) if dof is None else stdtrit(dof, chance))
