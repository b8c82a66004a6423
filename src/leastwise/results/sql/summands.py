"""What each part of a `Linear` adds to a row's value on the fitted scale."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from leastwise.designs.linear import Linear
from leastwise.designs.smooth import Margin, SmoothPart
from leastwise.designs.spec import categories, numerics
from leastwise.formula.terms import Category, DatePart, Term, Variable
from leastwise.results.sql.factors import SqlFactors
from leastwise.results.sql.nodes import RUN, Sql, case, op, search
from leastwise.results.sql.pieces import KnotPlace, between_knots, polynomial
from leastwise.runtime.arrays import Floats


def summands(linear: Linear, factors: SqlFactors) -> Iterator[Sql]:
    dialect = factors.dialect
    plain = linear.plain
    yield dialect.number(float(linear.base))
    in_use = np.flatnonzero(np.logical_or(plain.coef, plain.gap))  # NaN counts
    for part in [*map(plain.part, in_use.tolist()), *linear.with_offset]:
        products = [
            op("*", op("-", column, dialect.number(shift)) if shift else column, dialect.number(coef))
            for column, shift, coef in zip(factors.columns(part.term), part.shift, part.coef, strict=True)
        ]
        yield from _runs(factors, part.term, products, float(part.gap))
    for coded in linear.coded:
        slot = factors.slot(categories(coded.term), coded.levels)
        coefs = [dialect.pick(slot, column) for column in coded.coef.T]
        if numerics(coded.term):
            products = [op("*", *pair) for pair in zip(factors.columns(coded.term), coefs, strict=True)]
            yield from _runs(factors, coded.term, products, float(coded.gap))
        else:
            yield coefs[0]
    if linear.smooth is not None:
        yield from _smooth(linear.smooth, factors)


def _runs(factors: SqlFactors, term: Term, products: Sequence[Sql], gap: float) -> Iterator[Sql]:
    """A term in short runs, so that a wide one can be split among subqueries. The first adds its `gap`."""
    missing = factors.missing(numerics(term))
    if missing is not None and len(products) > RUN:
        missing = factors.steps.let(missing)
    for start in range(0, len(products), RUN):
        total = op("+", *products[start : start + RUN])
        yield (
            total
            if missing is None
            else case((missing, factors.dialect.number(0.0 if start else gap)), otherwise=total)
        )


def _number(variable: Variable, factors: SqlFactors) -> Sql:
    if isinstance(variable, DatePart) and variable.part != "trend":
        return factors.inputs.calendar(variable.name, variable.part)
    return factors.columns((variable,))[0]


def _piece(margin: Margin, factors: SqlFactors) -> KnotPlace:
    variable = margin.variable
    if isinstance(variable, Category):
        return KnotPlace(factors.slot((variable,), [(key,) for key in margin.levels]))
    return between_knots(factors.steps, _number(variable, factors), factors.missing((variable,)), margin.knots)


def _smooth(smooth: SmoothPart, factors: SqlFactors) -> Iterator[Sql]:
    steps = factors.steps
    number = factors.dialect.number
    pieces = [_piece(margin, factors) for margin in smooth.margins]

    def read(margin: int, table: Floats) -> Sql:
        rises = [] if pieces[margin].share is None else [np.append(np.diff(table[:-1]), [0.0, 0.0])]
        return polynomial(steps, pieces[margin], [table, *rises])

    @cache
    def feature(margin: int, row: int) -> Sql:
        return steps.let(read(margin, smooth.margins[margin].features[row]))

    for place, margin in enumerate(smooth.margins):
        yield read(place, margin.effect)
        if repeated := margin.repeated:  # a gap passes every edge, and so adds nothing
            between = np.insert(repeated.effects, np.arange(len(repeated.effects) + 1), 0.0)
            yield search(_number(margin.variable, factors), [*map(number, repeated.edges)], [*map(number, between)])
    for surface in smooth.surfaces:
        *leading, last = surface.margins
        sharing = defaultdict(list)  # products that differ only in their last feature
        for coef, *rows, row in zip(surface.coef, *surface.features, strict=True):
            sharing[tuple(rows)].append(op("*", feature(last, row), number(coef)))
        for shared, products in sharing.items():
            yield op("*", *map(feature, leading, shared), op("+", *products))
