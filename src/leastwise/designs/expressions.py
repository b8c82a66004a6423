"""Evaluate a formula's arithmetic on a batch, by looking operations up in fixed tables."""

import datetime
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from leastwise.errors import DataError, FormulaError, LeastwiseError, listing
from leastwise.formula import columns_of, spell
from leastwise.formula.terms import FUNCTIONS, Call, Column, Expression, Negation, Number, Operation, Outcome, Text
from leastwise.runtime.arrays import Floats
from leastwise.runtime.double import Double
from leastwise.tables import level_key, spell_level
from leastwise.tables.batches import OnClock
from leastwise.tables.kinds.convert import is_instant
from leastwise.tables.kinds.numerals import is_gap
from leastwise.tables.kinds.stored import date_days
from leastwise.tables.source import Batch, ColumnType

Functions = Mapping[str, Callable[..., Any]]

ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda values: np.power(10.0, values),
    "sqrt": lambda values: np.square(np.maximum(values, 0.0)),
}
EXACT_POWERS = 64
CYCLES = ("sin", "cos")


def untransformed(target: Expression) -> Expression:
    """The target in its own units: `y` for `log(y)`."""
    while isinstance(target, Call) and target.function in INVERSES:
        target = target.arguments[0]
    return target


def in_own_units(target: Expression, values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        while isinstance(target, Call) and target.function in INVERSES:
            values = INVERSES[target.function](values)
            target = target.arguments[0]
    return values


def outcome_values(outcome: Outcome, type: ColumnType, batch: Batch) -> Floats:
    """A word such as NA, which would be a level of a predictor, is a gap here unless it is one of the classes."""
    if type.kind == "category":
        codes, labels, keys = batch.codes(outcome.name)
    else:
        numbers, codes = np.unique(batch.numbers(outcome.name), return_inverse=True)
        labels = keys = [spell_level(number) for number in numbers]
    places = {level_key(label, type): float(place) for place, label in enumerate(outcome.labels)}
    by_code = [places.get(key, np.nan if is_gap(label) else -1.0) for key, label in zip(keys, labels, strict=True)]
    values = np.array([*by_code, np.nan])[codes]
    if (other := values < 0).any():
        raise DataError(
            f"The classes of {outcome.name} are {listing(outcome.labels, 8)}, and a row has "
            f"{labels[codes[other.argmax()]]!r:.40}. Correct that row, or name that value with the na option."
        )
    return values if outcome.chosen is None else np.where(np.isnan(values), np.nan, values == outcome.chosen)


class Calculator:
    """Gives NaN or infinity where an operation is undefined; callers decide whether that is a gap or an error."""

    def __init__(self, types: Mapping[str, ColumnType], functions: Functions) -> None:
        self.types = types
        self.functions = functions

    def evaluate(self, expression: Expression, batch: Batch) -> Floats:
        if isinstance(expression, Column):
            return batch.numbers(expression.name)
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(np.broadcast_to(self._value(expression, batch), batch.rows), dtype=np.float64)

    def on_clock(self, expression: Expression, batch: Batch) -> Batch:
        """The batch as a calendar sees it, if the expression has one date. Two dates are compared as instants."""
        dates = [name for name in columns_of(expression) if self.types[name].kind == "date"]
        return OnClock(batch, dates[0]) if len(dates) == 1 else batch

    def evaluate_exactly(self, expression: Expression, batch: Batch) -> Double:
        """Keeps the digits that rounding would take from a whole power, which near-dependent powers need."""
        match expression:
            case Operation("^", base, Number(power)) if power in range(1, EXACT_POWERS + 1):
                result = factor = self.evaluate_exactly(base, batch)
                for _ in range(int(power) - 1):
                    result = result * factor
                return result
        return Double(self.evaluate(expression, batch))

    def _value(self, expression: Expression, batch: Batch) -> Any:
        match expression:
            case Column(name):
                return np.ascontiguousarray(batch.numbers(name))
            case Number(value):
                return np.float64(value)
            case Text(value):
                return date_days(_time(value), local=True)
            case Outcome():
                return outcome_values(expression, self.types[expression.name], batch)
            case Negation(operand):
                return -self._value(operand, batch)
            case Operation(operator, left, right) if operator in ARITHMETIC:
                return ARITHMETIC[operator](self._value(left, batch), self._value(right, batch))
            case Operation(operator, left, right) if operator in COMPARISONS:
                return self._compare(operator, left, right, batch)
            case Call(function) if function in self.functions:
                return self._call(expression, self.on_clock(expression, batch))
            case Call(function, (argument,)) if function in FUNCTIONS:
                batch = self.on_clock(argument, batch) if function in CYCLES else batch
                return getattr(np, function)(self._value(argument, batch))
        raise FormulaError(f"{spell(expression)} cannot be evaluated. Pass its function in functions=.")

    def _compare(self, operator: str, left: Expression, right: Expression, batch: Batch) -> Floats:
        """Quoted text is always on the right."""
        match left, right:
            case Column(name), Text(level) if self.types[name].kind != "date":
                codes, _, keys = batch.codes(name)
                wanted = level_key(level, self.types[name])
                equal = np.array([*(key == wanted for key in keys), False])
                return (equal == (operator == "=="))[codes].astype(np.float64)
            case Column(name), Text(time) if is_instant(_time(time), self.types[name]):
                whole = batch.whole if isinstance(batch, OnClock) else batch
                a, b = whole.numbers(name), date_days(_time(time))
            case _:
                batch = self.on_clock(Operation(operator, left, right), batch)
                a, b = self._value(left, batch), self._value(right, batch)
        return np.where(np.isnan(a) | np.isnan(b), np.nan, COMPARISONS[operator](a, b))

    def _call(self, call: Call, batch: Batch) -> Floats:
        """One of the user's functions. It gets copies, which it may change."""
        arguments = [self.evaluate(argument, batch).astype(np.float64) for argument in call.arguments]
        try:
            result = np.asarray(self.functions[call.function](*arguments), dtype=np.float64)
        except LeastwiseError:
            raise
        except Exception as failure:
            raise DataError(f"{spell(call)} failed: {failure}. A function must accept NumPy vectors.") from failure
        if result.shape != (batch.rows,):
            raise DataError(
                f"{spell(call)} gave shape {result.shape} for {batch.rows} rows. It must give one number a row."
            )
        return result


def _time(text: str) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:
        raise FormulaError(f'{text!r} is not a date. Write it as "2024-01-31".') from None
