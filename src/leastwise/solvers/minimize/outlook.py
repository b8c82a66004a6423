"""Find where a run that failed was heading, by a short line search from its lowest point."""

from contextlib import suppress
from dataclasses import replace

from leastwise.runtime.arrays import Floats
from leastwise.solvers.descent.loop import Trajectory, follow
from leastwise.solvers.minimize.function import OutOfDomain, UserFunction, reach
from leastwise.solvers.minimize.line_search import searched_steps
from leastwise.solvers.minimize.rest import examine

_STEPS = 50
_HORIZON = 1e50
"""A search that is still falling this many times further out than its start has no end."""


def judged(function: UserFunction, run: Trajectory, searched: bool) -> Trajectory:
    """With the endings that `follow` cannot see: a fall as slow as -log(w), and a rest that is no minimum."""
    far = searched and reach(run.point) > _HORIZON * reach(run.points[0])
    if far and not function.value(2 * run.point) > run.value:
        return replace(run, ending="unbounded")
    return replace(run, ending=examine(function, run)) if run.ending == "converged" else run


def look_ahead(function: UserFunction, point: Floats) -> Trajectory | None:
    """None if the way down leaves the function's domain."""
    with suppress(OutOfDomain, ValueError, ArithmeticError):
        states = searched_steps(function, point, None)
        return judged(function, follow(states, _STEPS, keep_points=True), searched=True)
    return None
