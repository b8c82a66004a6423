"""The one pass over a table that every row-based plot draws from."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.selector import OneCell, Selector
from leastwise.effects.rows import Rows
from leastwise.effects.terms import Part, margins_of, other_parts
from leastwise.errors import DataError, LeastwiseWarning, OptionError
from leastwise.formula import columns_of
from leastwise.formula.terms import Value
from leastwise.report.effects.parts import level_columns, ranked_parts
from leastwise.report.losses import loss_of
from leastwise.report.rows.graded import Graded
from leastwise.report.rows.leverage import leverage_parts
from leastwise.report.rows.sampling import RowSample
from leastwise.report.scales import scale_of
from leastwise.results.class_effects import ClassEffects
from leastwise.results.effects import Effects
from leastwise.results.fitted import FittedModel
from leastwise.results.prediction import target_values
from leastwise.runtime.arrays import Bools, Floats, Ints, has_value
from leastwise.tables.excerpt import number_block
from leastwise.tables.source import Batch, Source, slices

REMOTE_COLUMNS = 50
TEST, WEIGHTLESS, OTHER = "set aside to test", "of weight 0", "left out"


@dataclass
class PlottedRows:
    """Rows with both a target and a prediction. Predictions are on the fitted scale, which may be a link's."""

    sample: RowSample
    parts: list[Part]
    unfitted: Counter[str]
    """How many rows took no part in the fit, for each reason."""
    given: bool
    """They came from `data=`, so they need not be the rows that were fitted."""
    unweighted: str
    """A remark, if they lack the model's column of weights."""
    graded: Graded
    """The test rows if there are any, or else the others."""
    is_held_out: bool
    predicted: Floats
    """This and the rest have a value for each row of the sample."""
    residuals: Floats
    remoteness: Floats
    actual: Floats
    weights: Floats
    offsets: Floats

    def for_curves(self) -> Rows:
        fitted = np.flatnonzero(self.sample.fit_weights)
        counts = self.sample.weights
        columns = counts, counts * self.sample.fit_weights, self.actual, self.predicted - self.offsets, self.offsets
        return Rows(self.sample.frame.take(fitted), *(column[fitted] for column in columns))

    @property
    def test_rows(self) -> int:
        return self.unfitted[TEST]

    @property
    def not_fitted(self) -> str:
        """Such as "30 set aside to test and 7 of weight 0"."""
        return " and ".join(f"{count:,} {reason}" for reason, count in self.unfitted.items() if count)

    def caption(self, link: str = "with", colour: str = " in amber") -> str:
        """Which rows these are. `link` leads to those not fitted, and `colour` says how a sample's extremes show."""
        rows = self.sample.describe() + (colour if self.sample.partial else " of the given data" if self.given else "")
        return f"{rows}, {link} {self.not_fitted}" if self.not_fitted else rows


def read_rows(model: FittedModel, data: Any, y: Any, variables: Sequence[str] = (), use: str = "plot") -> PlottedRows:
    """The sample keeps the columns that leverage needs, and those for the curves of any `variables`."""
    predictor = model.predictor
    types = model.function.types
    source, truth = _table(model, data, y, use)
    parts = ranked_parts(model)
    linear = model.function.linear
    columns = columns_of([part.term for part in leverage_parts(model, parts)])
    if variables:
        columns += columns_of([[part.term for part in other_parts(linear)], [m.variable for m in margins_of(linear)]])
        columns += [name for name in variables if name in types]
    names = dict.fromkeys(types if len(types) == 1 else columns)
    levels = level_columns(model)
    numbers = [name for name in names if types[name].kind != "category"]
    coded = [name for name in names if name in levels or types[name].kind in ("category", "boolean")]
    sample = RowSample(6, numbers, coded, [name for name in names if types[name].kind == "date"])
    fitted, tested = Graded(scale_of(model)), Graded(scale_of(model))
    unfitted = Counter[str](dict.fromkeys([TEST, WEIGHTLESS, OTHER], 0))

    loss = loss_of(model)
    remoteness = _remoteness(source, numbers[:REMOTE_COLUMNS])
    evaluator = Evaluator(source.types, predictor.functions, model.function.bases)
    selector = model.selector if data is None else _given_selector(model, source)
    also = [*columns_of(truth), *names, *(selector.columns if selector else ())]
    with warnings.catch_warnings(action="ignore", category=LeastwiseWarning):  # a picture hands no predictions over
        for batch, predicted, _ in predictor.batches(source, also):
            actual = target_values(truth, evaluator, batch, used := has_value(predicted), source.locate)
            if model.function.classes:
                actual, predicted = _of_likeliest(actual, predicted)
            known = np.flatnonzero(np.isfinite(actual - predicted))
            actual, predicted = actual[known], predicted[known]
            offsets = np.zeros(len(known))
            if offset := model.function.linear.offset:
                offsets = target_values(Value(offset), evaluator, batch, used, source.locate)[known]
            weights, is_fitted, is_test = _roles(selector, batch, known, unfitted)
            residuals = loss.residuals(actual, predicted, weights)
            sample.add(
                batch,
                known,
                [predicted, residuals, remoteness(batch)[known], actual, weights, offsets],
                weights * is_fitted,
            )
            fitted.add(predicted, offsets, actual, weights * is_fitted)
            tested.add(predicted, offsets, actual, weights * is_test)
    if not sample.total:
        raise DataError("No row has both a target and a prediction, so there is nothing to draw. Check its gaps.")
    lacks_weights = selector is None and model.account.weights is not None
    unweighted = f"unweighted, with no column {model.account.weights}" if lacks_weights else ""
    if data is None and model.test_table is not None and model.function.family.link.multiplies:
        tested = read_rows(model, *model.test_table).graded
    graded = tested if tested.rows else fitted
    return PlottedRows(
        sample, parts, unfitted, data is not None, unweighted, graded, bool(tested.rows), *sample.measures
    )


def _of_likeliest(actual: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Whether each row's likeliest class is right, and the log odds of that."""
    ordered = np.sort(scores, axis=1)
    with np.errstate(invalid="ignore"):
        odds = ordered[:, -1] - np.logaddexp.reduce(ordered[:, :-1], axis=1)
    return np.where(np.isnan(actual), np.nan, scores.argmax(axis=1) == actual), odds


def effects_on(model: FittedModel, data: Any, y: Any, variables: Sequence[str], use: str = "plot") -> Effects:
    """The model's own, or those over the rows of `data`."""
    if data is None and y is None:
        return model.measured
    if isinstance(effects := copy(model.measured), ClassEffects):
        effects.by_class = [effects_on(view, data, y, variables, use) for view in model.by_class]
        return effects
    return model.measured.on(read_rows(model, data, y, variables, use).for_curves())


def needs_rows(model: FittedModel, use: str) -> OptionError:
    also = "" if model.function.target_types else " and its target as y="
    return OptionError(f"This {use} needs rows, and a loaded or scanned model holds none. Pass a table as data={also}.")


def _given_selector(model: FittedModel, source: Source) -> Selector | None:
    """For rows from `data=`, of which only the weights can be known."""
    if (name := model.account.weights) is None or name not in source.types:
        return None
    return Selector(OneCell(), name, (), (), (), (), "fill", source.locate)


def _roles(selector: Selector | None, batch: Batch, rows: Ints, unfitted: Counter[str]) -> tuple[Floats, Bools, Bools]:
    """The rows' weights, and which were fitted and which set aside to test. It adds to `unfitted`."""
    if selector is None:
        return np.ones(len(rows)), np.ones(len(rows), dtype=bool), np.zeros(len(rows), dtype=bool)
    selected = selector.select(batch)
    cells = selected.cells[rows]
    weights = np.ones(len(rows)) if selected.weights is None else selected.weights[rows]
    fitted = selector.fitted(cells)
    reasons = {TEST: ~fitted & (cells >= 0), WEIGHTLESS: weights == 0, OTHER: (cells < 0) & (weights > 0)}
    unfitted.update({reason: int(np.count_nonzero(own)) for reason, own in reasons.items()})
    return weights, fitted, reasons[TEST]


def _table(model: FittedModel, data: Any, y: Any, use: str) -> tuple[Source, Value]:
    """The table, and what gives its target on the fitted scale."""
    function = model.function
    if data is None:
        if y is not None:
            raise OptionError("y= is the target of the rows in data=. Pass data= too, or leave both out.")
        if model.source is None:
            raise needs_rows(model, use)
        return model.source, Value(function.target)
    if y is None and not function.target_types:
        raise OptionError("This model was fitted on a separate target vector. Pass the target of data= as y=.")
    if model.account.weights is not None:
        with suppress(DataError):  # few plots want them, and those say if they are absent
            return model.predictor.with_fitted_target(data, y, model.account.weights)
    return model.predictor.with_fitted_target(data, y)


def _remoteness(source: Source, names: Sequence[str]) -> Callable[[Batch], Floats]:
    """Squared distance from the first rows' middle, in their spreads. It finds rows of high leverage cheaply."""
    if not names:
        return lambda batch: np.zeros(batch.rows)
    head = np.ma.masked_invalid(number_block(source.head(), names, slice(None)))
    middle, spread = (figure(axis=1).filled(0.0)[:, None] for figure in (head.mean, head.std))
    spread[spread == 0] = 1.0

    def distances(batch: Batch) -> Floats:
        scores = (number_block(batch, names, slice(None)) - middle) / spread
        np.copyto(scores, 0.0, where=np.isnan(scores))
        return np.einsum("ij,ij->j", scores, scores)

    return lambda batch: np.concatenate([distances(part) for part in slices(batch, 1 << 13)])
