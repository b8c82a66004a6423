"""A bounded sample of the fitted rows, held as numbers. Which rows are in it depends on their positions alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.data.partition import stream
from leastwise.data.survey import scramble
from leastwise.designs.encoder import preferred_label
from leastwise.designs.levels import factor_codes, ranks
from leastwise.designs.linear import Linear
from leastwise.designs.smooth import variable_values
from leastwise.designs.spec import Spec
from leastwise.formula.terms import Category, Column, Variable
from leastwise.runtime.arrays import Bools, Floats, Ints

SAMPLE_ROWS = 30_000
SAMPLE_NUMBERS = 1 << 24
"""Fewer rows are taken of a table so wide that they would hold more than this."""

Key = str | None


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
    cells: Ints
    groups: Ints
    """Rows that are not independent share a number."""
    complete: bool
    """It holds every fitted row."""

    @property
    def rows(self) -> int:
        return len(self.target)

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
            cells=self.cells[rows],
            groups=self.groups[rows],
        )


class _Piece(NamedTuple):
    """One slice's sampled rows. Its categories are codes into its own keys."""

    values: Floats
    keys: dict[int, list[Key]]
    functions: list[Floats]
    outcomes: Floats
    """The target, and the offset."""
    weights: Floats
    cells: Ints


def draw_sample(
    dataset: Dataset, variables: Sequence[Variable], spec: Spec, functions: Sequence[Linear], seed: int
) -> Sample:
    """In one pass, which also lists every level of the categories."""
    partition, rows = dataset.partition, int(dataset.storage.counts[list(dataset.fitted)].sum())
    width = len(variables) + sum(function.base.size for function in functions) + 1
    share = min(SAMPLE_ROWS, max(SAMPLE_NUMBERS // width, 1000)) / rows
    group = [Category(Column(partition.columns[0]))] if partition.scheme == "groups" else []
    function = partial(_piece, [*variables, *group], len(variables), spec, functions, share, stream(seed, 2))
    slice_rows = max(1024, min(1 << 17, (1 << 18) // width))
    pieces: list[_Piece]
    pieces, spellings = dataset.reduce(function, "Sampling", width, slice_rows=slice_rows)

    labels: list[dict[Key, list[str]]] = [{} for _ in variables]
    for place, key, label in spellings:
        labels[place].setdefault(key, []).append(label)
    levels = [_in_order(variable, own, dataset) for variable, own in zip(variables, labels, strict=True)]
    places: list[dict[Key, int]] = [{key: place for place, key in enumerate(own)} for own in [*levels, {}]]
    for piece in pieces:
        for row, keys in piece.keys.items():
            moves = np.array([places[row].setdefault(key, len(places[row])) for key in keys])
            piece.values[row] = moves[piece.values[row].astype(np.intp)]
    values = np.hstack([piece.values for piece in pieces])
    target, offsets = np.hstack([piece.outcomes for piece in pieces])
    return Sample(
        variables,
        levels,
        values[: len(variables)],
        [np.concatenate(parts, axis=-1) for parts in zip(*(piece.functions for piece in pieces), strict=True)],
        target,
        offsets,
        np.concatenate([piece.weights for piece in pieces]),
        np.concatenate([piece.cells for piece in pieces]),
        values[-1].astype(np.intp) if group else np.arange(values.shape[1]),
        complete=share >= 1,
    )


def _in_order(variable: Variable, spellings: dict[Key, list[str]], dataset: Dataset) -> dict[Key, Key]:
    labels = {key: preferred_label(own) for key, own in spellings.items() if key is not None}
    ordered = ranks(variable, labels, dataset.encoder.types) if spellings else {}
    return {key: None if key is None else labels[key] for key in ordered if key in spellings}


def _piece(
    variables: Sequence[Variable],
    listed: int,
    spec: Spec,
    functions: Sequence[Linear],
    share: float,
    salt: np.uint64,
    rows: FittedRows,
) -> tuple[list[_Piece], Counter[tuple[int, Key, str]]]:
    """Also gives the spellings of the levels that occur in the first `listed` variables."""
    batch, taken = rows.batch, rows.used
    if share < 1:
        draws = scramble(np.arange(batch.start, batch.start + batch.rows, dtype=np.uint64) + salt)
        taken = taken & (draws < np.uint64(share * 2.0**64))
    taken_at = np.flatnonzero(taken)
    values, keys = np.empty((len(variables), len(taken_at))), {}
    spellings: Counter[tuple[int, Key, str]] = Counter()
    for place, variable in enumerate(variables):
        if not isinstance(variable, Category):
            values[place] = variable_values(variable, {}, batch, rows.evaluator, rows.selector.locate, rows.used)[
                taken_at
            ]
            continue
        codes, labels, own_keys = factor_codes(variable, batch, rows.evaluator)
        found, values[place] = np.unique(codes[taken_at], return_inverse=True)
        keys[place] = [own_keys[code] if code >= 0 else None for code in found.tolist()]
        if place < listed:
            occurring = (np.flatnonzero(np.bincount(codes[rows.used] + 1)) - 1).tolist()
            spellings.update(
                (place, own_keys[code], labels[code]) if code >= 0 else (place, None, "") for code in occurring
            )
    if not len(taken_at):
        return [], spellings
    applied = [rows.apply(function)[taken_at].T for function in functions]
    outcomes = np.array([rows.evaluate(spec.outcome), rows.offsets(spec)])[:, taken_at]
    piece = _Piece(values, keys, applied, outcomes, rows.weights[taken_at], rows.cells[taken_at])
    return [piece], spellings
