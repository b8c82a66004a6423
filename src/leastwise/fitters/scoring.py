"""Score fitted functions on rows, in one further pass."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows, mean_losses
from leastwise.data.partition import Split
from leastwise.designs.expressions import in_own_units, untransformed
from leastwise.designs.linear import Linear
from leastwise.formula.terms import Expression
from leastwise.runtime.arrays import Floats, group_sums

Test = tuple[Linear, Sequence[int]]
"""A fitted function, and the cells to score it on."""


class Errors(NamedTuple):
    train: float
    """The mean squared error on the fitted rows."""
    losses: Floats
    """A row for each split, with its held-out sum of squares."""
    weights: Floats
    baseline: float
    """The mean squared error of predicting the training mean: held out, if there are splits."""


class Scores(NamedTuple):
    squares: Floats
    weights: Floats
    """Both for each test."""
    target_sums: Floats
    """For each cell, the sums of w, w y and w y^2, about a typical y."""


def squared_errors(
    dataset: Dataset, target: Expression, tests: Sequence[Test], own_units: bool = False, test_rows: bool = False
) -> Scores:
    origin = dataset.storage.shift[[dataset.encoder.targets[target]]]
    origin = in_own_units(target, origin) if own_units else origin
    function = partial(_squared_errors, tests, target, own_units, origin.item(), dataset.partition.cells)
    purpose, width = "Testing" if test_rows else "Scoring", dataset.encoder.one + len(dataset.encoder.coded) + 16
    rows = int(np.clip((1 << 22) // width, 256, 1 << 15))
    return Scores(*dataset.reduce(function, purpose, width, slice_rows=rows, test_rows=test_rows))


def errors_in_own_units(
    dataset: Dataset, target: Expression, whole: Linear, functions: Sequence[Linear], splits: Sequence[Split]
) -> Errors:
    """Of the fit to all the rows and of each split's, once a transformed target's predictions are inverted."""
    tests = [(whole, dataset.fitted), *zip(functions, (split.test for split in splits), strict=True)]
    squares, weights, sums = squared_errors(dataset, target, tests, own_units=True)
    with np.errstate(over="ignore", invalid="ignore"):
        baseline = mean_losses(sums, splits or [Split(dataset.fitted, dataset.fitted)]).sum()
    baseline /= weights[1:].sum() if splits else weights[0]
    return Errors(float(squares[0] / weights[0]), squares[1:, None], weights[1:], float(baseline))


def _squared_errors(
    tests: Sequence[Test], target: Expression, own_units: bool, origin: float, cells: int, rows: FittedRows
) -> tuple[Floats, Floats, Floats]:
    truth = rows.evaluate(untransformed(target) if own_units else target)
    squares, weights = np.zeros((2, len(tests)))
    with np.errstate(over="ignore"):
        for place, (function, own) in enumerate(tests):
            if (tested := np.isin(rows.cells, own)).any():
                predicted = rows.apply(function, tested)[tested].ravel()
                errors = truth[tested] - (in_own_units(target, predicted) if own_units else predicted)
                squares[place], weights[place] = rows.weights[tested] @ errors**2, rows.weights[tested].sum()
        used, moved = rows.used, truth[rows.used] - origin
        sums = [group_sums(rows.cells[used], rows.weights[used] * moved**power, cells) for power in range(3)]
    return squares, weights, np.array(sums)
