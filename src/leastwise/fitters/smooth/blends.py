"""Variables that a search makes: a weighted sum of some number columns, or the ratio of two."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.formula.terms import Expression, Number, Operation, Value, Variable
from leastwise.runtime.arrays import Floats


class Blend(NamedTuple):
    places: Sequence[int]
    weights: Sequence[float] = ()
    """The first is positive. A ratio has none."""

    def at(self, values: Floats) -> Floats:
        own = values[list(self.places)]
        return np.dot(self.weights, own) if self.weights else own[0] / own[1]

    def variable(self, variables: Sequence[Variable]) -> Value:
        parts: list[Expression] = [variables[place].expression for place in self.places]  # type: ignore[union-attr]
        if not self.weights:
            return Value(Operation("/", *parts))
        total = None
        for weight, part in zip(self.weights, parts, strict=True):
            scaled = part if abs(weight) == 1 else Operation("*", Number(abs(weight)), part)
            total = scaled if total is None else Operation("+" if weight > 0 else "-", total, scaled)
        assert total is not None
        return Value(total)


def with_blends(values: Floats, blends: Sequence[Blend]) -> Floats:
    """Blends are numbered after the other variables."""
    return np.vstack([values, *(blend.at(values) for blend in blends)]) if blends else values
