"""A parsed formula, ready to be spelt out against a table's columns."""

import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from leastwise.errors import FormulaError, OptionError
from leastwise.formula.algebra import expand_terms
from leastwise.formula.arithmetic import BASIS_CALLS, CATEGORY_CALLS, TERM_CALLS
from leastwise.formula.factors import read_offset, read_variable
from leastwise.formula.scope import Scope
from leastwise.formula.spelling import columns_of, spell
from leastwise.formula.syntax import Parser
from leastwise.formula.terms import (
    CALENDAR_PARTS,
    FUNCTIONS,
    Category,
    Column,
    Date,
    DatePart,
    Expansion,
    Expression,
    Factor,
    Term,
    Value,
)
from leastwise.formula.tokens import quote
from leastwise.formula.tree import Syntax
from leastwise.tables.source import ColumnType

TRANSFORMS = ("log", "log1p", "log2", "log10", "sqrt")
"""The functions of a target that predictions undo."""
_BUILT_IN = (*FUNCTIONS, *TERM_CALLS, "I", "Q")
_HABITS = {
    "ln": "Write log(x) for the natural logarithm.",
    **dict.fromkeys(("bs", "ns", "cr"), "Write spline(x, 5) for a natural cubic spline."),
    **dict.fromkeys(("te", "ti", "t2"), "Write s(x, z) for a smooth surface."),
    **dict.fromkeys(("pow", "power", "square"), "Write a power as x^2."),
    **dict.fromkeys(("scale", "center", "standardize"), "Leave it out: penalised fits standardise by default."),
    "relevel": 'Write C(x, "level") to choose the baseline.',
    "cbind": "A formula has one target; fit each in turn.",
}


@dataclass(frozen=True)
class Formula:
    text: str
    target: Syntax | None = field(repr=False)
    """The left side as written, if there is one."""
    predictors: Syntax = field(repr=False)
    functions: tuple[str, ...]
    absorbed: Syntax | None = field(repr=False)
    """What follows the bar."""

    @property
    def uses_dot(self) -> bool:
        return any(node.kind == "." for node in self.predictors.walk())

    def named_columns(self, types: Mapping[str, ColumnType]) -> list[str]:
        """The columns mentioned on either side, removed ones too, as the table spells them."""
        scope = Scope(types, self.functions)
        sides = filter(None, (self.target, self.predictors, self.absorbed))
        return list(dict.fromkeys(scope.column(node) for side in sides for node in _mentions(side, scope)))

    def expand(self, types: Mapping[str, ColumnType], dot: Sequence[str]) -> Expansion:
        """The target and terms. `.` stands for the columns of `dot` that are not target, offset or absorbed."""
        scope = Scope(types, self.functions)
        target = None if self.target is None else _read_target(self.target, scope)
        taken = set(columns_of(target))
        offset = read_offset(self.predictors, scope)
        absorbed = () if self.absorbed is None else _read_absorbed(self.absorbed, scope, taken)
        skipped = set(columns_of((target, offset, absorbed)))
        others = [name for name in dot if name not in skipped] if self.uses_dot else []
        terms, intercept = expand_terms(self.predictors, scope, others)
        self._check_leak(taken, columns_of((terms, offset)), scope)
        after = set(absorbed)
        for factor, *rest in terms:  # R repeats the exogenous terms after the bar when it lists instruments there
            if self.absorbed and not rest and (_as_category(factor),) in after:
                raise self.absorbed.error(
                    f"{spell(factor)} is on both sides of the '|'. What follows it is absorbed as categories: "
                    "there are no instruments in leastwise. Remove it from one side."
                )
        return Expansion(target, terms, intercept, offset, absorbed)

    def _check_leak(self, taken: set[str], used: list[str], scope: Scope) -> None:
        """Refuse predictors that hold all of the target's columns. `I(price / area) ~ area` is fair."""
        mentions = [node for node in _mentions(self.predictors, scope) if scope.column(node) in taken]
        if mentions and taken.issubset(used):
            name = scope.column(mentions[-1])
            raise mentions[-1].error(f"{name!r} is in the target, so it cannot also predict it. Remove it here.")


def parse(text: str, functions: Collection[str] = ()) -> Formula:
    """Read a formula that may also call the named `functions`. Its left side is optional."""
    if not isinstance(text, str):
        raise FormulaError(f"A formula is text, such as 'y ~ a + b'; got {type(text).__name__}.")
    for name in _BUILT_IN:
        if name in functions:
            raise OptionError(f"functions= cannot replace the built-in {name}(). Give yours another name.")
    target, predictors, absorbed = sides = Parser(text).sides()
    for side in filter(None, sides):
        for node in side.walk():
            if node.kind == "call" and node.value not in (*_BUILT_IN, "s", "offset", *CALENDAR_PARTS, *functions):
                raise node.error(f"There is no function {node.value!r}. {_advice(node.value, functions)}")
    return Formula(text, target, predictors, tuple(functions), absorbed)


def _read_target(side: Syntax, scope: Scope) -> Expression:
    """A column or `I(arithmetic)`, possibly inside one of `TRANSFORMS`."""
    node = side.ungrouped()
    transformed = node.kind == "call" and node.value in TRANSFORMS and len(node.parts) == 1
    inner = node.parts[0].ungrouped() if transformed else node
    if inner.is_name:
        name = scope.column(inner)
        kind = scope.types[name].kind
        if kind == "date":
            raise inner.error(
                f"The target {name!r} holds dates, and regression predicts a number. "
                f"Write I({quote(name)}) for days since 1970, or I(end - start) for a duration."
            )
        if not transformed:
            return Column(name)  # a category may have two levels
        if kind == "category":
            raise inner.error(
                f"The target {name!r} holds text, so it cannot be transformed. "
                "If a word in it marks missing numbers, name that word with the na option."
            )
    target = read_variable(node, scope)
    if inner.kind == "call" and inner.value != "I":
        raise inner.error(
            f"Predictions can undo one of {', '.join(TRANSFORMS)} on the target, and no other function. "
            f"To predict this quantity itself, write I({inner.text})."
        )
    if inner.kind != "call" and not transformed:
        raise node.error(f"A formula has one target. To predict this quantity, write I({node.text}).")
    return target


def _as_category(factor: Factor) -> Factor | None:
    match factor:
        case Value(expression) | Category(expression):
            return Category(expression)
        case Date(name):
            return Category(Column(name))
    return factor if isinstance(factor, DatePart) else None


def _read_absorbed(side: Syntax, scope: Scope, taken: set[str]) -> tuple[Term, ...]:
    """Whatever its kind, a column is a category here."""
    terms, intercept = expand_terms(side, scope, ())
    if not terms or not intercept or read_offset(side, scope):
        raise side.error("After '|' come only the categories to absorb, as in y ~ x | worker + firm:year.")

    def category(factor: Factor) -> Factor:
        if taken.intersection(columns_of(factor)):
            raise side.error("The target cannot be absorbed. Remove it here.")
        if (found := _as_category(factor)) is not None:
            return found
        raise side.error(
            f"{spell(factor)} is not a category, so it cannot be absorbed, and there are no instruments in leastwise. "
            "Put it before the '|'."
        )

    found = (tuple(dict.fromkeys(map(category, term))) for term in terms)
    return tuple({frozenset(term): term for term in found}.values())


def _advice(function: str, supplied: Collection[str]) -> str:
    if function in _HABITS:
        return _HABITS[function]
    known = {name.lower(): name for name in (*_BUILT_IN, *map(str, supplied))}
    for near in difflib.get_close_matches(function.lower(), known, n=1, cutoff=0.7):
        return f"Did you mean {known[near]}?"
    return (
        f"Use one of {', '.join((*FUNCTIONS, *BASIS_CALLS))}, s, C and I, or supply yours with functions=. "
        "If the brackets are part of a column's name, back-quote the name."
    )


def _mentions(node: Syntax, scope: Scope) -> Iterator[Syntax]:
    """The names that refer to columns, and not to constants or to settings such as `raw=T`."""
    if node.is_name and scope.constant(node) is None:
        yield node
    elif node.kind != "keyword" or node.value == "x":
        for part in node.parts[:1] if node.kind == "call" and node.value in CATEGORY_CALLS else node.parts:
            yield from _mentions(part, scope)
