"""What a formula means, as plain values. A saved model stores these, so their fields are part of its format."""

from collections.abc import Iterator

import msgspec


class Node(msgspec.Struct, frozen=True, cache_hash=True, tag=str.lower, tag_field="is"):
    """An immutable, hashable part of a formula."""


class Column(Node, frozen=True):
    name: str


class Number(Node, frozen=True):
    value: float


class Text(Node, frozen=True):
    """A quoted level or date, as one side of a comparison."""

    value: str


class Negation(Node, frozen=True):
    operand: "Expression"


class Operation(Node, frozen=True):
    operator: str
    """One of + - * / ^ == != < <= > >="""
    left: "Expression"
    right: "Expression"


class Call(Node, frozen=True):
    """One of `FUNCTIONS`, or a function that the user supplies by name."""

    function: str
    arguments: tuple["Expression", ...]


class Outcome(Node, frozen=True):
    """A target of classes, as each row's place among the `labels`; or as 1 for the `chosen` place, and otherwise 0."""

    name: str
    positive: str
    negative: str
    others: tuple[str, ...] = ()
    chosen: int | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return self.negative, self.positive, *self.others


Expression = Column | Number | Text | Negation | Operation | Call | Outcome

FUNCTIONS = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos", "tanh")


class Value(Node, frozen=True):
    """A factor of numbers: a number or boolean column, or arithmetic. `x^2` is an `Operation` in a `Value`."""

    expression: Expression


class Category(Node, frozen=True):
    """A factor of levels: a category column, or anything inside `C()`."""

    expression: Expression
    baseline: str | None = None


class Date(Node, frozen=True):
    """A date column named on its own. The data's span decides which parts it becomes."""

    name: str


class DatePart(Node, frozen=True):
    name: str
    part: str
    """"trend" for a number of days, one of `CALENDAR_PARTS`, or "time": the hour with its minutes."""


CALENDAR_PARTS = ("hour", "weekday", "month", "dayofyear", "year")
"""Categories in a term of their own, and ordered values inside `s`."""
PERIODS = {"time": 24, "weekday": 7, "month": 12, "dayofyear": 366}
"""Of the parts that wrap round inside `s`."""
SEASONS = ("month", "dayofyear")
YEAR = 360
"""The days that dates must span for those to be told from the trend."""


class Poly(Node, frozen=True):
    expressions: tuple[Expression, ...]
    degree: int


class Spline(Node, frozen=True):
    expression: Expression
    df: int


class Fourier(Node, frozen=True):
    expression: Expression
    period: float
    harmonics: int


Variable = Value | Category | DatePart


def as_variable(factor: Date | Variable) -> Variable:
    """As `s` reads it. Every level is shrunk alike, so none is a baseline."""
    match factor:
        case Date(name):
            return DatePart(name, "trend")
        case DatePart(name, "hour"):
            return DatePart(name, "time")
        case Category(expression):
            return Category(expression)
    return factor


class SmoothTerm(Node, frozen=True):
    """`s(...)`: a penalised curve or surface. It is always a whole term."""

    variables: tuple[Variable, ...]


MAX_ORDER = 3
Factor = Value | Category | Date | DatePart | Poly | Spline | Fourier | SmoothTerm

Term = tuple[Factor, ...]
"""A product of distinct factors, in the order written."""


class Expansion(msgspec.Struct, frozen=True):
    """A formula spelt out against a table's columns."""

    target: Expression | None
    terms: tuple[Term, ...]
    intercept: bool
    offset: Expression | None = None
    absorbed: tuple[Term, ...] = ()


def walk(tree: object) -> Iterator[Node]:
    """Every node in a node, or in nested tuples and lists of them."""
    if isinstance(tree, Node):
        yield tree
        tree = msgspec.structs.astuple(tree)
    if isinstance(tree, tuple | list):
        for branch in tree:
            yield from walk(branch)
