"""A bounded sample of the fitted rows, held as numbers. Rows are drawn by position, and rare ones more often."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.data.draw import Draw
from leastwise.designs.encoder import preferred_label
from leastwise.designs.levels import factor_codes, ranks
from leastwise.designs.linear import Linear, Stack
from leastwise.designs.smooth import variable_values
from leastwise.designs.spec import Spec
from leastwise.formula.terms import Category, Column, Variable
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.tables import Codes

SAMPLE_ROWS = 30_000
SAMPLE_NUMBERS = 1 << 24
"""Fewer rows are taken of a table so wide that they would hold more than this."""
EXTREMES = 64
FEW_VALUES = 32
RARE_ROWS = 4
"""Of a variable with few values, one is rare if the kept rows have it fewer times than this."""
RARE_SHARE = 64
"""A row with a rare value is drawn this many times as often."""

Key = str | None
VariableRows = np.ndarray | Codes
"""A number's values, or a category's levels."""


class Marginal(NamedTuple):
    """What all the fitted rows show of one variable: a category's levels, or a number's extremes and its gaps."""

    values: Floats
    shares: Floats
    """The share of the weight that each value has."""
    is_category: bool

    def completed(self, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Values and their shares of the weight: those of a sample, and the rare ones that it lacks."""
        if self.is_category:
            return self.values, self.shares
        known = ~np.isnan(values)
        lacking = ~np.isin(self.values, values[known])
        shares = weights[known] * (1 - self.shares[lacking].sum()) / (weights[known].sum() or 1.0)
        return np.append(values[known], self.values[lacking]), np.append(shares.clip(0), self.shares[lacking])


@dataclass
class Sample:
    variables: Sequence[Variable]
    levels: list[dict[Key, Key]]
    """For each variable, the label of every level in all the fitted rows, by key and in order. A number has none."""
    values: Floats
    """A row for each variable, where a level is its place."""
    fixed: Floats
    """The unpenalised columns."""
    rivals: list[Floats]
    """The values of the functions that a fit is to be compared with."""
    target: Floats
    offsets: Floats
    weights: Floats
    presence: Floats
    """Below 1 for a rare kind of row, of which the sample has more than its share."""
    cells: Ints
    originals: Ints
    """Copies share a number."""
    groups: Ints
    """Rows that are not independent share a number."""
    complete: bool
    """It holds every fitted row."""
    marginals: list[Marginal]
    outermost: Floats
    """For each unpenalised column, all those columns on the fitted row where that one is furthest from 0."""

    @property
    def rows(self) -> int:
        return len(self.target)

    @property
    def true_weights(self) -> Floats:
        """The weights under which the sample stands for the whole table."""
        return self.weights * self.presence

    def in_cells(self, cells: Sequence[int]) -> Bools:
        return np.isin(self.cells, cells)

    def take(self, rows: Bools) -> "Sample":
        return replace(
            self,
            values=self.values.compress(rows, axis=1),
            fixed=self.fixed.compress(rows, axis=1),
            rivals=[values[..., rows] for values in self.rivals],
            target=self.target[rows],
            offsets=self.offsets[rows],
            weights=self.weights[rows],
            presence=self.presence[rows],
            cells=self.cells[rows],
            originals=self.originals[rows],
            groups=self.groups[rows],
        )


@dataclass
class _Counts:
    """What all the fitted rows of some slices show of each variable. Counts of different slices can be added."""

    weight: float
    levels: Counter[tuple[int, Key, str]]
    """The weight of each spelling of a level, by the variable's place, the key and the label."""
    gaps: Floats
    """For each variable, the weight of its gaps."""
    least: Floats
    """For each variable, the least values of it and of its negative. NaN fills any space."""
    outermost: Floats

    @classmethod
    def of(cls, columns: Sequence[VariableRows], first: Floats, rows: FittedRows) -> "_Counts":
        """`first` has the values of the first function."""
        used = slice(None) if rows.used.all() else rows.used
        weights = rows.weights[used]
        least = np.full((len(columns), 2, min(len(weights), EXTREMES)), np.nan)
        outermost = first[used][np.abs(first[used]).argmax(axis=0)]
        counts = cls(weights.sum(), Counter(), np.zeros(len(columns)), least, outermost)
        for place, column in enumerate(columns):
            if isinstance(column, Codes):
                totals = np.bincount(column.codes[used] + 1, weights)
                for code, total in zip((np.flatnonzero(totals) - 1).tolist(), totals[totals > 0].tolist(), strict=True):
                    key, label = (column.keys[code], column.labels[code]) if code >= 0 else (None, "")
                    counts.levels[place, key, label] += total
            else:
                values = column[used]
                counts.gaps[place] = weights[np.isnan(values)].sum()
                least[place] = _least(values), _least(-values)
        return counts

    def __add__(self, other: "_Counts") -> "_Counts":
        return replace(self, levels=self.levels.copy()).__iadd__(other)

    def __iadd__(self, other: "_Counts") -> "_Counts":
        self.levels.update(other.levels)
        least = _least(np.concatenate([self.least, other.least], axis=-1))
        is_further = np.abs(other.outermost.diagonal()) > np.abs(self.outermost.diagonal())
        outermost = np.where(is_further[:, None], other.outermost, self.outermost)
        return _Counts(self.weight + other.weight, self.levels, self.gaps + other.gaps, least, outermost)

    def of_number(self, place: int, rows: int) -> Marginal:
        values = (self.least[place] * [[1], [-1]]).ravel()
        values = np.sort(values[~np.isnan(values)])
        shares = np.full(len(values), 1 / max(rows, 4 * EXTREMES))
        return Marginal(np.append(values, np.nan), np.append(shares, self.gaps[place] / self.weight), False)


def _least(values: Floats) -> Floats:
    return np.partition(values, EXTREMES)[..., :EXTREMES].copy() if values.shape[-1] > EXTREMES else values


def draw_sample(
    dataset: Dataset, variables: Sequence[Variable], spec: Spec, functions: Sequence[Linear | Stack], seed: int
) -> Sample:
    """Sample the variables and the `functions` in one pass, which also takes each marginal over all the rows.

    The first function gives the unpenalised columns, and the others are rivals.
    """
    partition = dataset.partition
    rows = dataset.rows_fitted
    width = len(variables) + sum(function.base.size for function in functions) + 1
    share = min(SAMPLE_ROWS, max(SAMPLE_NUMBERS // width, 1000)) / rows
    group = [Category(Column(partition.columns[0]))] if partition.scheme == "groups" else []
    kept = dataset.kept_rows()
    common = _common_values(kept, variables) if kept and share < 1 else {}
    draw = Draw.seeded(seed, 2)

    def on_slice(fitted: FittedRows) -> tuple[list[list[Any]], _Counts]:
        """The slice's piece of the sample, if it has one, and its census."""
        columns = [_read(variable, fitted) for variable in (*variables, *group)]
        first = fitted.apply(functions[0])
        census = _Counts.of(columns[: len(variables)], first, fitted)
        chances = np.full(fitted.batch.rows, share)
        for place, own in common.items():
            chances[~_is_common(columns[place], own)] = min(RARE_SHARE * share, 1.0)
        positions = fitted.batch.positions()
        taken = np.flatnonzero(fitted.used & draw.by_chance(positions, chances))
        if not len(taken):
            return [], census
        outcomes = [fitted.evaluate(spec.outcome), fitted.offsets(spec), fitted.weights, share / chances, fitted.cells]
        outcomes.append(positions if partition.originals is None else partition.originals[positions])
        everything = chain(columns, outcomes, [first], map(fitted.apply, functions[1:]))
        return [[own.take(taken) if isinstance(own, Codes) else own[taken].T for own in everything]], census

    slice_rows = max(1024, min(1 << 17, (1 << 18) // width))
    pieces, census = dataset.reduce(on_slice, "Sampling", width, slice_rows=slice_rows)

    spellings: list[dict[Key, dict[str, float]]] = [{} for _ in variables]
    for (place, key, label), weight in census.levels.items():
        spellings[place].setdefault(key, {})[label] = weight
    levels = [_in_order(variable, own, dataset) for variable, own in zip(variables, spellings, strict=True)]
    marginals = []
    for place, keys in enumerate(levels):
        shares = np.array([sum(spellings[place][key].values()) for key in keys]) / census.weight
        marginals.append(
            Marginal(np.arange(len(keys), dtype=float), shares, True) if keys else census.of_number(place, rows)
        )

    joined = list(map(_joined, zip(*pieces, strict=True), chain(levels, repeat({}))))
    target, offsets, weights, presence, cells, originals, fixed, *rivals = joined[len(variables) + len(group) :]
    return Sample(
        variables,
        levels,
        np.array(joined[: len(variables)], np.float64).reshape(len(variables), len(target)),
        fixed,
        rivals,
        target,
        offsets,
        weights,
        presence,
        cells,
        originals,
        joined[len(variables)] if group else originals,
        complete=share >= 1,
        marginals=marginals,
        outermost=census.outermost,
    )


def _common_values(rows: FittedRows, variables: Sequence[Variable]) -> dict[int, list[Any]]:
    """By the place of each variable that has few values in the kept rows, the numbers or keys that are common there."""
    common = {}
    for place, variable in enumerate(variables):
        column = _read(variable, rows)
        found, counts = np.unique(column.codes if isinstance(column, Codes) else column, return_counts=True)
        if len(found) <= FEW_VALUES:
            usual = found[counts >= RARE_ROWS].tolist()
            common[place] = [(*column.keys, None)[code] for code in usual] if isinstance(column, Codes) else usual
    return common


def _read(variable: Variable, rows: FittedRows) -> VariableRows:
    if isinstance(variable, Category):
        return factor_codes(variable, rows.batch, rows.evaluator)
    return variable_values(variable, {}, rows.batch, rows.evaluator, rows.selector.locate, rows.used)


def _is_common(column: VariableRows, common: list[Any]) -> Bools:
    if isinstance(column, Codes):
        return np.array([key in common for key in (*column.keys, None)])[column.codes]
    return np.isin(column, common) | (np.isnan(column) & np.isnan(common).any())


def _joined(parts: Sequence[Any], keys: Iterable[Key]) -> np.ndarray:
    """The slices' rows end to end. A level becomes its place among the `keys`, or a new number after those."""
    if isinstance(parts[0], Codes):
        places = {key: place for place, key in enumerate(keys)}
        parts = [
            np.array([places.setdefault(key, len(places)) for key in (*own.keys, None)])[own.codes] for own in parts
        ]
    return np.concatenate(parts, axis=-1)


def _in_order(variable: Variable, spellings: dict[Key, dict[str, float]], dataset: Dataset) -> dict[Key, Key]:
    labels = {key: preferred_label(own) for key, own in spellings.items() if key is not None}
    ordered = ranks(variable, labels, dataset.encoder.types) if spellings else {}
    return {key: None if key is None else labels[key] for key in ordered if key in spellings}
