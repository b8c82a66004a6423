"""Apply a fitted function to new rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.expressions import Functions, in_own_units, untransformed
from leastwise.designs.linear import Linear
from leastwise.designs.selector import Selector
from leastwise.designs.smooth import Unseen
from leastwise.designs.spec import Plain, Spec, union
from leastwise.errors import DataError, OptionError, listing, warn
from leastwise.formula import columns_of
from leastwise.formula.terms import Column, SmoothTerm, Term, Value
from leastwise.results.one_row import OneRow
from leastwise.results.record import Function
from leastwise.runtime.arrays import Bools, Floats
from leastwise.runtime.threads import in_parallel
from leastwise.tables import NUMBER, open_table, with_columns
from leastwise.tables.names import PartOfArray
from leastwise.tables.source import Batch, ColumnType, Source, slices
from leastwise.tables.sources.attached import check_aligned

SLICE_ROWS = 1 << 16
SLICE_NUMBERS = 1 << 21
TARGET = "<target>"


class Predictor:
    def __init__(self, function: Function, functions: Functions) -> None:
        self.function, self.functions = function, functions
        if absent := [name for name in function.functions if name not in functions]:
            raise OptionError(
                f"This model uses the function {absent[0]!r}, and a saved model holds only its name. "
                f"Load it in Python with lw.load(path, functions={{{absent[0]!r}: ...}})."
            )

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.function.types, self.functions, self.function.bases)

    @cached_property
    def _selector(self) -> Selector:
        function, linear = self.function, self.function.linear
        terms: list[Plain | Term] = [
            Plain(linear.plain.names),
            *(part.term for part in linear.derived),
            *(part.term for part in linear.coded),
        ]
        smooths = tuple(SmoothTerm((margin.variable,)) for margin in linear.smooth.margins) if linear.smooth else ()
        return Selector.of([Spec((), terms, True, function.missing, smooths)], function.types, None, str)

    @cached_property
    def _one_row(self) -> OneRow:
        return OneRow(self.function)

    def open(self, data: Any) -> Source:
        return self._open(data, self.function.types)

    def _open(self, data: Any, types: Mapping[str, ColumnType]) -> Source:
        """A target called `x3` shows that the formula named an array's columns, so the whole array will do too."""
        targets = self.function.target_types
        in_array = targets and all(re.fullmatch("x[0-9]+", name) for name in targets)
        return open_table(data, PartOfArray(types, targets) if in_array else types)

    def open_in_order(self, data: Any) -> Source:
        """For results with a value for each row, which the user will pair with the table by position."""
        if not (source := self.open(data)).has_order:
            warn(
                "The lazy query gives its rows in no fixed order, so the predictions are for its rows sorted by their "
                "columns. To pair them with the rows, end the query with sort(), or collect it first."
            )
        return source

    def batches(
        self, source: Source, also: Sequence[str] = (), spread: Linear | None = None
    ) -> Iterator[tuple[Batch, Floats, Floats | None]]:
        """Each batch with its values on the fitted scale, and with `spread` their variances. A dropped row is NaN."""
        selector, unseen = replace(self._selector, locate=source.locate), Unseen()
        widths = [part.coef.size for part in self.function.linear.derived] + [0 if spread is None else spread.base.size]
        widths.append(len(self.function.linear.smooth.margins) if self.function.linear.smooth else 0)
        rows = max(min(SLICE_ROWS, SLICE_NUMBERS // max(*widths, 1)), 256)

        def apply(batch: Batch) -> tuple[Floats, Any]:
            used = None
            if selector.policy != "fill":  # a gap in a plain column makes the value NaN by itself
                used = selector.select(batch, trust_plain=selector.policy != "error").used
            values = self.function.linear.apply(batch, self.evaluator, source.locate, used, unseen)
            if used is not None:
                values[~used] = np.nan
            if spread is None:
                return values, None
            return values, np.square(spread.apply(batch, self.evaluator, source.locate, used)).sum(axis=1)

        for batch in source.batches(union([selector.columns, also])):
            work = (20.0 if self.function.linear.smooth is None else 200.0) * batch.rows * len(self.function.types)
            values, variances = zip(*in_parallel(apply, slices(batch, rows), work), strict=True)
            yield batch, np.concatenate(values), None if spread is None else np.concatenate(variances)
        if unseen:
            warn(_unseen_message(unseen))

    def predict(self, data: Any) -> Floats:
        if type(data) is dict and (value := self._one_row.predict(data)) is not None:
            return in_own_units(self.function.target, np.array([value]))
        parts = [values for _, values, _ in self.batches(self.open_in_order(data))]
        return in_own_units(
            self.function.target, parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])
        )

    def with_target(self, data: Any, y: Any = None, weights: str | None = None) -> tuple[Source, Value]:
        """The table, and what gives its target in the target's own units."""
        function = self.function
        if y is not None:
            check_aligned(data, y, "y")
            return with_columns(self.open(data), {TARGET: y}), Value(Column(TARGET))
        if not function.target_types:
            raise DataError("This model was fitted on a separate target vector. Give that too, as in score(X, y).")
        extra = {} if weights is None else {weights: NUMBER}
        source = self._open(data, {**function.types, **function.target_types, **extra})
        return source, Value(untransformed(function.target))

    def pairs(
        self, data: Any, y: Any = None, fitted_scale: bool = False, weights: str | None = None
    ) -> Iterator[tuple[Batch, Bools, Floats, Floats]]:
        """Each batch, the rows that have both a target and a prediction, and those two for them."""
        source, truth = self.with_target(data, y, weights)
        if fitted_scale:
            assert y is None  # a model of a separate vector has no transform
            truth = Value(self.function.target)
        evaluator = Evaluator(source.types, self.functions, self.function.bases)
        for batch, values, _ in self.batches(source, [*columns_of(truth), *([] if weights is None else [weights])]):
            actual = evaluator.columns((truth,), (truth,), batch, ~np.isnan(values), source.locate)[0][0]
            known = ~(np.isnan(actual) | np.isnan(values))
            yield (
                batch,
                known,
                actual[known],
                (values if fitted_scale else in_own_units(self.function.target, values))[known],
            )

    def score(self, data: Any, y: Any = None, fitted_scale: bool = False, weights: str | None = None) -> dict[str, Any]:
        rows, sums, origin = 0, np.zeros(5), None
        for batch, known, actual, predicted in self.pairs(data, y, fitted_scale, weights):
            if len(actual):
                origin = actual[0] if origin is None else origin
                errors, moved = actual - predicted, actual - origin
                parts = np.array([np.ones(len(actual)), errors**2, np.abs(errors), moved, moved**2])
                sums += parts.sum(axis=1) if weights is None else parts @ batch.numbers(weights)[known]
                rows += len(actual)
        if not sums[0] > 0:
            raise DataError("No row has both a target and a prediction, so there is nothing to score. Check its gaps.")
        _, squared, absolute, mean, square = (sums / sums[0]).tolist()
        variance = square - mean**2
        return {
            "rows": rows,
            "rmse": squared**0.5,
            "mae": absolute,
            "r2": 1 - squared / variance if variance > 0 else None,
        }


def _unseen_message(unseen: Unseen) -> str:
    parts = [f"{term}: {listing(sorted(labels))}" for term, labels in unseen.items()]
    return f"Levels that fitting never saw get their column's average effect. {listing(parts, 8, '; ')}."
