"""Demos of gradient descent in one and two dimensions."""

from collections.abc import Callable
from typing import Any

import numpy as np

import leastwise as lw
from leastwise.demos.remarks import on_bowl, on_saddle, on_wells
from leastwise.demos.scene import Chart, Demo, Mark, Slider, View, mark, scale
from leastwise.report.palette import BLUE, FAINT, INK, ORANGE
from leastwise.solvers.minimize.minimize import Descent

STEPS = scale("Steps taken", -1, 41, range(0, 41, 10))


def descend(f: Callable[..., Any], slope: Callable[..., Any], start: Any, step: float) -> Descent:
    try:
        return lw.minimize(f, start, slope, step=step, tol=1e-6, max_steps=40)
    except lw.LeastwiseError as divergence:
        return divergence.result  # type: ignore[attr-defined]


def two_wells(w: Any) -> Any:
    return (w**2 - 1) ** 2 + 0.3 * w


def roll(step: float, start: float) -> Descent:
    return descend(two_wells, lambda w: 4 * w * (w**2 - 1) + 0.3, start, step)


def last_step(run: Descent) -> str:
    return f"After {run.steps} steps, w = {run.w:.3g} and f(w) = {run.value:.3g}."


def quadratic(surface: str) -> np.ndarray:
    curvatures = {"round bowl": [1.0, 1.0], "narrow bowl": [0.5, 8.0], "saddle": [1.0, -0.5]}
    return np.diag(curvatures[surface])


def slide(step: float, surface: str) -> tuple[Descent, Any]:
    A = quadratic(surface)
    start = [-2.6, 0.3 if surface == "saddle" else 1.4]
    return descend(lambda w: w @ A @ w, lambda w: 2 * A @ w, start, step), lw.convexity(A)


def fall_and_limits(result: tuple[Descent, Any]) -> str:
    run, shape = result
    text = f"After {run.steps} steps, f(w) = {run.value:.3g}."
    if shape.convex:
        text += f" In the long run, the best step here is {shape.best_step:.3g}, and the limit is {shape.max_step:.3g}."
    elif run.value < 0:
        text += f" It sank below the centre at step {np.argmax(run.values < 0)}."
    return text


def _path(x: np.ndarray, y: np.ndarray) -> list[Mark]:
    steps = [mark("line", x, y, ORANGE, size=1.3), mark("dots", x, y, ORANGE, "steps", 3)]
    return [*steps, mark("dots", x[0], y[0], INK, "start", 5)]


def _progress(values: np.ndarray) -> list[Mark]:
    steps = np.arange(len(values))
    return [mark("line", steps, values, ORANGE, size=1.3), mark("dots", steps, values, ORANGE, "steps", 2.5)]


def wells() -> Demo:
    lowest, other = (minimum.w for minimum in lw.minimize(two_wells, 2.0, restarts=5).minima)
    ridge = lw.minimize(lambda w: -two_wells(w), 0.0).w

    def view(run: Descent, *_: float) -> View:
        return View([_path(run.points, run.values), _progress(run.values)], on_wells(run, lowest, ridge, other))

    height = scale("f(w)", -0.7, 4.0, range(5))
    curve = mark("line", None, two_wells(np.linspace(-1.9, 1.9, 153)), BLUE, "f(w) = (w² − 1)² + 0.3w")
    return Demo(
        "Descent in one dimension",
        "Gradient descent moves against the slope, by the slope times a step size. A small step crawls, and a large "
        "one jumps over the valley. A modest step finds only the valley that it starts above: move the start "
        "to the left to reach the lower one.",
        [descend, two_wells],
        roll,
        last_step,
        [
            Slider("Step size", [0.001, 0.003, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.27, 0.33, 0.45], 0.03),
            Slider("Start", [-1.6, -0.4, 0.3, 1.6], 1.6),
        ],
        [
            Chart(scale("w", -1.9, 1.9, [-1, 0, 1]), height, [curve]),
            Chart(STEPS, height),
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
    def view(result: tuple[Descent, Any], _: float, surface: str) -> View:
        run, shape = result
        marks = [[*_contours(quadratic(surface)), *_path(*run.points.T)], _progress(run.values)]
        return View(marks, on_bowl(run) if shape.convex else on_saddle(run))

    return Demo(
        "Descent in two dimensions",
        "On a round bowl the slope points straight at the bottom, and the right step gets there at once. On a narrow "
        "one the steep direction limits the step, so the path zigzags while it creeps along the shallow one. That is "
        "why columns are standardised. On a saddle, a flat spot is not a minimum at all.",
        [descend, quadratic],
        slide,
        fall_and_limits,
        [
            Slider("Step size", [0.01, 0.03, 0.06, 0.09, 0.11, 0.12, 0.13, 0.25, 0.5, 0.8, 1.05], 0.11),
            Slider("Surface", ["round bowl", "narrow bowl", "saddle"], "narrow bowl"),
        ],
        [
            Chart(scale("w[0]", -3.3, 3.3, range(-3, 4)), scale("w[1]", -2.33, 2.33, range(-2, 3))),
            Chart(STEPS, scale("f(w)", -6, 22, range(-5, 21, 5))),
        ],
        view,
    )
