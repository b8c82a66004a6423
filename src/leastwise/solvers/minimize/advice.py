"""Say what to change when `minimize` fails.

A function's curvature h varies, and with it the largest stable step, 2 / h. A run can settle only with a step below
the limit at the minimum, so that is the one to give. A steeper start may need a smaller step still.
"""

import math
from typing import NamedTuple

from leastwise.errors import count
from leastwise.solvers.descent.diagnosis import PATIENCE, Diverged, diagnose, diverged
from leastwise.solvers.descent.loop import Trajectory
from leastwise.solvers.minimize.function import UserFunction
from leastwise.solvers.minimize.outlook import look_ahead

_CLOSE = 1e-3
"""A step within this share of a limit is at it, since limits are shown to four digits."""
_AT_MINIMUM = "at the minimum"


class Limit(NamedTuple):
    step: float
    where: str


def advise(function: UserFunction, run: Trajectory, step: float | None) -> str | None:
    """The warning that a run needs, given where it was heading. Raises `Diverged` if it ran away."""
    if run.ending == "unbounded":
        raise _bottomless(function, run, step)
    if run.ahead and run.ahead.ending == "saddle" and run.ending != "diverging":
        return (
            f"Gradient descent has not converged in {count(run.steps, 'step')}, and is heading for a saddle point or a "
            f"maximum at {function.describe(run.ahead.point)}. Start somewhere else, or set restarts."
        )
    if step is None or run.ending in ("converged", "saddle"):
        return diagnose(run)
    limits = _limits(function, run, run.ahead)
    unstable = limits and limits[0].where == _AT_MINIMUM and step > limits[0].step
    if run.ending in PATIENCE and not unstable:
        return diagnose(run, _larger(step, limits, PATIENCE[run.ending]))
    exceeded = next((limit.step for limit in limits if limit.step < step * (1 + _CLOSE)), None)
    return diagnose(run, _smaller(run, step, limits), exceeded)


def _bottomless(function: UserFunction, run: Trajectory, step: float | None) -> Diverged:
    remedy = "No step size will help: check its sign, or start nearer a local minimum."
    if step is not None and (missed := look_ahead(function, run.points[0])) and missed.ending == "converged":
        remedy = f"The run missed a local minimum at {function.describe(missed.point)}. "
        remedy += _smaller(run, step, _limits(function, run, missed))
    return diverged(f"f keeps falling as w moves out without bound, so there is no minimum that way. {remedy}", run)


def _limits(function: UserFunction, run: Trajectory, ahead: Trajectory | None) -> list[Limit]:
    """At the lowest point known, and then at the start if that is steeper. A flat place sets none."""
    lowest = ahead.point if ahead else run.lowest
    where = _AT_MINIMUM if ahead and ahead.ending == "converged" else "at the lowest point found"
    bottom = Limit(function.curvature(lowest).stable_step, where)
    start = Limit(function.curvature(run.points[0]).stable_step, "at the start")
    limits = [bottom] if bottom.step < 1e4 * start.step else []
    if start.step < 0.99 * bottom.step:
        limits.append(start)
    return [limit for limit in limits if limit.step > 0]


def _stated(limits: list[Limit]) -> str:
    return "The largest stable step is " + " and ".join(f"{limit.step:.4g} {limit.where}" for limit in limits)


def _smaller(run: Trajectory, step: float, limits: list[Limit]) -> str:
    if not limits or step <= limits[-1].step / 2:
        return f"Use a smaller step than {step:g}, or leave it out to have it chosen."
    # A run that is swinging about the minimum has got past the start.
    limit = limits[-1 if run.ending in ("diverging", "unbounded") else 0].step
    verdict = "is too large"
    patience = ""
    if abs(step / limit - 1) <= _CLOSE:
        verdict = "is at the limit"
    elif step < limit:
        verdict = "overshoots"
        if run.ending == "oscillating" and run.values[-2:].min() < run.values[:-2].min(initial=math.inf):
            verdict = "overshoots, though the swings are dying down"
            patience = " raise max_steps,"
    return (
        f"{_stated(limits)}, and step={step:g} {verdict}. "
        f"Use a smaller step, such as {limits[-1].step / 2:.2g},{patience} or leave the step out to have it chosen."
    )


def _larger(step: float, limits: list[Limit], patience: str) -> str:
    rest = "or leave the step out to have it chosen."
    if not limits:
        return f"Use a larger step than {step:g}, {patience}, {rest}"
    if 1.1 * step >= (safe := limits[-1].step / 2):
        remedy = f"{patience}, put the variables on one scale, {rest}"
        return f"{_stated(limits)}, so the step cannot usefully grow: {remedy}"
    return f"{_stated(limits)}. Use a larger step, such as {safe:.2g}, {patience}, {rest}"
