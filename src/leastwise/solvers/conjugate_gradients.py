"""Solve A x = right, for a positive semi-definite A that is known only by its products.

Preconditioned conjugate gradients minimise x'Ax / 2 - right'x, from x = 0. They stop when the residual r has
sqrt(sum(measure * r^2)) at most the goal. Each right side stops on its own, before rounding can lead it off along A's
null space.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.runtime.arrays import Floats, reciprocal

Operator = Callable[[Floats], Floats]


class Iterate(NamedTuple):
    """For each right side, the x with the least residual that was met, and that residual's norm."""

    solution: Floats
    norm: Floats
    converged: bool
    """Whether every right side reached its goal."""


def conjugate_gradients(
    times: Operator, right: Floats, precondition: Operator, measure: Floats | float, goal: Floats | float, steps: int
) -> Iterate:
    """`times` multiplies by A. `right` is a vector, or a matrix with a `goal` for each column."""
    solution, best, direction = np.zeros((3, *right.shape))
    residual = right.astype(np.float64)
    least = energy = np.full(right.shape[1:], np.inf)
    live = np.ones(least.shape, bool)
    for _ in range(steps + 1):
        norm = np.sqrt(_dots(residual, measure * residual))
        np.copyto(best, solution, where=norm < least)
        least = np.fmin(least, norm)
        live &= norm > goal
        if not live.any():
            break
        steepest = precondition(residual)
        carry = reciprocal(energy) * live
        energy = _dots(residual, steepest)
        direction = steepest + energy * carry * direction
        image = times(direction)
        length = energy * reciprocal(_dots(direction, image)) * live
        live &= length > 0
        solution += length * direction
        residual -= length * image
    return Iterate(best, least, bool(np.all(least <= goal)))


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("i...,i...->...", left, right)
