"""What the eigenvalues of a quadratic say about minimising it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from leastwise.errors import OptionError
from leastwise.runtime.arrays import EPS, Floats
from leastwise.solvers.minimize.function import real_array


@dataclass(frozen=True, eq=False)
class Convexity:
    convex: bool
    strict: bool
    eigenvalues: Floats
    """Of the symmetric part of A, ascending. The curvatures are twice these."""
    best_step: float | None
    """The fixed step that converges fastest. None if the function is not convex, or has no curvature."""
    max_step: float | None
    """Any smaller fixed step is stable. None if the function is not convex."""
    minimum: Floats | None
    """The lowest point (of several, the nearest to 0), or None if the function falls without bound."""


def convexity(A: ArrayLike, b: ArrayLike | None = None) -> Convexity:
    """Describe f(x) = x'Ax + b'x, whose gradient is 2Sx + b for the symmetric part S of A.

    A step multiplies the error along an eigenvalue e of S by 1 - 2 step e. So steps below 1 / largest are stable, and
    1 / (smallest + largest) is the fastest, counting only eigenvalues above 0. One within rounding of 0 counts as 0.
    """
    matrix, linear = _checked(A, b)
    size = np.abs(matrix).max() or 1.0
    symmetric = (matrix / size + matrix.T / size) / 2
    noise = 8 * len(matrix) * EPS
    minimum: Floats | None
    if definite := _definite(symmetric, linear, noise):
        values, minimum = definite
    else:
        values, vectors = np.linalg.eigh(symmetric)
        values[np.abs(values) <= noise * np.abs(values).max()] = 0.0
        if values[0] < 0:
            return Convexity(False, False, values * size, None, None, None)
        minimum = _lowest_point(values, vectors, linear, noise)
    curved = values[values > 0] * size
    best = float(0.5 / (curved[0] / 2 + curved[-1] / 2)) if curved.size else None  # halved, so as not to overflow
    limit = float(1 / curved[-1]) if curved.size else math.inf
    if minimum is not None:
        minimum = minimum / size + 0.0  # adding 0 clears the sign of -0
    return Convexity(True, bool(values[0] > 0), values * size, best, limit, minimum)


def _definite(symmetric: Floats, linear: Floats, noise: float) -> tuple[Floats, Floats] | None:
    """The eigenvalues and minimum of a strictly convex case, judged with a unit diagonal so that units play no part."""
    if (symmetric.diagonal() <= 0).any():
        return None
    root = np.sqrt(symmetric.diagonal())
    values, vectors = np.linalg.eigh(symmetric / root / root[:, None])
    if not values[0] > noise * values[-1]:
        return None
    singular = np.linalg.svd(root[:, None] * vectors * np.sqrt(values), compute_uv=False)
    return singular[::-1] ** 2, vectors @ ((linear / root) @ vectors / values) / root / -2


def _lowest_point(values: Floats, vectors: Floats, linear: Floats, noise: float) -> Floats | None:
    """There is one only if b has no slope along the flat directions."""
    curved = values > 0
    slopes = linear @ vectors
    blur = values[-1] / values[curved][0] if curved.any() else 0.0  # rounding tilts the flat directions by this much
    if (np.abs(slopes[~curved]) > min(noise * blur, 1e-6) * np.abs(slopes).max()).any():
        return None
    return vectors[:, curved] @ (slopes[curved] / values[curved]) / -2


def _checked(A: ArrayLike, b: ArrayLike | None) -> tuple[Floats, Floats]:
    matrix = np.atleast_2d(real_array(A, "A must be a square matrix of real numbers"))
    if matrix.shape != (len(matrix), len(matrix)) or not matrix.size:
        raise OptionError(f"A must be a square matrix; got shape {matrix.shape}. For least squares on X, pass X.T @ X.")
    linear = np.zeros(len(matrix)) if b is None else real_array(b, "b must be a vector of real numbers").ravel()
    if len(linear) != len(matrix):
        raise OptionError(f"b must have one number for each of A's {len(matrix)} rows; got {len(linear)}.")
    if not (np.isfinite(matrix).all() and np.isfinite(linear).all()):
        raise OptionError("A and b must be finite. Replace any NaN or infinity.")
    return matrix, linear
