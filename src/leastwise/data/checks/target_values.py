"""Whether a number target takes just two values. The head suggests it, and the main pass checks."""

import operator
from functools import partial

import numpy as np

from leastwise.data.passes import Passes, Reduction, Starter
from leastwise.designs.expressions import Calculator
from leastwise.formula import columns_of
from leastwise.formula.terms import Expression
from leastwise.tables import HEAD_ROWS, Batch


class TargetValues:
    """A `Check`. `values` has every distinct value, or at least three."""

    def __init__(self, passes: Passes, target: Expression, calculator: Calculator) -> None:
        self._task = partial(_some_values, calculator, target)
        self.values = passes.on_head(self._task)
        is_open = len(self.values) <= 2 and (passes.source.rows or HEAD_ROWS) >= HEAD_ROWS
        self.names = columns_of(target) if is_open else []

    def starter(self) -> Starter:
        return partial(Reduction, self._task, operator.or_)

    def overturned_by(self, found: Reduction) -> bool:
        presumed = self.values
        self.values = found.total or set()
        self.names = []
        return self.values != presumed


def _some_values(calculator: Calculator, target: Expression, batch: Batch) -> set[float]:
    """Every distinct finite value of the target in a batch, or at least three."""
    values = calculator.evaluate(target, batch)
    first = set(values[:8][np.isfinite(values[:8])].tolist())
    return first if len(first) > 2 else set(np.unique(values[np.isfinite(values)])[:3].tolist())
