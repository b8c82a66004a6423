"""The number columns of a term, given where its bases sit."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from leastwise.designs.curves import fourier_columns, spline_columns
from leastwise.designs.expressions import Calculator, Functions
from leastwise.designs.polynomial import Axis, monomials, polynomial_columns
from leastwise.designs.spec import number_inputs, numerics
from leastwise.errors import DataError
from leastwise.formula import spell, spell_term
from leastwise.formula.factors import factor_width
from leastwise.formula.terms import Column, DatePart, Expression, Factor, Fourier, Poly, Spline, Term, Value
from leastwise.runtime.arrays import Bools
from leastwise.runtime.double import Double, rounded, stacked
from leastwise.tables.source import Batch, ColumnType

Locate = Callable[[int], str]


class Bases(msgspec.Struct, frozen=True):
    """What was learnt about where each `poly` and `spline` sits."""

    axes: tuple[tuple[Expression, Axis], ...] = ()
    knots: tuple[tuple[Spline, tuple[float, ...]], ...] = ()


def factor_names(factor: Factor) -> list[str]:
    """The names of a number factor's columns."""
    match factor:
        case Poly(expressions, degree):
            names = list(map(spell, expressions))
            return [
                ":".join(names[variable] + (f"^{power}" if power > 1 else "") for variable, power in monomial)
                for monomial in monomials(len(names), degree)
            ]
        case Spline(_, df):
            return [f"{spell(factor)}[{index + 1}]" for index in range(df)]
        case Fourier(_, _, harmonics):
            return [f"{spell(factor)}[{wave}{index + 1}]" for index in range(harmonics) for wave in ("sin", "cos")]
    return [spell(factor)]


def width(factors: Term) -> int:
    """The number of columns in a product of number factors."""
    return math.prod(map(factor_width, factors))


def lone_poly(term: Term) -> Poly | None:
    """Only a `poly` that is a whole term uses the stable basis. In a product its columns are plain powers."""
    return term[0] if len(term) == 1 and isinstance(term[0], Poly) else None


class Evaluator(Calculator):
    def __init__(self, types: Mapping[str, ColumnType], functions: Functions, bases: Bases) -> None:
        super().__init__(types, functions)
        self.bases = bases
        self._axes = dict(bases.axes)
        self._knots = dict(bases.knots)

    def axes(self, poly: Poly) -> tuple[Axis, ...]:
        return tuple(self._axes[expression] for expression in poly.expressions)

    def columns(
        self, term: Term, batch: Batch, used: Bools | None, locate: Locate, exact: bool = False
    ) -> tuple[Any, Bools | None]:
        """The product of `term`'s number factors, a row for each column, and the rows where it is missing.

        Missing and unused rows hold NaN. Any other value that is not finite is an error.
        """
        factors = numerics(term)
        with np.errstate(all="ignore"):
            values = self._factor(factors[0], batch, lone_poly(term) is not None, exact)
            for factor in factors[1:]:
                more = self._factor(factor, batch, False, exact)
                values = stacked([values[row] * more for row in range(len(values))])
            sound = np.isfinite(rounded(values).sum(axis=0))
        inputs = {name: batch.numbers(name) for name in number_inputs(factors, self.types)}
        missing = np.zeros(batch.rows, dtype=bool)
        for column in inputs.values():
            missing |= np.isnan(column)
        if sound.all() and not missing.any():
            return values, None
        values = values.copy()
        values[:, missing | ~sound] = np.nan
        undefined = ~(sound | missing)
        if used is not None:
            undefined &= used
            missing &= used
        if undefined.any():
            for name, column in inputs.items():
                if (infinite := np.isinf(column) & undefined).any():
                    raise infinite_value(name, locate(batch.start + int(infinite.argmax())))
            row = int(undefined.argmax())
            shown = ", ".join(f"{name} is {column[row]:g}" for name, column in inputs.items())
            example = f"{spell_term(term)} is undefined or overflows at {locate(batch.start + row)}, where {shown}"
            self._meet_undefined(term, undefined, example)
        return values, missing

    def _factor(self, factor: Factor, batch: Batch, stable: bool, exact: bool) -> Any:
        evaluate = self.evaluate_exactly if exact else self.evaluate
        match factor:
            case Value(expression):
                return evaluate(expression, batch)[None]
            case DatePart(name):
                return evaluate(Column(name), batch)[None]
            case Poly(expressions, degree):
                variables = [evaluate(expression, batch) for expression in expressions]
                return polynomial_columns(variables, self.axes(factor) if stable and self._axes else None, degree)
            case Spline(expression):
                values = spline_columns(self.evaluate(expression, batch), self._knots[factor])
            case Fourier(expression, period, harmonics):
                values = fourier_columns(self.evaluate(expression, self.on_clock(expression, batch)), period, harmonics)
        return Double(values) if exact else values

    def _meet_undefined(self, term: Term, rows: Bools, example: str) -> None:
        raise DataError(
            f"{example}. Correct or remove that row, or change the term (a log needs values above 0; log1p allows 0)."
        )


class LenientEvaluator(Evaluator):
    """For one batch. It marks the rows where a term is undefined, and raises no error for them."""

    def __init__(self, strict: Evaluator, rows: int) -> None:
        vars(self).update(vars(strict))
        self.undefined = np.zeros(rows, dtype=bool)
        self.examples: dict[Term, str] = {}

    def _meet_undefined(self, term: Term, rows: Bools, example: str) -> None:
        self.undefined |= rows
        self.examples[term] = example


def infinite_value(name: str, where: str) -> DataError:
    return DataError(f"Column {name!r} is infinite at {where}. Correct that value, or leave it empty to mark a gap.")
