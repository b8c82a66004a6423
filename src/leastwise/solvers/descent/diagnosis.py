"""Say in plain words why descent did not converge, and which way to change it."""

import math
from collections.abc import Callable
from typing import Any

from leastwise.errors import DivergenceError, count
from leastwise.runtime.arrays import Floats
from leastwise.solvers.descent.loop import Trajectory

PATIENCE = {"crawling": "raise max_steps", "stalled": "lower tol"}
"""The endings of a run that is too slow, each with the setting that lets it go on."""


class Diverged(DivergenceError):
    """Carries the path so far, so that it can be drawn."""

    values: Floats
    max_step: float | None = None
    """The largest stable step, where the curvature explains the failure."""
    result: Any = None
    """From `minimize`, the unfinished result, with its `points` and `plot()`."""


def diverged(account: str, run: Trajectory, limit: float | None = None) -> Diverged:
    error = Diverged(f"Gradient descent is diverging: {account}")
    error.values = run.values
    error.max_step = limit
    return error


def diagnose(run: Trajectory, remedy: str = "", limit: float | None = None) -> str | None:
    """The warning that a run needs, if any. Raises `Diverged` if it ran away, perhaps past a `limit` on the step.

    With no `remedy`, it gives the one for a step that the user did not choose.
    """
    steps = count(run.steps, "step")
    if not remedy:
        remedy = "Lower the momentum or raise max_steps, or leave both to be chosen."
        if run.ending in PATIENCE:
            remedy = f"Some directions may be far flatter than others, or have no minimum: {PATIENCE[run.ending]}."
    match run.ending:
        case "diverging":
            rise = f"the objective went from {run.values[0]:.4g} to {run.value:.4g} in {steps}"
            raise diverged(f"{rise}. {remedy}", run, limit)
        case "oscillating" | "crawling":
            return f"Gradient descent is {run.ending}, and has not converged in {steps}. {remedy}"
        case "stalled":
            return f"Gradient descent is crawling: it stopped after {steps}, well above the minimum. {remedy}"
        case "saddle":
            return (
                f"Gradient descent stalled after {steps} on a saddle point or a maximum, which is flat but no minimum. "
                "Start somewhere else, or set restarts."
            )
    return None


def diagnose_fit(run: Trajectory, step: float | None, stable_step: Callable[[], float]) -> str | None:
    """`diagnose` for least squares, where the largest stable step is the same everywhere. `step` is the user's."""
    if step is None or run.ending == "converged":
        return diagnose(run)
    limit = stable_step()
    if run.ending == "crawling":
        return diagnose(run, _faster(step, limit))
    if not 0 < limit <= 1.25 * step:
        return diagnose(run, f"Use a smaller step than {step:g}, or leave it out to have it chosen.")
    verdict = "too large" if step >= limit * (1 - 1e-9) else "too near it"
    remedy = (
        f"The largest stable step is {limit:.4g}, and step={step:g} is {verdict}. "
        f"Use a smaller step, such as {limit / 2:.2g}, or leave it out to have it chosen."
    )
    return diagnose(run, remedy, limit)


def _faster(step: float, limit: float) -> str:
    if step >= limit / 2:
        return (
            f"The step cannot usefully grow, as the largest stable step is {limit:.4g}: "
            "raise max_steps, put the variables on one scale, or leave the step out to have it chosen."
        )
    room = f" (the largest stable step is {limit:.4g})" if math.isfinite(limit) else ""
    return f"Use a larger step than {step:g}{room}, raise max_steps, or leave the step out to have it chosen."
