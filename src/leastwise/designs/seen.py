"""Which levels and repeated values a fitted function has seen."""

from collections.abc import Iterator, Sequence

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.linear import Linear
from leastwise.designs.repeated import matches
from leastwise.designs.smooth import variable_values
from leastwise.designs.spec import categories
from leastwise.formula import columns_of
from leastwise.formula.terms import Category, Column, Variable, as_variable
from leastwise.runtime.arrays import Bools
from leastwise.tables.source import Batch


def known_levels(function: Linear) -> dict[Variable, set[str | None]]:
    """The keys that fitting saw, for each column that is read as levels."""
    known: dict[Variable, set[str | None]] = {}
    for part in function.coded:
        for factor, keys in zip(categories(part.term), zip(*part.levels, strict=True), strict=False):
            if isinstance(factor, Category):
                known.setdefault(as_variable(factor), set()).update(keys)
    for margin in function.smooth.margins if function.smooth else ():
        known.setdefault(margin.variable, set()).update(margin.levels)
    return {key: own for key, own in known.items() if isinstance(key, Category) and isinstance(key.expression, Column)}


def is_unseen(function: Linear, variables: Sequence[Variable], batch: Batch, evaluator: Evaluator) -> Iterator[Bools]:
    """For each category, or number with repeated values, the rows at which it is new."""
    known = known_levels(function)
    margins = function.smooth.margins if function.smooth else ()
    repeated = {margin.variable: margin.repeated for margin in margins if margin.repeated}
    for variable in variables:
        if values := repeated.get(variable):
            numbers = variable_values(variable, {}, batch, evaluator, str, np.zeros(batch.rows, dtype=bool))
            yield (matches(values.edges, numbers) < 0) & ~np.isnan(numbers)
        else:
            codes, _, keys = batch.codes(*columns_of(variable))
            yield np.array([key not in known.get(variable, ()) for key in (*keys, None)])[codes]
