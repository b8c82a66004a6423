"""The plots of a model, by name."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import OptionError
from leastwise.report.losses import loss_of
from leastwise.report.plots import grade_plots, row_plots, search_plots, style
from leastwise.report.plots.coefficients import plot_coefficients
from leastwise.report.plots.confusion import plot_confusion
from leastwise.report.plots.effects import plot_effects
from leastwise.report.plots.waterfall import plot_row
from leastwise.report.rows.reading import read_rows
from leastwise.results.fitted import FittedModel

OF_ROWS = {
    "fit": row_plots.draw_fit,
    "residuals": row_plots.draw_residuals,
    "qq": row_plots.draw_qq,
    "influence": row_plots.draw_influence,
    "calibration": grade_plots.draw_calibration,
    "roc": grade_plots.draw_roc,
    "lift": grade_plots.draw_lift,
}
OF_MODEL = {
    "coefficients": plot_coefficients,
    "path": search_plots.plot_path,
    "cv": search_plots.plot_cv,
    "trace": search_plots.plot_trace,
}
KINDS = (*OF_ROWS, "effects", "row", *OF_MODEL)
NOT_FOR_SMOOTH = {
    "influence": "Leverage and Cook's distance are those of least squares, and a smooth model shrinks its terms. "
    'Plot "residuals" to find the rows that it misses most.',
    "path": 'A smooth model sets the smoothing of each term apart, so it has no path. Plot "effects" or "cv".',
    "trace": 'A smooth model is not fitted by gradient descent, so it has no trace. Plot "effects" or "cv".',
}


def check_kind(kind: str) -> None:
    if not isinstance(kind, str) or kind not in KINDS:
        raise OptionError(f"There is no plot called {kind!r:.40}. Choose one of {', '.join(KINDS)}.")


def why_not(model: FittedModel, kind: str) -> str | None:
    """Why this kind of plot makes no sense for the model, if it does not."""
    if model.method == "smooth" and kind in NOT_FOR_SMOOTH:
        return NOT_FOR_SMOOTH[kind]
    if kind == "influence" and np.isnan(model.coef).any():
        return 'Under separation some estimates are not finite, so no pull on them can be measured. Fit "ridge".'
    return (model.function.family.link.why_no_plot | loss_of(model).why_no_plot).get(kind)


def plot_model(model: FittedModel, kind: str, data: Any, y: Any, ax: Axes | None) -> Figure:
    check_kind(kind)
    if reason := why_not(model, kind):
        raise OptionError(reason)
    if kind in OF_MODEL:
        return OF_MODEL[kind](model, ax)
    if kind == "effects":
        return plot_effects(model, data, y, ax)
    if kind == "fit" and model.function.classes:
        return plot_confusion(model, data, y, ax)
    if kind == "row":
        return plot_row(model, data, ax)
    rows = read_rows(model, data, y)
    return OF_ROWS[kind](style.axes(ax), model, rows)
