"""One look for every plot, set on each figure so that Matplotlib's global settings stay as the user left them."""

import io
import math
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, Formatter, LogLocator, MaxNLocator, NullLocator

from leastwise.errors import OptionError, inert
from leastwise.report.palette import BLUE, FAINT, GRID, INK, MUTED
from leastwise.runtime.arrays import Floats
from leastwise.runtime.files import Path, atomic_write

SIZE = (6.4, 4.2)
SMALL = 8.5
GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.9, "linestyle": (0, (4, 3))}
"""For a line to compare with."""
FORMATS = ("png", "svg", "pdf")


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
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]))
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
        largest = float(max(map(abs, values), default=0.0))
        comma = "," * bool(1e4 <= largest < 1e9 or (largest >= 1e9 and np.ptp(values) < 1e-3 * largest))
        short = not comma and largest >= 1e9
        return [self.fix_minus(f"{value + 0.0:{comma}.{5 if short else 13}g}") for value in values]


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def log_scale(ax: Axes, which: Literal["x", "y"], low: float, high: float) -> None:
    """Put "x" or "y" on a log scale, with ticks that suit values from `low` to `high`."""
    getattr(ax, f"set_{which}scale")("log")
    axis = getattr(ax, f"{which}axis")
    if high < 4 * low:
        axis.set_major_locator(MaxNLocator(5))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=9) if high < 300 * low else LogLocator(numticks=6))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_Numbers())


def signed_log_scale(ax: Axes, which: Literal["x", "y"], small: float, large: float) -> None:
    """Put "x" or "y" on a scale that is linear up to about `small`, and logarithmic either side as far as `large`."""
    first, last = (math.floor(math.log10(size)) for size in (small, large))
    getattr(ax, f"set_{which}scale")("symlog", linthresh=10.0**first)
    ax.autoscale(axis=which)
    stride = math.ceil((last - first + 1) / (2 if which == "x" and last > 3 else 3))  # long labels need more room
    powers = [10.0**power for power in range(last, first + stride - 2, -stride)]
    axis = getattr(ax, f"{which}axis")
    axis.set_major_locator(FixedLocator(sorted([0.0, *powers, *(-power for power in powers)])))
    axis.set_major_formatter(_Numbers())


def date_scale(axis: Axis) -> None:
    """Read an axis as days since 1970."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))


def _shortened(name: str, longest: int) -> str:
    """A name loses its middle, since similar ones often differ at the end."""
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[1 - math.ceil(longest / 2) :]}"


def text(name: str, longest: int) -> str:
    """A name as plain text on one line. In a long `column[level]`, each piece keeps a share of the room."""
    pieces = re.split(r"([][])", inert(name))
    attempts = ("".join(_shortened(piece, room) for piece in pieces) for room in range(longest, 6, -1))
    name = next((short for short in attempts if len(short) <= longest), _shortened("".join(pieces), longest))
    return name.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else name


def label(ax: Axes, title: str, x: str, y: str, remark: str = "") -> None:
    ax.set_title(text(title, 34), loc="left", fontsize=10.5, fontweight="bold", color=INK, pad=21)
    ax.set_xlabel(text(x, 44), fontsize=9, color=INK)
    ax.set_ylabel(text(y, 36), fontsize=9, color=INK)
    if remark:
        note = ax.annotate(text(remark, 72), (0, 1), (0, 7), "axes fraction", "offset points", size=8, color=MUTED)
        note.set_in_layout(False)


def name_rows(ax: Axes, names: Sequence[str], longest: int = 32) -> None:
    """Name the rows 0, 1, ... of a chart, from the top down."""
    ax.set_yticks(range(len(names)), [text(name, longest) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", labelcolor=INK)
    ax.grid(False, axis="y")


def legend(ax: Axes, named: Sequence[tuple[Any, str]], title: str = "", loc: Any = "best") -> None:
    """Of (artist, name) pairs."""
    box = ax.legend(
        [artist for artist, _ in named],
        [text(name, 32) for _, name in named],
        title=text(title, 28) or None,
        loc=loc,
        fontsize=8,
        title_fontsize=8,
        labelcolor=INK,
        facecolor="white",
        edgecolor=GRID,
        framealpha=0.85,
        labelspacing=0.3,
    )
    box.get_title().set_color(MUTED)


def colour_bar(ax: Axes, mesh: Any, title: str) -> None:
    """Beside the axes and part of them, so that it needs no room of its own in the user's figure."""
    bar = figure_of(ax).colorbar(mesh, cax=ax.inset_axes((1.03, 0.0, 0.035, 1.0)), format=_Numbers())
    bar.ax.spines["outline"].set_visible(False)
    bar.ax.tick_params(length=0, labelsize=SMALL, labelcolor=MUTED)
    bar.set_label(text(title, 36), fontsize=9, color=INK)


def dots(ax: Axes, x: Floats, y: Floats, colour: str = BLUE) -> Any:
    """A cloud of points, smaller and fainter the more there are."""
    digits = math.log10(max(len(x), 1))
    size, alpha = (float(np.interp(digits, [2.0, 3.5, 4.3], ends)) for ends in ([5, 3, 2], [0.7, 0.35, 0.16]))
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
