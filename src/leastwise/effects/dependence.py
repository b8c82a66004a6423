"""Partial dependence: how the prediction changes when one variable takes other values and the rest stay put."""

from collections.abc import Sequence

import numpy as np

from leastwise.designs.evaluator import Evaluator, LenientEvaluator, width
from leastwise.designs.linear import CodedPart, DerivedPart, Linear
from leastwise.designs.smooth import SmoothPart, variable_values
from leastwise.designs.spec import numerics
from leastwise.formula import columns_of
from leastwise.formula.terms import Category
from leastwise.runtime.arrays import Floats, Ints, group_sums
from leastwise.tables.excerpt import Excerpt

MOST_PAIRS = 300_000
"""Pairs of a row and a substituted value, for one variable. If there are no more than this, its effect is exact."""
LEAST_VALUES = 64
LEAST_ROWS = 200
MOST_LEVELS = 1_000
STEP = 1e-4
SMOOTH_STEP = 1e-6
"""Of a finite difference, in standard deviations, and at most in days. The knots of `s` terms can lie close."""
JUMP = 1e-3
"""A difference of this share of the terms' whole range, within one step, is a jump."""


class PartialDependence:
    """What one variable's terms add to the prediction, as a function of its value, for each row of a `table`.

    The variable is the first of the `names`, and any others are columns that move with it.

    `parts` are its ordinary terms. Its `s` terms are kept, where they can be, as a sum of products of a feature of the
    variable and a partner from the others. One matrix product then gives every pair of a row and a value.
    """

    def __init__(
        self,
        names: Sequence[str],
        parts: Sequence[DerivedPart | CodedPart],
        smooth: SmoothPart | None,
        evaluator: Evaluator,
        table: Excerpt,
        weights: Floats,
    ) -> None:
        self.name = name = names[0]
        self.evaluator = evaluator
        self.table = table
        self.weights = weights
        self.rows = np.arange(table.rows)
        self.column = table.take(self.rows, names)
        margins = smooth.margins if smooth else []
        self.own = {
            place: margin for place, margin in enumerate(margins) if set(names) & set(columns_of(margin.variable))
        }
        variables = [margin.variable for margin in self.own.values()]
        factors = [factor for part in parts for factor in part.term]
        self.is_coded = name in columns_of([each for each in (*factors, *variables) if isinstance(each, Category)])
        self.cost = sum(4 + width(numerics(part.term)) for part in parts)
        """Roughly the operations for each pair of a row and a value."""
        separable = set(columns_of(variables)) <= set(names)
        if not separable:
            factors += [margin.variable for margin in margins]
            self.cost += 100
        self.function = Linear.of(parts, None if separable else smooth)
        self.inputs = [column for column in columns_of(factors) if column not in names]
        self.interacts = len(names) + len(self.inputs) > 1
        self.products = None
        if smooth and self.own and separable:
            self.products, others, coef, targets = smooth.factored(list(self.own))
            values = smooth.values(table, evaluator, str, None)
            self.partners = others.sums(values, coef, targets, len(self.products.columns))
            self.interacts |= len(others.owners) > 0

    def _features(self, values: Excerpt) -> Floats:
        assert self.products is not None
        slots = np.zeros((len(self.products.slots), values.rows))
        lenient = LenientEvaluator(self.evaluator, values.rows)
        for place, margin in self.own.items():
            slots[place] = variable_values(margin.variable, margin.places, values, lenient, str)
        return np.where(lenient.undefined, np.nan, self.products.matrix(slots, np.ones(values.rows)))

    def _terms(self, rows: Ints, values: Excerpt) -> Floats:
        return self.function.apply_leniently(self.table.take(rows, self.inputs).updated(values), self.evaluator)[0]

    def at(self, rows: Ints, values: Excerpt) -> Floats:
        """What the terms add in these rows, when the variable takes each one's entry of `values`."""
        found = self._terms(rows, values)
        if self.products is None:
            return found
        return found + np.einsum("ki,ki->i", self._features(values), self.partners[:, rows])

    def of_repeated(self, values: Excerpt) -> Floats:
        """What repeated values add to that. They have no slope."""
        found = np.zeros(values.rows)
        for margin in self.own.values() if self.products else ():
            if margin.repeated:
                lenient = LenientEvaluator(self.evaluator, values.rows)
                found += margin.repeated.at(variable_values(margin.variable, {}, values, lenient, str))
        return found

    def on_rows(self, values: Excerpt) -> Floats:
        return self.at(self.rows, values)

    def on_pairs(self, rows: Ints, values: Excerpt) -> Floats:
        """What the terms add in each of these rows (down), when the variable takes each of the `values` (across)."""
        found = np.zeros((len(rows), values.rows))
        step = max((1 << 21) // (values.rows * self.cost or 1), 1)
        for first in range(0, len(rows) if self.cost else 0, step):
            some = rows[first : first + step]
            tiled = values.take(np.tile(np.arange(values.rows), len(some)))
            found[first : first + step] = self._terms(some.repeat(values.rows), tiled).reshape(len(some), -1)
        found += self.of_repeated(values)
        return found if self.products is None else found + self.partners[:, rows].T @ self._features(values)

    def spread(self) -> float:
        """The effect of a variable with no interactions: the standard deviation of what its terms add."""
        added = self.on_rows(self.column) + self.of_repeated(self.column)
        return float(np.average((added - np.average(added, weights=self.weights)) ** 2, weights=self.weights) ** 0.5)

    def effect(self, operations: float) -> float | None:
        """The root of half the mean squared change in a row's prediction, when it takes another row's value.

        Pairs of rows are sampled, so that it takes about so many `operations`. Undefined pairs are left out.
        """
        count = self.table.rows
        pairs = min(MOST_PAIRS, operations / (self.cost or 1))
        places, shares = self._donors(max(int(pairs // count), LEAST_VALUES))
        wanted = max(pairs // len(places), LEAST_ROWS) if self.cost else count
        rows = self.rows if wanted >= count else np.random.default_rng(0).choice(count, int(wanted), False)
        added = self.on_rows(self.column) + self.of_repeated(self.column)
        changes = self.on_pairs(rows, self.column.take(places)) - added[rows, None]
        known = np.isfinite(changes)
        weight = self.weights[rows] @ known @ shares
        squares = self.weights[rows] @ np.square(np.where(known, changes, 0.0)) @ shares
        return float(np.sqrt(squares / weight / 2)) if weight else None

    def _donors(self, most: int) -> tuple[Ints, Floats]:
        """A discrete stand-in for the variable's distribution: the rows that give its values, and their weights."""
        column = self.column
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
        """The average marginal effect: the mean derivative, or for a 0/1 variable the mean change from 0 to 1."""
        if self.is_coded or self.name not in self.table.values:
            return None
        column = self.column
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
        """Each row's derivative in the variable, as the mean of a finite difference on either side of its value.

        Neither difference touches the value itself, so a jump there is not taken for a slope.
        """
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
    """Linear binning of ascending values: the places of about `most` of them, and the weight that each then has.

    A value's weight is shared between the nodes on either side of it, so the mean is kept.
    """
    by_rank = np.searchsorted(np.cumsum(weights), np.linspace(0, weights.sum(), most // 2))
    by_value = np.searchsorted(values, np.linspace(values[0], values[-1], most // 2))
    nodes = np.unique(np.minimum(np.append(by_rank, by_value), len(values) - 1))
    left = np.minimum(np.searchsorted(values[nodes], values, "right") - 1, len(nodes) - 2)
    along = (values - values[nodes[left]]) / np.diff(values[nodes])[left]
    return nodes, group_sums(np.append(left, left + 1), np.append(weights * (1 - along), weights * along))
