"""A variable's curve over some rows, alone or among those of each level of another."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.linear import Linear
from leastwise.designs.smooth import Margin, variable_values
from leastwise.effects.accumulation import Accumulation
from leastwise.effects.dependence import PartialDependence
from leastwise.effects.maps import map_of
from leastwise.effects.observed import observed
from leastwise.effects.records import EffectCurve, ValueAxis
from leastwise.effects.rows import Rows, on_own_columns, with_own_columns
from leastwise.effects.sweeps import Sweep, margin_axis, sweep
from leastwise.effects.terms import margins_of, parts_using
from leastwise.effects.ties import Tie, find_ties
from leastwise.families.links import Link
from leastwise.formula import columns_of
from leastwise.runtime.arrays import Bools, Floats, Ints, group_sums
from leastwise.tables import ColumnType

MOST_LINES = 7
PERCENTILES, WINDOW = (0.1, 0.5, 0.9), 0.1
"""A number with more values has a line for the rows around each of these."""
EXACT_ENDS = 50
"""Up to this many lines end at their own rows' very ends, and not at the nearest shared value."""
MAP_ROWS = 1000
NORMAL_95 = 1.959963984540054


class Band(NamedTuple):
    """The `spread` of an unpenalised fit, and how many standard errors its band reaches."""

    spread: Linear
    errors: float


class Curves:
    def __init__(
        self,
        linear: Linear,
        evaluator: Evaluator,
        link: Link,
        rows: Rows,
        band: Callable[[Sequence[str]], Band | None],
        range_of: Callable[[str], Sequence[float]],
    ) -> None:
        """`band` is for some variables, and `range_of` gives any ends of a number that the rows lack."""
        self.rows, self.evaluator = with_own_columns(rows, linear, evaluator)
        self.linear = on_own_columns(linear)
        self.link = link
        self.band = band
        self.range_of = range_of

    def _sweep(self, name: str, also: Sequence[float] = ()) -> Sweep:
        return sweep(name, self.linear, self.rows.table, self.evaluator, [*self.range_of(name), *also])

    def _dependence(self, names: Sequence[str], linear: Linear) -> PartialDependence:
        parts = parts_using(linear, names)
        return PartialDependence(names, parts, linear.smooth, self.evaluator, self.rows.table, self.rows.weights)

    @cached_property
    def _ties(self) -> list[Tie]:
        used = [part.term for part in self.linear.coded if part.coef.any()]
        names = columns_of([used, [margin.variable for margin in margins_of(self.linear)]])
        return find_ties(self.rows.table, (name for name in names if self.evaluator.types[name].kind == "category"))

    def curve(self, names: Sequence[str], most_lines: int | None = None) -> EffectCurve:
        """Along the first variable, for each value of any second."""
        name, *by = names
        lines: list[Ints] = [np.arange(self.rows.table.rows)]
        across = None
        left_out = 0
        along = self._sweep(name)
        if by:
            across, lines, left_out = self._lines(self._sweep(by[0]), most_lines)
            if along.axis.continuous and len(lines) <= EXACT_ENDS:
                known = (numbers[~np.isnan(numbers)] for numbers in map(along.numbers.take, lines))
                along = self._sweep(name, [end for own in known if len(own) for end in (own.min(), own.max())])
        ties = [] if along.is_stepped else self._ties
        owned = [tie for tie in ties if tie.owner == name and set(by).isdisjoint(tie.members)]
        given_up = [tie for tie in ties if name in tie.members]
        lost = [-1, *(along.places[tie.row] for tie in given_up)]
        lines = [rows[~np.isin(along.places[rows], lost)] for rows in lines]

        moved = [name, *(member for tie in owned for member in tie.members)]
        dependence = self._dependence(moved, self.linear)
        effect = np.array([Accumulation(along, dependence, owned, rows).centred() for rows in lines])
        counts = np.array([group_sums(along.places[rows], self.rows.counts[rows], len(along.axis)) for rows in lines])
        own = dependence.of_repeated(along.column)
        reach = None
        if by:
            effect += np.array([[self._height(rows)] for rows in lines])
            effect[~_reached(along.axis, counts > 0)] = np.nan
        elif dependence.own:
            reach = self._smooth_reach(along, dependence, effect[0] - own, counts[0])
        elif (band := self.band(moved)) and (spread := self._dependence(moved, on_own_columns(band.spread))).cost:
            reach = band.errors * np.linalg.norm(Accumulation(along, spread, owned, lines[0]).centred(), axis=1)

        means, dots = observed(along, self.rows, lines, self.link)
        shown = np.setdiff1d(np.arange(len(along.axis)), lost)
        return EffectCurve(
            along.axis.only(shown),
            across,
            effect[:, shown],
            counts[:, shown],
            reach=None if reach is None else reach[None, shown],
            own=np.tile(own[shown], (len(lines), 1)) if own.any() else None,
            observed=means[:, shown],
            dots=dots,
            left_out=left_out,
            drawn_with=[tie.owner for tie in given_up],
        )

    def _height(self, rows: Ints) -> float:
        """Their mean prediction, less that of all the rows."""
        predicted = self.rows.predicted - self.rows.predicted[0]  # a constant is then exactly 0
        weights = self.rows.weights
        return weights[rows] @ predicted[rows] / (weights[rows].sum() or np.nan) - weights @ predicted / weights.sum()

    def _smooth_reach(self, along: Sweep, dependence: PartialDependence, effect: Floats, rows: Floats) -> Floats | None:
        """A model keeps a band only for a main effect. It serves if the interactions move the curve far less."""
        margin, *others = dependence.own.values()
        if others or dependence.cost or not rows.any():
            return None
        at = variable_values(margin.variable, margin.places, along.column, self.evaluator, str)
        reach = NORMAL_95 * _read(margin, margin.error, at)
        moved = effect - _read(margin, margin.effect, at)
        if rows @ np.square(moved - np.average(moved, weights=rows)) > rows @ np.square(reach / 2):
            return None
        return np.hypot(reach, NORMAL_95 * margin.repeated.error_at(at) if margin.repeated else 0.0)

    def _lines(self, across: Sweep, most: int | None) -> tuple[ValueAxis, list[Ints], int]:
        """The values that get a line, the rows of each, and how many are left out."""
        axis = across.axis
        if axis.continuous and len(axis) > MOST_LINES and (most or axis.kind != "calendar"):
            known = across.numbers[~np.isnan(across.numbers)]
            windows = np.quantile(known, np.add.outer(PERCENTILES, [-WINDOW, 0, WINDOW]).round(9), method="nearest")
            if not np.ptp(windows[:, 1]):  # nearly every row has one value
                windows = np.quantile(known, [[0, 0, 0], [1, 1, 1]])
                windows[1, 0] = known[known > windows[0, 0]].min()
            windows = windows[np.unique(windows[:, 1], return_index=True)[1]]
            lines: list[Ints] = [
                np.flatnonzero((across.numbers >= low) & (across.numbers <= high)) for low, _, high in windows
            ]
            return ValueAxis(axis.name, axis.kind, windows[:, 1], None), lines, 0
        counts = np.bincount(across.places + 1, minlength=len(axis) + 1)
        by_place = np.split(np.argsort(across.places, kind="stable"), np.cumsum(counts))[1:]
        filled = int(np.count_nonzero(counts[1:]))
        chosen = np.sort(np.argsort(-counts[1:], kind="stable")[: min(filled, most or filled)])
        return axis.only(chosen), [by_place[place] for place in chosen], filled - len(chosen)

    def picture(self, names: Sequence[str], cancel: bool) -> EffectCurve:
        """Of two variables. Two with many values make a map, given enough rows or if they `cancel`."""
        along, across = sorted(map(self._sweep, names), key=lambda each: _claim(each.axis), reverse=True)
        has_many = len(across.axis) > MOST_LINES and "levels" not in (along.axis.kind, across.axis.kind)
        if has_many and (cancel or self.rows.table.rows >= MAP_ROWS):
            return map_of(along, across, self.linear, self.evaluator, self.rows, 4 if cancel else 16)
        return self.curve([along.axis.name, across.axis.name], MOST_LINES)


def _claim(axis: ValueAxis) -> tuple[bool, bool, bool, int]:
    """To run along a picture's bottom. A longitude has the best, so that a map looks like one."""
    is_east = axis.name.lower() in ("longitude", "long", "lon", "lng")
    return len(axis) > MOST_LINES, axis.continuous, is_east, min(len(axis), MOST_LINES + 1)


def _reached(axis: ValueAxis, has_rows: Bools) -> Bools:
    """For each line, the values that have rows, or for a number lie between some that do."""
    known = has_rows & ~axis.gaps & axis.continuous
    return has_rows | (np.cumsum(known, axis=1) * np.cumsum(known[:, ::-1], axis=1)[:, ::-1] > 0)


def _read(margin: Margin, table: Floats, at: Floats) -> Floats:
    """One of its tables at these values. A gap has the last slot."""
    knots = margin.knots if len(margin.knots) else np.arange(len(table) - 1)
    return np.where(np.isnan(at), table[-1], np.interp(at, knots, table[:-1]))


def main_effect(margin: Margin, types: Mapping[str, ColumnType], rows: int) -> EffectCurve:
    """An `s` term of one variable, from the model alone."""
    axis, slots = margin_axis(margin, types)
    effect, shares, error = (table[None, slots] for table in (margin.effect, margin.shares, margin.error))
    return EffectCurve(axis, None, effect, rows * shares, reach=NORMAL_95 * error)
