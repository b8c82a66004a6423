"""A bounded sample of the fitted rows, held as numbers. Rows are drawn by position, and rare ones more often."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.data.draw import Draw
from leastwise.designs.encoder import preferred_label
from leastwise.designs.levels import factor_codes, ranks
from leastwise.designs.linear import Linear
from leastwise.designs.smooth import variable_values
from leastwise.designs.spec import Spec
from leastwise.formula.terms import Category, Column, Variable
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.tables.source import Codes

SAMPLE_ROWS = 30_000
SAMPLE_NUMBERS = 1 << 24
"""Fewer rows are taken of a table so wide that they would hold more than this."""
EXTREMES = 64
FEW_VALUES, RARE_ROWS, RARE_SHARE = 32, 4, 64
"""Of a variable with few values, one is rare if the kept rows have it fewer times than this. It is then drawn this
many times as often."""

Key = str | None


class Marginal(NamedTuple):
    """What all the fitted rows show of one variable: a category's levels, or a number's extremes and its gaps."""

    values: Floats
    shares: Floats
    """Of the weight."""
    is_category: bool

    def completed(self, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """A sample's values and weights, with the rare ones that it lacks."""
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
    functions: list[Floats]
    """The values of some functions of a row, with the rows last."""
    target: Floats
    offsets: Floats
    weights: Floats
    presence: Floats
    """Below 1 for a rare kind of row, of which the sample has more than its share."""
    cells: Ints
    groups: Ints
    """Rows that are not independent share a number."""
    complete: bool
    """It holds every fitted row."""
    marginals: list[Marginal]
    outermost: Floats
    """For each value of the first function, all its values on the fitted row where that one is furthest from 0."""

    @property
    def rows(self) -> int:
        return len(self.target)

    @property
    def true_weights(self) -> Floats:
        """Those that make the sample stand for the table."""
        return self.weights * self.presence

    def in_cells(self, cells: Sequence[int]) -> Bools:
        return np.isin(self.cells, cells)

    def take(self, rows: Bools) -> "Sample":
        return replace(
            self,
            values=self.values.compress(rows, axis=1),
            functions=[values.compress(rows, axis=-1) for values in self.functions],
            target=self.target[rows],
            offsets=self.offsets[rows],
            weights=self.weights[rows],
            presence=self.presence[rows],
            cells=self.cells[rows],
            groups=self.groups[rows],
        )


class _Piece(NamedTuple):
    """One slice's sampled rows. Its categories are codes into its own keys."""

    values: Floats
    keys: dict[int, list[Key]]
    functions: list[Floats]
    outcomes: Floats
    """The target, the offset and the presence."""
    weights: Floats
    cells: Ints


@dataclass
class _Counts:
    """Of every fitted row in some slices. They add up."""

    weight: float
    levels: Counter[tuple[int, Key, str]]
    """The weight of each spelling of a level, by the variable's place, the key and the label."""
    gaps: Floats
    """Their weight, for each variable."""
    least: Floats
    """For each variable, the least values of it and of its negative. NaN fills any space."""
    outermost: Floats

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
    dataset: Dataset, variables: Sequence[Variable], spec: Spec, functions: Sequence[Linear], seed: int
) -> Sample:
    """In one pass, which also takes each variable's marginal over all the rows."""
    partition = dataset.partition
    rows = int(dataset.storage.counts[list(dataset.fitted)].sum())
    width = len(variables) + sum(function.base.size for function in functions) + 1
    share = min(SAMPLE_ROWS, max(SAMPLE_NUMBERS // width, 1000)) / rows
    group = [Category(Column(partition.columns[0]))] if partition.scheme == "groups" else []
    common = _common_values(dataset, variables) if share < 1 else {}
    function = partial(
        _piece, [*variables, *group], len(variables), spec, functions, common, share, Draw.seeded(seed, 2)
    )
    slice_rows = max(1024, min(1 << 17, (1 << 18) // width))
    pieces: list[_Piece]
    pieces, census = dataset.reduce(function, "Sampling", width, slice_rows=slice_rows)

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

    places: list[dict[Key, int]] = [{key: place for place, key in enumerate(own)} for own in [*levels, {}]]
    for piece in pieces:
        for row, own_keys in piece.keys.items():
            moves = np.array([places[row].setdefault(key, len(places[row])) for key in own_keys])
            piece.values[row] = moves[piece.values[row].astype(np.intp)]
    values = np.hstack([piece.values for piece in pieces])
    target, offsets, presence = np.hstack([piece.outcomes for piece in pieces])
    return Sample(
        variables,
        levels,
        values[: len(variables)],
        [np.concatenate(parts, axis=-1) for parts in zip(*(piece.functions for piece in pieces), strict=True)],
        target,
        offsets,
        np.concatenate([piece.weights for piece in pieces]),
        presence,
        np.concatenate([piece.cells for piece in pieces]),
        values[-1].astype(np.intp) if group else np.arange(values.shape[1]),
        complete=share >= 1,
        marginals=marginals,
        outermost=census.outermost,
    )


def _common_values(dataset: Dataset, variables: Sequence[Variable]) -> dict[int, list[Any]]:
    """By the place of each variable that has few values in the kept rows, the numbers or keys that are common there."""
    common = {}
    rows = dataset.kept_rows()
    for place, variable in enumerate(variables if rows else ()):
        assert rows is not None
        values, levels = _read(variable, rows)
        found, counts = np.unique(values, return_counts=True)
        if len(found) <= FEW_VALUES:
            found = found[counts >= RARE_ROWS].tolist()
            common[place] = found if levels is None else [levels.keys[code] if code >= 0 else None for code in found]
    return common


def _read(variable: Variable, rows: FittedRows) -> tuple[np.ndarray, Codes | None]:
    """A number's values; or a category's codes, and its levels."""
    if isinstance(variable, Category):
        levels = factor_codes(variable, rows.batch, rows.evaluator)
        return levels.codes, levels
    return variable_values(variable, {}, rows.batch, rows.evaluator, rows.selector.locate, rows.used), None


def _is_common(values: np.ndarray, levels: Codes | None, common: list[Any]) -> Bools:
    if levels is not None:
        return np.array([key in common for key in (*levels.keys, None)])[values]
    return np.isin(values, common) | (np.isnan(values) & np.isnan(common).any())


def _in_order(variable: Variable, spellings: dict[Key, dict[str, float]], dataset: Dataset) -> dict[Key, Key]:
    labels = {key: preferred_label(own) for key, own in spellings.items() if key is not None}
    ordered = ranks(variable, labels, dataset.encoder.types) if spellings else {}
    return {key: None if key is None else labels[key] for key in ordered if key in spellings}


def _piece(
    variables: Sequence[Variable],
    listed: int,
    spec: Spec,
    functions: Sequence[Linear],
    common: dict[int, list[Any]],
    share: float,
    draw: Draw,
    rows: FittedRows,
) -> tuple[list[_Piece], _Counts]:
    """One slice's part of the sample, and its census of the first `listed` variables."""
    batch = rows.batch
    columns = [_read(variable, rows) for variable in variables]
    chances = np.full(batch.rows, share)
    for place, own in common.items():
        chances[~_is_common(*columns[place], own)] = min(RARE_SHARE * share, 1.0)
    taken_at = np.flatnonzero(rows.used & draw.by_chance(batch.positions(), chances))
    values = np.empty((len(variables), len(taken_at)))
    keys = {}
    used = slice(None) if rows.used.all() else rows.used
    weights = rows.weights[used]
    first = rows.apply(functions[0])
    outermost = first[used][np.abs(first[used]).argmax(axis=0)]
    least = np.full((listed, 2, min(len(weights), EXTREMES)), np.nan)
    census = _Counts(weights.sum(), Counter(), np.zeros(listed), least, outermost)
    for place, (column, levels) in enumerate(columns):
        if levels is None:
            values[place] = column[taken_at]
            census.gaps[place] = weights[np.isnan(column[used])].sum()
            census.least[place] = _least(column[used]), _least(-column[used])
            continue
        codes, labels, own_keys = levels
        found, values[place] = np.unique(codes[taken_at], return_inverse=True)
        keys[place] = [own_keys[code] if code >= 0 else None for code in found.tolist()]
        if place < listed:
            totals = np.bincount(codes[used] + 1, weights)
            for code, total in zip((np.flatnonzero(totals) - 1).tolist(), totals[totals > 0].tolist(), strict=True):
                census.levels[(place, own_keys[code], labels[code]) if code >= 0 else (place, None, "")] += total
    if not len(taken_at):
        return [], census
    applied = [first[taken_at].T, *(rows.apply(function)[taken_at].T for function in functions[1:])]
    outcomes = np.array([rows.evaluate(spec.outcome), rows.offsets(spec), share / chances])[:, taken_at]
    return [_Piece(values, keys, applied, outcomes, rows.weights[taken_at], rows.cells[taken_at])], census
