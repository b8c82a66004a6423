"""Which variables of a smooth model a method holds to rising or falling."""

from collections.abc import Sequence

from leastwise.designs.spec import Spec
from leastwise.errors import OptionError
from leastwise.formula import columns_of, quote
from leastwise.formula.terms import Call, Column, Value, Variable
from leastwise.selection.methods.smooth import Shaped

RISING = ("log", "log1p", "log2", "log10", "sqrt", "exp", "tanh")


def directions_of(method: Shaped, spec: Spec, variables: Sequence[Variable]) -> dict[int, int]:
    """By place. The promise is for a column, so that may enter only through variables that rise with it."""
    if method.directions and spec.family.predictors > 1:
        raise OptionError(
            "Several classes have no one direction. Leave out increasing and decreasing, or model one class."
        )
    directions: dict[int, int] = {}
    outside = {*spec.plain, *columns_of([spec.products, spec.offset])}
    for name, direction in method.directions.items():
        column = Column(name)
        allowed = [Value(column), *(Value(Call(function, (column,))) for function in RISING)]
        places = [place for place, variable in enumerate(variables) if name in columns_of(variable)]
        if name in outside or not places or any(variables[place] not in allowed for place in places):
            raise OptionError(
                f"To be held to one direction, {name!r} must be in the model as s({quote(name)}), or with a function "
                "such as log inside s, and in no other way. Change the formula, or leave it unconstrained."
            )
        directions |= dict.fromkeys(places, direction)
    return directions
