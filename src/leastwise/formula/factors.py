"""Read one factor: a column, a piece of arithmetic, a category or a basis."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from leastwise.errors import LimitError
from leastwise.formula.arithmetic import CATEGORY_CALLS, constant_value, read_expression
from leastwise.formula.limits import MAX_COLUMNS, MAX_DEGREE
from leastwise.formula.scope import Scope
from leastwise.formula.spelling import columns_of, spell_number
from leastwise.formula.terms import (
    MAX_ORDER,
    Category,
    Column,
    Date,
    DatePart,
    Expression,
    Factor,
    Fourier,
    Number,
    Operation,
    Poly,
    SmoothTerm,
    Spline,
    Value,
    Variable,
    as_variable,
)
from leastwise.formula.tree import Syntax

_KEYWORD_SYNONYMS = {"reference": "baseline", "ref": "baseline", "base": "baseline", "K": "k", "harmonics": "k"}

DotReader = Callable[[Syntax], list[Expression]]
"""Gives the number columns that an argument such as `.` or `. - a` stands for."""


def column_factor(name: str, scope: Scope) -> Factor:
    kind = scope.types[name].kind
    if kind == "date":
        return Date(name)
    return Category(Column(name)) if kind == "category" else Value(Column(name))


def read_factor(node: Syntax, scope: Scope, read_dot: DotReader) -> Factor:
    if node.is_name:
        return column_factor(scope.column(node), scope)
    function = node.value if node.kind == "call" else None
    if function in CATEGORY_CALLS:
        return _category(node, scope)
    if is_offset(node, scope):
        raise node.error("An offset is added on its own, as in y ~ x + offset(log(exposure)). Move it there.")
    if function in scope.term_calls:
        return _smooth(node, scope, read_dot) if function == "s" else _calendar_part(node, scope)
    if function == "poly":
        return _poly(node, scope, read_dot)
    if function == "spline":
        variable, df = _bind(node, ("x", "df"), "spline(x, 5)")
        return Spline(read_variable(variable, scope), whole_number(df, scope, "A spline's df", MAX_COLUMNS))
    if function == "fourier":
        return _fourier(node, scope)
    match read_variable(node, scope):
        case Operation("^", base, Number(1.0)):
            return Value(base)
        case expression:
            return Value(expression)


def read_variable(node: Syntax, scope: Scope) -> Expression:
    """Arithmetic that uses at least one column."""
    expression = read_expression(node, scope)
    if not columns_of(expression):
        raise node.error("This uses no column, so it is the same in every row. Name a column, or remove it.")
    return expression


def is_offset(node: Syntax, scope: Scope) -> bool:
    return node.kind == "call" and node.value == "offset" and node.value in scope.term_calls


def read_offset(side: Syntax, scope: Scope) -> Expression | None:
    """The sum of the offsets on the right side."""
    calls = (node for node in side.walk() if is_offset(node, scope))
    offsets = [read_variable(_bind(call, ("x",), "offset(log(exposure))")[0], scope) for call in calls]
    return reduce(partial(Operation, "+"), offsets) if offsets else None


def whole_number(node: Syntax, scope: Scope, what: str, limit: int) -> int:
    value = _setting(node, scope)
    if not (value >= 1 and value.is_integer()):
        raise node.error(f"{what} must be a whole number, 1 or more.")
    if value > limit:
        raise node.error(f"{what} is over the limit of {limit:,}. Use a smaller one.", LimitError)
    return int(value)


def factor_width(factor: Factor) -> int:
    """The columns that a factor makes, as far as the formula alone can tell."""
    if isinstance(factor, Poly):
        return math.comb(len(factor.expressions) + factor.degree, factor.degree) - 1
    if isinstance(factor, Spline):
        return factor.df
    return 2 * factor.harmonics if isinstance(factor, Fourier) else 1


def _setting(node: Syntax, scope: Scope) -> float:
    """The number given for a setting, or NaN."""
    if node.kind in ("text", ".") or (node.is_name and scope.constant(node) is None):
        return math.nan
    return constant_value(read_expression(node, scope))


def _bind(call: Syntax, names: Sequence[str], example: str) -> list[Syntax]:
    """The arguments in the order of `names`, whether given by position or by keyword."""
    bound = {}
    wanted = list(names)
    for argument in call.parts:
        is_named = argument.kind == "keyword"
        name = _KEYWORD_SYNONYMS.get(argument.value, argument.value) if is_named else next(iter(wanted), "")
        if name not in wanted:
            raise argument.error(f"{call.value} does not expect this argument. Write it as in {example}.")
        wanted.remove(name)
        bound[name] = argument.parts[0] if is_named else argument
    if wanted:
        raise call.error(f"{call.value} is missing its {wanted[0]}. Write it as in {example}.")
    return [bound[name] for name in names]


def _category(call: Syntax, scope: Scope) -> Category:
    names = ("x", "baseline") if len(call.parts) > 1 else ("x",)
    variable, *baseline = _bind(call, names, 'C(x) or C(x, "baseline")')
    variable = variable.ungrouped()
    expression = Column(scope.column(variable)) if variable.is_name else read_variable(variable, scope)
    return Category(expression, _baseline(baseline[0], scope) if baseline else None)


def _calendar_part(call: Syntax, scope: Scope) -> DatePart:
    (date,) = _bind(call, ("x",), f"{call.value}(date)")
    date = date.ungrouped()
    if not date.is_name or scope.types[name := scope.column(date)].kind != "date":
        raise date.error(f"{call.value} needs a date column. If this one holds dates, give its date_format.")
    return DatePart(name, call.value)


def _smooth(call: Syntax, scope: Scope, read_dot: DotReader) -> SmoothTerm:
    variables: dict[Variable, None] = {}
    for part in call.parts:
        if part.kind in ("keyword", "number"):
            raise part.error("s has no settings, as the data choose its smoothing. For a fixed size, use spline.")
        factor = read_factor(part.ungrouped(), scope, read_dot)
        if not isinstance(factor, Date | Variable):
            raise part.error("s takes numbers, categories and parts of dates. Give it the column itself.")
        variables[as_variable(factor)] = None
    if not 1 <= len(variables) <= MAX_ORDER:
        raise call.error(f"s takes 1 to {MAX_ORDER} variables, as in s(x) or s(x, z). Use several s terms.")
    return SmoothTerm(tuple(variables))


def _baseline(node: Syntax, scope: Scope) -> str | None:
    if node.value == "Treatment" and node.kind in ("call", "name"):
        return _baseline(_bind(node, ("baseline",), 'Treatment("level")')[0], scope) if node.parts else None
    if node.kind == "text":
        return node.value
    if node.kind == "name" and node.value.lower() in ("true", "false"):
        return node.value.lower()
    if node.kind in ("number", "sign") and math.isfinite(value := _setting(node, scope)):
        return spell_number(value)
    raise node.error('The baseline must be a number or a level in quotes, as in C(x, "level").')


def _poly(call: Syntax, scope: Scope, read_dot: DotReader) -> Poly:
    variables = [part for part in call.parts if part.kind != "keyword"]
    # R's `raw=` picks a basis. The fit is the same in either, and is always reported as ordinary powers.
    settings = [part for part in call.parts if part.kind == "keyword" and part.value != "raw"]
    if not settings and len(variables) > 1:
        settings.append(variables.pop())
    (degree,) = _bind(call._replace(parts=tuple(settings)), ("degree",), "poly(x, 3) or poly(a, b, 2)")
    power = whole_number(degree, scope, "A polynomial's degree", MAX_DEGREE)
    expressions: list[Expression] = []
    for variable in variables:
        inner = variable.ungrouped()
        dotted = (inner.parts[0] if inner.kind == "sum" else inner).kind == "."
        expressions += read_dot(inner) if dotted else [read_variable(variable, scope)]
    if not expressions:
        raise call.error("poly has no number column to work on. Name one, as in poly(x, 3).")
    return Poly(tuple(dict.fromkeys(expressions)), power)


def _fourier(call: Syntax, scope: Scope) -> Fourier:
    variable, period, harmonics = _bind(call, ("x", "period", "k"), "fourier(hour, 24, 2)")
    if not 0 < (length := _setting(period, scope)) < math.inf:
        raise period.error("The period must be a positive number, in the column's units (days for a date).")
    count = whole_number(harmonics, scope, "The number of harmonics", MAX_COLUMNS // 2)
    return Fourier(read_variable(variable, scope), length, count)
