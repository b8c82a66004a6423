"""The shape of each leading effect: as bars, a curve with its band, several lines or a heat map."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure

from leastwise.errors import DataError, OptionError
from leastwise.report.effects.parts import Panel, leading_panels, variable_factors
from leastwise.report.effects.shapes import MOST_LINES, EffectShape, needs_rows, positions_by_line, shape
from leastwise.report.effects.sweeps import PERCENTS, Sweep
from leastwise.report.palette import BLUE, GRID, INK, MUTED, ORANGE, SERIES
from leastwise.report.plots import style
from leastwise.report.plots.names import told_apart
from leastwise.report.rows.reading import PlottedRows, read_rows
from leastwise.report.scales import EffectScale, scale_of
from leastwise.report.wording import unbounded_columns
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats

MOST_LEVELS = 12
LONGEST_TITLE = 76
LINE_COLOURS = (*SERIES, INK)
MARKERS = "osD^vPX"
HEAT = LinearSegmentedColormap.from_list("change", ["#7a3000", ORANGE, "#f7f7f7", BLUE, "#003a5c"])
"""Falls are orange and rises are blue, as for bars."""


def plot_effects(model: FittedModel, data: Any, y: Any, ax: Axes | None) -> Figure:
    """A panel for each leading effect, or on the user's axes only the first. With no rows, those that need none."""
    if not (chosen := leading_panels(model)):
        remedy = "" if model.method == "smooth" else " Try a smaller alpha."
        raise OptionError(f"No term has any effect in this model, so there is none to draw.{remedy}")
    rows = None
    free = [panel for panel in chosen if not needs_rows(model, panel)]
    if free and data is None and model.source is None:
        chosen = free
    elif len(free) < len(chosen):
        rows = read_rows(model, data, y, chosen)
    elif any(len(panel.varied) > 1 for panel in chosen):  # rows only say where each line ends
        with suppress(*(DataError, OSError) if data is None else ()):
            rows = read_rows(model, data, y, chosen)
    if ax is not None or len(chosen) == 1:
        return draw_effect(style.axes(ax), model, rows, chosen[0])
    down = math.ceil(len(chosen) / 2)
    figure = style.new_figure((9.6, 3.1 * down))
    grid = figure.add_gridspec(down, 2, wspace=0.05, hspace=0.06)
    for place, panel in enumerate(chosen):
        draw_effect(style.axes(figure.add_subplot(grid[place])), model, rows, panel)
    return figure


def draw_effect(ax: Axes, model: FittedModel, rows: PlottedRows | None, panel: Panel) -> Figure:
    scale = scale_of(model)
    found = shape(model, rows, panel)
    along, across = found.along, found.across
    x, y = _name(model, along.name, 44), scale.title
    if across is None and along.kind == "levels":
        remarks = _draw_bars(ax, found)
        scale.mark_effects(ax.xaxis)
        unit = "rows, estimated" if along.estimated else "rows" if along.counted else "share of rows"
        x, y = scale.title, f"Level ({unit})"
    elif across is not None and len(across) > MOST_LINES:
        remarks = _draw_heat(ax, found, across, scale)
        y = _name(model, across.name, 36)
    else:
        remarks = _draw_lines(ax, found, model, rows)
        scale.mark_effects(ax.yaxis)
    if set(panel.varied) & set(unbounded_columns(model)):
        remarks.append("separation: the size is arbitrary")
    if found.holds_others:
        remarks.append("others typical")
    if panel.third is not None:
        remarks.append(f"also depends on {_name(model, panel.third, 44)}")
    if rows is not None and along.counted and rows.not_fitted:
        remarks.append(f"rows include {rows.not_fitted}")
    title = " by ".join(_name(model, each.name, LONGEST_TITLE) for each in (along, across) if each is not None)
    return style.finish(ax, title, x, y, *remarks)


def _name(model: FittedModel, name: str, longest: int) -> str:
    """A variable's name. A long one keeps what tells it from the model's other variables."""
    if len(name) <= longest:
        return name
    others = (*model.function.types, *variable_factors(model))
    return told_apart([name, *(other for other in others if other[:3] == name[:3])], longest)[0]


def _levels_shown(which: str, shown: int, sweep: Sweep) -> str:
    """A remark, if any level is not drawn."""
    count = len(sweep) + sweep.left_out
    return f"{which} {shown} of {count:,} levels" if shown < count else ""


def _draw_bars(ax: Axes, found: EffectShape) -> list[str]:
    """A bar for each level. Like lines and heat maps, it returns remarks for under the title."""
    along = found.along
    order = np.argsort(-found.values[0], kind="stable")
    if len(order) > MOST_LEVELS:
        order = np.append(order[: MOST_LEVELS // 2], order[-MOST_LEVELS // 2 :])
    remarks = [_levels_shown("a sample's" if along.left_out else "the top and bottom", len(order), along)]
    values = found.values[0, order]
    reach = found.reach[0, order]
    places = range(len(order))
    ax.barh(places, values, min(0.66, 0.12 * len(order) + 0.15), color=np.where(values < 0, ORANGE, BLUE))
    if np.isfinite(reach).any():
        ax.hlines(places, values - reach, values + reach, color=INK, linewidth=1.1)
        remarks.append("95% intervals")
    ax.use_sticky_edges = False
    ax.axvline(0, **style.GUIDE)
    shown = along.only(order)
    sizes = [f"{size:,.0f}" if along.counted else "<1%" if size < 0.005 else f"{size:.0%}" for size in shown.weights]
    names = [f"{name} ({size})" for name, size in zip(told_apart(shown.labels, 18), sizes, strict=True)]
    style.name_rows(ax, names, 36)
    return remarks


def _draw_lines(ax: Axes, found: EffectShape, model: FittedModel, rows: PlottedRows | None) -> list[str]:
    remarks = []
    if found.along.kind == "levels":
        remarks.append(_levels_shown("the commonest", min(len(found.along), MOST_LEVELS), found.along))
        found = found.only(np.sort(np.argsort(-found.along.weights, kind="stable")[:MOST_LEVELS]))
    along, across = found.along, found.across
    x = _on_axis(along, along.positions)
    apart = along.gaps & (along.kind != "levels")  # a gap has no place in an order, so no line leads to it
    seen = None if rows is None or across is None else positions_by_line(model, rows.sample.frame, along, across)
    if along.continuous:
        rug = _on_axis(along, _rug(along, seen))
        ax.plot(rug, np.full(len(rug), 0.018), "|", color=MUTED, ms=6, mew=0.6, transform=ax.get_xaxis_transform())
        ax.margins(y=0.1)
        x = np.where(apart, rug[-1] + 0.1 * (np.ptp(rug) or 1.0), x)
    else:
        ax.set_xlim(-0.5, len(x) - 0.5)
    _ticks(ax.xaxis, along)
    if along.continuous and apart.any():
        _name_gap(ax, rug[0], rug[-1], x[-1])
    if across is None and (is_own := found.own[0] != 0).any():
        ax.plot(x[is_own], found.values[0, is_own], "o", color=ORANGE, ms=2.5 if is_own.sum() > 50 else 4, zorder=1)
        remarks.append("dots: values with effects of their own")
    found = found._replace(values=found.values - found.own)
    marked = len(x) <= (MOST_LEVELS if along.continuous else 60)
    lines = []
    for line, (values, reach, colour, marker) in enumerate(
        zip(found.values, found.reach, LINE_COLOURS, MARKERS, strict=False)
    ):
        at = x
        if seen is not None:
            at, values, reach = _where_seen(along, _on_axis(along, seen[line]), x, values, reach)
        width = 1.0 if along.kind == "levels" else 2.0 if len(found.values) < 5 else 1.5
        dotted = marked or (not along.continuous and np.isnan(values).any()) or not np.ptp(at[~apart])
        lines += ax.plot(at[~apart], values[~apart], color=colour, lw=width, marker=marker if dotted else "", ms=4)
        if np.isfinite(reach).any():
            low, high = (values - reach)[~apart], (values + reach)[~apart]
            ax.fill_between(at[~apart], low, high, color=colour, alpha=0.2 if len(found.values) < 2 else 0.1, lw=0)
        if apart.any():
            ax.errorbar(at[apart], values[apart], np.nan_to_num(reach[apart]), fmt="o", ms=5, c=colour, mfc="w", lw=1)
    if across is not None:
        style.legend(ax, list(zip(lines, across.labels, strict=True)), _name(model, across.name, 28))
        remarks.append(_levels_shown("lines for the commonest", len(lines), across))
    ax.axhline(0, **style.GUIDE)
    return [*remarks, "95% band" if np.isfinite(found.reach).any() else ""]


def _rug(along: Sweep, seen: list[Floats] | None) -> Floats:
    """Percentiles of the rows that the lines are for, so that other levels' rows do not stretch the axis."""
    known = np.concatenate([own[~np.isnan(own)] for own in seen]) if seen else np.empty(0)
    return np.unique(np.quantile(known, PERCENTS, method="nearest") if len(known) else along.percentiles)


def _on_axis(sweep: Sweep, positions: Floats) -> Floats:
    return style.date_numbers(positions) if sweep.kind == "date" else positions


def _where_seen(along: Sweep, seen: Floats, x: Floats, values: Floats, reach: Floats) -> tuple[Floats, Floats, Floats]:
    """A line and its band, cut to the positions that its own rows have."""
    gaps = along.gaps
    known = seen[~np.isnan(seen)]
    kept = np.where(gaps, len(known) < len(seen), len(known) > 0) if along.continuous else np.isin(x, seen)
    if along.continuous and len(known):
        at = np.where(gaps, x, x.clip(*np.clip([known.min(), known.max()], x[0], x[~gaps][-1])))
        values, reach = (np.where(gaps, each, np.interp(at, x[~gaps], each[~gaps])) for each in (values, reach))
        x = at
    return x, np.where(kept, values, np.nan), np.where(kept, reach, np.nan)


def _name_gap(ax: Axes, low: float, high: float, at: float) -> None:
    """Shade and name the place `at` past the range, where gaps are drawn. A tick there would read as their value."""
    ax.set_xlim(low - (at - high) / 2, at + (at - high) / 2)
    ax.set_xticks([tick for tick in ax.get_xticks() if ax.get_xlim()[0] <= tick <= high - (at - high) / 2])
    ax.axvspan((high + at) / 2, ax.get_xlim()[1], color=GRID, alpha=0.6, lw=0)
    place = ax.get_xaxis_transform()
    ax.annotate("missing", (at, 0), (0, -5), place, "offset points", ha="center", va="top", size=8, color=MUTED)


def _draw_heat(ax: Axes, found: EffectShape, across: Sweep, scale: EffectScale) -> list[str]:
    """A heat map without each number's tails, where a few far rows would take most of the room."""
    columns, lines = (np.flatnonzero(each.central()) for each in (found.along, across))
    trimmed = len(columns) < np.sum(~found.along.gaps) or len(lines) < np.sum(~across.gaps)
    along, across = found.along.only(columns), across.only(lines)
    values = (found.values - found.own)[np.ix_(lines, columns)]
    x, y = (_on_axis(each, each.positions) for each in (along, across))
    mesh = ax.pcolormesh(x, y, values, shading="nearest", cmap=HEAT, norm=CenteredNorm(), rasterized=True)
    ax.grid(False)
    _ticks(ax.xaxis, along)
    _ticks(ax.yaxis, across)
    scale.mark_effects(style.colour_bar(ax, mesh, scale.title))
    return ["the middle 98% of each"] if trimmed else []


def _ticks(axis: Axis, sweep: Sweep) -> None:
    if sweep.kind == "date":
        style.date_scale(axis)
    elif not sweep.continuous:
        every = math.ceil(len(sweep) / MOST_LEVELS)
        names = style.texts(sweep.labels[::every], 14)
        slanted = axis is axis.axes.xaxis and len(names) * max(map(len, names)) > 40
        looks: dict[str, Any] = {"rotation": 35, "ha": "right"} if slanted else {}
        axis.set_ticks(sweep.positions[::every], names, **looks)
    elif not np.nan_to_num(sweep.positions % 1).any():
        style.whole_ticks(axis)
