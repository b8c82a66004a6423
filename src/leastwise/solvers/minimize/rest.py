"""Check that descent came to rest at a minimum, by walking on from it in the likeliest ways down."""

import numpy as np

from leastwise.runtime.arrays import Floats
from leastwise.solvers.descent.loop import Ending, Trajectory
from leastwise.solvers.minimize.function import UserFunction, reach, rounding

_DISTANCES = 1e-7 * 2.0 ** np.arange(28)


def examine(function: UserFunction, run: Trajectory) -> Ending:
    """How a run that met its stopping rule really ended.

    Near a minimum the function is convex, so along any ray its fall slows down. A fall that speeds up shows a saddle
    or a maximum, even one with no curvature, such as w^3 at 0.
    """
    gradient = function.gradient(run.point)
    curvature = function.curvature(run.point)
    steepness = np.linalg.norm(gradient)
    fallen = run.values[0] - run.value
    noise = rounding(run.value) + 1e-12 * abs(fallen)
    # What merely stopping short leaves to gain. On a curved valley floor, that much can pass for a speeding fall.
    unclaimed = steepness**2 / np.abs(curvature.values).max() if steepness else 0.0
    last_change = abs(run.values[-2] - run.value) / (run.kept[-1] - run.kept[-2])
    flattest = curvature.directions[:3]
    ending: Ending = "converged"
    for direction in [*flattest, *-flattest, *([-gradient / steepness] if steepness else [])]:
        falls = _falls(function, run.point, run.value, direction, noise)
        distances = _DISTANCES[: len(falls)]
        speeding = falls / distances > 2 * np.minimum.accumulate((np.maximum(falls, 0) + noise) / distances)
        if (speeding & (falls > noise + 100 * unclaimed)).any():
            return "saddle"
        if ((distances > 1e-5) & (falls > noise + max(0.1 * fallen, 100 * last_change))).any():
            ending = "stalled"
    return ending


def _falls(function: UserFunction, point: Floats, value: float, direction: Floats, noise: float) -> Floats:
    """How far below `value` the function is at each of `_DISTANCES`, for as long as it does not turn upwards."""
    falls = []
    deepest = 0.0
    for distance in _DISTANCES * reach(point):
        fall = value - function.value(point + distance * direction)
        if not fall >= deepest - noise:
            break
        falls.append(fall)
        deepest = max(deepest, fall)
    return np.array(falls)
