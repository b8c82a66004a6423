"""Say in plain words why descent did not converge, and which way to change it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from leastwise.errors import DivergenceError
from leastwise.runtime.arrays import Floats
from leastwise.solvers.descent.loop import Trajectory


class Pace(NamedTuple):
    """What a diagnosis needs to know about the step size."""

    step: float | None
    """As the user gave it."""
    limit: Callable[[Floats], float]
    """The largest stable step near a point. Only called when something has gone wrong."""


class Diverged(DivergenceError):
    """Carries the path so far, so that it can be drawn."""

    values: Floats
    max_step: float | None = None
    """The largest stable step, where the curvature explains the failure."""
    result: Any = None
    """From `minimize`, the unfinished result, with its `points` and `plot()`."""


def diagnose(run: Trajectory, pace: Pace, shortfall: str = "") -> str | None:
    """The warning that a run needs, if any, ending with `shortfall`. Raises `Diverged` if it ran away."""
    steps = f"{run.steps:,} step{'s' * (run.steps != 1)}"
    match run.ending:
        case "converged":
            return None
        case "diverging":
            limit = _exceeded_limit(run, pace)
            rise = f"the objective went from {run.values[0]:.4g} to {run.value:.4g} in {steps}"
            raise _diverged(f"is diverging: {rise}. {_smaller(pace.step, limit)}", run, limit)
        case "unbounded":
            remedy = "Check its sign, or start nearer a local minimum."
            raise _diverged(
                f"is diverging: the function falls without bound, so it has no minimum. {remedy}", run, None
            )
        case "oscillating":
            account = f"is oscillating, and has not converged in {steps}. "
            account += _smaller(pace.step, _exceeded_limit(run, pace))
        case "crawling":
            account = f"is crawling, and has not converged in {steps}. {_faster(run, pace, 'raise max_steps')}"
        case "stalled":
            account = (
                f"is crawling: it stopped after {steps}, well above the minimum. {_faster(run, pace, 'lower tol')}"
            )
        case "saddle":
            account = (
                f"stalled after {steps} on a saddle point or a maximum, which is flat but no minimum. "
                "Start somewhere else, or set restarts."
            )
    return f"Gradient descent {account} {shortfall}".rstrip()


def _diverged(account: str, run: Trajectory, limit: float | None) -> Diverged:
    error = Diverged(f"Gradient descent {account}")
    error.values = run.values
    error.max_step = limit
    return error


def _exceeded_limit(run: Trajectory, pace: Pace) -> float | None:
    """The largest stable step, if the given step is near or past it."""
    if pace.step is None:
        return None
    return next((limit for limit in map(pace.limit, run.landmarks) if 0 < limit <= 1.25 * pace.step), None)


def _smaller(step: float | None, limit: float | None) -> str:
    if step is None:
        return "Lower the momentum or raise max_steps, or leave both to be chosen."
    if limit is None:
        return f"Use a smaller step than {step:g}, or leave it out to have it chosen."
    verdict = "too large" if step >= limit * (1 - 1e-9) else "too near it"
    return (
        f"The largest stable step is {limit:.4g}, and step={step:g} is {verdict}. "
        f"Use a smaller step, such as {limit / 2:.2g}, or leave it out to have it chosen."
    )


def _faster(run: Trajectory, pace: Pace, patience: str) -> str:
    if pace.step is None:
        return f"Some directions may be far flatter than others, or have no minimum: {patience}."
    limit = pace.limit(run.point)
    if pace.step >= limit / 2:
        return (
            f"The step cannot usefully grow, as the largest stable step is {limit:.4g}: "
            f"{patience}, put the variables on one scale, or leave the step out to have it chosen."
        )
    room = f" (the largest stable step is {limit:.4g})" if math.isfinite(limit) else ""
    return f"Use a larger step than {pace.step:g}{room}, {patience}, or leave the step out to have it chosen."
