"""The extreme curvatures of a function, from products with its matrix of second derivatives."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.runtime.arrays import Floats

ROUNDS = 30


class Curvature(NamedTuple):
    values: Floats
    """Estimates of eigenvalues, ascending. The extreme ones are the most accurate, and err inwards."""
    errors: Floats
    """An eigenvalue lies within this distance of each."""
    directions: Floats
    """A unit row for each."""

    @property
    def largest(self) -> float:
        return float(self.values[-1] + self.errors[-1])

    @property
    def stable_step(self) -> float:
        """Along curvature h, a step multiplies the error by 1 - step * h, which must stay above -1."""
        return 2 / self.largest if self.largest > 0 else math.inf


def measure(times: Callable[[Floats], Floats], live: Floats) -> Curvature:
    """Lanczos' method on a symmetric operator, within the coordinates where `live` is not 0."""
    vector = np.random.default_rng(0).standard_normal(len(live)) * (live != 0)
    basis = np.zeros((min(ROUNDS, int(np.count_nonzero(live))), len(live)))
    projected = np.zeros((len(basis), len(basis)))
    length = np.linalg.norm(vector)
    count = 0
    while count < len(basis) and length > 1e-12 * np.abs(projected).max():
        basis[count] = vector / length
        vector = times(basis[count])
        count += 1
        if not np.isfinite(vector).all():
            break
        projected[count - 1, :count] = basis[:count] @ vector
        for _ in range(2):  # once is not enough to keep the basis orthogonal
            vector = vector - (basis[:count] @ vector) @ basis[:count]
        length = np.linalg.norm(vector)
    if not count:
        return Curvature(np.zeros(1), np.zeros(1), np.zeros((1, len(live))))
    values, vectors = np.linalg.eigh(projected[:count, :count])
    return Curvature(values, length * np.abs(vectors[-1]), vectors.T @ basis[:count])
