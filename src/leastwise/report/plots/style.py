"""One look for every plot, set on each figure so that Matplotlib's global settings stay as the user left them."""

import io
import math
import os
import sys
from collections.abc import Sequence
from datetime import UTC
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import FixedLocator, Formatter, Locator, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from leastwise.errors import OptionError, inert
from leastwise.report import wording
from leastwise.report.names import shortened, told_apart, wrapped
from leastwise.report.palette import BLUE, FAINT, GRID, INK, MUTED
from leastwise.runtime.arrays import Floats
from leastwise.runtime.files import Path, atomic_write

SIZE = (6.4, 4.2)
SMALL = 8.5
GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.9, "linestyle": (0, (4, 3))}
"""For a line to compare with."""
HEADING, ABOVE = "heading", "above"
"""Labels of artists: a title or its remark, and a legend that sits between those and the axes."""
FORMATS = ("png", "svg", "pdf")
LARGEST_LOG = 690.0
ROUND_STEPS = [1, 2, 2.5, 5, 10]


class Picture(Figure):
    """A figure that needs no pyplot. A notebook displays it, and `show` opens it in a window."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()

    def show(self, warn: bool = True) -> None:
        from matplotlib import pyplot

        if self.canvas.manager is None:
            _hand_to(pyplot, self)
        pyplot.show()


def _hand_to(pyplot: Any, figure: Figure) -> None:
    pyplot.figure(FigureClass=lambda **_: figure)


def new_figure(size: tuple[float, float] = SIZE) -> Figure:
    """A figure for the user. Where pyplot is in use and opens windows it joins them, so that `plt.show()` shows it."""
    figure = Picture(figsize=size, dpi=120, facecolor="white", layout="constrained")
    if (pyplot := sys.modules.get("matplotlib.pyplot")) is not None:
        from matplotlib.backends import backend_registry

        if backend_registry.resolve_backend(pyplot.get_backend())[1] not in (None, "headless"):
            _hand_to(pyplot, figure)
    return figure


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """The user's axes or new ones, styled."""
    if ax is None:
        ax = new_figure(size).add_subplot()
    elif not isinstance(ax, Axes):
        raise OptionError(f"ax must be one Matplotlib Axes, as from plt.subplots(); got a {type(ax).__name__}.")
    ax.set_facecolor("white")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(FAINT)
    ax.tick_params(which="both", length=0, pad=5, labelsize=SMALL, labelcolor=MUTED)
    ax.grid(True, color=GRID, linewidth=0.8)
    ax.set_axisbelow(True)
    for axis, most in ((ax.xaxis, 5), (ax.yaxis, 7)):
        axis.set_major_locator(MaxNLocator(most, steps=ROUND_STEPS))
        axis.set_major_formatter(_Numbers())
    return ax


def figure_of(ax: Axes) -> Figure:
    figure: Any = ax.figure
    return figure.figure  # a subfigure's is the whole one, and a figure's is itself


class _Numbers(Formatter):
    """Whole values with no offset in the corner: 250,000 and 2010 and 1e-06."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        largest = max(map(abs, values), default=0.0)
        if largest >= 1e9 and np.ptp(values) >= 1e-3 * largest:
            form = ".5g"
        else:
            form = ",.13g" if largest >= 1e4 else ".13g"
        return [self.fix_minus(format(value + 0.0, form)) for value in values]


class _RoundRatios(Locator):
    """Ticks at the logs of round numbers."""

    def __call__(self) -> Any:
        assert self.axis is not None
        low, high = np.clip(sorted(self.axis.get_view_interval()), -LARGEST_LOG, LARGEST_LOG)
        is_across = isinstance(self.axis, XAxis)  # labels side by side need more room
        if high - low < 1.7:
            ratios = MaxNLocator(4 if is_across else 5, steps=ROUND_STEPS).tick_values(math.exp(low), math.exp(high))
            return np.log([ratio for ratio in ratios if ratio > 0])
        first, last = low / math.log(10), high / math.log(10)
        if last - first < 3.2:
            steps = [1, 2, 5] if last - first < (1.2 if is_across else 2.1) else [1, 3]
            return np.log(np.outer(10.0 ** np.arange(math.floor(first), last), steps).ravel())
        return np.multiply(MaxNLocator(5, integer=True).tick_values(first, last), math.log(10))


def ratio_ticks(axis: Axis) -> None:
    """Label logs as ratios, so that doubling and halving look the same size."""

    def name(log: float, _: float) -> str:
        ratio = math.exp(min(log, LARGEST_LOG))
        return f"×{ratio:.0e}" if ratio > 5e5 else f"×{wording.figure(ratio, 4 if ratio > 100 else 10)}"

    axis.set_major_locator(_RoundRatios())
    axis.set_major_formatter(name)


def percent_ticks(ax: Axes) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1.0))


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def _set_scale(axis: Any, scale: str, **settings: float) -> None:
    getattr(axis.axes, f"set_{axis.axis_name}scale")(scale, **settings)
    axis.set_major_formatter(_Numbers())


def log_scale(axis: Axis, low: float, high: float) -> None:
    """With ticks that suit values from `low` to `high`."""
    _set_scale(axis, "log")
    if high < 4 * low:
        axis.set_major_locator(MaxNLocator(5))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=9) if high < 300 * low else LogLocator(numticks=6))
    axis.set_minor_locator(NullLocator())


def signed_log_scale(axis: Any, small: float, large: float) -> None:
    """A scale that is linear up to about `small`, and logarithmic either side as far as `large`."""
    first, last = (math.floor(math.log10(size)) for size in (small, large))
    _set_scale(axis, "symlog", linthresh=10.0**first)
    axis.axes.autoscale(axis=axis.axis_name)
    most = 2 if axis.axis_name == "x" and last > 3 else 3  # long labels need more room
    stride = math.ceil((last - first + 1) / most)
    powers = [10.0**power for power in range(last, first + stride - 2, -stride)]
    axis.set_major_locator(FixedLocator(sorted([0.0, *powers, *(-power for power in powers)])))


def date_numbers(days: Floats) -> Floats:
    """Days since 1970 as Matplotlib's numbers for dates, whose epoch is the user's to set."""
    from matplotlib.dates import date2num

    return days + float(date2num(np.datetime64("1970-01-01")))


def date_scale(axis: Axis) -> None:
    """Read an axis as `date_numbers`. They are already on their own clock, so no time zone may move them."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    axis.set_major_locator(locator := AutoDateLocator(UTC, minticks=3, maxticks=7))
    axis.set_major_formatter(ConciseDateFormatter(locator, UTC, show_offset=False))


def _literal(name: str) -> str:
    return name.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else name


def text(name: str, longest: int) -> str:
    """A name as plain text on one line."""
    return _literal(shortened(name, longest))


def texts(names: Sequence[str], longest: int) -> list[str]:
    """The same for names that are seen together."""
    return [_literal(name) for name in told_apart(names, longest)]


def finish(ax: Axes, title: str, x: str, y: str, *remarks: str | None) -> Figure:
    """The last step of a plot: name it and its axes, put any remarks under the title, and give the whole figure."""
    ax.set_label(inert(title))
    ax.set_xlabel(text(x, 44), fontsize=9, color=INK)
    ax.set_ylabel(text(y, 36), fontsize=9, color=INK)
    lines = wrapped(wording.joined("; ", *remarks), 62)
    lift = 7 + _legend_height(ax)
    heading = _literal("\n".join(wrapped(title, 38)))
    pad = lift + 4 + 10 * max(len(lines), 1)
    ax.set_title(heading, loc="left", fontsize=10.5, fontweight="bold", color=INK, pad=pad, y=1).set_label(HEADING)
    if lines:
        note = ax.annotate(_literal("\n".join(lines)), (0, 1), (0, lift), "axes fraction", "offset points")
        note.set(size=8, color=MUTED, in_layout=False, label=HEADING)
    return figure_of(ax)


def _legend_height(ax: Axes) -> float:
    """In points, of a legend above the axes."""
    box = ax.get_legend()
    return box.get_window_extent().height * 72 / ax.figure.dpi if box and box.get_label() == ABOVE else 0.0


def fit_alone(ax: Axes) -> None:
    """Lay out a figure of one plot. It grows to hold a long heading, which starts at its left edge."""
    figure = figure_of(ax)
    headings: list[Any] = [each for each in ax.get_children() if each.get_label() == HEADING]
    further_lines = sum(each.get_text().count("\n") for each in headings)
    figure.set_figheight(figure.get_figheight() + (12 * further_lines + _legend_height(ax)) / 72)
    # Measured once, where a layout engine would take as long as all the rest.
    inner = ax.get_window_extent()
    outer: Any = ax.get_tightbbox(for_layout_only=True)
    margins = np.abs(outer.get_points() - inner.get_points()) + 5 * figure.dpi / 72
    (left, bottom), (right, top) = np.minimum(margins / figure.bbox.size, [[0.6, 0.4], [0.3, 0.5]])
    ax.set_position((left, bottom, 1 - left - right, 1 - bottom - top))
    box = ax.get_position()
    edge = (0.015 - box.x0) / box.width
    for each in headings:
        if isinstance(each, Annotation):
            each.xy = (edge, 1)
        else:
            each.set_x(edge)


def name_rows(ax: Axes, names: Sequence[str], longest: int = 32) -> None:
    """Name the rows 0, 1, ... of a chart, from the top down."""
    ax.set_yticks(range(len(names)), texts(names, longest))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", labelcolor=INK)
    ax.grid(False, axis="y")


def column(ax: Axes, cells: Sequence[str]) -> None:
    """Write a figure to the right of each of the rows 0, 1, ... of a chart."""
    for place, cell in enumerate(cells):
        ax.annotate(cell, (1, place), (6, 0), ax.get_yaxis_transform(), "offset points", size=8, color=INK, va="center")


def legend(ax: Axes, named: Sequence[tuple[Any, str]], title: str = "", loc: Any = None) -> None:
    """Of (artist, name) pairs. With no place given, it goes above the plot, where it hides nothing."""
    artists, names = zip(*named, strict=True)
    width = min(max(map(len, names)), 32) + 6  # in letters, with the artist
    above = loc is None
    place: dict[str, Any] = {"loc": loc}
    if above:
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": max(60 // width, 2), "frameon": False}
        place |= {"borderaxespad": 0, "columnspacing": 1, "handlelength": 1.4, "alignment": "left"}
    box = ax.legend(
        artists,
        texts(names, 24 if above else 32),
        title=text(title, 28) or None,
        fontsize=8,
        title_fontsize=8,
        labelcolor=INK,
        facecolor="white",
        edgecolor=GRID,
        framealpha=0.85,
        labelspacing=0.3,
        **place,
    )
    box.get_title().set_color(MUTED)
    box.set_label(ABOVE if above else "")


def colour_bar(ax: Axes, mesh: Any, title: str) -> Axis:
    """Beside the axes and part of them, so that it needs no room of its own in the user's figure."""
    bar = figure_of(ax).colorbar(mesh, cax=ax.inset_axes((1.03, 0.0, 0.035, 1.0)), format=_Numbers())
    bar.ax.spines["outline"].set_visible(False)
    bar.ax.tick_params(length=0, labelsize=SMALL, labelcolor=MUTED)
    bar.set_label(text(title, 36), fontsize=9, color=INK)
    return bar.ax.yaxis


def dots(ax: Axes, x: Floats, y: Floats, colour: str = BLUE) -> Any:
    """A cloud of points, smaller and fainter the more there are."""
    digits = math.log10(max(len(x), 1))
    size, alpha = (np.interp(digits, [2.0, 3.5, 4.3], ends) for ends in ([5, 3, 2], [0.7, 0.35, 0.16]))
    return ax.plot(x, y, "o", color=colour, ms=size, mew=0, alpha=alpha, rasterized=len(x) > 400)[0]


def picture_format(path: Path) -> str:
    extension = os.path.splitext(path)[1][1:].lower()
    if extension not in FORMATS:
        raise OptionError(f"Cannot tell a picture format from {os.fspath(path)}. End the name in .png, .svg or .pdf.")
    return extension


def save_figure(figure: Figure, path: Path) -> None:
    """Write a picture whole or not at all, in the format that its extension names."""
    extension = picture_format(path)
    with atomic_write(path) as file:
        figure.savefig(file, format=extension, dpi=160)
