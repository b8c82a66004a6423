"""Read a tree as arithmetic, which is what operators mean inside any function call."""

import math
import operator
from datetime import datetime

from leastwise.errors import LimitError
from leastwise.formula.limits import MAX_DEPTH
from leastwise.formula.scope import Scope
from leastwise.formula.terms import FUNCTIONS, Call, Column, Expression, Negation, Number, Operation, Text
from leastwise.formula.tokens import quote
from leastwise.formula.tree import Syntax

CATEGORY_CALLS = ("C", "factor", "as.factor")
BASIS_CALLS = ("poly", "spline", "fourier")
TERM_CALLS = (*CATEGORY_CALLS, *BASIS_CALLS, "Treatment")
"""Calls that make, or describe, several columns."""

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_FOLDS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": math.pow}


def read_expression(node: Syntax, scope: Scope, depth: int = 0) -> Expression:
    """One number for each row. `depth` counts the operations that this one feeds."""
    depth += len(node.operators) or 1
    if depth > MAX_DEPTH:
        message = f"This arithmetic chains more than {MAX_DEPTH} operations, the limit. Compute it as a column first."
        raise node.error(message, LimitError)
    if (constant := scope.constant(node)) is not None:
        return Number(constant)
    if node.is_name:
        return _number_column(node, scope)
    if node.kind == "comparison":
        return _comparison(node, scope, depth)
    refusals = {
        ".": "'.' stands for many columns, so it cannot be used here. Name one column.",
        "text": f"Quoted text can only be compared with a category or a date. For a column, write {quote(node.value)}.",
        "crossing": "':' joins terms, and has no meaning in arithmetic. Multiply with '*'.",
        "keyword": f"This function takes no named arguments. Remove '{node.value}=', or compare with '=='.",
    }
    if node.kind in refusals:
        raise node.error(refusals[node.kind])
    if node.kind == "call":
        _check_call(node, scope)
    first, *others = operands = [read_expression(part, scope, depth) for part in node.parts]
    if node.kind == "call" and node.value != "I":
        return Call(node.value, tuple(operands))
    if node.kind == "sign" and node.value == "-":
        return Number(-first.value) if isinstance(first, Number) else Negation(first)
    for symbol, operand in zip(node.operators or "^", others, strict=False):
        first = Operation(symbol, first, operand)
    return first


def constant_value(expression: Expression) -> float:
    """The value of arithmetic on plain numbers, such as `2*pi`; NaN for anything else."""
    match expression:
        case Number(value):
            return value
        case Operation(symbol, left, right) if symbol in _FOLDS:
            try:
                return _FOLDS[symbol](constant_value(left), constant_value(right))
            except (ArithmeticError, ValueError):
                pass
    return math.nan


def _check_call(node: Syntax, scope: Scope) -> None:
    """Refuse a call that is not arithmetic."""
    if node.value in TERM_CALLS:
        raise node.error(f"{node.value}() does not give one number, so it cannot be used here. Give it a term.")
    if node.value in (*FUNCTIONS, "I") and len(node.parts) != 1:
        message = f"{node.value} takes one argument, as in {node.value}(x)."
        if node.value == "log":
            message += " For another base, use log2(x), log10(x) or I(log(x) / log(base))."
        raise node.error(message)
    if not node.parts:
        raise node.error(f"{node.value} needs a column to work on, as in {node.value}(x).")
    if node.value in scope.term_calls:
        raise node.error(f"{node.value}() makes a term, so it cannot be used in arithmetic. Write it alone.")


def _number_column(node: Syntax, scope: Scope) -> Column:
    name = scope.column(node)
    if scope.types[name].kind == "category":
        raise node.error(
            f"{name!r} is a category, so it cannot be used as a number. "
            f'Use it as a term of its own, or compare it with a level: I({quote(name)} == "level").'
        )
    return Column(name)


def _comparison(node: Syntax, scope: Scope, depth: int) -> Operation:
    """A comparison with quoted text always has its column on the left."""
    if len(node.parts) > 2:
        raise node.error("Comparisons cannot be chained. Multiply them: I((0 < x) * (x < 1)).")
    symbol = node.operators[0]
    left, right = map(Syntax.ungrouped, node.parts)
    if left.kind == "text":
        symbol = _MIRRORED.get(symbol, symbol)
        left, right = right, left
    if right.kind != "text":
        return Operation(symbol, read_expression(left, scope, depth), read_expression(right, scope, depth))
    if not left.is_name or scope.types[name := scope.column(left)].kind not in ("category", "date"):
        raise node.error("Only a category or date column can be compared with quoted text. Remove the quotes.")
    if scope.types[name].kind == "date":
        try:
            datetime.fromisoformat(right.value)
        except ValueError:
            raise right.error('This is not a date. Write year, month and day, as in "2024-01-31".') from None
    elif symbol in _MIRRORED:
        raise node.error(f"{name!r} is a category, so it can only be compared with '==' or '!='.")
    return Operation(symbol, Column(name), Text(right.value))
