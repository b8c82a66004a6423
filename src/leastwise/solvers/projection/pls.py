"""Partial least squares for one target.

With k components, PLS minimises loss(b) over the span of c, Gc, ..., G^(k-1) c. Each component's weights are the
current gradient, made G-orthogonal to the earlier components; doing that twice keeps them orthogonal in floating point.
It stops early when the gradient, or the variance of a new component, is no more than rounding.
"""

import numpy as np

from leastwise.runtime.arrays import EPS, Ints
from leastwise.solvers.problem import Path, Problem, running_path


def pls_path(problem: Problem, components: Ints) -> Path:
    """A solution for each number of components. Numbers past the rank repeat the last solution."""
    sd = np.sqrt(np.maximum(problem.diagonal, 0.0))
    most = min(int(np.max(components)), int(np.count_nonzero(sd)))
    directions, images = np.empty((most, len(sd))), np.empty((most, len(sd)))  # D with DGD' = I, and DG
    amounts = np.empty(most)
    gradient = problem.cross.copy()
    size = max(problem.spread, 0.0) ** 0.5
    found = 0
    while found < most and (np.abs(gradient) > 8 * EPS * size * sd).any():
        direction = gradient / np.abs(gradient).max()
        for _ in range(2):
            direction -= (images[:found] @ direction) @ directions[:found]
        image = problem.times(direction)
        variance = direction @ image
        length = np.abs(direction) @ sd
        if not variance > 4 * EPS * length**2:
            break
        norm = variance**0.5
        directions[found] = direction / norm
        images[found] = image / norm
        found += 1
        amounts[found - 1] = 0.0
        correction = directions[:found] @ gradient  # but for rounding, only the newest entry is not 0
        amounts[:found] += correction
        gradient -= correction @ images[:found]
        size += abs(correction[-1]) * length / norm
    return running_path(problem, directions[:found].T * amounts[:found], components)
