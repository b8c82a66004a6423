"""The names by which terms are shown, and the columns that they use."""

import math
import re
from collections.abc import Mapping

from leastwise.formula.terms import (
    Call,
    Category,
    Column,
    Date,
    DatePart,
    Expression,
    Factor,
    Fourier,
    Negation,
    Number,
    Operation,
    Outcome,
    Poly,
    SmoothTerm,
    Spline,
    Term,
    Text,
    Value,
    walk,
)
from leastwise.formula.tokens import quote
from leastwise.tables.source import ColumnType

_COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(6)
_RANKS = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "^": _POWER}
_WORDS = re.compile(r"(?![\d. ]*$)[\w. ]+")


def spell(node: Expression | Factor, types: Mapping[str, ColumnType] | None = None, typed: bool = False) -> str:
    """The display name of an expression or factor, or how it is `typed` in a formula.

    A category column and `C(column)` are the same factor. It reads `C(column)` if `types` shows another kind.
    """
    written = quote if typed else str
    match node:
        case Column(name) | Date(name) | Outcome(name):
            return written(name)
        case Value(expression):
            return spell(expression, types, typed)
        case Category(Column(name)) if types is None or types[name].kind == "category":
            return written(name)
        case Category(expression):
            return f"C({_arithmetic(expression, typed=typed)})"
        case DatePart(name, "trend"):
            return quote(name) if typed else f"{name}[trend]"
        case DatePart(name, "time"):
            return f"hour({written(name)})"
        case DatePart(name, part):
            return f"{part}({written(name)})"
        case Poly(expressions, degree):
            return f"poly({', '.join(map(_arithmetic, expressions))}, {degree})"
        case Spline(expression, df):
            return f"spline({_arithmetic(expression)}, {df})"
        case Fourier(expression, period, harmonics):
            return f"fourier({_arithmetic(expression)}, {spell_number(period)}, {harmonics})"
        case SmoothTerm(variables):
            return f"s({', '.join(spell(variable, types, typed) for variable in variables)})"
        case Call():
            return _arithmetic(node, typed=typed)
        case Number() | Text() | Operation("^", Column() | Call(), _) if not typed:
            return _arithmetic(node)
    return f"I({_arithmetic(node, typed=typed)})"


def as_typed(node: Expression | Factor, types: Mapping[str, ColumnType]) -> str:
    """Text that a formula reads back as the same target, `s` term or argument of one."""
    return spell(node, types, typed=True)


def spell_term(term: Term, types: Mapping[str, ColumnType] | None = None) -> str:
    return ":".join(spell(factor, types) for factor in term)


def spell_number(value: float) -> str:
    if value == math.pi:
        return "pi"
    return repr(value + 0.0).removesuffix(".0")


def columns_of(tree: object) -> list[str]:
    """The columns that a node, a term or a list of them uses, each once, in the order written."""
    return list(dict.fromkeys(part.name for part in walk(tree) if isinstance(part, Column | Date | DatePart | Outcome)))


def _arithmetic(node: Expression, lowest: int = _COMPARISON, typed: bool = False) -> str:
    """The expression, bracketed if it binds less tightly than rank `lowest`."""
    rank = _ATOM
    match node:
        case Column(name) | Outcome(name):
            # Spaces cannot be misread inside arithmetic, but operators and bare digits can.
            text = name if _WORDS.fullmatch(name) and not typed else quote(name)
        case Number(value):
            text = spell_number(value)
            rank = _SIGN if value < 0 else _ATOM
        case Text(level):
            text = '"' + level.replace("\\", "\\\\").replace('"', '\\"') + '"'
        case Negation(operand):
            text = "-" + _arithmetic(operand, _POWER, typed)
            rank = _SIGN
        case Call(function, arguments):
            text = f"{function}({', '.join(_arithmetic(argument, typed=typed) for argument in arguments)})"
        case Operation(symbol, left, right):
            rank = _RANKS.get(symbol, _COMPARISON)
            first = _arithmetic(left, rank if rank in (_SUM, _PRODUCT) else rank + 1, typed)
            second = _arithmetic(right, _SIGN if rank == _POWER else rank + 1, typed)
            text = f"{first} {symbol} {second}" if rank <= _SUM else f"{first}{symbol}{second}"
    return text if rank >= lowest else f"({text})"
