"""The plots of a model, by name."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import OptionError
from leastwise.report.plots import row_plots, search_plots, style
from leastwise.report.plots.coefficients import plot_coefficients
from leastwise.report.plots.effects import plot_effects
from leastwise.report.plots.rows import read_rows
from leastwise.results.fitted import FittedModel

OF_ROWS = {
    "fit": row_plots.draw_fit,
    "residuals": row_plots.draw_residuals,
    "qq": row_plots.draw_qq,
    "influence": row_plots.draw_influence,
}
OF_MODEL = {
    "coefficients": plot_coefficients,
    "path": search_plots.plot_path,
    "cv": search_plots.plot_cv,
    "trace": search_plots.plot_trace,
}
KINDS = (*OF_ROWS, "effects", *OF_MODEL)
NOT_FOR_SMOOTH = {
    "influence": "Leverage and Cook's distance are those of least squares, and a smooth model shrinks its terms. "
    'Plot "residuals" to find the rows that it misses most.',
    "path": 'A smooth model sets the smoothing of each term apart, so it has no path. Plot "effects" or "cv".',
    "trace": 'A smooth model is not fitted by gradient descent, so it has no trace. Plot "effects" or "cv".',
}


def check_kind(kind: str) -> None:
    if not isinstance(kind, str) or kind not in KINDS:
        raise OptionError(f"There is no plot called {kind!r:.40}. Choose one of {', '.join(KINDS)}.")


def plot_model(model: FittedModel, kind: str, data: Any, y: Any, ax: Axes | None) -> Figure:
    check_kind(kind)
    if model.method == "smooth" and kind in NOT_FOR_SMOOTH:
        raise OptionError(NOT_FOR_SMOOTH[kind])
    if kind in OF_MODEL:
        return OF_MODEL[kind](model, ax)
    if kind == "effects":
        return plot_effects(model, data, y, ax)
    rows = read_rows(model, data, y)
    OF_ROWS[kind](ax := style.axes(ax), model, rows)
    return style.figure_of(ax)
