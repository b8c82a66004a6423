"""The values at which a variable is tried, and which rows lie at each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.expressions import in_own_units
from leastwise.designs.levels import CALENDAR, calendar_numbers, ranks
from leastwise.designs.linear import Linear
from leastwise.designs.smooth import Margin
from leastwise.effects.records import Kind, ValueAxis
from leastwise.effects.terms import is_calendar, margin_name, margins_of, other_parts, parts_using
from leastwise.formula import columns_of
from leastwise.formula.terms import Category, Column, DatePart, Value
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables import Codes, ColumnType
from leastwise.tables.excerpt import Excerpt, tried_at

EVEN_STEPS, FEW_STEPS, QUANTILES = 101, 21, 26
FEW_VALUES, MOST_VALUES, REPEATS = 12, 400, 5
"""A number is tried at its own values if it has few, or if each has this many rows on average."""
DAYS_OF_PARTS = {
    "hour": (0.5 / 24, 1 / 24),
    "time": (0.0, 1 / 24),
    "weekday": (3.0, 1.0),
    "month": (-16.0, 30.0),
    "dayofyear": (729.0, 1.0),
    "year": (180 - 1970 * 365.25, 365.25),
}
"""A time at which each part of the calendar would be 0, and its step. Days are counted in the leap year 1972."""


@dataclass
class Sweep:
    axis: ValueAxis
    column: Excerpt
    """A row for each of the axis's values."""
    numbers: Floats
    """Each row's own, as the axis has them."""
    places: Ints
    """Each row's nearest value, or -1 for a level that the model lacks."""

    @property
    def is_stepped(self) -> bool:
        """Whether its values are in an order that a row can move along."""
        return not self.column.levels


def nearest(grid: Floats, numbers: Floats) -> Ints:
    """A gap is at the end of the grid."""
    known = grid[~np.isnan(grid)]
    return np.where(np.isnan(numbers), len(known), np.searchsorted((known[1:] + known[:-1]) / 2, numbers))


def sweep(name: str, linear: Linear, table: Excerpt, evaluator: Evaluator, also: Sequence[float] = ()) -> Sweep:
    """`linear` reads each variable from a column of its own. A number is tried at the `also` values too."""
    margins = [margin for margin in margins_of(linear) if name in columns_of(margin.variable)]
    factors = [factor for part in other_parts(linear) for factor in part.term] + [m.variable for m in margins]
    type = evaluator.types[name]
    if type.kind == "category" or any(isinstance(f, Category) and f.expression == Column(name) for f in factors):
        is_only_use = len(margins) == 1 and not parts_using(linear, [name])
        return _levels(name, table, type, margins[0] if is_only_use else None)

    date = next((f for f in factors if isinstance(f, DatePart) and f.name == name and is_calendar(f)), None)
    numbers = table.clock(name) if date is None else calendar_numbers(date, table)
    is_straight = not parts_using(linear, [name]) and all(m.variable == Value(Column(name)) for m in margins)
    grid = _grid(numbers[~np.isnan(numbers)], margins, is_straight, also)
    grid = np.append(grid, [np.nan] * bool(np.isnan(numbers).any()))
    axis = _number_axis(name, type, date.part if date else "", grid)
    first, step = DAYS_OF_PARTS[date.part] if date else (0.0, 1.0)
    return Sweep(axis, tried_at(table, len(grid), {name: first + step * grid}), numbers, nearest(grid, numbers))


def _knots(margin: Margin) -> tuple[Floats, Floats]:
    """In its variable's own units: those within the fitted range, and the values with effects of their own."""
    knots = margin.knots[margin.fitted]
    repeated = margin.repeated.values if margin.repeated else np.empty(0)
    if isinstance(margin.variable, Value):
        return in_own_units(margin.variable.expression, knots), in_own_units(margin.variable.expression, repeated)
    return knots, repeated


def _grid(known: Floats, margins: Sequence[Margin], is_straight: bool, also: Sequence[float]) -> Floats:
    """A curve that `is_straight` between its knots needs only enough other values to show where the rows lie."""
    distinct = np.unique(known)
    if len(distinct) <= np.clip(len(known) / REPEATS, FEW_VALUES, MOST_VALUES):
        return np.unique(np.concatenate([distinct, also]))
    inner = [values for margin in margins for values in _knots(margin)]
    if margins and is_straight:
        inner.append(np.linspace(distinct[0], distinct[-1], FEW_STEPS))
    else:
        inner += [np.linspace(distinct[0], distinct[-1], EVEN_STEPS), np.quantile(known, np.linspace(0, 1, QUANTILES))]
    grid = np.concatenate(inner)
    grid = grid if (distinct % 1).any() else np.rint(grid)
    low, high = np.quantile([*distinct[[0, -1]], *also], [0, 1])
    margin = 1e-9 * (high - low)  # a knot that was turned back may miss the end by rounding
    return np.unique([low, high, *also, *grid[(grid > low + margin) & (grid < high - margin)]])


def _number_axis(name: str, type: ColumnType, part: str, grid: Floats) -> ValueAxis:
    known = grid[~np.isnan(grid)]
    gap = [None] * (len(grid) - len(known))
    if part in CALENDAR:
        return ValueAxis(name, "ordered", grid, [*(CALENDAR[part][int(number) - 1] for number in known), *gap])
    if type.kind == "boolean":
        return ValueAxis(name, "levels", grid, [*("true" if number else "false" for number in known), *gap])
    if part or type.kind == "date":
        return ValueAxis(name, "calendar" if part else "date", grid, None)
    return ValueAxis(name, "number" if len(known) > 2 else "levels", grid, None)


def _level_axis(name: str, type: ColumnType, labels: list[str | None]) -> ValueAxis:
    numbers = np.where([label is None for label in labels], np.nan, np.arange(len(labels)))
    kind: Kind = "ordered" if type.order or (type.kind != "category" and len(labels) > 2) else "levels"
    return ValueAxis(name, kind, numbers, labels)


def _levels(name: str, table: Excerpt, type: ColumnType, margin: Margin | None) -> Sweep:
    """Those of the rows; or those of a `margin`, which has even the rarest."""
    codes, labels, keys = table.codes(name)
    if margin is None:
        rank = ranks(Category(Column(name)), dict(zip(keys, labels, strict=True)), {name: type})
        used, first = np.unique(codes, return_index=True)
        found = {keys[code] if code >= 0 else None: row for code, row in zip(used[::-1], first[::-1], strict=True)}
        order = sorted(found, key=rank.__getitem__)
        rows = np.array([found[key] for key in order])
        column = table.take(rows, [name])
        shown = [labels[code] if code >= 0 else None for code in codes[rows].tolist()]
    else:
        seen = np.flatnonzero(margin.shares[:-1]).tolist()
        order = [margin.levels[place] for place in seen]
        shown = [margin.labels[place] for place in seen]
        own = np.where([key is None for key in order], -1, np.arange(len(order)))
        column = Excerpt(
            len(order), {}, {name: Codes(own, [label or "" for label in shown], [key or "" for key in order])}
        )
    places = {key: place for place, key in enumerate(order)}
    by_row = np.array([places.get(key, -1) for key in (*keys, None)])[codes]
    axis = _level_axis(name, type, shown)
    return Sweep(axis, column, axis.numbers[by_row], by_row)


def margin_axis(margin: Margin, types: Mapping[str, ColumnType]) -> tuple[ValueAxis, Ints]:
    """With no rows: a margin's own knots or levels, and each one's place among its slots."""
    name = margin_name(margin)
    type = types.get(name, ColumnType("number"))
    if isinstance(margin.variable, Category):
        seen = np.flatnonzero(margin.shares[:-1])
        return _level_axis(name, type, [margin.labels[place] for place in seen]), seen
    slots = np.append(np.arange(len(margin.knots))[margin.fitted], [-1] * bool(margin.shares[-1])).astype(np.intp)
    grid = np.append(_knots(margin)[0], [np.nan] * bool(margin.shares[-1]))
    part = margin.variable.part if isinstance(margin.variable, DatePart) and is_calendar(margin.variable) else ""
    is_daily = type.kind == "date" and np.mean(grid % 1 == 0) > 0.5  # a few knots are not values of the rows
    return _number_axis(name, type, part, np.rint(grid) if is_daily or part in CALENDAR else grid), slots
