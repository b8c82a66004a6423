"""Fit a layout to a dataset: it is learnt on a sample, and its coefficients on all the rows, in flat memory."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.data.partition import Partition, Split
from leastwise.data.sample import Sample, draw_sample
from leastwise.designs.linear import Linear, Stack, stacked
from leastwise.designs.smooth import variable_values
from leastwise.designs.spec import Spec
from leastwise.designs.tensor import Tensor
from leastwise.errors import LimitError
from leastwise.families import Family
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.scoring import Losses, NullLosses, Test, score_functions, twice
from leastwise.fitters.smooth.carry import History, carried_forward
from leastwise.fitters.smooth.estimate import SmoothEstimate, SmoothFunction
from leastwise.fitters.smooth.layout import Layout, Observations, Sums, add_up
from leastwise.formula.terms import PERIODS, SEASONS, YEAR, Call, Column, DatePart, SmoothTerm, Value, Variable
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.runtime.progress import Stage
from leastwise.runtime.threads import in_parallel

MOST_COLUMNS, LEAST_ROOM = 2000, 500
PASS_OPERATIONS = 2e12
"""Rows times squared columns. Surfaces stop growing before the last pass costs more."""
IDLE_SHARE = 0.003
"""Where that limit binds, columns that together explain this share of the noise do not repay the pass."""
LEVEL_SUMS = 1 << 23
"""A like limit on levels times columns."""
ROUGH, FINE = 0.1, 0.02
"""Tolerances of Fisher scoring, for a split's fit and for the last. What such a step leaves is about its square."""
MOST_PASSES = 5
"""Of more splits than this, each is fitted to the sample alone."""

Estimates = Sequence[SmoothEstimate]
Learn = Callable[[Sequence[Observations], Sequence[int], int], Sequence[Layout]]
"""From rows for each predictor, each variable's number of levels, and the most columns."""


@dataclass
class Validated:
    """The fit to all the rows, and how fits to fewer did on the others."""

    estimates: Sequence[SmoothEstimate]
    """For each predictor."""
    predictions: Floats
    """For each row of the sample, from a fit that never saw it. NaN if it was not held out."""
    splits: Sequence[Split]
    deviances: Floats
    """The weighted sum on each split's test rows."""
    tests: Sequence[Test]
    """For each split."""

    def terms(self, variables: Sequence[Variable]) -> list[SmoothTerm]:
        """Over all the predictors: main effects first, and larger ones earlier."""
        squares: dict[SmoothTerm, float] = {}
        for term, size in (pair for estimate in self.estimates for pair in estimate.terms(variables).items()):
            squares[term] = squares.get(term, 0.0) + size**2
        return sorted(squares, key=lambda term: (len(term.variables), -squares[term]))


class SmoothFitter:
    """For squared loss. `unpenalised` is the OLS fit of the terms outside `s`.

    The sample also holds the values of the `others`, which are functions to compare the fit with.
    """

    has_working_weights = False

    def __init__(
        self,
        dataset: Dataset,
        spec: Spec,
        variables: Sequence[Variable],
        unpenalised: Estimate,
        directions: Mapping[int, int],
        others: Sequence[Test],
        seed: int,
    ) -> None:
        self.dataset = dataset
        self.unpenalised = unpenalised
        fold = unpenalised.fold
        if (solution := unpenalised.solution) is None and len(fold.active):
            raise LimitError(
                "The terms outside s() have too many columns to be left unpenalised. "
                "Put large categories inside it, as in s(g), or use fewer terms."
            )
        self.root = np.zeros((fold.columns.count, 0 if solution is None else len(solution.kept)))
        """From the fixed columns, which are orthonormal, to the model's."""
        if solution is not None:
            self.root[solution.kept] = rounded(solution.root)
        self.fixed = fold.transform.function(self.root, 0.0)
        self.spec = spec
        self.sample = draw_sample(dataset, variables, spec, [self.fixed, *(function for function, _ in others)], seed)
        self._rival_cells = [cells for _, cells in others]
        self.converged = True
        self._periods = [PERIODS.get(each.part, 0) if isinstance(each, DatePart) else 0 for each in variables]
        self._directions = directions
        self._time = None if (time := _time(variables, dataset.partition)) in directions else time
        self._dates = [
            place for place, each in enumerate(variables) if isinstance(each, DatePart) or place == self._time
        ]
        self.levels = [len(own) for own in self.sample.levels]
        room = min((PASS_OPERATIONS / fold.rows) ** 0.5, LEVEL_SUMS / (sum(self.levels) + 1))
        self.most_columns = int(min(MOST_COLUMNS, max(room, LEAST_ROOM)))

    def observations(self, sample: Sample, serves_all: bool = False) -> Observations:
        marginals = sample.marginals if serves_all else [None] * len(sample.values)
        outcomes = sample.target, sample.weights, sample.offsets, sample.presence
        return Observations(
            sample.values,
            sample.fixed,
            *outcomes,
            self.spec.family,
            marginals,
            self._periods,
            self._dates,
            self._directions,
        )

    def _sampled(self, cells: Sequence[int]) -> Observations:
        return self.observations(self.sample.take(self.sample.in_cells(cells)))

    def deviances(self, fitted: Floats, family: Family | None = None) -> Floats:
        """Of the sample's rows, given the values on them of a function in its own or another `family`."""
        return (family or self.spec.family).deviance(self.sample.target, (fitted.T + self.sample.offsets).T)

    def rival(self) -> Floats:
        """For each of the sample's rows, the value of whichever of the `others` held it out."""
        held_out = np.full_like(self.sample.rivals[0].T, np.nan)
        for cells, values in zip(self._rival_cells, self.sample.rivals, strict=True):
            tested = self.sample.in_cells(cells)
            held_out[tested] = values.T[tested]
        return held_out

    def _distinct(self, cells: Sequence[int], serves_all: bool) -> tuple[Observations, Ints]:
        """The sample's distinct rows in these cells, and the place among them of each of its rows there."""
        sample = self.sample.take(self.sample.in_cells(cells))
        _, first, places = np.unique(sample.originals, return_index=True, return_inverse=True)
        is_first = first[places] == np.arange(sample.rows)
        rows = self.observations(sample.take(is_first), serves_all)
        if not self.spec.smooths and (unsupported := _seasons_too_soon(sample)):
            rows = rows.without(unsupported)
        return rows, np.cumsum(is_first)[first[places]] - 1

    def _learnt(self, learn: Learn, cells: Sequence[int], serves_all: bool) -> Any:
        """A layout. If it `serves_all` rows, it has room for their values."""
        rows, places = self._distinct(cells, serves_all)
        layout = self._prepared(learn([rows], self.levels, self.most_columns)[0], serves_all)
        layout.fitted = layout.fitted[places]
        return layout

    def _prepared(self, layout: Layout, serves_all: bool) -> Layout:
        if (originals := self.dataset.partition.originals) is not None:
            layout.multiplicity = len(originals) / np.count_nonzero(originals == np.arange(len(originals)))
            layout.unit_weight *= layout.multiplicity
        if self.most_columns < MOST_COLUMNS:
            layout.trim(IDLE_SHARE)
        if serves_all or not self.sample.complete:
            layout.restore(not self.sample.complete)
        layout.most_rise = _doubling(self.spec)
        return layout

    def fit(self, learn: Learn, splits: Sequence[Split], label: str) -> Validated:
        """Each split learns a layout of its own, and is scored on every one of its test rows."""
        sample = self.sample
        usable = [split for split in splits if sample.in_cells(split.train).any()]
        whole = Split(self.dataset.fitted, ())
        if len(usable) == 1 and self.dataset.partition.scheme == "random":
            # Rows held out at random bring little that is new, so one layout also serves for all the rows.
            with Stage(self.dataset.progress, label, None, "fits"):
                layout = self._learnt(learn, usable[0].train, True)
            trained, estimate, deviance = self._with_holdout(layout, usable[0])
            return self._validated(estimate, usable, [self._tested(trained, usable[0])], deviance)

        def learnt(split: Split) -> Layout:
            layout = self._learnt(learn, split.train, split is whole and not sample.complete)
            stage.advance()
            return layout

        def tested(place: int) -> tuple[Floats, Linear | Stack]:
            trained = self._on_cells(layouts[place], usable[place].train, len(usable) <= MOST_PASSES, ROUGH)
            return self._tested(trained, usable[place])

        with Stage(self.dataset.progress, label, len(usable) + 1, "fits") as stage:
            layout, *layouts = in_parallel(learnt, [whole, *usable])
        outcomes = in_parallel(tested, range(len(usable)))
        return self._validated(self._on_cells(layout, whole.train, True, FINE), usable, outcomes, None)

    def _tested(self, trained: Sequence[SmoothEstimate], split: Split) -> tuple[Floats, Linear | Stack]:
        """Its values on the sample's test rows, and its function."""
        functions = list(map(self.function, trained))
        if self.dataset.partition.scheme == "time":
            functions = self.carried(functions, split.train)
        rows = self._sampled(split.test)
        values = np.column_stack([function.at(rows) for function in functions])
        return values if len(functions) > 1 else values[:, 0], stacked(list(map(self.linear, functions)))

    def _validated(
        self,
        estimates: Sequence[SmoothEstimate],
        splits: Sequence[Split],
        outcomes: Sequence[tuple[Floats, Linear | Stack]],
        known_deviance: float | None,
    ) -> Validated:
        """Deviances come from the sample if it holds every row, and otherwise from a pass."""
        sample = self.sample
        predictions = np.full((sample.rows, len(estimates)) if len(estimates) > 1 else sample.rows, np.nan)
        tests = []
        for split, (values, function) in zip(splits, outcomes, strict=True):
            predictions[sample.in_cells(split.test)] = values
            tests.append((function, split.test))
        if sample.complete or not tests:
            by_row = sample.weights * self.deviances(predictions)
            deviances = np.array([by_row[sample.in_cells(split.test)].sum() for split in splits])
        elif known_deviance is None:
            deviances = score_functions(self.dataset, self.spec, tests).deviances
        else:
            deviances = np.array([known_deviance])
        self.converged &= all(estimate.fit.converged for estimate in estimates)
        return Validated(estimates, predictions, splits, deviances, tests)

    def _with_holdout(self, layout: Layout, split: Split) -> tuple[Estimates, Estimates, float | None]:
        """The fits to the training rows and to all; and the former's held-out deviance, if that takes no pass."""
        train, test = self._sums(layout, split)
        trained, whole = in_parallel(partial(SmoothEstimate.of, layout, relearns=True), [train, train + test])
        return [trained], [whole], trained.loss(test) * test.weight * layout.unit_weight

    def _on_cells(self, layout: Layout, cells: Sequence[int], every_row: bool, tolerance: float) -> Estimates:
        """On the sample's rows in these cells, or on `every_row` in them."""
        if not every_row or (self.sample.complete and cells != self.dataset.fitted):
            rows = self._sampled(cells)
            return [SmoothEstimate.of(layout, add_up(layout, layout.tensor(), rows.working(rows.offsets)), False)]
        return [SmoothEstimate.of(layout, self._sums(layout, [cells])[0], True)]

    def losses(self, validated: Validated, function: Linear | Stack, null: NullLosses) -> Losses:
        """Of the fit to all the rows, whose `function` this is."""
        (estimate,) = validated.estimates
        return Losses(twice(estimate.loss(estimate.sums)), twice(validated.deviances), null)

    def _sums(self, layout: Layout, cell_sets: Sequence[Sequence[int]], last: Linear | None = None) -> tuple[Sums, ...]:
        """A GLM's are of the working problem at its `last` fit."""
        return self._pass([layout], partial(_add_up_cells, layout, layout.tensor(), last, cell_sets))

    def _pass(self, layouts: Sequence[Layout], task: Callable[[Observations, FittedRows], tuple[Sums, ...]]) -> Any:
        """The sum of a task over all the rows, of which it reads the variables in these layouts."""
        used = {variable for layout in layouts for column in layout.columns for variable, _ in column}
        used.update(place for layout in layouts for blend in layout.blends for place in blend.places)
        readers = {
            place: (self.sample.variables[place], {key: code for code, key in enumerate(self.sample.levels[place])})
            for place in sorted(used.union(*(layout.large.variables for layout in layouts)))
            if place < len(self.levels)
        }
        function = partial(_on_slice, task, len(self.levels), readers, self.fixed, self.spec)
        slice_rows = int(np.clip(self.unpenalised.fold.rows // 4 + 1, 2048, 1 << 13))
        slice_rows = max(slice_rows, 2 * layouts[0].large.levels)  # each slice has sums for every level
        return self.dataset.reduce(function, "Fitting", len(layouts[0].columns) + 50, slice_rows=slice_rows)

    def function(self, estimate: SmoothEstimate, with_errors: bool = False) -> SmoothFunction:
        return estimate.function(self.sample.variables, self.sample.levels, with_errors)

    def carried(self, functions: list[SmoothFunction], cells: Sequence[int]) -> list[SmoothFunction]:
        """Of a fit to these cells, with time carried forward."""
        return functions if self._time is None else [self._carried(functions[0], self._sampled(cells))]

    def _carried(self, function: SmoothFunction, rows: Observations) -> SmoothFunction:
        """A stated formula has only the series that it names."""
        if self._time not in function.used:
            return function
        fitted = function.at(rows)
        working = rows.working(fitted)
        time = function.used.index(self._time)
        margins = function.part.margins
        stated = [term.variables for term in self.spec.smooths if margins[time].variable in term.variables]
        series = [
            place
            for place, margin in enumerate(margins)
            if not self.spec.smooths or any(margin.variable in term for term in stated)
            if function.used[place] not in self._directions
        ]
        history = History(function.values(rows), working.target - fitted, working.weights * rows.presence)
        horizon = self.dataset.partition.horizon
        return function._replace(
            part=carried_forward(function.part, time, series, history, horizon, _doubling(self.spec))
        )

    def coefficients(self, function: SmoothFunction) -> tuple[Floats, Floats]:
        """Of the unpenalised terms: in the stable basis, and as users see them, after the intercept."""
        coef = self.root @ function.fixed
        reported = self.unpenalised.fold.transform.reported(coef[:, None], np.array([function.constant]))
        return coef, rounded(reported)[:, 0]

    def linear(self, function: SmoothFunction) -> Linear:
        """As a model holds it."""
        linear = self.unpenalised.fold.transform.function(self.root @ function.fixed, function.constant)
        linear.smooth = function.part
        return linear


def _time(variables: Sequence[Variable], partition: Partition) -> int | None:
    """The variable that is carried forward: the column of `ByTime`, or else the only date."""
    if partition.scheme == "time":
        (name,) = partition.columns
        found = [
            place for place, each in enumerate(variables) if each in (DatePart(name, "trend"), Value(Column(name)))
        ]
    else:
        found = [place for place, each in enumerate(variables) if isinstance(each, DatePart) and each.part == "trend"]
    return found[0] if len(found) == 1 else None


def _seasons_too_soon(sample: Sample) -> list[int]:
    """The times of year whose dates do not span a year, as in an early fold. They would stand in for the trend."""
    pairs = zip(sample.variables, sample.values, strict=True)
    spans = {
        variable: np.fmax.reduce(values) - np.fmin.reduce(values)
        for variable, values in pairs
        if isinstance(variable, DatePart)
    }
    return [
        place
        for place, each in enumerate(sample.variables)
        if isinstance(each, DatePart) and each.part in SEASONS and spans.get(DatePart(each.name, "trend"), YEAR) < YEAR
    ]


def _doubling(spec: Spec) -> float:
    """On a logarithmic scale, the rise that doubles a prediction. Infinite on any other."""
    bases = {"log": math.e, "log1p": math.e, "log2": 2, "log10": 10}
    base = bases.get(spec.outcome.function) if isinstance(spec.outcome, Call) else None
    return math.log(2, base) if base else spec.family.link.doubling


def _on_slice(
    task: Callable[[Observations, FittedRows], tuple[Sums, ...]],
    variables: int,
    readers: dict[int, tuple[Variable, dict[str | None, int]]],
    fixed: Linear,
    spec: Spec,
    rows: FittedRows,
) -> tuple[Sums, ...]:
    values = np.zeros((variables, rows.batch.rows))
    for place, (variable, codes) in readers.items():
        values[place] = variable_values(variable, codes, rows.batch, rows.evaluator, rows.selector.locate, rows.used)
    outcome = rows.evaluate(spec.outcome)
    offsets = rows.offsets(spec)
    every = Observations(
        values, rows.apply(fixed).T, outcome, rows.weights, offsets, np.ones(len(offsets)), spec.family, ()
    )
    return task(every, rows)


def _add_up_cells(
    layout: Layout,
    tensor: Tensor,
    last: Linear | None,
    cell_sets: Sequence[Sequence[int]],
    every: Observations,
    rows: FittedRows,
) -> tuple[Sums, ...]:
    fitted = every.offsets if last is None else rows.apply(last)
    chosen = (np.isin(rows.cells, cells) for cells in cell_sets)
    return tuple(add_up(layout, tensor, every.take(own).working(fitted[own])) for own in chosen)
