"""The values at which a variable is tried: from a smooth model's own record of it, or else from rows."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from leastwise.designs.expressions import in_own_units
from leastwise.designs.levels import CALENDAR, calendar_numbers, ranks
from leastwise.designs.smooth import Margin
from leastwise.formula import spell
from leastwise.formula.terms import Category, Column, DatePart, Value
from leastwise.report.effects.parts import is_calendar, margin_column, margin_name
from leastwise.report.rows.sampling import RowSample
from leastwise.report.rows.tally import LevelCounts, number_keys
from leastwise.report.wording import figure
from leastwise.results.record import Function
from leastwise.runtime.arrays import Bools, Floats, group_sums
from leastwise.tables import spell_level
from leastwise.tables.source import Codes, ColumnType

CURVE_POINTS = 200
PERCENTS = np.linspace(0, 1, 101)
DAY = 86_400_000
GAP = "(missing)"
DAYS_OF_PARTS = {
    "hour": (0.5 / 24, 1 / 24),
    "time": (0.0, 1 / 24),
    "weekday": (3.0, 1.0),
    "month": (-16.0, 30.0),
    "dayofyear": (729.0, 1.0),
}
"""A time at which each part of the calendar would be 0, and its step. Days are counted in the leap year 1972."""
Kind = Literal["number", "date", "ordered", "levels"]


@dataclass
class Sweep:
    """One variable's values, in order. A gap, if there is one, is the last."""

    name: str
    kind: Kind
    weights: Floats
    """For each value, its share of the rows or, if `counted`, their number."""
    numbers: Floats
    """Days since 1970 for a date, calendar numbers for a part of one, and codes for a category. NaN is a gap."""
    codes: Codes | None = None
    names: list[str | None] | None = None
    """For values that are not shown as numbers or dates. None is a gap."""
    percentiles: Floats = field(default_factory=lambda: np.empty(0))
    """Of a number or date, from 0 to 100."""
    part: str | None = None
    """Which part of the calendar this is."""
    counted: bool = False
    """It was read from rows, so its dates are on their clock."""
    estimated: bool = False
    """Its counts are scaled up from a sample."""
    left_out: int = 0
    """How many rarer levels there are."""

    @property
    def continuous(self) -> bool:
        return self.kind in ("number", "date")

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def gaps(self) -> Bools:
        if self.names is None:
            return np.isnan(self.numbers)
        return np.array([name is None for name in self.names], dtype=bool)

    @property
    def positions(self) -> Floats:
        """Along an axis."""
        return self.numbers if self.continuous else np.arange(float(len(self)))

    @property
    def labels(self) -> list[str]:
        if self.names is not None:
            return [GAP if name is None else name for name in self.names]
        if self.kind == "date":
            dates = np.datetime_as_string(as_dates(self.numbers), "D" if np.ptp(self.percentiles) > 7 else "m")
            return [GAP if date == "NaT" else date.replace("T", " ") for date in dates.tolist()]
        return [GAP if np.isnan(number) else figure(number, 5) for number in self.numbers]

    @property
    def keys(self) -> list[str | float | None]:
        """What tells its values apart: a level's key, or else the number. None is a gap."""
        if self.codes is not None:
            return [self.codes.keys[code] if code >= 0 else None for code in self.codes.codes]
        return number_keys(self.numbers)

    def only(self, places: np.ndarray) -> "Sweep":
        return replace(
            self,
            weights=self.weights[places],
            numbers=self.numbers[places],
            codes=self.codes and self.codes._replace(codes=self.codes.codes[places]),
            names=self.names and [self.names[place] for place in places],
        )

    def typical(self, most: int) -> "Sweep":
        """The commonest levels, or for a number its median alone or with its 10th and 90th percentiles."""
        if len(self) <= most:
            return self
        if not self.continuous:
            commonest = np.sort(np.argsort(-self.weights, kind="stable")[:most])
            return replace(self.only(commonest), left_out=self.left_out + len(self) - most)
        values = np.unique(self.percentiles[[50] if most == 1 else [10, 50, 90]])
        if len(values) == 1 and most > 1:  # nearly every row has one value
            values = np.unique(self.percentiles[[1, 50, 99]])
        return replace(self, weights=np.ones(len(values)), numbers=values, codes=self.codes and _as_levels(values))

    def central(self) -> Bools:
        """Leaves out a gap, and a number's outer 1% of rows on each side, where a curve is least sure."""
        if not self.continuous or self.percentiles[1] == self.percentiles[99]:
            return ~self.gaps
        return (self.positions >= self.percentiles[1]) & (self.positions <= self.percentiles[99])

    def as_column(self) -> Floats:
        """What a table would hold. For a part of the calendar, that is any time which has that part."""
        if self.part is None:
            return self.numbers
        if self.part == "year":
            return (self.numbers - 1970) * 365.25 + 180
        first, step = DAYS_OF_PARTS[self.part]
        return first + step * self.numbers


def as_dates(days: Floats) -> np.ndarray:
    """To the millisecond, with NaT for a gap."""
    dates = np.rint(np.nan_to_num(days) * DAY).astype(np.int64).astype("datetime64[ms]")
    return np.where(np.isnan(days), np.datetime64("NaT", "ms"), dates)


def _as_levels(numbers: Floats, names: list[str | None] | None = None) -> Codes:
    labels = [name or "" for name in names or map(spell_level, numbers.tolist())]
    return Codes(np.where(np.isnan(numbers), -1, np.arange(len(numbers))), labels, labels)


def _calendar(date: DatePart, numbers: Floats, weights: Floats) -> Sweep:
    names: list[str | None] | None = None
    if date.part in CALENDAR:
        names = [None if np.isnan(number) else CALENDAR[date.part][int(number) - 1] for number in numbers]
    return Sweep(spell(date), "ordered", weights, numbers, names=names, part=date.part)


def _with_gap(sweep: Sweep, weight: float) -> Sweep:
    """Add a gap as the last value, if any rows have one."""
    if weight:
        sweep.weights = np.append(sweep.weights, weight)
        sweep.numbers = np.append(sweep.numbers, np.nan)
        sweep.names = sweep.names and [*sweep.names, None]
    return sweep


def from_margin(
    margin: Margin, function: Function, fine: bool = False, coded: bool = False, repeated: bool = False
) -> Sweep:
    """Over the fitted range. A curve is straight between its knots, so only a `fine` sweep has further points.

    A `coded` number can also be read as levels. `repeated` adds the values that have effects of their own.
    """
    variable = margin.variable
    name = margin_name(margin)
    column = margin_column(margin)
    kind = function.types[column].kind if column else "number"
    if isinstance(variable, Category):
        return _margin_levels(margin, name, function)
    knots = margin.knots[margin.fitted]
    shares = margin.shares[margin.fitted]
    gap = margin.shares[-1]
    values = margin.repeated.values if repeated and margin.repeated else np.empty(0)
    if isinstance(variable, DatePart) and is_calendar(variable):
        numbers = np.union1d(np.arange(np.ceil(knots[0]), knots[-1]), knots)
        return _with_gap(_calendar(variable, numbers, _gathered(numbers, knots, shares)), gap)
    if column and isinstance(variable, Value) and not isinstance(variable.expression, Column):
        knots = in_own_units(variable.expression, knots)
        values = in_own_units(variable.expression, values)
        fine = True
    if kind == "boolean" or (kind == "number" and knots.tolist() == [0, 1]):
        names: list[str | None] = [spell_level(bool(knot)) for knot in knots]
        sweep = Sweep(name, "levels", shares, knots, names=names if kind == "boolean" else None)
    else:
        daily = kind == "date" and np.mean(knots % 1 == 0) > 0.5  # a few knots are not values of the rows
        knots = np.rint(knots) if daily else knots
        numbers = np.linspace(knots[0], knots[-1], CURVE_POINTS if fine and not coded else 0)
        numbers = np.union1d(knots, np.rint(numbers) if daily else numbers)
        numbers = np.union1d(numbers, values)
        places = np.searchsorted(np.cumsum(shares), PERCENTS * shares.sum()).clip(max=len(knots) - 1)
        sweep = Sweep(name, "date" if kind == "date" else "number", _gathered(numbers, knots, shares), numbers)
        sweep.percentiles = knots[places]
    sweep = _with_gap(sweep, gap)
    if coded:
        sweep.codes = _as_levels(sweep.numbers, sweep.names)
    return sweep


def _gathered(grid: Floats, values: Floats, weights: Floats) -> Floats:
    """The weight of the `values` at each point of a grid, or just below it."""
    return group_sums(np.searchsorted(grid, values), weights, len(grid))


def _margin_levels(margin: Margin, name: str, function: Function) -> Sweep:
    places = np.flatnonzero(margin.shares[:-1])
    keys, names = ([each[place] for place in places] for each in (margin.levels, margin.labels))
    codes = np.where([key is None for key in keys], -1, np.arange(len(keys)))
    sweep = Sweep(name, "levels", margin.shares[places], places.astype(np.float64), names=names)
    if (column := margin_column(margin)) is None:
        return sweep
    own = function.types[column]
    sweep.codes = Codes(codes, [name or "" for name in names], [key or "" for key in keys])
    if own.kind != "category":
        sweep.numbers = np.array([_number(name, own.kind) for name in names])
    sweep.kind = _level_kind(own, len(keys))
    return sweep


def _level_kind(type: ColumnType, levels: int) -> Kind:
    return "ordered" if type.order or (type.kind != "category" and levels > 2) else "levels"


def _number(label: str | None, kind: str) -> float:
    """The value that `spell_level` gave this label."""
    if label is None:
        return np.nan
    if kind == "date":
        return float(np.datetime64(label, "ms").astype(np.int64) / DAY)
    return float(label == "true") if kind == "boolean" else float(label)


def from_rows(variable: str | DatePart, function: Function, sample: RowSample, tally: LevelCounts) -> Sweep:
    """Of a column, or of a part of the calendar."""
    if isinstance(variable, DatePart):
        numbers, places = np.unique(calendar_numbers(variable, sample.frame), return_inverse=True)
        sweep = _calendar(variable, numbers, group_sums(places, sample.weights))
    elif variable in sample.frame.levels:
        sweep = _row_levels(variable, function, sample)
    else:
        sweep = _row_numbers(variable, function.types[variable].kind == "date", sample)
    sweep = replace(sweep, counted=True, estimated=sample.partial)
    counts = tally.counts.get(sweep.name)
    if counts is None or sweep.continuous:
        return sweep
    exact = np.array([float(counts[key]) for key in sweep.keys])
    return replace(sweep, weights=exact, estimated=False, left_out=len(counts) - len(sweep))


def _row_numbers(name: str, is_date: bool, sample: RowSample) -> Sweep:
    values = sample.frame.clock(name)
    known = ~np.isnan(values)
    seen = values[known] if known.any() else np.zeros(1)
    gap = sample.weights[~known].sum()
    grid = distinct = np.unique(seen)
    kind: Kind = "date" if is_date else "number" if len(distinct) > 2 else "levels"
    if kind != "levels":
        grid = np.linspace(distinct[0], distinct[-1], CURVE_POINTS)
        grid = np.unique(np.rint(grid) if is_date and not (distinct % 1).any() else grid)
    weights = _gathered(grid, values[known], sample.weights[known])
    return _with_gap(Sweep(name, kind, weights, grid, percentiles=np.quantile(seen, PERCENTS, method="nearest")), gap)


def _row_levels(name: str, function: Function, sample: RowSample) -> Sweep:
    frame = sample.frame
    types = function.types
    codes, labels, keys = frame.codes(name)
    first_spelling: dict[str | None, int] = {}
    merged = np.array([*(first_spelling.setdefault(key, code) for code, key in enumerate(keys)), -1])[codes]
    used, first, places = np.unique(merged, return_index=True, return_inverse=True)
    rank = ranks(Category(Column(name)), dict(zip(keys, labels, strict=True)), types)
    order = np.argsort([rank[keys[code] if code >= 0 else None] for code in used])
    return Sweep(
        name,
        _level_kind(types[name], int(np.sum(used >= 0))),
        group_sums(places, sample.weights),
        frame.clock(name)[first] if name in frame.values else used,
        Codes(used, labels, keys),
        [labels[code] if code >= 0 else None for code in used],
    ).only(order)
