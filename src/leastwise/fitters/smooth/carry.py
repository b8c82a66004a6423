"""Past its last moment, time's terms carry on from their recent level.

What time adds to each row, with the row's residual, is averaged by period and smoothed. The result is written into the
fitted tables, as two knots beyond the last moment, so prediction and SQL need to know nothing of it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.designs.smooth import Margin, SmoothPart, Surface
from leastwise.fitters.smooth.smoothing import Backtest
from leastwise.formula.terms import Category, Value
from leastwise.runtime.arrays import Floats, Ints, group_sums

MOST_PERIODS, LEAST_PERIODS = 256, 8
HORIZON = 0.05
"""Of the fitted span, unless one is given."""
MOST_SERIES = 5000
FUTURE = slice(-3, -1)
"""The slots of a carried margin that lie past its last moment."""


class History(NamedTuple):
    """The fitted rows, along the last axis."""

    values: Floats
    """For each margin."""
    residuals: Floats
    weights: Floats


def carried_forward(
    smooth: SmoothPart, time: int, series: Sequence[int], history: History, horizon: float | None, most_rise: float
) -> SmoothPart:
    """`time` is a margin, and `series` are those whose levels may each be carried on their own."""
    values, residuals, weights = (each[..., ~np.isnan(history.values[time])] for each in history)
    moments, places = np.unique(values[time], return_inverse=True)
    if len(moments) < LEAST_PERIODS:
        return smooth
    last = max(smooth.margins[time].knots[-2], moments[-1])
    span = last - moments[0]
    period = max(np.median(np.diff(moments)), span / MOST_PERIODS)
    ages = (last - values[time]) / period
    periods = np.rint(ages).astype(np.intp)
    count = periods.max() + 1
    periods = count - 1 - periods
    steps = max(round((horizon or HORIZON * span) / period), 1)

    def backtest(signal: Floats, slots: Ints | int = 0, rows: int = 1) -> Backtest:
        sums, totals = (group_sums(slots * count + periods, each, rows * count) for each in (weights * signal, weights))
        return Backtest(sums.reshape(rows, count), totals.reshape(rows, count), steps)

    target = smooth.at(values) + residuals
    others = [place for place in range(len(smooth.margins)) if place != time]
    signal = target - smooth.only(others).at(values[others])
    (sums,), (totals,), _ = backtest(signal)
    _, half_life, slope = Backtest(sums, totals, steps).common_level()
    recent = weights * 0.5 ** ((ages - ages.min()) / half_life)
    recent /= recent.sum()

    rise = slope * span / period
    reach = max(span * min(most_rise / rise, 1.0) if rise > 0 else span, period)
    future = last + np.array([1e-3 * np.diff(moments).min(), reach])
    margins = list(smooth.margins)
    margins[time] = carried = _with_future(margins[time], future, moments, group_sums(places, recent))
    later = values.copy()
    later[time] = future[0]
    left = target - SmoothPart(margins, smooth.surfaces).at(later)
    carried.effect[FUTURE] += recent @ left + slope * (recent @ ages + (future - last) / period)

    slots = {
        place: own for place in series if place != time and (own := _slots(margins[place], values[place])) is not None
    }
    gains = {
        place: backtest(signal, own, len(margins[place].effect)).about_common().gain_of_own_levels()
        for place, own in slots.items()
    }
    best = max(gains, key=gains.__getitem__, default=None)
    if best is None or not gains[best][0]:
        return SmoothPart(margins, smooth.surfaces)
    levels = backtest(left, slots[best], len(margins[best].effect)).about_common().own_levels(gains[best][1])[:, -1]
    step = np.zeros(len(carried.effect))
    step[FUTURE] = 1.0
    rows = []
    for place, feature in ((time, step), (best, levels)):
        features = np.vstack([margins[place].features.reshape(-1, len(feature)), feature])
        margins[place] = replace(margins[place], features=features)
        rows.append([len(features) - 1])
    return SmoothPart(margins, [*smooth.surfaces, Surface([time, best], rows, np.ones(1))], best)


def _with_future(margin: Margin, future: Floats, moments: Floats, shares: Floats) -> Margin:
    """With the `future` knots in place of its last. Each table is there at its mean over these moments."""
    tables = np.vstack([margin.shares, margin.error, margin.effect, margin.features.reshape(-1, len(margin.effect))])
    recent = [0.0, margin.error[-3], *(np.interp(moments, margin.knots, row[:-1]) @ shares for row in tables[2:])]
    tables = np.column_stack([tables[:, :-2], recent, recent, tables[:, -1]])
    knots = np.append(margin.knots[:-1], future)
    return replace(
        margin, knots=knots, shares=tables[0], error=tables[1], effect=tables[2], features=tables[3:], carried=True
    )


def _slots(margin: Margin, values: Floats) -> Ints | None:
    """Each row's slot, if the variable can name series: a category, or whole numbers that are each a knot."""
    if not 3 <= len(margin.effect) <= MOST_SERIES:
        return None
    if isinstance(margin.variable, Category):
        return values.astype(np.intp)
    if isinstance(margin.variable, Value) and np.isin(values, margin.knots).all() and not (values % 1).any():
        return np.searchsorted(margin.knots, values)
    return None
