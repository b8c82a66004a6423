"""A first pass over a few columns, to place polynomial bases, spline knots, date parts and cut points."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import product

import numpy as np

from leastwise.data.draw import Draw
from leastwise.data.passes import Findings, Passes
from leastwise.designs.evaluator import Bases, lone_poly
from leastwise.designs.expressions import Calculator
from leastwise.designs.levels import hours_of_day
from leastwise.designs.polynomial import Axis, place_axis
from leastwise.designs.selector import Selector
from leastwise.designs.spec import Plain, Spec, union
from leastwise.errors import DataError
from leastwise.formula import columns_of, spell
from leastwise.formula.terms import YEAR, Date, DatePart, Expression, Factor, Spline, Term
from leastwise.runtime.arrays import Floats
from leastwise.tables import Batch

SAMPLE_ROWS = 100_000
NODE_CANDIDATES = 2_000

Quantity = Expression | Date


class Distribution:
    """One quantity's exact mean, spread and range, and a sample of it that depends on row positions alone."""

    def __init__(self, values: Floats, weights: Floats, positions: np.ndarray) -> None:
        self.weight = float(weights.sum())
        self.origin = float(values[0]) if len(values) else 0.0
        self.offset = float(weights @ (values - self.origin)) / (self.weight or 1.0)
        self.squares = float(weights @ np.square(values - self.origin - self.offset))
        self.low, self.high = values.min(initial=np.inf), values.max(initial=-np.inf)
        self._keep(np.array([values, weights, positions]))

    def _keep(self, rows: Floats) -> None:
        """Sample from these values, weights and positions."""
        self.sample = rows.compress(Draw().by_count(rows[2], SAMPLE_ROWS), axis=1)
        self.values, self.weights, _ = self.sample

    def merge(self, other: "Distribution") -> "Distribution":
        if not (self.weight and other.weight):
            return self if self.weight else other
        merged = copy(self)
        merged.weight += other.weight
        apart = (other.origin - self.origin) + (other.offset - self.offset)
        merged.offset += apart * other.weight / merged.weight
        merged.squares += other.squares + apart**2 * self.weight * other.weight / merged.weight
        merged.low, merged.high = min(self.low, other.low), max(self.high, other.high)
        merged._keep(np.hstack([self.sample, other.sample]))
        return merged

    def distinct(self) -> Floats:
        return np.unique(np.append(self.values, [self.low, self.high])) if self.weight else self.values

    def quantiles(self, shares: Floats) -> Floats:
        """The least values with these shares of the weight at or below them."""
        order = np.argsort(self.values)
        reached = np.cumsum(self.weights[order])
        return self.values[order[np.searchsorted(reached, shares * reached[-1] * (1 - 1e-12))]]


Distributions = dict[Quantity, Distribution]


def survey(passes: Passes, quantities: Sequence[Quantity], selector: Selector, calculator: Calculator) -> Distributions:
    """The distributions of some expressions over the rows that take part in fitting. A `Date` is read on its clock."""

    def summarise(batch: Batch) -> Findings:
        cells, weights, _, _ = selector.select(batch)
        fitted = selector.fitted(cells)
        found = Findings()
        for quantity in dict.fromkeys(quantities):
            values = batch.clock(quantity.name) if isinstance(quantity, Date) else calculator.evaluate(quantity, batch)
            rows = np.flatnonzero(fitted & (np.abs(values) < 1e150))  # the main pass reports what is not finite
            own_weights = np.ones(len(rows)) if weights is None else weights[rows]
            found[quantity] = Distribution(values[rows], own_weights, rows + batch.start)
        return found

    own = union(map(columns_of, quantities))
    # Unless rows are left out for their gaps, the other predictors need not be read.
    deciding = replace(selector, plain=(), numbers=(), categories=()) if selector.policy == "fill" else selector
    found = passes.reduce(union([deciding.columns, own]), summarise, Findings.merge, "Surveying")
    return found or dict.fromkeys(quantities, Distribution(*np.empty((3, 0))))


def highest_degrees(specs: list[Spec]) -> dict[Expression, int]:
    degrees: dict[Expression, int] = {}
    for poly in filter(None, (lone_poly(term) for spec in specs for term in spec.products)):
        degrees |= {expression: max(poly.degree, degrees.get(expression, 0)) for expression in poly.expressions}
    return degrees


def place_bases(
    passes: Passes, specs: list[Spec], selector: Selector, calculator: Calculator
) -> tuple[list[Spec], Bases]:
    """Learn where each basis sits, and replace each date by the parts that its span supports."""
    degrees = highest_degrees(specs)
    factors = {factor: None for spec in specs for term in spec.products for factor in term}
    splines = [factor for factor in factors if isinstance(factor, Spline)]
    dates = [factor for factor in factors if isinstance(factor, Date)]
    wanted: list[Quantity] = [*degrees, *(spline.expression for spline in splines), *dates]
    if not wanted:
        return specs, Bases()
    found = survey(passes, wanted, selector, calculator)
    axes = place_axes(found, degrees, through_zero=not all(spec.intercept for spec in specs))
    bases = Bases(axes, tuple((spline, _knots(spline, found[spline.expression])) for spline in splines))
    parts: dict[Factor, list[Factor]] = {date: _date_parts(date, found[date]) for date in dates}

    def spelt_out(term: Plain | Term) -> list[Plain | Term]:
        return [term] if isinstance(term, Plain) else list(product(*(parts.get(factor, [factor]) for factor in term)))

    def placed(spec: Spec) -> Spec:
        """The spec with each date replaced by its parts. A part that the formula also names counts once."""
        terms = [part for term in spec.terms for part in spelt_out(term)]
        return replace(
            spec, terms=list({id(term) if isinstance(term, Plain) else term: term for term in terms}.values())
        )

    return [placed(spec) for spec in specs], bases


def place_axes(
    found: Distributions, degrees: dict[Expression, int], through_zero: bool
) -> tuple[tuple[Expression, Axis], ...]:
    axes = []
    for expression, degree in degrees.items():
        spread = found[expression]
        values = spread.distinct()
        if len(values) > NODE_CANDIDATES:
            values = values[np.linspace(0, len(values) - 1, NODE_CANDIDATES).astype(int)]
        sd = (spread.squares / (spread.weight or 1.0)) ** 0.5
        axes.append((expression, place_axis(values, (spread.origin, spread.offset), sd, degree, through_zero)))
    return tuple(axes)


def _knots(spline: Spline, spread: Distribution) -> tuple[float, ...]:
    values = spread.distinct()
    if len(values) <= spline.df:
        raise DataError(
            f"{spell(spline)} needs {spline.df + 1} distinct values, and the data has {len(values)}. "
            "Lower its df, or use the column as it is."
        )
    shares = np.linspace(0, 1, spline.df + 1)
    knots = np.concatenate([[spread.low], spread.quantiles(shares[1:-1]), [spread.high]])
    if (np.diff(knots) <= 0).any():  # heavy ties: spread the knots over the distinct values instead
        knots = np.quantile(values, shares)
    return tuple(knots.tolist())


def _date_parts(date: Date, spread: Distribution) -> list[Factor]:
    moments = spread.distinct()
    days = np.unique(np.floor(moments))
    parts = ["trend"]
    if len(np.unique(hours_of_day(moments))) > 1:
        parts.append("hour")
    if len(days) > 1:
        span = days[-1] - days[0]
        spacing = np.median(np.diff(days))
        if span >= 14 and spacing < 7:
            parts.append("weekday")
        if spacing < YEAR <= span:
            parts.append("month")
    return [DatePart(date.name, part) for part in parts]
