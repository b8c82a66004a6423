"""Least squares in double-double, leaving out each column that depends on the earlier ones.

Eliminating [G I] row by row gives [L' L^-1]. Before it is scaled, row j of L^-1 is the combination v that leaves
column j's residual on the earlier columns. The column is dependent if that residual is within sum |v_i| noise_i.
The targets come last and are never pivots, so their combinations are the solutions.
"""

import numpy as np

from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.runtime.double import Double, rounded
from leastwise.runtime.double_kernels import add_multiple, exact_product
from leastwise.runtime.jit import kernel
from leastwise.solvers.direct.least_squares import Solution
from leastwise.solvers.problem import Path


@kernel
def _eliminate(
    upper: Floats, upper_low: Floats, inverse: Floats, inverse_low: Floats, noise: Floats, kept: Bools, columns: int
) -> None:
    size = len(upper)
    for j in range(size):
        for k in range(j):
            if kept[k] and upper[k, j] != 0.0:
                a = -upper[k, j]
                a_low = -upper_low[k, j]
                add_multiple(a, a_low, upper[k, j:], upper_low[k, j:], upper[j, j:], upper_low[j, j:])
                add_multiple(a, a_low, inverse[k, : k + 1], inverse_low[k], inverse[j], inverse_low[j])
        limit = 0.0
        for k in range(j + 1):
            limit += abs(inverse[j, k]) * noise[k]
        kept[j] = j < columns and upper[j, j] > limit * limit
        if kept[j]:
            scale = 1.0 / np.sqrt(upper[j, j])
            square, square_low = exact_product(scale, 0.0, scale, 0.0)
            product, product_low = exact_product(square, square_low, upper[j, j], upper_low[j, j])
            scale_low = 0.5 * scale * ((1.0 - product) - product_low)  # one Newton step for 1 / sqrt
            for part in range(2):
                high, low = (upper[j], upper_low[j]) if part else (inverse[j], inverse_low[j])
                for k in range(size):
                    value, error = exact_product(scale, scale_low, high[k], low[k])
                    high[k] = value + error
                    low[k] = error - (high[k] - value)


def exact_least_squares(matrix: Double, noise: Floats, active: Ints, targets: int = 1) -> tuple[Solution, Floats]:
    """Solve from the moments of [Z y], whose last rows and columns are the `targets`.

    Also gives the kept rows of the triangular factor, over `active` and then the targets.
    """
    count = len(active)
    chosen = np.append(active, np.arange(len(matrix) - targets, len(matrix)))
    upper = matrix.take(chosen, 0).take(chosen, 1)
    inverse = Double(np.eye(len(chosen)))
    kept = np.zeros(len(chosen), dtype=bool)
    _eliminate(upper.high, upper.low, inverse.high, inverse.low, noise[chosen], kept, count)
    places = np.flatnonzero(kept)
    dependencies = {int(active[place]): -inverse.high[place, places] for place in np.flatnonzero(~kept[:count])}
    root = inverse.take(places, 0).take(places, 1).T
    coef = -inverse[count:].take(places, 1).T
    residual = np.maximum(upper.high.diagonal()[count:], 0.0)
    return Solution(active[places], coef, root, residual, dependencies), np.triu(upper.high)[places]


def exact_ridge(matrix: Double, noise: Floats, active: Ints, alphas: Floats, factor: Floats) -> Path:
    """Ridge regression from [G c; c' spread], with an elimination for each alpha."""
    coef = np.zeros((len(factor), len(alphas)))
    for index, alpha in enumerate(alphas):
        shifted = matrix.copy()
        shifted[active, active] += Double(factor[active]) * alpha
        solution = exact_least_squares(shifted, noise, active)[0]
        coef[solution.kept, index] = rounded(solution.coef)[:, 0]
    return Path(active, coef[active])
