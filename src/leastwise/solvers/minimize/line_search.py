"""Descent with no step size: go to the nearest minimum along the gradient plus a share of the previous direction.

The share is Polak and Ribière's, and restarts from 0 whenever it would lead uphill. Descent stops when no lower value
can be found along the plain gradient, or after three steps in a row that each change f by less than `tol` (by default,
that each move the point by under 1e-10 of its size).
"""

import math
from bisect import insort
from collections.abc import Iterator

import numpy as np

from leastwise.runtime.arrays import EPS, Floats
from leastwise.solvers.descent.loop import State
from leastwise.solvers.minimize.function import OutOfDomain, UserFunction, reach, rounding

Sample = tuple[float, float]
"""A distance along a line, and the value there."""

_TRIALS = 60


def searched_steps(function: UserFunction, point: Floats, tol: float | None) -> Iterator[State]:
    value = function.value(point)
    gradient = function.gradient(point)
    direction = -gradient
    distance = math.inf
    quiet = 0
    yield State(point, value, False)
    while True:
        # Starting short, and growing slowly, keeps the search from leaping into another valley.
        guess = min(distance / 2, 0.01 * reach(point))
        moved, lower = _search(function, point, value, gradient, direction, guess)
        if lower == value and (direction != -gradient).any():
            direction = -gradient
            moved, lower = _search(function, point, value, gradient, direction, guess)
        distance = float(np.abs(moved - point).max())
        small = distance < 1e-10 * reach(point) if tol is None else value - lower < tol
        quiet = quiet + 1 if small else 0
        yield State(moved, lower, lower == value or quiet == 3)
        point = moved
        value = lower
        earlier = gradient
        gradient = function.gradient(point)
        size = np.abs(earlier).max()
        share = (gradient / size) @ ((gradient - earlier) / size) / np.sum((earlier / size) ** 2)
        direction = max(share, 0.0) * direction - gradient
        if not direction @ gradient < 0:
            direction = -gradient


def _search(
    function: UserFunction, point: Floats, value: float, gradient: Floats, direction: Floats, guess: float
) -> tuple[Floats, float]:
    """The first minimum along a line, to about 0.1% of its distance, and its value; `point` if nothing is lower."""
    if not direction.any():
        return point, value
    unit = direction / np.abs(direction).max()
    visible = 100 * rounding(value) / -(unit @ gradient)  # nearer than this, rounding would hide the fall
    distance = max(guess, min(visible, 0.01 * reach(point)))
    samples = [(0.0, value)]
    blocked = False
    for _ in range(_TRIALS):
        found = function.value(point + distance * unit)
        blocked |= math.isnan(found)
        insort(samples, (distance, math.inf if math.isnan(found) else found))
        best = min(range(len(samples)), key=lambda index: samples[index][1])
        distance = _next_distance(samples, best)
        if not abs(distance - samples[best][0]) > max(1e-3 * distance, EPS * np.abs(point).min()):
            break
    if blocked and not best and samples[1][1] == math.inf:
        raise OutOfDomain(
            f"f returned NaN just downhill of {function.describe(point)}. It must have a value around its minimum: "
            "write a bounded variable in terms of a free one, such as w = exp(u)."
        )
    return point + samples[best][0] * unit, samples[best][1]


def _next_distance(samples: list[Sample], best: int) -> float:
    distance = samples[best][0]
    if not best:
        return samples[1][0] / 4
    if best == len(samples) - 1:
        vertex = _vertex(samples[-3:]) if best > 1 else math.inf
        return min(vertex, 2 * distance)
    vertex = _vertex(samples[best - 1 : best + 2])
    return vertex if math.isfinite(vertex) else (distance + samples[best + 1][0]) / 2


def _vertex(samples: list[Sample]) -> float:
    """Where the parabola through three samples is lowest; infinity if it has no lowest point."""
    (a, at_a), (b, at_b), (c, at_c) = samples
    if not a < b < c:
        return b
    left, right = (at_b - at_a) / (b - a), (at_c - at_b) / (c - b)
    return (a + b) / 2 - left * (c - a) / (2 * (right - left)) if left < right < math.inf else math.inf
