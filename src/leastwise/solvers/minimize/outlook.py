"""How a run really ended: whether it came to rest at a minimum, and if it failed, where it was heading."""

from contextlib import suppress

import numpy as np

from leastwise.runtime.arrays import Floats
from leastwise.solvers.descent.loop import Ending, Trajectory, follow
from leastwise.solvers.descent.settings import GradientDescent
from leastwise.solvers.minimize.fixed_step import fixed_steps
from leastwise.solvers.minimize.function import OutOfDomain, UserFunction, reach, rounding
from leastwise.solvers.minimize.line_search import searched_steps

MAX_STEPS = 10_000
_DISTANCES = 1e-7 * 2.0 ** np.arange(28)
_HORIZON = 1e50
"""A search that is still falling this many times further out than its start has no end."""


def judged_run(function: UserFunction, start: Floats, settings: GradientDescent) -> Trajectory:
    """With the endings that `follow` cannot see: a fall as slow as -log(w), and a rest that is no minimum."""
    if settings.step is None:
        states = searched_steps(function, start, settings.tol)
    else:
        states = fixed_steps(function, start, settings.step, settings.tol)
    run = follow(states, settings.max_steps or MAX_STEPS, keep_points=True)
    far = settings.step is None and reach(run.point) > _HORIZON * reach(start)
    if far and not function.value(2 * run.point) > run.value:
        run.ending = "unbounded"
    elif run.ending == "converged":
        run.ending = _examine(function, run)
    return run


def look_ahead(function: UserFunction, point: Floats) -> Trajectory | None:
    """A short line search from a point. None if the way down leaves the function's domain."""
    with suppress(OutOfDomain, ValueError, ArithmeticError):
        return judged_run(function, point, GradientDescent(max_steps=50))
    return None


def _examine(function: UserFunction, run: Trajectory) -> Ending:
    """How a run that met its stopping rule really ended, found by walking on in the likeliest ways down.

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
        falls = _falls(function, run, direction, noise)
        distances = _DISTANCES[: len(falls)]
        speeding = falls / distances > 2 * np.minimum.accumulate((np.maximum(falls, 0) + noise) / distances)
        if (speeding & (falls > noise + 100 * unclaimed)).any():
            return "saddle"
        if ((distances > 1e-5) & (falls > noise + max(0.1 * fallen, 100 * last_change))).any():
            ending = "stalled"
    return ending


def _falls(function: UserFunction, run: Trajectory, direction: Floats, noise: float) -> Floats:
    """How far below the run's end the function is at each of `_DISTANCES`, until it turns upwards."""
    falls = []
    deepest = 0.0
    for distance in _DISTANCES * reach(run.point):
        fall = run.value - function.value(run.point + distance * direction)
        if not fall >= deepest - noise:
            break
        falls.append(fall)
        deepest = max(deepest, fall)
    return np.array(falls)
