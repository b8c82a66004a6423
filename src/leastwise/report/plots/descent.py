"""The path of a descent: over a curve in one dimension, over contours in two, and otherwise value against step."""

from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.report.palette import BLUE, INK, ORANGE
from leastwise.report.plots import style
from leastwise.report.plots.search_plots import draw_progress
from leastwise.runtime.arrays import Floats
from leastwise.solvers.minimize.function import OutOfDomain, UserFunction
from leastwise.solvers.minimize.minimize import Descent

RUNAWAY = 1e3
"""How many times further than its first step a diverging path is followed."""


def plot_descent(result: Descent, ax: Axes | None) -> Figure:
    ax = style.axes(ax)
    points = result.points.reshape(len(result.points), -1)
    remark = f"{'converged' if result.converged else 'stopped without converging'} after {result.steps:,} steps"
    if points.shape[1] > 2:
        return draw_progress(ax, result.kept, result.values, "f(w)", remark)
    shown = np.isfinite(result.values) & np.isfinite(points).all(axis=1)
    if not result.values[-1] <= result.values[0]:
        distances = abs(points - points[0]).max(axis=1)
        shown &= distances <= RUNAWAY * distances[:2].max()
    points, values = points[shown], result.values[shown]
    minima = np.array([np.append(w, value) for w, value in result.minima]).reshape(-1, points.shape[1] + 1)
    visited = np.vstack([points, minima[:, :-1]])
    if points.shape[1] == 1:
        (x,) = _around(visited, 300)
        ax.plot(x, _heights(result, x[:, None]), color=BLUE, linewidth=1.8)
        points = np.column_stack([points, values])
        titles = "w", "f(w)"
    else:
        _draw_contours(ax, result, *_around(visited, 70))
        titles = "w[0]", "w[1]"
    ax.plot(*points.T, "o-", color=ORANGE, linewidth=1.1, ms=3.5 if len(points) < 100 else 1.5)
    named = [
        (ax.plot(*points[0], "o", ms=7, mec=INK, mfc="white")[0], "start"),
        (ax.plot(*points[-1], "o", ms=7, color=INK)[0], "end" if shown[-1] else "last step shown"),
    ]
    if len(minima) > 1:
        named.append((ax.plot(*minima[1:, :2].T, "D", ms=5, color=INK)[0], "other minima"))
    style.legend(ax, named)
    return style.finish(ax, "Gradient descent", *titles, remark)


def _around(points: Floats, count: int) -> Floats:
    """A grid for each variable that covers the points, and reaches past the last to show the valley's other side."""
    low, high = points.min(axis=0), points.max(axis=0)
    span = np.where(high > low, high - low, (high - low).max() or max(abs(high).max(), 1.0))
    start = np.minimum(low - 0.12 * span, points[-1] - 0.5 * span)
    stop = np.maximum(high + 0.12 * span, points[-1] + 0.5 * span)
    return np.linspace(start, stop, count).T


def _heights(result: Descent, points: Floats) -> Floats:
    """NaN where the function has no value."""
    function = UserFunction(result.function, None, result.points.shape[1:])
    heights = np.full(len(points), np.nan)
    with np.errstate(all="ignore"):
        for place, point in enumerate(points):
            with suppress(OutOfDomain):
                heights[place] = function.value(point)
    return np.where(np.isfinite(heights), heights, np.nan)


def _draw_contours(ax: Axes, result: Descent, x: Floats, y: Floats) -> None:
    heights = _heights(result, np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)).reshape(len(y), len(x))
    ax.grid(False)
    if len(distinct := np.unique(heights[~np.isnan(heights)])) > 1:
        levels = np.quantile(distinct, np.linspace(0.08, 0.97, 12) ** 2)  # evenly spaced rings on a round bowl
        ax.contour(x, y, heights, np.unique(levels), colors=BLUE, linewidths=0.8, alpha=0.45, linestyles="solid")
