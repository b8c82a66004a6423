"""Two variables taken as one: in each cell of a grid, the mean over its rows of their Shapley value."""

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.linear import Linear
from leastwise.designs.smooth import SmoothPart
from leastwise.effects.records import EffectCurve, ValueAxis
from leastwise.effects.rows import Rows
from leastwise.effects.shapley import Shapley
from leastwise.effects.sweeps import Sweep, nearest
from leastwise.effects.terms import margin_name, parts_using
from leastwise.runtime.arrays import Ints, group_sums

LEAST_CELLS, MOST_CELLS, OWN_CELLS = 6, 48, 31
"""Along one side. A variable with up to `OWN_CELLS` values has a cell for each."""
TAILS = (0.005, 0.995)


def map_of(
    along: Sweep, across: Sweep, linear: Linear, evaluator: Evaluator, rows: Rows, cell_rows: int
) -> EffectCurve:
    names = [along.axis.name, across.axis.name]
    if smooth := linear.smooth:
        own = {place for place, margin in enumerate(smooth.margins) if margin_name(margin) in names}
        smooth = SmoothPart(smooth.margins, [surface for surface in smooth.surfaces if own & set(surface.margins)])
    shapley = Shapley(Linear.of(parts_using(linear, names), smooth), evaluator, [names], names)
    shapley.set_means(shapley.means_over(rows.table, rows.weights))
    values = shapley.of(rows.table)[0]
    values -= np.average(values, weights=rows.weights)
    count = int(np.clip(np.sqrt(rows.table.rows / cell_rows), LEAST_CELLS, MOST_CELLS))
    x, columns = _cells(along, count)
    y, lines = _cells(across, count)
    inside = (columns >= 0) & (lines >= 0)
    weights, totals, counts = (
        group_sums((lines * len(x) + columns)[inside], each[inside], len(x) * len(y)).reshape(len(y), len(x))
        for each in (rows.weights, rows.weights * values, rows.counts)
    )
    return EffectCurve(x, y, totals / np.where(weights > 0, weights, np.nan), counts, is_map=True)


def _cells(sweep: Sweep, count: int) -> tuple[ValueAxis, Ints]:
    """Their middles, and each row's cell or -1. A number's outer rows get none: they would take most of the room."""
    axis = sweep.axis.only(np.flatnonzero(~sweep.axis.gaps))
    numbers = sweep.numbers
    if not axis.continuous or (len(axis) <= max(count, OWN_CELLS) and np.isin(numbers, axis.numbers).mean() > 0.5):
        return axis, np.where(np.isnan(numbers), -1, sweep.places)
    low, high = np.nanquantile(numbers, TAILS)
    if low == high:
        low, high = axis.numbers[[0, -1]]
    width = (high - low) / count
    if not np.nan_to_num(numbers % 1).any():  # or some cells could hold no whole number
        low, width = np.floor(low) - 0.5, np.ceil(width)
        count = int((high - low) // width) + 1
    middles = low + width * (np.arange(count) + 0.5)
    cells = np.where((numbers >= low) & (numbers <= max(high, low + width * count)), nearest(middles, numbers), -1)
    return ValueAxis(axis.name, axis.kind, middles, None), cells
