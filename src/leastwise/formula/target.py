"""Read the left side of a formula."""

from leastwise.formula.factors import read_variable
from leastwise.formula.scope import Scope
from leastwise.formula.syntax import Syntax
from leastwise.formula.terms import Column, Expression
from leastwise.formula.tokens import quote

TRANSFORMS = ("log", "log1p", "log2", "log10", "sqrt")
"""The functions of a target that predictions undo."""


def read_target(side: Syntax, scope: Scope) -> Expression:
    """A column or `I(arithmetic)`, possibly inside one of `TRANSFORMS`."""
    node = side.ungrouped()
    transformed = node.kind == "call" and node.value in TRANSFORMS and len(node.parts) == 1
    inner = node.parts[0].ungrouped() if transformed else node
    if inner.is_name:
        name = scope.column(inner)
        kind = scope.types[name].kind
        if kind == "date":
            raise inner.span.error(
                f"The target {name!r} holds dates, and regression predicts a number. "
                f"Write I({quote(name)}) for days since 1970, or I(end - start) for a duration."
            )
        if not transformed:
            return Column(name)  # a category may have two levels
        if kind == "category":
            raise inner.span.error(
                f"The target {name!r} holds text, so it cannot be transformed. "
                "If a word in it marks missing numbers, name that word with the na option."
            )
    target = read_variable(node, scope)
    if inner.kind == "call" and inner.value != "I":
        raise inner.span.error(
            f"Predictions can undo one of {', '.join(TRANSFORMS)} on the target, and no other function. "
            f"To predict this quantity itself, write I({inner.span.text})."
        )
    if inner.kind != "call" and not transformed:
        raise node.span.error(f"A formula has one target. To predict this quantity, write I({node.span.text}).")
    return target
