"""Rows that are copies of one another.

A table has copies when rows with equal inputs agree in the target far more often than held-out predictions explain.
Most tables repeat too few rows to ask, which a sample of hashes shows. For the others, each kept row's twins in the
whole table are set beside the kept rows that have nearly its prediction.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise.data.checks.revision import fails
from leastwise.data.dataset import Dataset
from leastwise.data.hashing import cell_hashes, row_hashes
from leastwise.data.kept import KeptRows
from leastwise.data.passes import Passes, Reduction, Starter
from leastwise.designs.linear import Linear, PlainPart
from leastwise.designs.selector import Selector
from leastwise.designs.spec import Spec, union
from leastwise.formula import columns_of
from leastwise.runtime.arrays import Floats, Ints, group_sums
from leastwise.tables import Batch, ColumnType
from leastwise.tables.names import ArrayNames

SAMPLED_HASHES = 20_000
LEAST_REPEATS = 0.01
"""Of the rows. Fewer do no harm."""
LEAST_DISTINCT = 100
DISAGREEMENT = 1 / 3
"""Copies disagree at most this share as often as predictions explain."""
NEIGHBOURS = 10
"""On each side, by prediction."""
MOST_COLUMNS, MOST_VALUES, BINS = 60, 32, 8
FOLDS, SWEEPS, PRIOR_ROWS = 4, 3, 5


@dataclass
class RowHasher:
    selector: Selector
    types: Mapping[str, ColumnType]
    inputs: Sequence[str]
    outcomes: Sequence[str]
    projection: Linear | None
    """It stands for an array's columns, of which there may be millions."""

    @classmethod
    def of(cls, specs: Sequence[Spec], types: Mapping[str, ColumnType], selector: Selector) -> "RowHasher":
        plain = selector.plain
        inputs = columns_of([[spec.factors, spec.absorbed, spec.offset] for spec in specs])
        outcomes = columns_of(specs[0].outcome)
        if not isinstance(plain, ArrayNames):
            return cls(selector, types, union([plain, inputs]), outcomes, None)
        coef, gap = np.random.default_rng(0).standard_normal((2, len(plain)))
        return cls(
            selector, types, inputs, outcomes, Linear(np.zeros(()), PlainPart(plain, 0 * coef, coef, gap), [], [])
        )

    def hashes(self, batch: Batch, weights: Floats | None) -> np.ndarray:
        """Two rows: of each row's inputs, and of all of it."""
        cells = partial(cell_hashes, batch, self.types)
        inputs = row_hashes(batch.rows, map(cells, self.inputs))
        if self.projection:
            inputs ^= self.projection.of_plain(batch, np.zeros(batch.rows, dtype=bool), str).view(np.uint64)
        whole = [inputs, *map(cells, self.outcomes)]
        if weights is not None and self.selector.weights:
            whole.append(weights.view(np.uint64))
        return np.array([inputs, row_hashes(batch.rows, whole)])

    def of_usable(self, batch: Batch) -> tuple[np.ndarray, Ints]:
        """The hashes and positions of the rows that take part."""
        cells, weights, _, _ = self.selector.select(batch)
        return self.hashes(batch, weights)[:, cells >= 0], batch.positions()[cells >= 0]

    def over_rows(self, passes: Passes, summarise: Callable[[np.ndarray, Ints], Any]) -> Any:
        """The sum over batches of a function of what `of_usable` gives."""
        return passes.reduce(
            self.selector.columns, lambda batch: summarise(*self.of_usable(batch)), operator.add, "Comparing"
        )


def _lowest(*hashes: np.ndarray) -> np.ndarray:
    joined = np.concatenate(hashes)
    return np.partition(joined, SAMPLED_HASHES)[:SAMPLED_HASHES] if len(joined) > SAMPLED_HASHES else joined


def _has_repeats(hashes: np.ndarray) -> bool:
    return bool(np.mean(np.diff(np.sort(hashes)) == 0) > LEAST_REPEATS)


@dataclass
class RepeatCheck:
    """A `Check` that overturns nothing, and notes whether rows repeat. The lowest hashes include all their repeats."""

    hasher: RowHasher
    has_repeats: bool | None = None

    @property
    def names(self) -> Sequence[str]:
        return self.hasher.selector.columns

    def starter(self) -> Starter:
        hasher = self.hasher
        return partial(Reduction, lambda batch: _lowest(hasher.of_usable(batch)[0][1]), _lowest)

    def overturned_by(self, found: Reduction) -> bool:
        self.has_repeats = found.total is not None and len(found.total) > 1 and _has_repeats(found.total)
        return False


def find_copies(dataset: Dataset, passes: Passes, spec: Spec, check: RepeatCheck) -> Ints | None:
    """If the table has copies: for each row, the position of the first that it is a copy of, or else its own."""
    kept = dataset.kept
    hasher = check.hasher
    if kept is None or kept.table.rows < LEAST_DISTINCT:
        return None
    if hasher.selector.weights and not np.ptp(kept.weights):  # the user says that each row is an observation
        return None
    hashes = hasher.hashes(kept.table, kept.weights)
    if dataset.keeps_all:
        check.has_repeats = _has_repeats(hashes[1])
    elif check.has_repeats is None:
        fails(passes, check)
    if not check.has_repeats or len(distinct := np.unique(hashes[0], return_index=True)[1]) < LEAST_DISTINCT:
        return None

    twins, equal = hasher.over_rows(passes, partial(_occurrences, hashes[:, distinct])) - 1
    target = dataset.encoder.evaluator.evaluate(spec.outcome, kept.table)
    predicted = _held_out_predictions(kept, hasher, target, hashes[0] % FOLDS)
    has_twins = twins > 0
    observed = np.sum(1 - equal[has_twins] / twins[has_twins])
    chances = _chances_to_differ(target[distinct], predicted[distinct])[has_twins]
    if observed > min(DISAGREEMENT * chances.sum(), chances.sum() - 3 * np.sqrt(chances @ (1 - chances) + 1)):
        return None

    pieces = hasher.over_rows(passes, lambda hashes, positions: [(hashes[1], positions)])
    every, positions = map(np.concatenate, zip(*pieces, strict=True))
    _, first, places = np.unique(every, return_index=True, return_inverse=True)
    originals = np.arange(passes.source.rows or positions[-1] + 1)
    originals[positions] = positions[first[places]]
    return originals


def _occurrences(wanted: np.ndarray, hashes: np.ndarray, _positions: Ints) -> Ints:
    """How often each hash of each row of `wanted` is in that row of `hashes`."""
    pairs = zip(np.sort(hashes), wanted, strict=True)
    return np.array([np.searchsorted(own, sought, "right") - np.searchsorted(own, sought) for own, sought in pairs])


def _held_out_predictions(kept: KeptRows, hasher: RowHasher, target: Floats, folds: np.ndarray) -> Floats:
    """By an additive model of levels and binned numbers, fitted by backfitting."""
    columns = []
    for name in [*hasher.inputs, *(hasher.selector.plain[:MOST_COLUMNS] if hasher.projection else ())][:MOST_COLUMNS]:
        is_number = hasher.types[name].kind != "category" and name not in kept.table.levels
        codes = np.unique(kept.table.numbers(name) if is_number else kept.table.codes(name).codes, return_inverse=True)[
            1
        ]
        columns.append(codes * BINS // (codes.max() + 1) if is_number and codes.max() >= MOST_VALUES else codes)
    predicted = np.zeros(len(target))
    for fold in range(FOLDS):
        trains = folds != fold
        residuals = target - target.mean()
        effects = np.zeros((len(columns), len(target)))
        for codes, effect in [*zip(columns, effects, strict=True)] * SWEEPS:
            residuals += effect
            effect[:] = (group_sums(codes, trains * residuals) / (group_sums(codes, 1.0 * trains) + PRIOR_ROWS))[codes]
            residuals -= effect
        predicted[~trains] = effects.sum(axis=0)[~trains]
    return predicted


def _chances_to_differ(target: Floats, predicted: Floats) -> Floats:
    """For each row, the share of those with the nearest predictions whose target is not its own."""
    order = np.argsort(predicted, kind="stable")
    starts = (np.argsort(order) - NEIGHBOURS).clip(0, len(order) - 2 * NEIGHBOURS - 1)
    nearest = order[starts[:, None] + np.arange(2 * NEIGHBOURS + 1)]
    return np.count_nonzero(target[nearest] != target[:, None], axis=1) / (2 * NEIGHBOURS)
