"""A formula's arithmetic, with NumPy's answers where a database would abort: log(0) is -inf, and sqrt(-1) is NULL."""

import datetime
import math
from functools import cache

from leastwise.designs.expressions import COMPARISONS, CYCLES
from leastwise.formula import columns_of
from leastwise.formula.terms import Call, Column, Expression, Negation, Number, Operation, Text
from leastwise.results.sql.inputs import SqlInputs
from leastwise.results.sql.nodes import NULL, Sql, call, case, cast, op
from leastwise.tables import level_key
from leastwise.tables.kinds.convert import is_instant


class SqlCalculator:
    """The counterpart of `Calculator`. Every value is a name for a double, or a constant."""

    def __init__(self, inputs: SqlInputs) -> None:
        self.inputs = inputs
        self.steps = inputs.steps
        self.dialect = inputs.dialect
        self._infinity = self.dialect.number(math.inf)
        self.value = cache(self._value)

    def operand(self, expression: Expression, clock: str | None = None) -> Sql:
        """A value that is safe to multiply."""
        value = self.value(expression, clock)
        return value if isinstance(expression, Number) else self.steps.bounded(value)

    def on_clock(self, expression: Expression, otherwise: str | None = None) -> str | None:
        dates = [name for name in columns_of(expression) if self.inputs.types[name].kind == "date"]
        return dates[0] if len(dates) == 1 else otherwise

    def _value(self, expression: Expression, clock: str | None) -> Sql:
        """`clock` names the date column that is read on its own clock."""
        match expression:
            case Column(name):
                return self.inputs.number(name, name == clock)
            case Number(value):
                return cast(self.dialect.number(value), self.dialect.double)
            case Text(value):
                return self.inputs.moment(datetime.datetime.fromisoformat(value))
            case Negation(operand):
                return self.steps.let(op("*", -1, self.value(operand, clock)))
            case Operation(operator, left, right) if operator in COMPARISONS:
                bit = self._comparison(operator, left, right, self.on_clock(expression, clock))
                return self.steps.let(cast(bit, self.dialect.double))
            case Operation(operator, left, right):
                a, b = self.operand(left, clock), self.operand(right, clock)
                result = self.power(a, b) if operator == "^" else op(operator, a, b)
                if operator == "/":
                    result = case((op("==", b, 0), op("*", a, self._infinity)), otherwise=result)
            case Call(function, (argument,)):
                clock = self.on_clock(argument, clock) if function in CYCLES else clock
                result = self.function(function, self.value(argument, clock))
        return self.steps.let(self.dialect.without_nan(result))

    def _comparison(self, operator: str, left: Expression, right: Expression, clock: str | None) -> Sql:
        types = self.inputs.types
        match left, right:
            case Column(name), Text(level) if types[name].kind != "date":
                found, (wanted,) = self.inputs.level(name, [level_key(level, types[name])])
                return case((op("==", found, wanted), int(operator == "==")), otherwise=int(operator != "=="))
            case Column(name), Text(text) if is_instant(time := datetime.datetime.fromisoformat(text), types[name]):
                return cast(op(operator, self.value(left, None), self.inputs.moment(time, on_clock=False)), "INTEGER")
        return cast(op(operator, self.value(left, clock), self.value(right, clock)), "INTEGER")

    def power(self, a: Sql, b: Sql) -> Sql:
        power = call("POWER", a, b)
        pole = (op("and", op("==", a, 0), op("<", b, 0)), self._infinity)
        if self.dialect.bound is None:
            return case(pole, otherwise=power)
        size = op("*", b, call("LN", call("ABS", a)))
        limit = self.dialect.number(700)
        return case(
            pole,
            (op("and", op("<", a, 0), op("!=", b, call("FLOOR", b))), NULL),
            (op("or", op("==", a, 0), op("==", b, 0), op("==", call("ABS", a), 1)), power),
            (op(">", size, limit), op("*", call("POWER", call("SIGN", a), b), self._infinity)),
            (op(">", op("*", -1, size), limit), 0),
            otherwise=power,
        )

    def function(self, name: str, x: Sql) -> Sql:
        """One of `FUNCTIONS`."""
        number = self.dialect.number
        match name:
            case "log" | "log2" | "log10":
                return case((op(">", x, 0), self.dialect.log(name, x)), (op("==", x, 0), number(-math.inf)))
            case "log1p":  # near 0, 1 + x would lose the digits of x
                series = op("*", x, op("-", 1, op("/", self.steps.bounded(x), 2)))
                far = self.function("log", op("+", 1, x))
                return case((op("<", call("ABS", x), number(1e-5)), series), otherwise=far)
            case "exp":
                overflows = op(">", x, number(709.782712893384))
                vanishes = op("<", x, -745)
                return case((overflows, self._infinity), (vanishes, 0), otherwise=call("EXP", x))
            case "sqrt":
                return case((op(">=", x, 0), call("SQRT", x)))
            case "sin" | "cos":
                return case((self.dialect.is_finite(x), call(name.upper(), x)))
        return call(name.upper(), x)
