"""The plots of a model, by name."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import OptionError
from leastwise.report.plots import row_plots, search_plots, style
from leastwise.report.plots.effects import plot_coefficients, plot_effects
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


def check_kind(kind: str) -> None:
    if not isinstance(kind, str) or kind not in KINDS:
        raise OptionError(f"There is no plot called {kind!r:.40}. Choose one of {', '.join(KINDS)}.")


def plot_model(model: FittedModel, kind: str, data: Any, y: Any, ax: Axes | None) -> Figure:
    check_kind(kind)
    if kind in OF_MODEL:
        return OF_MODEL[kind](model, ax)
    rows = read_rows(model, data, y)
    if kind == "effects":
        return plot_effects(model, rows, ax)
    OF_ROWS[kind](ax := style.axes(ax), model, rows)
    return style.figure_of(ax)
