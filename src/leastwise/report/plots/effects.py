"""The shape of each leading effect: as bars, a curve with its band, several lines or a map."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from leastwise.effects.records import EffectCurve, ValueAxis
from leastwise.errors import OptionError, listing
from leastwise.report.effects.levels import reference_level
from leastwise.report.effects.values import bulk, labels
from leastwise.report.names import told_apart
from leastwise.report.palette import BLUE, GRID, INK, MUTED, ORANGE, SERIES
from leastwise.report.plots import style
from leastwise.report.rows.reading import effects_on, needs_rows
from leastwise.report.scales import EffectScale, scale_of
from leastwise.results.effects import Effects
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Bools, Floats

MOST_PANELS, MOST_LEVELS = 6, 12
LONGEST_TITLE = 76
EMPTY = 0.15
"""A line is only dotted across a stretch with no rows that is this share of its length."""
LINE_COLOURS = (*SERIES, INK)
MARKERS = "osD^vPX"
HEAT = LinearSegmentedColormap.from_list("change", ["#7a3000", ORANGE, "#e9e6df", BLUE, "#003a5c"])
"""Falls are orange and rises are blue, as for bars. The middle is not white, which is for cells with no rows."""
OBSERVED: dict[str, Any] = {
    "marker": "o",
    "ls": "",
    "color": MUTED,
    "ms": 3.5,
    "mew": 0,
    "alpha": 0.5,
    "label": "observed",
}
ON_BARS: dict[str, Any] = {"ms": 6, "mew": 0.8, "mec": "white", "alpha": 0.9}


def leading_curves(
    model: FittedModel, data: Any, y: Any, most: int | None = None
) -> tuple[Effects, list[EffectCurve | None]]:
    """Those of the pictures. One that needs rows is None."""
    pictures = model.measured.wanted_pictures()[:most]
    effects = effects_on(model, data, y, [name for names in pictures for name in names])
    return effects, effects.pictures(pictures)


def plot_effects(model: FittedModel, data: Any, y: Any, ax: Axes | None) -> Figure:
    """A panel for each leading effect, or on the user's axes only the first. With no rows, those that need none."""
    effects, wanted = leading_curves(model, data, y, MOST_PANELS)
    if not wanted:
        remedy = "" if model.method == "smooth" else " Try a smaller alpha."
        raise OptionError(f"No term has any effect in this model, so there is none to draw.{remedy}")
    if not (curves := list(filter(None, wanted))):
        raise needs_rows(model, "plot")
    if ax is not None or len(curves) == 1:
        return draw_effect(style.axes(ax), model, effects, curves[0])
    down = math.ceil(len(curves) / 2)
    figure = style.new_figure((9.6, 3.3 * down))
    grid = figure.add_gridspec(down, 2, wspace=0.05, hspace=0.06)
    for place, curve in enumerate(curves):
        draw_effect(style.axes(figure.add_subplot(grid[place])), model, effects, curve)
    return figure


def draw_effect(ax: Axes, model: FittedModel, effects: Effects, curve: EffectCurve) -> Figure:
    scale = scale_of(model)
    ranking = effects.ranking
    names = curve.names[: 1 if model.function.classes else 2]
    x, y = _name(model, names[0], 44), scale.title
    if curve.is_map:
        remarks = ["both together, others fixed", *_draw_map(ax, curve, scale)]
        y = _name(model, names[1], 36)
    elif curve.across is None and curve.along.kind == "levels":
        is_counted = curve.observed is not None and not effects.is_sampled
        remarks = ["others fixed", *_draw_bars(ax, curve, model, is_counted)]
        scale.mark_effects(ax.xaxis)
        x, y = scale.title, f"Level ({'rows' if is_counted else 'share of rows'})"
    else:
        fixed = "others fixed" if len(names) == 1 else "each line is at the height of its own rows"
        remarks = [fixed, *_draw_lines(ax, curve, model)]
        scale.mark_effects(ax.yaxis)
    if any(line.get_label() == OBSERVED["label"] for line in ax.lines):
        remarks.append("grey: observed")
    if curve.drawn_with:
        remarks.append(f"one level is drawn with {_name(model, curve.drawn_with[0], 44)}")
    if set(names) & set(model.unbounded):
        remarks.append("separation: the size is arbitrary")
    if len(names) == 2 and (third := ranking.third(names)):
        remarks.append(f"also depends on {_name(model, third, 44)}")
    if len(names) == 1 and (others := ranking.cancelled_by(names[0])):
        remarks.append(f"largely cancelled by {listing([_name(model, name, 24) for name in others], 2)}")
    if curve.observed is None and curve.across is None and ranking.partners(names[0]):
        remarks.append("without its interactions")
    title = " by ".join(_name(model, name, LONGEST_TITLE) for name in names)
    return style.finish(ax, title, x, y, *remarks)


def _name(model: FittedModel, name: str, longest: int) -> str:
    """A variable's name. A long one keeps what tells it from the model's other variables."""
    if len(name) <= longest:
        return name
    others = (*model.function.types, *model.measured.ranking.sources)
    return told_apart([name, *(other for other in others if other[:3] == name[:3])], longest)[0]


def _levels_shown(which: str, shown: int, count: int) -> str:
    return f"{which} {shown} of {count:,} levels" if shown < count else ""


def _limits(curve: EffectCurve, common: Bools, dots: Floats) -> tuple[float, float]:
    """Of an axis of effects. It holds the bulk of the rows with their band, and whatever else is not far beyond."""
    effect = curve.effect - (0.0 if curve.own is None else curve.own)
    reach = np.nan_to_num(0.0 if curve.reach is None else curve.reach)
    inner = np.append([(effect - reach)[:, common], (effect + reach)[:, common], curve.effect[:, common]], 0.0)
    low, high = np.nanmin(inner), np.nanmax(inner)
    span = high - low or 1.0
    outer = np.append(curve.effect.clip(low - span, high + span), dots.clip(low - 2 * span, high + 2 * span))
    low, high = np.nanmin(outer, initial=low), np.nanmax(outer, initial=high)
    margin = 0.08 * (high - low or 1.0)
    return low - margin, high + margin


def _draw_bars(ax: Axes, curve: EffectCurve, model: FittedModel, is_counted: bool) -> list[str]:
    """A bar for each level. Like lines and maps, it returns remarks for under the title."""
    effect, rows = curve.effect[0], curve.rows[0]
    common = bulk(curve)
    order = np.argsort(-effect, kind="stable")
    if len(order) > MOST_LEVELS:
        order = order[common[order]]
    if len(order) > MOST_LEVELS:
        order = np.append(order[: MOST_LEVELS // 2], order[-MOST_LEVELS // 2 :])
    remarks = [
        _levels_shown("the top and bottom" if len(order) == MOST_LEVELS else "the commonest", len(order), len(rows))
    ]
    values = effect[order]
    places = np.arange(len(order))
    ax.barh(places, values, min(0.66, 0.12 * len(order) + 0.15), color=np.where(values < 0, ORANGE, BLUE))
    if curve.reach is not None:
        ax.hlines(places, values - curve.reach[0, order], values + curve.reach[0, order], color=INK, linewidth=1.1)
        remarks.append("95% intervals")
    ax.axvline(0, **style.GUIDE)
    observed = np.empty(0) if curve.observed is None else curve.observed[0, order]
    if np.isfinite(observed).any():
        ax.plot(observed, places + 0.2, **OBSERVED | ON_BARS)
    ax.set_xlim(_limits(curve, common & np.isin(np.arange(len(rows)), order), observed))

    names = told_apart(labels(curve.along), 18)
    reference = reference_level(model, curve)
    scale = scale_of(model)
    style.column(ax, ["" if place == reference else scale.slope(effect[place] - effect[reference]) for place in order])
    remarks.append(f"at right: against {names[reference]}")
    shares = rows / rows.sum()
    sizes = [f"{rows[at]:,.0f}" if is_counted else "<1%" if shares[at] < 0.005 else f"{shares[at]:.0%}" for at in order]
    style.name_rows(ax, [f"{names[at]} ({size})" for at, size in zip(order, sizes, strict=True)], 36)
    return remarks


def _draw_lines(ax: Axes, curve: EffectCurve, model: FittedModel) -> list[str]:
    shown = np.arange(len(curve.along))
    if curve.along.kind == "levels":
        shown = np.sort(np.argsort(-curve.rows.sum(axis=0), kind="stable")[:MOST_LEVELS])
    remarks = [_levels_shown("the commonest", len(shown), len(curve.along))]
    along = curve.along.only(shown)
    x = _on_axis(along, along.positions)
    apart = along.gaps & (along.kind != "levels")  # a gap has no place in an order, so no line leads to it
    _ticks(ax.xaxis, along)
    common = bulk(curve)
    if along.continuous:
        x, remark = _frame_numbers(ax, x, curve.rows.sum(axis=0), common)
        remarks.append(remark)
    else:
        ax.set_xlim(-0.5, len(x) - 0.5)

    own = np.zeros(curve.effect.shape) if curve.own is None else curve.own
    reaches = np.full(own.shape, np.nan) if curve.reach is None else curve.reach
    marked = len(x) <= (MOST_LEVELS if along.continuous else 60)
    width = 1.0 if along.kind == "levels" else 2.0 if len(own) < 5 else 1.5
    lines = []
    tables = (table[:, shown] for table in (curve.effect - own, reaches, curve.rows))
    for values, reach, rows, colour, marker in zip(*tables, LINE_COLOURS, MARKERS, strict=False):
        kept = ~(apart | (np.isnan(values) & along.continuous))
        at, heights, band = x[kept], values[kept], reach[kept]
        if along.continuous and len(at) > MOST_LEVELS:
            at, heights, band = _broken(ax, at, heights, band, rows[kept] > 0, colour)
        is_dotted = marked or kept.sum() == 1 or (not along.continuous and np.isnan(values).any())
        lines += ax.plot(at, heights, color=colour, lw=width, marker=marker if is_dotted else "", ms=4)
        if curve.reach is not None:
            ax.fill_between(at, heights - band, heights + band, color=colour, alpha=0.2, lw=0)
        if apart.any():
            ax.errorbar(
                x[apart], values[apart], np.nan_to_num(reach[apart]), fmt="o", ms=5, c=colour, mfc="w", lw=1, zorder=3
            )
    dots = np.empty((2, 0))
    if curve.across is not None:
        style.legend(ax, list(zip(lines, labels(curve.across), strict=False)), _name(model, curve.across.name, 28))
        remarks.append(
            _levels_shown(
                f"lines for the {'most affected' if model.function.classes else 'commonest'}",
                len(lines),
                len(lines) + curve.left_out,
            )
        )
    elif curve.observed is not None:
        dots = np.array([x, curve.observed[0]]) if curve.dots is None else curve.dots.reshape(2, -1)
        ax.plot(dots[0] if curve.dots is None else _on_axis(along, dots[0]), dots[1], zorder=1, **OBSERVED)
    if curve.across is None and (is_own := own[0] != 0).any():
        ax.plot(x[is_own], curve.effect[0, is_own], "o", color=ORANGE, ms=2.5 if is_own.sum() > 50 else 4, zorder=1)
        remarks.append("orange: values with effects of their own")
    ax.axhline(0, **style.GUIDE)
    ax.set_ylim(_limits(curve, common, dots[1]))
    return [*remarks, "" if curve.reach is None else "95% band"]


def _broken(
    ax: Axes, x: Floats, y: Floats, reach: Floats, has_rows: Bools, colour: str
) -> tuple[Floats, Floats, Floats]:
    """A line and its band, with a break at each long stretch with no rows. Those are drawn here, as dots."""
    filled = np.flatnonzero(has_rows)
    kept = np.ones(len(x), dtype=bool)
    is_long = (np.diff(x[filled]) > EMPTY * np.ptp(x)) & (np.diff(filled) > 1)
    starts, ends = filled[:-1][is_long], filled[1:][is_long]
    for start, end in zip(starts, ends, strict=True):
        ax.plot(x[[start, end]], y[[start, end]], ":", color=colour, lw=1, label="no rows")
        kept[start + 1 : end] = False
    at, heights, band = np.insert(np.array([x, y, reach]), ends, np.nan, axis=1)[:, np.insert(kept, ends, True)]
    return at, heights, band


def _frame_numbers(ax: Axes, x: Floats, rows: Floats, common: Bools) -> tuple[Floats, str]:
    """Fit the axis to the bulk of the rows, and mark where they lie. It gives a gap its place, and any remark."""
    known = ~np.isnan(x)
    central = x[known & common]
    low, high = np.clip([np.nanmin(x), np.nanmax(x)], central[0] - np.ptp(central), central[-1] + np.ptp(central))
    percents = np.searchsorted(np.cumsum(rows[known]), np.linspace(0, rows[known].sum(), 101)).clip(max=known.sum() - 1)
    rug = np.unique(x[percents])
    ax.plot(rug, np.full(len(rug), 0.018), "|", color=MUTED, ms=6, mew=0.6, transform=ax.get_xaxis_transform())
    step = 0.1 * (high - low or 1.0)
    ax.set_xlim(low - step / 2, high + step / 2)
    is_far = (x < low) | (x > high)
    if not known.all():
        _name_gap(ax, low, high, high + step)
    return np.where(known, x, high + step), "far values are cut off" if is_far.any() else ""


def _on_axis(axis: ValueAxis, positions: Floats) -> Floats:
    return style.date_numbers(positions) if axis.kind == "date" else positions


def _name_gap(ax: Axes, low: float, high: float, at: float) -> None:
    """Shade and name the place `at` past the range, where gaps are drawn. A tick there would read as their value."""
    ax.set_xlim(low - (at - high) / 2, at + (at - high) / 2)
    ax.set_xticks([tick for tick in ax.get_xticks() if ax.get_xlim()[0] <= tick <= high - (at - high) / 2])
    ax.axvspan((high + at) / 2, ax.get_xlim()[1], color=GRID, lw=0, zorder=2.01)
    place = ax.get_xaxis_transform()
    ax.annotate("missing", (at, 0), (0, -5), place, "offset points", ha="center", va="top", size=8, color=MUTED)


def _draw_map(ax: Axes, curve: EffectCurve, scale: EffectScale) -> list[str]:
    """Its colours span the middle 98% of the rows."""
    along, across = curve.along, curve.across
    assert across is not None
    filled = curve.rows > 0
    reach = np.quantile(np.abs(curve.effect[filled]), 0.99, weights=curve.rows[filled], method="inverted_cdf") or 1.0
    x, y = (_on_axis(axis, axis.positions) for axis in (along, across))
    mesh = ax.pcolormesh(
        x, y, curve.effect, shading="nearest", cmap=HEAT, norm=Normalize(-reach, reach), rasterized=True
    )
    ax.grid(False)
    _ticks(ax.xaxis, along)
    _ticks(ax.yaxis, across)
    scale.mark_effects(style.colour_bar(ax, mesh, scale.title))
    return [] if filled.all() else ["blank: no rows"]


def _ticks(axis: Axis, values: ValueAxis) -> None:
    if values.kind == "date":
        style.date_scale(axis)
    elif not values.continuous:
        every = math.ceil(len(values) / MOST_LEVELS)
        names = style.texts(labels(values)[::every], 14)
        slanted = axis is axis.axes.xaxis and len(names) * max(map(len, names)) > 40
        looks: dict[str, Any] = {"rotation": 35, "ha": "right"} if slanted else {}
        axis.set_ticks(values.positions[::every], names, **looks)
    elif not np.nan_to_num(values.positions % 1).any():
        style.whole_ticks(axis)
