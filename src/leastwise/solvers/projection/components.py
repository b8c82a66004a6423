"""Principal components, and regression on the leading ones.

PCR with k components minimises loss(b) over the span of G's k leading eigenvectors. They come from a direct
decomposition or, when rows and columns are both many, from Lanczos iteration run to machine precision.
"""

import numpy as np

from leastwise.errors import LimitError
from leastwise.runtime.arrays import Floats, Ints
from leastwise.solvers.direct.compression import compress
from leastwise.solvers.direct.spectrum import MOST_CONDITION, conditions, eigenpairs, leaves_gradient, noise_level
from leastwise.solvers.problem import Gram, Path, running_path
from leastwise.solvers.rows.problem import RowProblem


def principal_components(problem: Gram | RowProblem, count: int | None = None) -> tuple[Floats, Floats]:
    """Up to `count` variances, descending, and their unit vectors as columns. Null directions are left out.

    Each vector's largest entry is positive; of entries that tie to six digits, the first.
    """
    variances, vectors, _ = _leading(problem, count)
    if not len(variances):
        return variances, vectors
    sizes = np.abs(vectors)
    leading = np.argmax(sizes >= (1 - 1e-6) * sizes.max(axis=0), axis=0)
    return variances, vectors * np.sign(vectors[leading, np.arange(len(variances))])


def pcr_path(problem: Gram | RowProblem, components: Ints) -> Path:
    """A solution for each number of components. Numbers past the rank repeat the last solution."""
    variances, vectors, trusted = _leading(problem, int(np.max(components)))
    path = running_path(problem, vectors * (problem.cross @ vectors / variances), components)
    return path.doubting(np.asarray(components) > trusted)


def _leading(problem: Gram | RowProblem, count: int | None) -> tuple[Floats, Floats, float]:
    """Variances, vectors, and the number of components past which PCR may have fewer than eight digits."""
    if isinstance(problem, Gram):
        variances, vectors = eigenpairs(problem.matrix)
        faint = conditions(problem.diagonal, variances, vectors) > MOST_CONDITION
        complete = len(variances) == len(vectors) or not leaves_gradient(problem, vectors / np.sqrt(variances)).any()
        vectors = vectors[:, :count]
    elif small := compress(problem, np.ones(len(problem.diagonal))):
        variances, vectors = eigenpairs(small.gram.matrix)
        faint = small.faint(variances, vectors)
        complete = small.complete(problem, variances, vectors)
        vectors = small.lift(problem, vectors[:, :count])
    else:
        variances, vectors = _lanczos(problem, count)
        faint = MOST_CONDITION * variances < variances.max(initial=0.0)
        complete = len(variances) == count
    trusted = faint.argmax() if faint.any() else np.inf if complete else len(variances)
    return variances[:count], vectors, float(trusted)


def _lanczos(rows: RowProblem, count: int | None) -> tuple[Floats, Floats]:
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    columns = len(rows.diagonal)
    live = rows.diagonal > 0
    most = min(len(rows.used), int(np.count_nonzero(live))) // 2
    if count is None or count > most:
        raise LimitError(
            f"With {len(rows.used):,} rows and {columns:,} columns, at most {most:,} principal components can be "
            "found. Set `components` to a smaller number."
        )
    if not count:
        return np.empty(0), np.empty((columns, 0))
    size = rows.diagonal.max()  # ARPACK's test of convergence is not relative for very small eigenvalues
    operator = LinearOperator((columns, columns), lambda vector: rows.times(vector) / size, dtype=np.float64)
    try:
        values, vectors = eigsh(operator, count, which="LA", v0=np.random.default_rng(0).normal(size=columns) * live)
    except ArpackError as failure:
        raise LimitError(
            f"The leading {count:,} principal components could not be told apart from the rest. "
            "Change `components`, or use ridge or PLS."
        ) from failure
    kept = np.flatnonzero(values > noise_level(columns, values.max()))[::-1]
    return values[kept] * size, vectors[:, kept] * live[:, None]
