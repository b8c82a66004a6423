"""Fit a layout to a dataset: it is learnt on a sample, and its coefficients on all the rows, in flat memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.data.partition import Split
from leastwise.data.sample import Sample, draw_sample
from leastwise.designs.linear import Linear
from leastwise.designs.smooth import variable_values
from leastwise.designs.spec import Spec
from leastwise.designs.tensor import Tensor
from leastwise.errors import LimitError
from leastwise.families import GAUSSIAN
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.scoring import Test, score_functions
from leastwise.fitters.smooth.estimate import SmoothEstimate
from leastwise.fitters.smooth.layout import LONGEST_MOVE, Layout, Observations, Sums, add_up, toward
from leastwise.formula.terms import Call, Variable
from leastwise.runtime.arrays import Floats
from leastwise.runtime.double import rounded
from leastwise.runtime.progress import Stage
from leastwise.runtime.threads import in_parallel

MOST_COLUMNS, LEAST_ROOM = 2000, 500
PASS_OPERATIONS = 2e12
"""Rows times squared columns. Surfaces stop growing before the last pass costs more."""
IDLE_SHARE = 0.003
"""Where that limit binds, columns that together explain this share of the noise do not repay the pass."""
ROUGH, FINE, MOST_STEPS = 0.1, 0.02, 30
"""Of Fisher scoring, for a split's fit and for the last. What is left after such a step is about its square."""
SETTLED_MOVE, LEAST_DECREMENT = 0.5, 0.05
"""A sample cannot show how rare values move, so passes go on until no main effect moves this far anywhere.
Under separation one always does, but the deviance stops falling."""
LEVEL_SUMS = 1 << 23
"""A like limit on levels times columns."""
MOST_PASSES = 5
"""Of more splits than this, each is fitted to the sample alone."""

Learn = Callable[[Observations, Sequence[int], int], Layout]
"""From rows, each variable's number of levels, and the most columns."""


@dataclass
class Validated:
    """The fit to all the rows, and how fits to fewer did on the others."""

    estimate: SmoothEstimate
    predictions: Floats
    """For each row of the sample, from a fit that never saw it. NaN if it was not held out."""
    splits: Sequence[Split]
    deviances: Floats
    """The weighted sum on each split's test rows."""
    tests: Sequence[Test]
    """For each split. Squared loss leaves them out if it has several, and the sample holds all the rows."""


class SmoothFitter:
    """`unpenalised` is the OLS fit of the terms outside `s`. The sample also holds the values of the `others`."""

    def __init__(
        self,
        dataset: Dataset,
        spec: Spec,
        variables: Sequence[Variable],
        unpenalised: Estimate,
        others: Sequence[Linear],
        seed: int,
    ) -> None:
        self.dataset, self.unpenalised, fold = dataset, unpenalised, unpenalised.fold
        if (solution := unpenalised.solution) is None and len(fold.active):
            raise LimitError(
                "The terms outside s() have too many columns to be left unpenalised. "
                "Put large categories inside it, as in s(g), or use fewer terms."
            )
        self.root = np.zeros((fold.columns.count, 0 if solution is None else len(solution.kept)))
        """From the fixed columns, which are orthonormal, to the model's."""
        if solution is not None:
            self.root[solution.kept] = rounded(solution.root)
        self.fixed, self.spec, self.is_glm = fold.transform.function(self.root, 0.0), spec, spec.family != GAUSSIAN
        self.sample = draw_sample(dataset, variables, spec, [self.fixed, *others], seed)
        self.converged = True
        self.levels = [len(own) for own in self.sample.levels]
        room = min((PASS_OPERATIONS / fold.rows) ** 0.5, LEVEL_SUMS / (sum(self.levels) + 1))
        self.most_columns = int(min(MOST_COLUMNS, max(room, LEAST_ROOM)))

    def _observations(self, sample: Sample, serves_all: bool = False) -> Observations:
        marginals = sample.marginals if serves_all else [None] * len(sample.values)
        outcomes = sample.target, sample.weights, sample.offsets, sample.presence
        return Observations(sample.values, sample.functions[0], *outcomes, self.spec.family, marginals)

    def deviances(self, fitted: Floats) -> Floats:
        """Of the sample's rows, given a function's values on them."""
        return self.spec.family.deviance(self.sample.target, fitted + self.sample.offsets)

    def _learnt(self, learn: Learn, cells: Sequence[int], serves_all: bool) -> Layout:
        """From the sample's rows in these cells. If it `serves_all` the rows, it has room for all their values."""
        rows = self._observations(self.sample.take(self.sample.in_cells(cells)), serves_all)
        layout = learn(rows, self.levels, self.most_columns)
        if self.most_columns < MOST_COLUMNS:
            layout.trim(IDLE_SHARE)
        if serves_all or not self.sample.complete:
            layout.restore(not self.sample.complete)
        layout.most_rise = _doubling(self.spec)
        return layout

    def fit(self, learn: Learn, splits: Sequence[Split], label: str) -> Validated:
        """Each split learns a layout of its own, and is scored on every one of its test rows."""
        sample, predictions = self.sample, np.full(self.sample.rows, np.nan)
        usable = [split for split in splits if sample.in_cells(split.train).any()]
        if len(usable) == 1 and self.dataset.partition.scheme == "random":
            return self._with_holdout(learn, usable[0], label)
        whole = Split(self.dataset.fitted, ())

        def run(split: Split) -> Layout:
            layout = self._learnt(learn, split.train, split is whole and not sample.complete)
            stage.advance()
            return layout

        def tested(job: tuple[Layout, Split]) -> tuple[Floats, Linear | None]:
            layout, split = job
            estimate = self._on_cells(layout, split.train, len(usable) <= MOST_PASSES, ROUGH)
            values = estimate.predict(self._observations(sample.take(sample.in_cells(split.test))), sample.variables)
            return values, None if sample.complete and not self.is_glm else self.function(estimate)[0]

        with Stage(self.dataset.progress, label, len(usable) + 1, "fits") as stage:
            layout, *layouts = in_parallel(run, [whole, *usable])
        outcomes, tests = in_parallel(tested, list(zip(layouts, usable, strict=True))), []
        for split, (values, function) in zip(usable, outcomes, strict=True):
            predictions[sample.in_cells(split.test)] = values
            if function is not None:
                tests.append((function, split.test))
        estimate = self._on_cells(layout, whole.train, True, FINE)
        return Validated(estimate, predictions, usable, self._held_out(predictions, usable, tests), tests)

    def _held_out(self, predictions: Floats, splits: Sequence[Split], tests: Sequence[Test]) -> Floats:
        """Each split's sum of deviances: from the sample if it holds every row, and otherwise by a pass."""
        if tests and not self.sample.complete:
            return score_functions(self.dataset, self.spec, tests).deviances
        deviances = self.sample.weights * self.deviances(predictions)
        return np.array([deviances[self.sample.in_cells(split.test)].sum() for split in splits])

    def _with_holdout(self, learn: Learn, split: Split, label: str) -> Validated:
        """Rows held out at random bring little that is new, so one layout also serves for all the rows."""
        sample, predictions = self.sample, np.full(self.sample.rows, np.nan)
        with Stage(self.dataset.progress, label, None, "fits"):
            layout = self._learnt(learn, split.train, True)
        if self.is_glm:
            trained = self._on_cells(layout, split.train, True, ROUGH)
            layout.fitted = self.fitted_values(trained)
            whole = self._on_cells(layout, self.dataset.fitted, True, FINE)
        else:
            train, test = self._sums(layout, split)
            trained, whole = in_parallel(partial(SmoothEstimate.of, layout, relearns=True), [train, train + test])
        tested, tests = sample.in_cells(split.test), [(self.function(trained)[0], split.test)]
        predictions[tested] = trained.predict(self._observations(sample.take(tested)), sample.variables)
        if sample.complete or self.is_glm:
            deviances = self._held_out(predictions, [split], tests)
        else:
            deviances = np.array([trained.loss(test) * test.weight * layout.unit_weight])
        return Validated(whole, predictions, [split], deviances, tests)

    def _on_cells(self, layout: Layout, cells: Sequence[int], every_row: bool, tolerance: float) -> SmoothEstimate:
        """On the sample's rows in these cells, or on `every_row` in them.

        A GLM takes steps of Fisher scoring until one moves the linear predictor by less than the `tolerance`.
        """
        rows, tensor = self._observations(self.sample).take(self.sample.in_cells(cells)), layout.tensor()
        if layout.fitted is None:
            on_sample = not every_row or (self.sample.complete and cells != self.dataset.fitted)
            sums = add_up(layout, tensor, rows.working(rows.offsets)) if on_sample else self._sums(layout, [cells])[0]
            return SmoothEstimate.of(layout, sums, relearns=not on_sample)
        fitted = layout.fitted
        needs_passes = every_row and not self.sample.complete
        for _ in range(MOST_STEPS):
            estimate = SmoothEstimate.of(layout, add_up(layout, tensor, rows.working(fitted)))
            fitted, change = self._step(rows, fitted, estimate)
            if change < (ROUGH if needs_passes else tolerance):
                return self._by_passes(estimate, cells, rows, tolerance) if needs_passes else estimate
        self.converged = False
        return estimate

    def _step(self, rows: Observations, fitted: Floats, estimate: SmoothEstimate) -> tuple[Floats, float]:
        """The rows' next linear predictor, and the root mean square of its change."""
        moved = toward(fitted, estimate.predict(rows, self.sample.variables))
        return moved, float(np.average((moved - fitted) ** 2, weights=rows.working(fitted).weights) ** 0.5)

    def _by_passes(
        self, estimate: SmoothEstimate, cells: Sequence[int], rows: Observations, tolerance: float
    ) -> SmoothEstimate:
        """Fisher scoring on every row in the cells, from a fit to the sample's `rows`."""
        layout = estimate.layout
        for _ in range(MOST_STEPS):
            earlier = estimate
            (sums,) = self._sums(layout, [cells], self.function(earlier)[0])
            estimate = SmoothEstimate.of(layout, sums, relearns=True)
            move = estimate.largest_move(earlier, self.sample.outermost)
            change = self._step(rows, earlier.predict(rows, self.sample.variables), estimate)[1]
            if change < tolerance and (move < SETTLED_MOVE or estimate.decrement(earlier) < LEAST_DECREMENT):
                return estimate
            estimate = estimate.part_way(earlier, LONGEST_MOVE / max(move, LONGEST_MOVE))
        self.converged = False
        return estimate

    def _sums(self, layout: Layout, cell_sets: Sequence[Sequence[int]], last: Linear | None = None) -> tuple[Sums, ...]:
        """A GLM's are of the working problem at its `last` fit."""
        used = {variable for column in layout.columns for variable, _ in column} | set(layout.large.variables)
        readers = {
            place: (self.sample.variables[place], {key: code for code, key in enumerate(self.sample.levels[place])})
            for place in sorted(used)
        }
        function = partial(_add_up_cells, layout, layout.tensor(), readers, self.fixed, self.spec, last, cell_sets)
        slice_rows = int(np.clip(self.unpenalised.fold.rows // 4 + 1, 2048, 1 << 13))
        return self.dataset.reduce(function, "Fitting", len(layout.columns) + 50, slice_rows=slice_rows)

    def coefficients(self, estimate: SmoothEstimate, at_origin: float = 0.0) -> tuple[Floats, Floats]:
        """Of the unpenalised terms: in the stable basis, and as users see them, after the intercept."""
        coef = self.root @ estimate.fit.coef[: estimate.fixed] * estimate.layout.scale
        return coef, rounded(self.unpenalised.fold.transform.reported(coef[:, None], np.array([at_origin])))[:, 0]

    def function(self, estimate: SmoothEstimate) -> tuple[Linear, Floats]:
        """The fitted function, and its intercept and unpenalised coefficients."""
        smooth, _, constant = estimate.function(self.sample.variables, self.sample.levels)
        coef, reported = self.coefficients(estimate, constant)
        linear = self.unpenalised.fold.transform.function(coef, constant)
        linear.smooth = smooth
        return linear, reported

    def fitted_values(self, estimate: SmoothEstimate) -> Floats:
        """On the sample."""
        return estimate.predict(self._observations(self.sample), self.sample.variables)


def _doubling(spec: Spec) -> float:
    """On a logarithmic scale, the rise that doubles a prediction. Infinite on any other."""
    if spec.family.link.name == "log":
        return math.log(2)
    bases = {"log": math.e, "log1p": math.e, "log2": 2, "log10": 10}
    base = bases.get(spec.outcome.function) if isinstance(spec.outcome, Call) else None
    return math.log(2, base) if base else math.inf


def _add_up_cells(
    layout: Layout,
    tensor: Tensor,
    readers: dict[int, tuple[Variable, dict[str | None, int]]],
    fixed: Linear,
    spec: Spec,
    last: Linear | None,
    cell_sets: Sequence[Sequence[int]],
    rows: FittedRows,
) -> tuple[Sums, ...]:
    values = np.zeros((len(layout.bases), rows.batch.rows))
    for place, (variable, codes) in readers.items():
        values[place] = variable_values(variable, codes, rows.batch, rows.evaluator, rows.selector.locate, rows.used)
    outcome, offsets = rows.evaluate(spec.outcome), rows.offsets(spec)
    every = Observations(
        values, rows.apply(fixed).T, outcome, rows.weights, offsets, np.ones(len(offsets)), spec.family, ()
    )
    fitted = offsets if last is None else rows.apply(last)
    chosen = (np.isin(rows.cells, cells) for cells in cell_sets)
    return tuple(add_up(layout, tensor, every.take(own).working(fitted[own])) for own in chosen)
