"""Smooth and found models: their honest error, and the contest between a found model and the plain ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from leastwise.data.dataset import Dataset, mean_losses
from leastwise.data.held_out import HeldOut
from leastwise.data.partition import Split
from leastwise.data.sample import SAMPLE_ROWS
from leastwise.designs.expressions import in_own_units
from leastwise.designs.linear import Linear
from leastwise.designs.spec import Spec
from leastwise.errors import OptionError
from leastwise.families import BINOMIAL, GAUSSIAN
from leastwise.fitters.fitter import Estimate, Fitter
from leastwise.fitters.glm.fitter import GLM
from leastwise.fitters.glm.null import LEAST_EVENTS, NullModel
from leastwise.fitters.method import Grid
from leastwise.fitters.scoring import (
    Errors,
    Metrics,
    deviance_metrics,
    errors_in_own_units,
    rmse_metrics,
    score_functions,
)
from leastwise.fitters.smooth.fitter import Learn, SmoothFitter, Validated
from leastwise.fitters.smooth.layout import Layout, Observations
from leastwise.formula import columns_of
from leastwise.formula.terms import Category, Column, DatePart, Fourier, Poly, SmoothTerm, Spline, Value, Variable
from leastwise.runtime.arrays import Floats, group_sums
from leastwise.runtime.threads import serial_blas
from leastwise.selection.methods import MLE, OLS
from leastwise.selection.search import Selection
from leastwise.selection.terms import gain_over_lines, learn_found, learn_stated
from leastwise.solvers.problem import Path

OUTER_FOLDS = 5
HOLDOUT_ROWS = 5_000
"""From here on, a fifth of the rows is enough to judge by."""
HOLDOUT_GROUPS = 10
"""A fifth of fewer may be one group, which gives no standard error."""
LEAST_ROWS = 30
LEAST_GAIN = 0.01
"""Of RMSE, for a found model to replace the plain one."""

NewFitter = Callable[[Spec], Fitter]


class NothingFound(Exception):
    """A sample shows that no found model can win, so the pass that would fit one is not made."""


@dataclass
class SmoothSelection:
    fitter: SmoothFitter
    spec: Spec
    """With the terms that were stated or found."""
    validated: Validated
    splits: Sequence[Split]
    plain: Selection | None = None
    """After a search, the plain methods."""
    plain_loss: float = np.nan
    """The best of theirs on the same held-out rows."""
    null: NullModel | None = None
    """For a GLM."""
    unvalidated: str | None = None
    """Why a GLM's splits could not be used."""
    separated: tuple[Estimate, Grid] | None = None
    """The fit of the terms outside `s` alone, if it has no finite optimum. Then nor has the whole model."""

    def losses(self, own_units: bool = False) -> tuple[float, Floats, Floats]:
        """On the sample: the training loss, and each split's sum and weight."""
        fitter, sample = self.fitter, self.fitter.sample

        def deviances(fitted: Floats) -> Floats:
            if not own_units:
                return fitter.deviances(fitted)
            inverse = partial(in_own_units, self.spec.outcome)
            return np.square(inverse(sample.target) - inverse(fitted + sample.offsets))

        held_out = sample.true_weights * deviances(self.validated.predictions)
        tests = [tested for split in self.splits if (tested := sample.in_cells(split.test)).any()]
        losses = np.array([held_out[tested].sum() for tested in tests])[:, None]
        weights = np.array([sample.true_weights[tested].sum() for tested in tests])
        train = np.average(deviances(fitter.fitted_values(self.validated.estimate)), weights=sample.true_weights)
        return float(train), losses, weights

    def errors_in_own_units(self) -> Errors:
        """On all the rows, so that they can be set beside a plain model's."""
        fitter, validated, sample = self.fitter, self.validated, self.fitter.sample
        if sample.complete:
            own = in_own_units(self.spec.outcome, sample.target)
            cells, moved = fitter.dataset.partition.cells, own - np.median(own)
            sums = np.array([group_sums(sample.cells, sample.weights * moved**power, cells) for power in range(3)])
            train, losses, weights = self.losses(own_units=True)
            baseline = mean_losses(sums, self.splits or [Split(fitter.dataset.fitted, fitter.dataset.fitted)]).sum()
            return Errors(train, losses, weights, float(baseline / (weights.sum() or sample.weights.sum())))
        whole, functions = fitter.function(validated.estimate)[0], [function for function, _ in validated.tests]
        splits = [split for split in self.splits if any(split.test == cells for _, cells in validated.tests)]
        return errors_in_own_units(fitter.dataset, self.spec, whole, functions, splits)

    def baselines(self) -> tuple[Floats, Floats]:
        """Each split's held-out loss with an intercept alone, and its weight."""
        dataset, target = self.fitter.dataset, self.spec.targets[0]
        if self.null is not None:
            losses = self.null.losses(self.splits)
            return losses[0], losses[2]
        weights = dataset.target_sums(target, [split.test for split in self.splits])[0]
        return dataset.baseline(target, self.splits), weights

    def metrics(self) -> Metrics:
        fitter, validated, null = self.fitter, self.validated, self.null
        if null is None:
            variance, (losses, weights) = fitter.unpenalised.fold.problem.spread, self.baselines()
            baseline = losses.sum() / weights.sum() if self.splits else variance
            return rmse_metrics(validated.estimate.loss(validated.estimate.sums), variance, validated.loss, baseline)
        score = partial(score_functions, fitter.dataset, self.spec)
        whole = score([(fitter.function(validated.estimate)[0], fitter.dataset.fitted)])
        held_out, squares, auc, baselines = validated.loss, np.nan, None, null.on_fitted
        if validated.tests:
            scores, sums = score(validated.tests), null.losses(self.splits).sum(axis=1)
            squares, auc = scores.squares.sum() / scores.weights.sum(), scores.ranking.auc()
            baselines = sums[:2] / sums[2]
        metrics = rmse_metrics(whole.squares[0] / whole.weights[0], null.on_fitted[1], squares, baselines[1])
        metrics |= deviance_metrics(whole.deviances[0] / whole.weights[0], held_out, baselines[0])
        metrics["base_rate"] = null.base_rate
        return metrics | {"cv_auc": auc} if self.spec.family == BINOMIAL else metrics

    def unpenalised(self) -> Estimate:
        """The terms outside `s`, with the coefficients that they have beside those."""
        coef, reported = self.fitter.coefficients(self.validated.estimate)
        return replace(self.fitter.unpenalised, path=Path(np.arange(len(coef)), coef[:, None]), coef=reported[1:, None])

    def held_out(self) -> HeldOut:
        sample, family = self.fitter.sample, self.spec.family
        tested = ~np.isnan(self.validated.predictions) & (family != BINOMIAL)
        predicted = family.mean((self.validated.predictions + sample.offsets)[tested])
        return HeldOut(sample.target[tested], predicted, sample.true_weights[tested])

    def beats_plain(self) -> bool:
        """By over 1% of RMSE or a GLM's deviance, and a standard error of the differences over rows or groups."""
        sample, loss = self.fitter.sample, self.validated.loss
        if not self.spec.smooths or not loss < (1 - LEAST_GAIN) ** (1 if self.fitter.is_glm else 2) * self.plain_loss:
            return False
        plain = np.full(sample.rows, np.nan)
        for split, predictions in zip(self.splits, sample.functions[1:], strict=True):
            tested = sample.in_cells(split.test)
            plain[tested] = predictions.ravel()[tested]
        differences = self.fitter.deviances(plain) - self.fitter.deviances(self.validated.predictions)
        differences /= self.plain_loss  # or their squares could overflow
        held_out = ~np.isnan(differences)
        weights, differences = (
            sample.true_weights[held_out] / sample.true_weights[held_out].sum(),
            differences[held_out],
        )
        groups = np.unique(sample.groups[held_out], return_inverse=True)[1]
        if (count := groups.max() + 1) < 2:
            return False
        variance = np.square(group_sums(groups, weights * (differences - weights @ differences))).sum()
        return bool(1 - loss / self.plain_loss > np.sqrt(variance * count / (count - 1)))


def outer_splits(dataset: Dataset, as_given: bool, null: NullModel | None) -> Sequence[Split]:
    """Five outer folds, or only the last one if it has enough rows and events. `as_given` keeps the dataset's own."""
    splits, counts = dataset.splits, dataset.storage.counts
    scheme, cells = dataset.partition.scheme, dataset.fitted
    rows = counts[list(cells)].sum()
    if scheme == "given" or not splits or as_given:
        return splits
    few_groups = (dataset.partition.groups or HOLDOUT_GROUPS) < HOLDOUT_GROUPS
    if rows >= HOLDOUT_ROWS and scheme != "labels" and not few_groups:
        tail = np.cumsum(counts[list(cells)][::-1])[:-1]
        held = 1 + int(np.abs(tail - rows / OUTER_FOLDS).argmin())
        if null is None or null.events(cells) >= OUTER_FOLDS * LEAST_EVENTS:
            return [Split(cells[:-held], cells[-held:])]
    if scheme == "time" or len(cells) <= OUTER_FOLDS:
        return splits
    fifths = [cells[first::OUTER_FOLDS] for first in range(OUTER_FOLDS)]
    return [Split(tuple(cell for cell in cells if cell not in test), test) for test in fifths]


def select_smooth(dataset: Dataset, spec: Spec, new_fitter: NewFitter, as_given: bool = False) -> SmoothSelection:
    """The formula as written. A surface brings its variables' main effects, and one of three brings their pairs."""
    variables = list(dict.fromkeys(variable for term in spec.smooths for variable in term.variables))
    places = [sorted(map(variables.index, term.variables)) for term in spec.smooths]
    surfaces = dict.fromkeys(each for size in (2, 3) for term in places for each in combinations(term, size))
    null = separated = None
    if spec.family != GAUSSIAN:
        plain = new_fitter(replace(spec, smooths=()))
        assert isinstance(plain, GLM)
        null, separated = plain.null, _separated(plain)
    splits = outer_splits(dataset, as_given, null)
    splits, unvalidated = (splits, None) if null is None else null.usable(splits)
    learn = partial(learn_stated, list(surfaces))
    fitter, validated = _fit(spec, variables, new_fitter, learn, splits, [], "Smoothing")
    return SmoothSelection(fitter, spec, validated, splits, null=null, unvalidated=unvalidated, separated=separated)


def _separated(plain: GLM) -> tuple[Estimate, Grid] | None:
    if not plain.spec.terms or not plain.can_fit(method := MLE()):
        return None
    (grid,) = method.grids(plain.whole(method), plain.settings)
    return (estimate, grid) if (estimate := plain.estimate(grid, 0)).separated else None


def worth_searching(plain: Selection) -> bool:
    """Whether "auto" can judge a search, and the plain model has left anything to find."""
    fitter, rows = plain.fitter, plain.fitter.whole(plain.method).rows
    if not fitter.splits or fitter.settings.solver is not None or not fitter.spec.intercept:
        return False
    return (
        bool(fitter.spec.terms) and rows >= LEAST_ROWS and plain.curve.mean_loss()[plain.place] > 1e-8 * fitter.baseline
    )


def discover(
    plain: Selection, spec: Spec, order: int, new_fitter: NewFitter, as_given: bool = False, may_stop: bool = False
) -> SmoothSelection:
    """Search among the spec's variables. Held-out rows take no part in the search."""
    null = plain.fitter.null if isinstance(plain.fitter, GLM) else None
    splits = outer_splits(plain.fitter.dataset, as_given, null)
    splits, unvalidated = (splits, None) if null is None else null.usable(splits)
    variables, (plain_loss, plain_functions) = _variables(spec), _best_plain(plain, splits)
    bare, may_stop = replace(spec, terms=[]), may_stop and plain.fitter.whole(plain.method).rows > 2 * SAMPLE_ROWS
    least_gain = LEAST_GAIN / 2 if null else LEAST_GAIN  # half of what must win

    def learn(rows: Observations, levels: Sequence[int], most_columns: int) -> Layout:
        layout = learn_found(order, rows, levels, most_columns)
        if may_stop and gain_over_lines(layout, rows, levels) < least_gain:
            raise NothingFound
        return layout

    fitter, validated = _fit(bare, variables, new_fitter, learn, splits, plain_functions, "Finding features")
    found = sorted(validated.estimate.sizes(), key=len)
    smooths = tuple(SmoothTerm(tuple(variables[place] for place in term)) for term in found)
    return SmoothSelection(
        fitter, replace(bare, smooths=smooths), validated, splits, plain, plain_loss, null, unvalidated
    )


def _fit(
    spec: Spec,
    variables: Sequence[Variable],
    new_fitter: NewFitter,
    learn: Learn,
    splits: Sequence[Split],
    others: Sequence[Linear],
    label: str,
) -> tuple[SmoothFitter, Validated]:
    linear = new_fitter(replace(spec, smooths=(), family=GAUSSIAN))
    dataset, settings = linear.dataset, linear.settings
    if not spec.intercept:
        raise OptionError("s terms are centred, so they need an intercept. Keep it, or use spline in their place.")
    if settings.solver is not None:
        raise OptionError("Gradient descent does not fit s terms. Leave out solver, or use spline in their place.")
    if dataset.partition.scheme == "loo":
        raise OptionError(
            'cv="loo" would set the smoothing again for every row. Use a number of folds, or spline in place of s.'
        )
    dataset.rows("A smooth model")
    unpenalised = linear.estimate(OLS().grids(linear.whole(OLS()), settings)[0], 0)
    with serial_blas():
        fitter = SmoothFitter(dataset, spec, variables, unpenalised, others, settings.seed)
        return fitter, fitter.fit(learn, splits, label)


def _variables(spec: Spec) -> list[Variable]:
    variables: list[Variable] = [Value(Column(name)) for name in spec.plain]
    for factor in spec.factors:
        match factor:
            case Value() | DatePart():
                variables.append(factor)
            case Category(expression):
                variables.append(Category(expression))
            case Poly(expressions):
                variables += map(Value, expressions)
            case Spline(expression) | Fourier(expression):
                variables.append(Value(expression))
    skipped = set(columns_of(spec.offset) if spec.offset else ())
    return [variable for variable in dict.fromkeys(variables) if skipped.isdisjoint(columns_of(variable))]


def _best_plain(plain: Selection, splits: Sequence[Split]) -> tuple[float, list[Linear]]:
    """Of each plain method at its best setting: the least loss on these splits, and the function fitted for each."""
    if not splits:
        return np.nan, []
    grids = [curve.grid.only([int(np.nan_to_num(curve.mean_loss(), nan=np.inf).argmin())]) for curve in plain.curves]
    return min((plain.fitter.refit(grid, splits) for grid in grids), key=lambda found: found[0])
