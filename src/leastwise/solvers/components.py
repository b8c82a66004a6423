"""Principal components, and regression on the leading ones.

PCR with k components minimises loss(b) over the span of G's k leading eigenvectors.
"""

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.solvers.problem import Gram, Path, running_path
from leastwise.solvers.spectrum import eigenpairs


def principal_components(problem: Gram, count: int | None = None) -> tuple[Floats, Floats]:
    """Up to `count` variances, descending, and their unit vectors as columns. Null directions are left out.

    Each vector's largest entry is positive; of entries that tie to six digits, the first.
    """
    variances, vectors = eigenpairs(problem.matrix)
    variances, vectors = variances[:count], vectors[:, :count]
    if not len(variances):
        return variances, vectors
    sizes = np.abs(vectors)
    leading = np.argmax(sizes >= (1 - 1e-6) * sizes.max(axis=0), axis=0)
    return variances, vectors * np.sign(vectors[leading, np.arange(len(variances))])


def pcr_path(problem: Gram, components: Ints) -> Path:
    """A solution for each number of components. Numbers past the rank repeat the last solution."""
    variances, vectors = principal_components(problem, int(np.max(components)))
    return running_path(problem, vectors * (problem.cross @ vectors / variances), components)
