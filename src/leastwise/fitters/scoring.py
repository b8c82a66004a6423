"""Score fitted functions on rows, in one further pass. The functions leave out any offset."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows, mean_losses
from leastwise.data.partition import Split
from leastwise.designs.expressions import in_own_units, untransformed
from leastwise.designs.linear import Linear, Stack
from leastwise.designs.spec import Spec
from leastwise.fitters.method import pooled, standard_error
from leastwise.fitters.ranking import Ranking
from leastwise.runtime.arrays import Floats, Ints, group_sums
from leastwise.tables.excerpt import Excerpt

Metrics = dict[str, float | None]
Test = tuple[Linear | Stack, Sequence[int]]
"""A fitted function, and the cells to score it on."""


class Errors(NamedTuple):
    """Squared errors in the own units of a transformed target."""

    train: float
    """The mean squared error on the fitted rows."""
    losses: Floats
    """A row for each split, with its held-out sum of squares."""
    weights: Floats
    baseline: float
    """The mean squared error of predicting the training mean: held out, if there are splits."""


class Scores(NamedTuple):
    """The first three have a weighted sum for each test."""

    squares: Floats
    deviances: Floats
    weights: Floats
    target_sums: Floats
    """For each cell, the sums of w, w y and w y^2, about a typical y."""
    ranking: Ranking
    """Of all the tests' rows, for the binomial family."""
    decisions: Ints
    """As the family counts them."""


class NullLosses(NamedTuple):
    """Of an intercept alone. A last axis of two holds the deviance, and then the squared error."""

    training: Floats
    """The means on the fitted rows."""
    held_out: Floats
    """The sums on each split's test rows."""
    weights: Floats
    """Of each split's test rows."""
    spread: float
    """The mean square of which R² is a share."""
    base_rate: float = math.nan


class Losses(NamedTuple):
    """Of a fit, in the same shapes as those of its `null` model. NaN for a split that could not be fitted."""

    training: Floats
    held_out: Floats
    null: NullLosses
    scores: Scores | None = None
    """Of the held-out rows, if a pass was made."""

    @property
    def validated(self) -> Floats:
        """The means on all the held-out rows."""
        return pooled(self.held_out, self.null.weights)

    @property
    def standard_error(self) -> float:
        """Of the mean held-out deviance."""
        return float(standard_error(self.held_out, self.null.weights)[0])


def twice(squares: Floats | float) -> Floats:
    """Squared errors as a pair of losses, where they are the deviance too."""
    return np.stack([squares, squares], axis=-1)


def score_functions(
    dataset: Dataset, spec: Spec, tests: Sequence[Test], own_units: bool = False, test_rows: bool = False
) -> Scores:
    origin = dataset.storage.shift[[dataset.encoder.targets[spec.targets[0]]]]
    origin = in_own_units(spec.outcome, origin) if own_units else origin
    wanted = reservoir.wanted if (reservoir := dataset.storage.reservoir) and len(tests) > 1 else None
    family = spec.family
    outcome = spec.outcome
    cells = dataset.partition.cells

    def on_slice(rows: FittedRows) -> Scores:
        truth = rows.evaluate(untransformed(outcome) if own_units else outcome)
        offsets = rows.offsets(spec)
        sums = np.zeros((3, len(tests)))
        ranking = Ranking([])
        decisions = family.decisions(truth[:0], np.empty((0, *tests[0][0].base.shape)))
        for place, (function, own) in enumerate(tests):
            if not len(at := np.flatnonzero(tested := np.isin(rows.cells, own))):
                continue
            if wanted is not None and 2 * len(at) <= len(tested):
                eta = function.apply(Excerpt.of(rows.batch, at, wanted), rows.evaluator, str)
            else:
                eta = rows.apply(function, tested)[at]
            eta = eta + offsets[at] if spec.offset else eta
            eta = np.maximum(eta, 0.0) if spec.floor else eta
            weights = rows.weights[at]
            with np.errstate(over="ignore"):
                squares = family.squares(truth[at], in_own_units(outcome, eta) if own_units else eta)
                deviances = squares if own_units else family.deviance(truth[at], eta)
                sums[:, place] = weights @ squares, weights @ deviances, weights.sum()
            decisions += family.decisions(truth[at], eta)
            if "auc" in family.metrics:
                ranking += Ranking.of(eta, truth[at], weights)
        used = rows.used
        moved = truth[used] - origin
        with np.errstate(over="ignore"):
            by_cell = [group_sums(rows.cells[used], rows.weights[used] * moved**power, cells) for power in range(3)]
        return Scores(sums[0], sums[1], sums[2], np.array(by_cell), ranking, decisions)

    width = dataset.encoder.one + len(dataset.encoder.coded) + 16
    rows = int(np.clip((1 << 22) // width, 256, 1 << 16))
    purpose = "Testing" if test_rows else "Scoring"
    return Scores(*dataset.reduce(on_slice, purpose, width, slice_rows=rows, test_rows=test_rows))


def total_over_rows(
    dataset: Dataset, spec: Spec, function: Linear, of_rows: Callable[[Floats, Floats, Floats], Floats]
) -> Floats:
    """The sum over slices of the fitted rows of a function of their targets, linear predictors and weights."""

    def on_slice(rows: FittedRows) -> tuple[Floats]:
        eta = rows.eta(function, spec)
        return (of_rows(rows.evaluate(spec.outcome)[rows.used], eta[rows.used], rows.weights[rows.used]),)

    return dataset.reduce(on_slice, "Scoring", 16, slice_rows=1 << 16)[0]


def errors_in_own_units(
    dataset: Dataset, spec: Spec, whole: Linear | Stack, tests: Sequence[Test], splits: Sequence[Split]
) -> Errors:
    """Of the fit to all the rows and of each split's, once a transformed target's predictions are inverted."""
    squares, _, weights, sums, *_ = score_functions(dataset, spec, [(whole, dataset.fitted), *tests], own_units=True)
    with np.errstate(over="ignore", invalid="ignore"):
        baseline = mean_losses(sums, splits or [Split(dataset.fitted, dataset.fitted)]).sum()
    baseline /= weights[1:].sum() if splits else weights[0]
    return Errors(float(squares[0] / weights[0]), squares[1:, None], weights[1:], float(baseline))
