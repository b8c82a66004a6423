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
        self.inputs, self.steps, self.dialect = inputs, inputs.steps, inputs.dialect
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
                return self.steps.let(cast(self._comparison(expression, clock), self.dialect.double))
            case Operation(operator, left, right):
                result = self._operation(operator, self.operand(left, clock), self.operand(right, clock))
            case Call(function, (argument,)):
                clock = self.on_clock(argument, clock) if function in CYCLES else clock
                result = self.function(function, self.value(argument, clock))
        return self.steps.let(self.dialect.without_nan(result))

    def _comparison(self, comparison: Operation, clock: str | None) -> Sql:
        operator, left, right, types = comparison.operator, comparison.left, comparison.right, self.inputs.types
        for column, level in ((left, right), (right, left)):
            if isinstance(column, Column) and isinstance(level, Text) and types[column.name].kind != "date":
                found, (wanted,) = self.inputs.level(column.name, [level_key(level.value, types[column.name])])
                return case((op("==", found, wanted), int(operator == "==")), otherwise=int(operator != "=="))
        clock = self.on_clock(comparison, clock)
        a, b = self.value(left, clock), self.value(right, clock)
        if isinstance(left, Column) and isinstance(right, Text):
            time = datetime.datetime.fromisoformat(right.value)
            if is_instant(time, types[left.name]):
                a, b = self.value(left, None), self.inputs.moment(time, on_clock=False)
        return cast(op(operator, a, b), "INTEGER")

    def _operation(self, operator: str, a: Sql, b: Sql) -> Sql:
        if operator == "/":
            return case((op("==", b, 0), op("*", a, self._infinity)), otherwise=op("/", a, b))
        return self.power(a, b) if operator == "^" else op(operator, a, b)

    def power(self, a: Sql, b: Sql) -> Sql:
        power = call("POWER", a, b)
        pole = (op("and", op("==", a, 0), op("<", b, 0)), self._infinity)
        if self.dialect.bound is None:
            return case(pole, otherwise=power)
        size, limit = op("*", b, call("LN", call("ABS", a))), self.dialect.number(700)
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
                overflows, vanishes = op(">", x, number(709.782712893384)), op("<", x, -745)
                return case((overflows, self._infinity), (vanishes, 0), otherwise=call("EXP", x))
            case "sqrt":
                return case((op(">=", x, 0), call("SQRT", x)))
            case "sin" | "cos":
                return case((self.dialect.is_finite(x), call(name.upper(), x)))
        return call(name.upper(), x)
