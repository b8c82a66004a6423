"""Apply a fitted function to new rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from leastwise.designs.evaluator import Evaluator, Locate
from leastwise.designs.expressions import Functions, untransformed
from leastwise.designs.linear import Linear
from leastwise.designs.selector import Selector
from leastwise.designs.spec import GapPolicy, Plain, Spec, union
from leastwise.errors import DataError, OptionError, warn
from leastwise.fitters.ranking import Ranking
from leastwise.formula import columns_of
from leastwise.formula.terms import Call, Column, Expression, Outcome, SmoothTerm, Term, Value
from leastwise.results.decisions import places_of
from leastwise.results.one_row import OneRow
from leastwise.results.record import DETERMINED, Function
from leastwise.results.surprises import Fences, Surprises
from leastwise.runtime.arrays import Bools, Floats, has_value
from leastwise.runtime.threads import in_parallel
from leastwise.tables import NUMBER, open_table, with_columns
from leastwise.tables.names import PartOfArray
from leastwise.tables.source import Batch, ColumnType, Source, slices
from leastwise.tables.sources.attached import check_aligned

SLICE_ROWS = 1 << 15
SLICE_NUMBERS = 1 << 21
TARGET = "<target>"


class Predictor:
    def __init__(self, function: Function, functions: Functions) -> None:
        self.function = function
        self.functions = functions
        if absent := [name for name in function.functions if name not in functions]:
            raise OptionError(
                f"This model uses the function {absent[0]!r}, and a saved model holds only its name. "
                f"Load it in Python with lw.load(path, functions={{{absent[0]!r}: ...}})."
            )

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.function.types, self.functions, self.function.bases)

    @cached_property
    def selector(self) -> Selector:
        specs = [_spec_of(linear, self.function.missing) for linear in self.function.predictors]
        return Selector.of(specs, self.function.types, None, str)

    @cached_property
    def _one_row(self) -> OneRow:
        return OneRow(self.function, self.fences)

    @cached_property
    def fences(self) -> Fences:
        return Fences(self.function)

    @property
    def no_rows(self) -> Floats:
        return np.empty((0, *self.function.whole.base.shape))

    def open(self, data: Any, further: Mapping[str, ColumnType] | None = None) -> Source:
        return self._open(data, {**self.function.types, **further} if further else self.function.types)

    def _open(self, data: Any, types: Mapping[str, ColumnType]) -> Source:
        """A target called `x3` shows that the formula named an array's columns, so the whole array will do too."""
        targets = self.function.target_types
        in_array = targets and all(re.fullmatch("x[0-9]+", name) for name in targets)
        return open_table(data, PartOfArray(types, targets) if in_array else types)

    def open_in_order(self, data: Any) -> Source:
        """For results with a value for each row, which the user will pair with the table by position."""
        return self.in_order(self.open(data))

    def in_order(self, source: Source) -> Source:
        if not source.has_order:
            warn(
                "The lazy query gives its rows in no fixed order, so the predictions are for its rows sorted by their "
                "columns. To pair them with the rows, end the query with sort(), or collect it first."
            )
        return source

    def batches(
        self, source: Source, also: Sequence[str] = (), spread: Linear | None = None
    ) -> Iterator[tuple[Batch, Floats, Floats | None]]:
        """Each batch with its values on the fitted scale, and with `spread` their variances. A dropped row is NaN."""
        selector = replace(self.selector, locate=source.locate)
        surprises = Surprises()
        widths = [part.coef.size for part in self.function.linear.derived]
        widths.append(0 if spread is None else 6 * spread.base.size)  # so that its products stay in cache
        widths.append(len(self.function.linear.smooth.margins) if self.function.linear.smooth else 0)
        most = 4 * SLICE_ROWS if self.function.linear.coded else SLICE_ROWS  # each slice looks its levels up
        rows = max(min(most, SLICE_NUMBERS // max(*widths, 1)), 256)

        def apply(batch: Batch) -> tuple[Floats, Any, Surprises]:
            used = None
            found = Surprises()
            if selector.policy != "fill":  # a gap in a plain column makes the value NaN by itself
                trusts = selector.policy != "error" and not self.function.linear.coded  # its levels are not unseen
                used = selector.select(batch, trust_plain=trusts).used
            if self.function.undetermined is not None:
                sums = self.function.undetermined.apply(batch, self.evaluator, source.locate, used)
                known = ~(np.abs(sums) > DETERMINED)
                if len(rows := np.flatnonzero(~known if used is None else used & ~known)):
                    found.undetermined = len(rows)
                    found.first_undetermined = source.locate(batch.start + int(rows[0]))
                    used = known if used is None else used & known
            values, met = self.function.whole.apply_leniently(batch, self.evaluator, source.locate, used, found.unseen)
            if used is not None:
                values[~used] = np.nan
            found.inspect(batch, values, self.fences)
            found.examples = met.examples
            found.undefined = int(np.count_nonzero(met.undefined))
            if spread is None:
                return values, None, found
            scores = spread.apply(batch, met, source.locate, used)
            return values, np.einsum("ij,ij->i", scores, scores), found

        for batch in source.batches(union([selector.columns, also])):
            work = (20.0 if self.function.linear.smooth is None else 200.0) * batch.rows * len(self.function.types)
            values, variances, found = zip(*in_parallel(apply, slices(batch, rows), work), strict=True)
            for each in found:
                surprises.add(each)
            yield batch, np.concatenate(values), None if spread is None else np.concatenate(variances)
        for warning in surprises.warnings(self.fences):
            warn(warning)

    def predict(self, data: Any) -> Floats:
        if type(data) is dict and not self.function.classes and (value := self._one_row.predict(data)) is not None:
            prediction = self.function.predictions(np.array([value]))
            if self.fences.least <= prediction.item() <= self.fences.greatest:
                return prediction
        parts = [values for _, values, _ in self.batches(self.open_in_order(data))]
        return self.function.predictions(parts[0] if len(parts) == 1 else np.concatenate([self.no_rows, *parts]))

    def with_target(self, data: Any, y: Any = None, weights: str | None = None) -> tuple[Source, Value]:
        """The table, and what gives its target in the target's own units."""
        function = self.function
        if y is not None:
            check_aligned(data, y, "y")
            source = with_columns(self.open(data), {TARGET: y})
            target = function.target
            is_labelled = source.types[TARGET].kind == "category" or not isinstance(function.positive, str)
            if isinstance(target, Outcome) and is_labelled:
                return source, Value(msgspec.structs.replace(target, name=TARGET))
            return source, Value(Column(TARGET))
        if not function.target_types:
            raise DataError("This model was fitted on a separate target vector. Give that too, as in score(X, y).")
        extra = {} if weights is None else {weights: NUMBER}
        source = self._open(data, {**function.types, **function.target_types, **extra})
        return source, Value(untransformed(function.target))

    def with_fitted_target(self, data: Any, y: Any = None, weights: str | None = None) -> tuple[Source, Value]:
        """The same on the fitted scale."""
        source, own = self.with_target(data, y, weights)
        return source, Value(_transformed(own.expression, self.function.target))

    def pairs(
        self, data: Any, y: Any = None, fitted_scale: bool = False, weights: str | None = None, ordered: bool = False
    ) -> Iterator[tuple[Batch, Bools, Floats, Floats]]:
        """Each batch, the rows that have both a target and a prediction, and for them the target and fitted value."""
        source, truth = (self.with_fitted_target if fitted_scale else self.with_target)(data, y, weights)
        if ordered:
            self.in_order(source)
        evaluator = Evaluator(source.types, self.functions, self.function.bases)
        for batch, values, _ in self.batches(source, [*columns_of(truth), *([] if weights is None else [weights])]):
            actual = target_values(truth, evaluator, batch, has_value(values), source.locate)
            known = ~np.isnan(actual) & has_value(values)
            yield batch, known, actual[known], values[known]

    def residuals(self, data: Any, y: Any = None) -> Floats:
        parts = [self.no_rows]
        for batch, known, actual, fitted in self.pairs(data, y, ordered=True):
            parts.append(np.full((batch.rows, *fitted.shape[1:]), np.nan))
            parts[-1][known] = self.function.family.observed(actual) - self.function.predictions(fitted)
        return np.concatenate(parts)

    def score(self, data: Any, y: Any = None, fitted_scale: bool = False, weights: str | None = None) -> dict[str, Any]:
        family = self.function.family
        rows = 0
        sums = np.zeros(7)
        origin = None
        ranking = Ranking([])
        for batch, known, actual, fitted in self.pairs(data, y, fitted_scale, weights):
            if not len(actual):
                continue
            family.check(actual)
            origin = actual[0] if origin is None else origin
            predicted = fitted if fitted_scale else self.function.predictions(fitted)
            errors = np.sqrt(family.squares(actual, fitted)) if self.function.classes else actual - predicted
            is_right = places_of(family.mean(fitted)) == actual
            moved = actual - origin
            shares = np.ones(len(actual)) if weights is None else batch.numbers(weights)[known]
            deviances = family.deviance(actual, fitted)
            sums += (
                np.array([np.ones(len(actual)), errors**2, np.abs(errors), moved, moved**2, deviances, is_right])
                @ shares
            )
            rows += len(actual)
            if self.function.positive is not None:
                ranking += Ranking.of(fitted, actual, shares)
        if not sums[0] > 0:
            raise DataError("No row has both a target and a prediction, so there is nothing to score. Check its gaps.")
        _, squared, absolute, mean, square, deviance, accuracy = (sums / sums[0]).tolist()
        of_classes = {"log_loss": deviance / 2, "accuracy": accuracy}
        if self.function.classes:
            return {"rows": rows, "rmse": squared**0.5, "deviance": deviance} | of_classes
        variance = square - mean**2
        scores: dict[str, Any] = {"rows": rows, "rmse": squared**0.5, "mae": absolute}
        scores["r2"] = 1 - squared / variance if variance > 0 else None
        if "deviance" in family.metrics:
            scores["deviance"] = deviance
        return scores if self.function.positive is None else scores | of_classes | {"auc": ranking.auc()}


def _transformed(own: Expression, target: Expression) -> Expression:
    """`own` inside the logs or roots of `target`."""
    if isinstance(target, Call) and target != untransformed(target):
        return Call(target.function, (_transformed(own, target.arguments[0]),))
    return own


def _spec_of(linear: Linear, gaps: GapPolicy) -> Spec:
    terms: list[Plain | Term] = [Plain(linear.plain.names), *(part.term for part in linear.with_offset)]
    terms += [part.term for part in linear.coded]
    smooths = tuple(SmoothTerm((margin.variable,)) for margin in linear.smooth.margins) if linear.smooth else ()
    return Spec((), terms, True, gaps, smooths)


def target_values(truth: Value, evaluator: Evaluator, batch: Batch, used: Bools, locate: Locate) -> Floats:
    """NaN in a gap."""
    if isinstance(truth.expression, Outcome):
        return evaluator.evaluate(truth.expression, batch)
    return evaluator.columns((truth,), batch, used, locate)[0][0]
