"""Minimise any smooth function of one or many variables by gradient descent."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from leastwise.errors import ConvergenceWarning, OptionError, warn
from leastwise.runtime.arrays import Floats, Ints
from leastwise.solvers.descent.diagnosis import Diverged
from leastwise.solvers.descent.loop import Trajectory
from leastwise.solvers.descent.settings import GradientDescent, whole_number
from leastwise.solvers.minimize.advice import advise
from leastwise.solvers.minimize.function import OutOfDomain, UserFunction, reach, real_array, rounding
from leastwise.solvers.minimize.outlook import MAX_STEPS, judged_run, look_ahead


class Minimum(NamedTuple):
    w: Any
    value: float


@dataclass(frozen=True, eq=False)
class Descent:
    """Where `minimize` ended, and how it got there."""

    w: Any
    """A float or an array, like the start."""
    value: float
    steps: int
    converged: bool
    points: Floats = field(repr=False)
    """The path, from the start to `w`. A long one is thinned evenly."""
    values: Floats = field(repr=False)
    kept: Ints = field(repr=False)
    """The step number of each of `points` and `values`."""
    minima: tuple[Minimum, ...] = field(repr=False)
    """The distinct local minima that were reached, lowest first."""
    function: Callable[..., Any] = field(repr=False)

    def __repr__(self) -> str:
        def shown(w: Any, value: float) -> str:
            return f"w={np.array2string(np.asarray(w), precision=6, threshold=8, separator=', ')}, value={value:.8g}"

        summary = f"Descent({shown(self.w, self.value)}, steps={self.steps}, converged={self.converged})"
        listed = [f"  local minimum: {shown(*minimum)}" for minimum in self.minima]
        return "\n".join([summary, *listed]) if len(listed) > 1 else summary


def minimize(
    f: Callable[..., Any],
    start: Any = None,
    gradient: Callable[..., Any] | None = None,
    *,
    step: float | None = None,
    tol: float | None = None,
    max_steps: int | None = MAX_STEPS,
    size: int | None = None,
    restarts: int = 0,
    seed: int = 0,
) -> Descent:
    """Find a local minimum of `f`, from `start` or from a seeded random vector of `size` variables.

    With a `step`, this is w <- w - step * gradient, until f changes by less than `tol`; otherwise a line search.
    With no `gradient` it uses central differences. `restarts` adds runs from around the start, and returns the best.
    Divergence raises `DivergenceError`. Any other failure warns, and leaves `converged` false.
    """
    settings = GradientDescent(step=step, tol=tol, max_steps=max_steps)
    restarts = whole_number("restarts", restarts, least=0)
    random = np.random.default_rng(whole_number("seed", seed, least=0))
    origin = _origin(start, size, random)
    function = UserFunction(f, gradient, origin.shape)
    origin = origin.ravel()
    with np.errstate(all="ignore"):
        function.check_start(origin)
        runs = [_run(function, origin, settings)]
        for point in _scatter(origin, restarts, random):
            with suppress(OutOfDomain):
                if np.isfinite(function.value(point)):
                    runs.append(_run(function, point, settings))
        bounded = [run for run in runs if run.ending not in ("diverging", "unbounded")]
        minima = _distinct(function, [run for run in runs if run.ending == "converged"])
        best = min(bounded or runs[:1], key=lambda run: run.value)
        if minima and minima[0].value - best.value <= 1e-9 * (best.values[0] - best.value) + rounding(best.value):
            best = minima[0]
        result = _result(function, best, minima)
        try:
            problem = advise(function, best, settings.step)
        except Diverged as error:
            error.result = result
            raise
    if problem is None and len(bounded) < len(runs):
        problem = (
            f"{len(runs) - len(bounded)} of {len(runs)} runs diverged, so f may go lower than the minimum returned. "
            "Either it has no lower bound, or it needs a smaller step there."
        )
    if problem:
        warn(problem, ConvergenceWarning)
    return result


def _origin(start: Any, size: int | None, random: np.random.Generator) -> Floats:
    size = None if size is None else whole_number("size", size, least=1)
    if start is None:
        if size is None:
            raise OptionError("Give a start, or size= for a random start with that many variables.")
        return random.standard_normal(size)
    origin = real_array(start, "start must be a number or an array of numbers")
    if not origin.size or not np.isfinite(origin).all():
        raise OptionError("start must hold at least one number, and no NaN or infinity.")
    if size not in (None, origin.size):
        raise OptionError(f"start has {origin.size} variables, but size is {size}. Give only one of the two.")
    return origin


def _scatter(origin: Floats, count: int, random: np.random.Generator) -> Floats:
    """A Latin hypercube within three times each coordinate's size, so that even a few starts fall on both sides."""
    strata = random.permuted(np.tile(np.arange(count), (len(origin), 1)), axis=1).T
    shares = (strata + random.random(strata.shape)) / max(count, 1)
    return origin + 3 * np.maximum(np.abs(origin), 1.0) * (2 * shares - 1)


def _run(function: UserFunction, start: Floats, settings: GradientDescent) -> Trajectory:
    run = judged_run(function, start, settings)
    if run.ending not in ("converged", "saddle", "unbounded"):
        run.ahead = look_ahead(function, run.lowest)
        if run.ahead and run.ahead.ending == "unbounded":
            run.ending = "unbounded"
    return run


def _distinct(function: UserFunction, runs: list[Trajectory]) -> list[Trajectory]:
    """The lowest run of each valley. Two ends share a valley if they are very close, or nothing rises between them."""

    def same(low: Trajectory, high: Trajectory) -> bool:
        gap = high.point - low.point
        ridge = high.value + rounding(high.value) + 1e-12 * (high.values[0] - high.value)
        close = np.abs(gap).max() < 1e-4 * reach(low.point)
        return close or all(function.value(low.point + share * gap) <= ridge for share in (0.382, 0.5, 0.707))

    found: list[Trajectory] = []
    for run in sorted(runs, key=lambda run: run.value):
        if not any(same(lower, run) for lower in found):
            found.append(run)
    return found


def _result(function: UserFunction, run: Trajectory, minima: list[Trajectory]) -> Descent:
    def end(run: Trajectory) -> Minimum:
        return Minimum(function.shaped(run.point) if function.shape else run.point.item(), run.value)

    points = run.points.reshape(-1, *function.shape)
    found = tuple(map(end, minima))
    return Descent(*end(run), run.steps, run.ending == "converged", points, run.values, run.kept, found, function.f)
