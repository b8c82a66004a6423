"""How a fitted function responds when one variable takes other values, on a table's rows."""

from collections.abc import Sequence

import numpy as np

from leastwise.designs.evaluator import Evaluator, LenientEvaluator, width
from leastwise.designs.linear import CodedPart, DerivedPart, Linear
from leastwise.designs.smooth import SmoothPart, variable_values
from leastwise.designs.spec import numerics
from leastwise.formula import columns_of
from leastwise.formula.terms import Category, Factor
from leastwise.runtime.arrays import Floats, Ints, group_sums
from leastwise.tables.excerpt import Excerpt

MOST_PAIRS = 300_000
"""Of a row and a value, for one variable. Within this, the effect is exact."""
LEAST_VALUES, MOST_LEVELS, LEAST_ROWS = 64, 1_000, 200
STEP, SMOOTH_STEP = 1e-4, 1e-6
"""Of a finite difference, in standard deviations, and at most in days. The knots of `s` terms can lie close."""
JUMP = 1e-3
"""A difference of this share of the terms' whole range, within one step, is a jump."""


class Response:
    """The terms that use one variable, on some rows. Those of `smooth` are kept as a sum of products where they can."""

    def __init__(
        self,
        name: str,
        parts: Sequence[DerivedPart | CodedPart],
        smooth: SmoothPart | None,
        evaluator: Evaluator,
        table: Excerpt,
        weights: Floats,
    ) -> None:
        self.name, self.evaluator, self.table, self.weights = name, evaluator, table, weights
        margins = smooth.margins if smooth else []
        self.own = {place: margin for place, margin in enumerate(margins) if name in columns_of(margin.variable)}
        separable = all(len(columns_of(margin.variable)) == 1 for margin in self.own.values())
        self.function = Linear.of(parts, None if separable else smooth)
        factors: list[Factor] = [factor for part in parts for factor in part.term]
        self.is_coded = any(
            isinstance(factor, Category) and name in columns_of(factor)
            for factor in (*factors, *(margin.variable for margin in self.own.values()))
        )
        factors += [margin.variable for margin in ([] if separable else margins)]
        self.inputs = list({column: None for factor in factors for column in columns_of(factor) if column != name})
        self.cost = sum(4 + width(numerics(part.term)) for part in parts) + 100 * (not separable)
        """Roughly the operations for each pair of a row and a value."""
        self.products = None
        if smooth and self.own and separable:
            self.products, coef, others = smooth.factored(list(self.own))
            self.partners = coef @ others.matrix(smooth.values(table, evaluator, str, None), np.ones(table.rows))

    def _features(self, values: Excerpt) -> Floats:
        assert self.products is not None
        slots, lenient = (
            np.zeros((len(self.products.slots), values.rows)),
            LenientEvaluator(self.evaluator, values.rows),
        )
        for place, margin in self.own.items():
            slots[place] = variable_values(margin.variable, margin.places, values, lenient, str)
        return np.where(lenient.undefined, np.nan, self.products.matrix(slots, np.ones(values.rows)))

    def _terms(self, rows: Ints, values: Excerpt) -> Floats:
        return self.function.apply_leniently(self.table.take(rows, self.inputs).updated(values), self.evaluator)[0]

    def on_rows(self, values: Excerpt) -> Floats:
        """With one value for each row."""
        found = self._terms(np.arange(self.table.rows), values)
        return found if self.products is None else found + np.einsum("ki,ki->i", self._features(values), self.partners)

    def on_pairs(self, rows: Ints, values: Excerpt) -> Floats:
        """For each of these rows, with each of the values."""
        found = np.zeros((len(rows), values.rows))
        step = max((1 << 21) // (values.rows * self.cost or 1), 1)
        for first in range(0, len(rows) if self.cost else 0, step):
            some = rows[first : first + step]
            tiled = values.take(np.tile(np.arange(values.rows), len(some)))
            found[first : first + step] = self._terms(some.repeat(values.rows), tiled).reshape(len(some), -1)
        return found if self.products is None else found + self.partners[:, rows].T @ self._features(values)

    def spread(self) -> float:
        """The effect of a variable that interacts with no other."""
        added = self.on_rows(self.table.take(np.arange(self.table.rows), [self.name]))
        return float(np.average((added - np.average(added, weights=self.weights)) ** 2, weights=self.weights) ** 0.5)

    def effect(self, operations: float) -> float | None:
        """The root of half the mean squared change over pairs of rows, leaving out those where it is undefined."""
        count = self.table.rows
        column = self.table.take(np.arange(count), [self.name])
        pairs = min(MOST_PAIRS, operations / (self.cost or 1))
        places, shares = self._donors(column, max(int(pairs // count), LEAST_VALUES))
        wanted = max(pairs // len(places), LEAST_ROWS) if self.cost else count
        rows = np.arange(count) if wanted >= count else np.random.default_rng(0).choice(count, int(wanted), False)
        changes = self.on_pairs(rows, column.take(places)) - self.on_rows(column)[rows, None]
        known = np.isfinite(changes)
        weight = self.weights[rows] @ known @ shares
        squares = self.weights[rows] @ np.square(np.where(known, changes, 0.0)) @ shares
        return float(np.sqrt(squares / weight / 2)) if weight else None

    def _donors(self, column: Excerpt, most: int) -> tuple[Ints, Floats]:
        """Rows whose values stand for all of the variable's, and the weight that each stands for."""
        numbers = column.values.get(self.name)
        keys: np.ndarray = column.codes(self.name).codes if numbers is None else numbers
        values, first, which = np.unique(keys, return_index=True, return_inverse=True)
        weights = group_sums(which, self.weights)
        if numbers is None or self.is_coded or column.clocks:  # neighbouring values need not act alike
            if len(values) <= MOST_LEVELS:
                return first, weights
            drawn = np.random.default_rng(0).permutation(column.rows)[:MOST_LEVELS]
            return drawn, self.weights[drawn]
        if len(values) <= most:
            return first, weights
        known = len(values) - int(np.isnan(values[-1]))
        nodes, shares = _nodes(values[:known], weights[:known], most)
        return np.append(first[nodes], first[known:]), np.append(shares, weights[known:])

    def slope(self) -> float | None:
        """The mean derivative over the rows that have a value. For a variable of 0 and 1, the mean change."""
        if self.is_coded or self.name not in self.table.values:
            return None
        column = self.table.take(np.arange(self.table.rows), [self.name])
        values = column.values[self.name]
        if not (known := ~np.isnan(values)).any():
            return None
        if np.isin(values[known], (0, 1)).all():
            slopes = self.on_rows(_moved(column, 1 - values)) - self.on_rows(_moved(column, -values))
        else:
            slopes = self.derivatives(column)
        mean = np.average(slopes[known], weights=self.weights[known])
        return float(mean) if np.isfinite(mean) else None

    def derivatives(self, column: Excerpt) -> Floats:
        """The mean of a difference on each side. Neither touches the value itself, so a step there is not a slope."""
        values = column.values[self.name]
        sd = float(np.nanstd(values)) or 1.0
        sizes = np.clip(np.where(values == 0, sd, np.abs(values)), 1e-3 * sd, sd)  # smaller near a log's pole
        step = STEP * min(sd, 1.0) if column.clocks else (SMOOTH_STEP if self.own else STEP) * sizes
        at = [self.on_rows(_moved(column, multiple * step)) for multiple in (-2, -1, 1, 2)]
        left = (at[1] - at[0]) / ((values - step) - (values - 2 * step))
        right = (at[3] - at[2]) / ((values + 2 * step) - (values + step))
        gentler = np.where(np.abs(left) < np.abs(right), left, right)
        on_a_step = np.abs(left - right) > 10 * np.abs(gentler) + JUMP * np.ptp(np.nan_to_num(at[2])) / step
        return np.where(on_a_step, gentler, (left + right) / 2)


def _moved(column: Excerpt, change: Floats | float) -> Excerpt:
    values, clocks = ({name: each + change for name, each in own.items()} for own in (column.values, column.clocks))
    return Excerpt(column.rows, values, column.levels, clocks)


def _nodes(values: Floats, weights: Floats, most: int) -> tuple[Ints, Floats]:
    """Some of these ascending values, with the others' weights shared between their neighbours so the mean stays."""
    by_rank = np.searchsorted(np.cumsum(weights), np.linspace(0, weights.sum(), most // 2))
    by_value = np.searchsorted(values, np.linspace(values[0], values[-1], most // 2))
    nodes = np.unique(np.minimum(np.append(by_rank, by_value), len(values) - 1))
    left = np.minimum(np.searchsorted(values[nodes], values, "right") - 1, len(nodes) - 2)
    along = (values - values[nodes[left]]) / np.diff(values[nodes])[left]
    return nodes, group_sums(np.append(left, left + 1), np.append(weights * (1 - along), weights * along))
