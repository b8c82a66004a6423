"""Which classes are taken for which."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from leastwise.errors import DataError
from leastwise.report.palette import BLUE, INK
from leastwise.report.plots import style
from leastwise.report.rows.reading import needs_rows
from leastwise.report.wording import outcome
from leastwise.results.decisions import confusion
from leastwise.results.fitted import FittedModel

SHADES = LinearSegmentedColormap.from_list("share", ["white", BLUE])
MOST_WRITTEN, MOST_NAMED = 10, 26
"""Classes."""


def plot_confusion(model: FittedModel, data: Any, y: Any, ax: Axes | None) -> Figure:
    """Of the held-out rows, or those of `data`."""
    counts = np.array(model.account.decisions)
    if data is not None:
        pairs = model.predictor.pairs(data, y)
        counts = np.sum([model.function.family.decisions(actual, fitted) for *_, actual, fitted in pairs], axis=0)
    elif not counts.size:
        raise needs_rows(model, "plot")
    if not counts.any():
        raise DataError("No row has both a target and a prediction, so there is nothing to draw. Check its gaps.")
    counts = confusion(counts)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    ax = style.axes(ax)
    ax.imshow(np.sqrt(shares), cmap=SHADES, vmin=0, vmax=1, aspect="auto")
    ax.grid(False)
    places = np.arange(len(counts))[:: -(-len(counts) // MOST_NAMED)]
    names = style.texts([str(model.function.classes[place]) for place in places], 18)
    looks: dict[str, Any] = {"rotation": 35, "ha": "right"} if len(names) * max(map(len, names)) > 50 else {}
    ax.set_xticks(places, names, **looks)
    ax.set_yticks(places, names)
    for row, column in np.argwhere(counts) if len(counts) <= MOST_WRITTEN else ():
        colour = "white" if shares[row, column] > 0.5 else INK
        ax.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", size=8, color=colour)
    which = (
        f"{counts.sum():,} {'held-out' if data is None else 'given'} rows, {counts.trace() / counts.sum():.1%} right"
    )
    target = outcome(model)
    remark = "shaded by the share of the actual class"
    return style.finish(ax, "Actual against predicted", f"Predicted {target}", f"Actual {target}", which, remark)
