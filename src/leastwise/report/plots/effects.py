"""Plots of what drives a prediction: the shape of each leading effect, and the coefficients."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import OptionError
from leastwise.report.palette import BLUE, FAINT, INK, MUTED, ORANGE, SERIES
from leastwise.report.plots import style
from leastwise.report.plots.parts import leading_columns, panels
from leastwise.report.plots.rows import PlottedRows
from leastwise.report.plots.shapes import EffectShape, shape
from leastwise.report.wording import figure, fitted_target
from leastwise.results.fitted import FittedModel

MOST_LEVELS = 12
MOST_COEFFICIENTS = 20


def plot_effects(model: FittedModel, rows: PlottedRows, ax: Axes | None) -> Figure:
    """A panel for each leading variable, or on the user's axes only the first."""
    if not (chosen := panels(rows.parts)):
        raise OptionError("No term has any effect in this model, so there is none to draw. Try a smaller alpha.")
    if ax is not None or len(chosen) == 1:
        spaces = [style.axes(ax)]
    else:
        down = math.ceil(len(chosen) / 2)
        whole = style.new_figure((9.6, 3.1 * down))
        spaces = [style.axes(whole.add_subplot(down, 2, place + 1)) for place in range(len(chosen))]
    for space, panel in zip(spaces, chosen, strict=False):
        draw_shape(space, model, shape(model, rows, panel))
    return style.figure_of(spaces[0])


def draw_shape(ax: Axes, model: FittedModel, found: EffectShape) -> None:
    along, across, change = found.along, found.across, f"Change in {fitted_target(model)}"
    title = along.name if across is None else f"{along.name} by {across.name}"
    remarks = ["others typical"] * found.holds_others
    if along.kind == "levels" and across is None:
        order = np.argsort(-found.values[0], kind="stable")
        if len(order) > MOST_LEVELS:
            remarks.insert(0, f"top and bottom of {len(order):,} levels")
            order = np.append(order[: MOST_LEVELS // 2], order[-MOST_LEVELS // 2 :])
        values = found.values[0, order]
        ax.barh(
            range(len(order)), values, min(0.66, 0.12 * len(order) + 0.15), color=np.where(values < 0, ORANGE, BLUE)
        )
        ax.use_sticky_edges = False
        ax.axvline(0, **style.GUIDE)
        style.name_rows(ax, [f"{along.labels[place]} ({along.counts[place]:,.0f})" for place in order], 22)
        estimated = ", estimated" if (along.counts % 1).any() else ""
        style.label(ax, title, change, f"Level (rows{estimated})", "; ".join(remarks))
        return
    shown = np.arange(len(along))
    if along.kind == "levels" and len(along) > MOST_LEVELS:
        remarks.insert(0, f"commonest of {len(along):,} levels")
        shown = np.sort(np.argsort(-along.counts, kind="stable")[:MOST_LEVELS])
    lines = _draw_lines(ax, found._replace(along=along.only(shown), values=found.values[:, shown]))
    if across is not None:
        style.legend(ax, list(zip(lines, across.labels, strict=True)), across.name)
    ax.axhline(0, **style.GUIDE)
    style.label(ax, title, along.name, change, "; ".join(remarks))


def _draw_lines(ax: Axes, found: EffectShape) -> list[object]:
    along = found.along
    x = along.numbers if along.continuous and along.numbers is not None else np.arange(len(along))
    if along.continuous:
        rug = np.unique(np.quantile(along.seen, np.linspace(0, 1, 101), method="nearest"))
        ax.plot(rug, np.full(len(rug), 0.018), "|", color=MUTED, ms=6, mew=0.6, transform=ax.get_xaxis_transform())
        ax.margins(y=0.1)
    else:
        every = math.ceil(len(x) / MOST_LEVELS)
        names = [style.text(name, 14) for name in along.labels[::every]]
        slanted = len(names) * max(map(len, names)) > 40
        ax.set_xticks(x[::every], names, rotation=35 * slanted, ha="right" if slanted else "center")
        ax.set_xlim(-0.5, len(x) - 0.5)
    if along.kind == "date":
        style.date_scale(ax)
    marked, width = not along.continuous and len(x) < 60, 1.0 if along.kind == "levels" else 2.0
    return [
        ax.plot(x, values, color=colour, linewidth=width, marker=marker if marked else "", ms=4)[0]
        for values, colour, marker in zip(found.values, SERIES, "osD^vP", strict=False)
    ]


def plot_coefficients(model: FittedModel, ax: Axes | None) -> Figure:
    account = model.account
    if not account.terms:
        raise OptionError("This model is only an intercept, so it has no coefficients to draw. Add a term.")
    places = leading_columns(model, MOST_COEFFICIENTS)
    if len(places) < len(account.terms) and model.coef.any():
        places = places[model.coef[places] != 0]
    table = model.coefficients()[places + account.has_intercept]
    estimates, y = table["estimate"].to_numpy(), np.arange(len(places))
    ax = style.axes(ax, (6.8, 1.5 + 0.24 * max(len(places), 4)))
    ax.axvline(0, **style.GUIDE)
    remarks = [f"{len(places)} leading of {len(account.terms):,} columns"] * (len(places) < len(account.terms))
    if account.inference is None:
        ax.hlines(y, 0, estimates, color=FAINT, linewidth=1.2)
    else:
        ax.hlines(y, table["conf_low"].to_numpy(), table["conf_high"].to_numpy(), color=BLUE, linewidth=1.6)
        remarks.append("95% intervals")
    ax.plot(estimates, y, "o", color=BLUE, ms=5)
    for place, estimate in enumerate(estimates):
        value = figure(estimate).replace("-", "−")
        ax.annotate(
            value, (1, place), (6, 0), ax.get_yaxis_transform(), "offset points", size=8, color=INK, va="center"
        )
    sizes = np.abs(estimates[estimates != 0])
    if len(sizes) and sizes.max() > 50 * np.median(sizes):  # units differ, so one column can dwarf the rest
        style.signed_log_scale(ax, "x", float(np.quantile(sizes, 0.25)), sizes.max())
        remarks.append("signed log scale")
    style.name_rows(ax, table["term"].to_list(), 38)
    style.label(ax, "Coefficients", f"Change in {fitted_target(model)} for one unit", "", ", ".join(remarks))
    return style.figure_of(ax)
