"""The fitted `s` terms of a model, as tables that are interpolated. A saved model holds these fields.

Each variable has *slots*: a number's knots or a category's levels, and lastly one for a gap or an unseen level.
A *feature* is a value for each slot, read between a number's knots by straight lines. A variable's main effect is one
feature, and a surface is a sum of products of one feature of each of its variables. Every feature has mean 0 over the
fitted rows, so a variable that is left out stands at its average.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import msgspec
import numpy as np

from leastwise.designs.evaluator import Evaluator, Locate
from leastwise.designs.levels import Unseen, calendar_numbers, term_levels
from leastwise.designs.repeated import RepeatedValues
from leastwise.designs.tensor import Product, Tensor
from leastwise.formula.terms import Category, DatePart, Variable
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.tables.source import Batch


def variable_values(
    variable: Variable,
    places: Mapping[str | None, int],
    batch: Batch,
    evaluator: Evaluator,
    locate: Locate,
    used: Bools | None = None,
    unseen: Unseen | None = None,
) -> Floats:
    """A number's values, or a category's `places` among its levels. NaN stands for the last slot."""
    if isinstance(variable, Category):
        levels = term_levels((variable,), batch, evaluator)
        found = np.array([places.get(key, np.nan) for (key,) in levels.keys])
        levels.note_unseen((variable,), np.isnan(found), used, unseen)
        return found[levels.codes]
    if isinstance(variable, DatePart) and variable.part != "trend":
        return calendar_numbers(variable, batch)
    return evaluator.columns((variable,), batch, used, locate)[0][0]


class Margin(msgspec.Struct, dict=True):
    """One variable. Every array but `knots` has a last axis over its slots."""

    variable: Variable
    knots: np.ndarray
    """Empty for a category. A number's first and last lie beyond its fitted range, and have no share."""
    levels: list[str | None]
    """A category's keys in their order, where None is the level of gaps."""
    labels: list[str | None]
    shares: np.ndarray
    """Of the fitted rows' weight."""
    effect: np.ndarray
    error: np.ndarray
    """The posterior standard deviation of `effect`."""
    features: np.ndarray
    """A row for each feature that a surface uses."""
    repeated: RepeatedValues | None = None
    carried: bool = False
    """It is time, and has one more knot just past its last moment, where it steps to its recent level."""

    @property
    def fitted(self) -> slice:
        """A number's slots within its fitted range."""
        return slice(1, len(self.knots) - 1 - self.carried)

    @cached_property
    def places(self) -> dict[str | None, int]:
        return {key: place for place, key in enumerate(self.levels)}


class Surface(msgspec.Struct):
    """sum(coef * product of features), where row i of `features` picks from the features of `margins[i]`."""

    margins: list[int]
    features: list[list[int]]
    coef: np.ndarray


class SmoothPart(msgspec.Struct, dict=True):
    margins: list[Margin]
    surfaces: list[Surface]
    series: int | None = None
    """The margin whose levels are each carried forward on their own, by the last surface."""

    @cached_property
    def products(self) -> tuple[list[Product], Floats]:
        """A margin's effect is its feature 0 there."""
        columns: list[Product] = [[(place, 0)] for place in range(len(self.margins))]
        for surface in self.surfaces:
            for features in zip(*surface.features, strict=True):
                columns.append([(margin, row + 1) for margin, row in zip(surface.margins, features, strict=True)])
        return columns, np.concatenate([np.ones(len(self.margins)), *(surface.coef for surface in self.surfaces)])

    def _tensor(self, columns: Sequence[Product]) -> Tensor:
        tables = [
            np.vstack([margin.effect, margin.features.reshape(-1, len(margin.effect))]) for margin in self.margins
        ]
        return Tensor.of([margin.knots for margin in self.margins], tables, columns)

    @cached_property
    def whole(self) -> Tensor:
        return self._tensor(self.products[0])

    def factored(self, margins: Sequence[int]) -> tuple[Tensor, Tensor, Floats, Ints]:
        """The terms that use these margins as a'b: the columns a, which use only them, and for b what `sums` takes."""
        own: dict[Product, int] = {}
        entries = []
        for column, coef in zip(*self.products, strict=True):
            if first := tuple(feature for feature in column if feature[0] in margins):
                second = [feature for feature in column if feature[0] not in margins]
                entries.append((second, coef, own.setdefault(first, len(own))))
        others, weights, targets = zip(*entries, strict=True)
        return self._tensor(list(own)), self._tensor(others), np.array(weights), np.array(targets)

    def at(self, values: Floats) -> Floats:
        """The sum of all the terms, given a row of `variable_values` for each margin."""
        return self.whole.times(values, self.products[1]) + self.of_repeated(values)

    def of_repeated(self, values: Floats) -> Floats:
        """What repeated values add."""
        pairs = zip(self.margins, values, strict=True)
        return sum((margin.repeated.at(own) for margin, own in pairs if margin.repeated), np.zeros(values.shape[1]))

    def values(
        self, batch: Batch, evaluator: Evaluator, locate: Locate, used: Bools | None, unseen: Unseen | None = None
    ) -> Floats:
        values = np.empty((len(self.margins), batch.rows))
        for row, margin in zip(values, self.margins, strict=True):
            row[:] = variable_values(margin.variable, margin.places, batch, evaluator, locate, used, unseen)
        return values

    def only(self, margins: Sequence[int]) -> "SmoothPart":
        """The terms in these variables alone: the function with each of the others at its average."""
        surfaces = [
            Surface([margins.index(margin) for margin in surface.margins], surface.features, surface.coef)
            for surface in self.surfaces
            if set(surface.margins) <= set(margins)
        ]
        return SmoothPart([self.margins[margin] for margin in margins], surfaces)
