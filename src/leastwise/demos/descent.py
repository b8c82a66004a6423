"""Demos of gradient descent in one and two dimensions."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import leastwise as lw
from leastwise.demos.scene import Chart, Demo, Mark, Slider, View, mark, scale
from leastwise.errors import ConvergenceWarning
from leastwise.report.palette import BLUE, FAINT, INK, ORANGE
from leastwise.solvers.minimize.minimize import Descent

STEPS = 40


def descend(f: Callable[..., Any], start: Any, step: float) -> Descent:
    try:
        return lw.minimize(f, start, step=step, tol=1e-6, max_steps=40)
    except lw.LeastwiseError as divergence:
        return divergence.result  # type: ignore[attr-defined]


def two_wells(w: Any) -> Any:
    return (w**2 - 1) ** 2 + 0.3 * w


def roll(step: float, start: float) -> Descent:
    return descend(two_wells, start, step)


def quadratic(surface: str) -> np.ndarray:
    curvatures = {"round bowl": [1.0, 1.0], "narrow bowl": [0.5, 8.0], "saddle": [1.0, -0.5]}
    return np.diag(curvatures[surface])


def slide(step: float, surface: str) -> Descent:
    A = quadratic(surface)
    return descend(lambda w: w @ A @ w, [-2.6, 0.3 if surface == "saddle" else 1.4], step)


def _quietly(run: Callable[..., Descent], *values: object) -> Descent:
    """Steps that fail to converge are the point here."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return run(*values)


def _path(x: np.ndarray, y: np.ndarray) -> list[Mark]:
    steps = [mark("line", x, y, ORANGE, size=1.3), mark("dots", x, y, ORANGE, "steps", 3)]
    return [*steps, mark("dots", x[0], y[0], INK, "start", 5)]


def _progress(values: np.ndarray) -> list[Mark]:
    steps = np.arange(len(values))
    return [mark("line", steps, values, ORANGE, size=1.3), mark("dots", steps, values, ORANGE, size=2.5)]


def wells() -> Demo:
    lowest, other = lw.minimize(two_wells, 2.0, restarts=5).minima

    def view(step: float, start: float) -> View:
        run = _quietly(roll, step, start)
        if run.converged:
            best = abs(run.w - lowest.w) < abs(run.w - other.w)
            where = "the global minimum" if best else "a local minimum. The other valley is lower"
            verdict = f"After {run.steps} steps it settles at w = {run.w:.2f}, {where}."
        elif abs(run.w) > 3:
            verdict = "The step is far too large: each jump overshoots further, and the run diverges."
        elif (np.diff(np.sign(np.diff(run.points[-6:]))) != 0).any():
            verdict = f"The step is too large: after {STEPS} steps it is still bouncing from side to side."
        else:
            verdict = f"The step is too small: after {STEPS} steps it is still creeping along, at w = {run.w:.2f}."
        return [_path(run.points, run.values), _progress(run.values)], verdict

    height = scale("f(w)", -0.7, 4.0, range(5))
    curve = mark("line", None, two_wells(np.linspace(-1.9, 1.9, 153)), BLUE, "f(w) = (w² − 1)² + 0.3w")
    return Demo(
        "Descent in one dimension",
        "Gradient descent moves against the slope, by the slope times a step size. A small step crawls, and a large "
        "one jumps over the valley. Even the right step finds only the valley that it starts above: move the start "
        "to the left to reach the lower one.",
        [descend, two_wells, roll],
        [
            Slider("Step size", [0.001, 0.003, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.27, 0.33, 0.45], 0.03),
            Slider("Start", [-1.6, -0.4, 0.3, 1.6], 1.6),
        ],
        [
            Chart(scale("w", -1.9, 1.9, [-1, 0, 1]), height, [curve]),
            Chart(scale("Steps taken", -1, STEPS + 1, range(0, STEPS + 1, 10)), height),
        ],
        view,
    )


def _contours(matrix: np.ndarray) -> list[Mark]:
    """Of a diagonal quadratic: ellipses, or for a saddle hyperbolas."""
    a, b = np.sqrt(np.abs(matrix.diagonal()))
    if matrix[1, 1] > 0:
        turn = np.linspace(0, 2 * np.pi, 41)
        shapes = [[np.cos(turn), np.sin(turn)]]
    else:
        run = np.linspace(-2.2, 2.2, 17)
        shapes = [[side * np.cosh(run), np.sinh(run)][::flip] for side in (1, -1) for flip in (1, -1)]
    radii = np.arange(1, 6) * 0.62 * (a * b) ** 0.4
    return [mark("line", r * x / a, r * y / b, FAINT, size=1) for r in radii for x, y in shapes]


def bowls() -> Demo:
    def view(step: float, surface: str) -> View:
        run, found = _quietly(slide, step, surface), lw.convexity(quadratic(surface))
        if found.max_step is None:
            verdict = "A saddle has no minimum. Descent slows near the flat centre, then falls away down one side."
        else:
            ending = f"It settles at the bottom after {run.steps} steps."
            if step >= found.max_step:
                ending = "It overshoots, and never settles."
            elif not run.converged:
                ending = f"It has not settled after {STEPS} steps."
            verdict = f"{ending} Here the best step is {found.best_step:.3g}, and the limit is {found.max_step:.3g}."
        return [[*_contours(quadratic(surface)), *_path(*run.points.T)], _progress(run.values)], verdict

    return Demo(
        "Descent in two dimensions",
        "On a round bowl the slope points straight at the bottom, and the right step gets there at once. On a narrow "
        "one the steep direction limits the step, so the path zigzags while it creeps along the shallow one. That is "
        "why columns are standardised. On a saddle, a flat spot is not a minimum at all.",
        [descend, quadratic, slide],
        [
            Slider("Step size", [0.01, 0.03, 0.06, 0.09, 0.11, 0.12, 0.13, 0.25, 0.5, 0.8, 1.05], 0.11),
            Slider("Surface", ["round bowl", "narrow bowl", "saddle"], "narrow bowl"),
        ],
        [
            Chart(scale("w[0]", -3.3, 3.3, range(-3, 4)), scale("w[1]", -2.27, 2.27, range(-2, 3))),
            Chart(
                scale("Steps taken", -1, STEPS + 1, range(0, STEPS + 1, 10)), scale("f(w)", -6, 22, range(-5, 21, 5))
            ),
        ],
        view,
    )
