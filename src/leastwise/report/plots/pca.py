"""The variance that each principal component holds, and the rows on the first two."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.designs.evaluator import Bases, Evaluator
from leastwise.designs.linear import Linear, PlainPart
from leastwise.report.palette import BLUE, MUTED, ORANGE, SERIES
from leastwise.report.plots import style
from leastwise.report.rows.sampling import RowSample
from leastwise.results.components import Components
from leastwise.tables.source import slices

MOST_COMPONENTS = 30


def plot_pca(pca: Components, ax: Axes | None) -> Figure:
    """On the user's axes, only the shares."""
    if ax is not None or len(pca.shares) < 2:
        return _draw_shares(style.axes(ax), pca)
    sample = _first_two(pca)
    left, right = map(style.axes, style.new_figure((10.0, 4.2)).subplots(1, 2, width_ratios=[2, 3]))
    _draw_shares(left, pca)
    return _draw_scores(right, pca, sample)


def _draw_shares(ax: Axes, pca: Components) -> Figure:
    shares = 100 * pca.shares[:MOST_COMPONENTS]
    places = np.arange(1, len(shares) + 1)
    bars = ax.bar(places, shares, 0.7, color=BLUE)
    (line,) = ax.plot(places, np.cumsum(shares), "o-", color=ORANGE, ms=3.5, linewidth=1.6)
    ax.set_ylim(0, 104)
    style.whole_ticks(ax.xaxis)
    ax.set_xlim(0.4, len(shares) + 0.6)
    style.legend(ax, [(bars, "each"), (line, "so far")], loc="center right")
    remark = f"{len(shares)} components of {len(pca.columns):,} columns"
    return style.finish(ax, "Share of the variance", "Component", "Per cent", remark)


def _first_two(pca: Components) -> RowSample:
    """A sample of the rows, whose measures are their scores on the first two components."""
    plain = pca.scores.plain
    evaluator = Evaluator(pca.types, {}, Bases())
    sample = RowSample(2)
    two = Linear(pca.scores.base[:2], PlainPart(plain.names, plain.shift, plain.coef[:, :2], plain.gap[:, :2]), [], [])
    for batch in pca.source.batches(pca.columns):
        scores = np.vstack([two.apply(part, evaluator, pca.source.locate) for part in slices(batch, 1 << 14)])
        known = np.flatnonzero(~np.isnan(scores[:, 0]))
        sample.add(batch, known, list(scores[known].T))
    return sample


def _draw_scores(ax: Axes, pca: Components, sample: RowSample) -> Figure:
    """A biplot: each ray is a column's loadings, and all are stretched alike."""
    style.dots(ax, sample.measures[0], sample.measures[1], MUTED)
    lengths = np.hypot(*pca.loadings[:, :2].T)
    largest = np.argsort(-lengths, kind="stable")[: len(SERIES)]
    tips = pca.loadings[largest, :2] * (2 * np.sqrt(pca.variances[:2].mean()) / lengths.max())
    rays = [
        (ax.plot([0, x], [0, y], "o-", markevery=[1], ms=4.5, color=colour, linewidth=1.8)[0], pca.columns[column])
        for column, (x, y), colour in zip(largest, tips, SERIES, strict=False)
    ]
    style.legend(ax, rays, "Largest loadings", loc=(1.02, 0.0))
    x, y = (f"Component {place + 1} ({pca.shares[place]:.0%})" for place in range(2))
    return style.finish(ax, "Rows on the first two components", x, y, sample.describe())
