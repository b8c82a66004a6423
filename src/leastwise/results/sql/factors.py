"""The number columns of a term, and the slot of its level: the counterparts of `Evaluator` and `term_levels`."""

import math
from collections.abc import Sequence
from functools import cache, reduce
from itertools import chain, product

from leastwise.designs.evaluator import Evaluator, lone_poly
from leastwise.designs.levels import CALENDAR, Level
from leastwise.designs.polynomial import monomials
from leastwise.designs.spec import number_inputs, numerics
from leastwise.formula.terms import Category, Column, DatePart, Factor, Fourier, Poly, Spline, Term, Value
from leastwise.results.sql.arithmetic import SqlCalculator
from leastwise.results.sql.inputs import SqlInputs
from leastwise.results.sql.nodes import Sql, call, case, cast, is_null, op
from leastwise.results.sql.pieces import spline

Multiplicands = tuple[Sql, ...]


class SqlFactors(SqlCalculator):
    def __init__(self, inputs: SqlInputs, evaluator: Evaluator) -> None:
        super().__init__(inputs)
        self._evaluator = evaluator
        self._factor = cache(self._new_factor)
        self._slot = cache(self._new_slot)
        self._times = cache(lambda a, b: self.steps.bounded(op("*", a, b)))

    def columns(self, term: Term) -> list[Sql]:
        """The products of the term's number factors, each of which is safe to multiply by a coefficient."""
        stable = lone_poly(term) is not None and bool(self._evaluator.bases.axes)
        chosen = product(*(self._factor(factor, stable) for factor in numerics(term)))
        return [self._product(*chain.from_iterable(parts)) for parts in chosen]

    def missing(self, factors: Term) -> Sql | None:
        """Whether a gap makes these factors missing, or None if none can."""
        names = number_inputs(factors, self.inputs.types)
        return op("or", *map(self.inputs.gap, names)) if names else None

    def slot(self, factors: Term, levels: Sequence[Level]) -> Sql:
        """The row's place among the levels, from 1, or the place after them for an unseen one."""
        keys = [tuple(dict.fromkeys(level[at] for level in levels)) for at in range(len(factors))]
        slots = [self._slot(factor, own) for factor, own in zip(factors, keys, strict=True)]
        if len(factors) == 1:
            return slots[0]
        places = [{key: str(place) for place, key in enumerate(own, 1)} for own in keys]
        names = [":".join(place[key] for place, key in zip(places, level, strict=True)) for level in levels]
        joint = self.steps.let(op("||", *[part for slot in slots for part in (":", cast(slot, "TEXT"))][1:]))
        branches = [(name, place) for place, name in enumerate(names, 1)]
        return self.steps.let(case(*branches, of=joint, otherwise=len(levels) + 1))

    def _new_slot(self, factor: Factor, keys: tuple[str | None, ...]) -> Sql:
        places = {key: place for place, key in enumerate(keys, 1) if key is not None}
        level, values = self._level(factor, list(places))
        slot = case(*zip(values, places.values(), strict=True), of=level, otherwise=len(keys) + 1)
        if None in keys:
            slot = case((is_null(level), keys.index(None) + 1), otherwise=slot)
        return self.steps.let(slot)

    def _level(self, factor: Factor, keys: list[str]) -> tuple[Sql, list[Sql]]:
        match factor:
            case Category(Column(name)):
                return self.inputs.level(name, keys)
            case Category(expression):
                level = self.value(expression, self.on_clock(expression))
                return level, [self.dialect.number(float(key)) for key in keys]
        assert isinstance(factor, DatePart)
        names = CALENDAR.get(factor.part)
        numbers = [names.index(key) + 1 if names else int(key) for key in keys]
        return self.inputs.calendar(factor.name, factor.part), numbers

    def _product(self, first: Sql, *others: Sql) -> Sql:
        return op("*", reduce(self._times, others[:-1], first), *others[-1:])

    def _new_factor(self, factor: Factor, stable: bool) -> list[Multiplicands]:
        match factor:
            case Value(expression):
                columns = [self.operand(expression)]
            case DatePart(name):
                columns = [self.inputs.number(name)]
            case Poly(expressions, degree):
                powers = [self._powers(factor, variable, stable) for variable in range(len(expressions))]
                terms = monomials(len(expressions), degree)
                return [tuple(powers[variable][power - 1] for variable, power in term) for term in terms]
            case Spline(expression):
                columns = spline(self.steps, self.operand(expression), dict(self._evaluator.bases.knots)[factor])
            case Fourier(expression, period, harmonics):
                columns = self._waves(self.operand(expression, self.on_clock(expression)), period, harmonics)
        return [(column,) for column in columns]

    def _powers(self, poly: Poly, variable: int, stable: bool) -> list[Sql]:
        """Newton's polynomials of one variable, or its plain powers."""
        x = self.operand(poly.expressions[variable])
        number = self.dialect.number
        powers: list[Sql] = []
        for power in range(poly.degree):
            step = x
            if stable:
                axis = self._evaluator.axes(poly)[variable]
                step = op("*", op("-", x, number(axis.nodes[power])), number(axis.gains[power]))
            powers.append(self.steps.bounded(op("*", *powers[-1:], step)))
        return powers

    def _waves(self, x: Sql, period: float, harmonics: int) -> list[Sql]:
        length = self.dialect.number(period)
        turn = self.steps.let(op("/", op("-", x, op("*", length, call("FLOOR", op("/", x, length)))), length))
        angles = [op("*", turn, self.dialect.number(math.tau * (index + 1))) for index in range(harmonics)]
        return [self.steps.bounded(self.function(wave, angle)) for angle in angles for wave in ("sin", "cos")]
