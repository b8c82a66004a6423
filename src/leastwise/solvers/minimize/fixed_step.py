"""The textbook rule, w <- w - step * gradient, until f changes by less than `tol`."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.runtime.arrays import Floats
from leastwise.solvers.descent.loop import State
from leastwise.solvers.minimize.function import OutOfDomain, UserFunction, reach, rounding

TOLERANCE = 1e-12


def fixed_steps(function: UserFunction, point: Floats, step: float, tol: float | None) -> Iterator[State]:
    tol = TOLERANCE if tol is None else tol
    value = function.value(point)
    change = 0.0
    yield State(point, value, False)
    while True:
        before = point
        was = value
        rising = change > 0
        point = before - step * function.gradient(before)
        value = function.value(point)
        if math.isnan(value) and not rising:  # after a rise it is overflow, and the loop reports divergence
            raise OutOfDomain(
                f"f returned NaN at {function.describe(point)}, one step from {function.describe(before)}. "
                "Use a smaller step, or leave it out: the line search stays where f has a value."
            )
        change = value - was
        yield State(point, value, abs(change) < tol and not _bounced(function, before, point, value, change))


def _bounced(function: UserFunction, before: Floats, after: Floats, value: float, change: float) -> bool:
    """Whether the value stayed level only because the step jumped across a valley."""
    if np.abs(after - before).max() < 1e-8 * reach(after):
        return False
    return value - function.value((before + after) / 2) > 100 * abs(change) + rounding(value)
