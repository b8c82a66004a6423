"""Batches become blocks of raw columns. The encoding numbers each level and gap indicator as it first meets it."""

from collections import Counter
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.errors import LimitError
from leastwise.features.design import categories, numerics, plain_name
from leastwise.features.evaluator import infinite_value
from leastwise.features.levels import Level, Levels, term_levels
from leastwise.features.passes import slices
from leastwise.features.recipe import Recipe
from leastwise.features.selector import Selected, Selector, sparse_rows
from leastwise.formula import spell_term
from leastwise.formula.terms import Factor, Term
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.tables.source import Batch

MAX_LEVELS = 2_000_000
BLOCK_NUMBERS = 1 << 22

GapOwner = int | Term
"""The first raw column of a plain or derived term, or a term with categories."""


def too_many_levels(term: Term) -> LimitError:
    return LimitError(
        f"{spell_term(term)} has over {MAX_LEVELS:,} levels, which is the limit. "
        "Leave it out of the formula, or group its values."
    )


@dataclass
class Block:
    rows: Selected
    dense: list[np.ndarray]
    """The dense columns side by side, as matrices of any strides with NaN for gaps. Nothing is copied or shifted."""
    dense_low: list[np.ndarray | None]
    """In an exact block, what rounding took from each matrix."""
    coded: Ints
    """int32 raw columns, one row for each column of each term with categories."""
    coded_values: Floats
    """The values for the first rows of `coded`. The rest are 1."""
    scattered: tuple[Ints, Ints, Floats]
    """A sparse matrix's entries and the gap indicators, in CSR form. The row pointer is empty if there are none."""

    @property
    def sparse(self) -> tuple[np.ndarray, ...]:
        return self.coded, self.coded_values, *self.scattered


class Encoding:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.size = recipe.one + 1 + (len(recipe.plain) if recipe.sparse else 0)
        """The number of raw columns so far."""
        self.levels: dict[Term, dict[Level, int]] = {term: {} for term in recipe.coded}
        self.gaps: dict[GapOwner, int] = {}
        self.spellings: dict[Factor, dict[str, frozenset[str]]] = {
            factor: {} for term in recipe.coded for factor in categories(term)
        }
        self._labels_met: dict[Term, set[Level]] = {}
        self.left_out: Counter[str] = Counter()
        self.filled: Counter[GapOwner] = Counter()
        self.log_weights = 0.0
        """Summed over the rows that are fitted, for the likelihood."""

    def merge(self, other: "Encoding") -> tuple["Encoding", Ints]:
        """An encoding that keeps our numbering, and where each of the other's raw columns is in it."""
        merged = copy(self)
        merged.levels = {term: dict(levels) for term, levels in self.levels.items()}
        merged.gaps, merged._labels_met = dict(self.gaps), {}
        merged.left_out, merged.filled = self.left_out + other.left_out, self.filled + other.filled
        merged.log_weights += other.log_weights
        merged.spellings = {
            factor: ours | {key: ours.get(key, labels) | labels for key, labels in other.spellings[factor].items()}
            for factor, ours in self.spellings.items()
        }
        places = np.arange(other.size)
        for term, levels in other.levels.items():
            count = self.recipe.coded[term]
            for level, first in levels.items():
                places[first : first + count] = merged._number(merged.levels[term], level, count) + np.arange(count)
        for owner, column in other.gaps.items():
            places[column] = merged._number(merged.gaps, owner, 1)
        return merged, places

    def widest_term(self) -> tuple[str, int]:
        """The term with the most columns, for a message about size."""
        sizes = {term: len(levels) * self.recipe.coded[term] for term, levels in self.levels.items()}
        starts = [*self.recipe.derived.values(), self.recipe.predictors]
        sizes |= dict(zip(self.recipe.derived, np.diff(starts).tolist(), strict=True))
        named = [(spell_term(term), size) for term, size in sizes.items()]
        return max([*named, ("the number columns", len(self.recipe.plain))], key=lambda pair: pair[1])

    def blocks(self, batch: Batch, selector: Selector, trust_plain: bool, exact: bool = False) -> Iterator[Block]:
        """`trust_plain` skips the search of plain dense columns for gaps and infinities, which then reach the sums."""
        recipe = self.recipe
        made = (recipe.one - len(recipe.plain) if trust_plain and not recipe.sparse else recipe.one) + 1
        for part in slices(batch, max(4096, BLOCK_NUMBERS // (made + sum(recipe.coded.values())))):
            yield self._block(part, selector, trust_plain and not recipe.sparse, exact)

    def _block(self, batch: Batch, selector: Selector, trust_plain: bool, exact: bool) -> Block:
        recipe = self.recipe
        rows = selector.select(batch, trust_plain)
        self.left_out.update(rows.left_out)
        if rows.weights is not None:
            self.log_weights += float(np.log(rows.weights[selector.fitted(rows.cells)]).sum())
        gaps: list[tuple[Ints, Ints]] = []  # rows, and their indicators' columns

        def numbers(term: Term, owner: GapOwner) -> Any:
            values, missing = recipe.evaluator.columns(term, numerics(term), batch, rows.used, selector.locate, exact)
            if missing is not None and len(found := np.flatnonzero(missing)):
                gaps.append((found, np.full(len(found), self._gap(owner, len(found)))))
            return values

        dense, matrix = self._plain(batch, rows, selector, gaps, trust_plain)
        low: list[np.ndarray | None] = [None] * len(dense)
        for term, first in zip(recipe.dense_terms, [*recipe.derived.values(), *recipe.targets.values()], strict=True):
            if first >= recipe.predictors and (name := plain_name(term)) is not None:
                values = batch.numbers(name)
                if np.isfinite(values).all():  # the usual target, which needs no evaluating
                    dense.append(values[:, None])
                    low.append(None)
                    continue
            values = numbers(term, first)
            dense.append(rounded(values).T)
            low.append(values.low.T if exact else None)

        valued = [term for term in recipe.coded if numerics(term)]
        coded = np.empty((sum(recipe.coded.values()), batch.rows), dtype=np.int32)
        coded_values = np.empty((sum(recipe.coded[term] for term in valued), batch.rows))
        place = 0
        found_levels: dict[Term, tuple[Levels, Ints]] = {}
        for term in dict.fromkeys([*valued, *recipe.coded]):
            count, factors = recipe.coded[term], categories(term)
            if factors not in found_levels:
                levels = term_levels(factors, batch, recipe.evaluator)
                found_levels[factors] = levels, levels.occurring(rows.used)
            levels, occurring = found_levels[factors]
            self._level_columns(term, levels, occurring).take(levels.codes, out=coded[place], mode="wrap")
            coded[place + 1 : place + count] = coded[place] + np.arange(1, count, dtype=np.int32)[:, None]
            if term != factors:
                coded_values[place : place + count] = np.nan_to_num(rounded(numbers(term, term)))
            place += count
        return Block(rows, dense, low, coded, coded_values, self._scattered(matrix, gaps, batch.rows))

    def _plain(
        self, batch: Batch, rows: Selected, selector: Selector, gaps: list[tuple[Ints, Ints]], trust: bool
    ) -> tuple[list[np.ndarray], Any]:
        """The plain columns as dense matrices or as one sparse matrix. Their gaps are added to `gaps`."""
        names, first = self.recipe.plain, self.recipe.first_plain
        if not len(names):
            return [], None

        def mark(at: Ints, columns: Ints, values: Floats) -> None:
            if rows.used is not None:
                kept = rows.used[at]
                at, columns, values = at[kept], columns[kept], values[kept]
            for entry in np.flatnonzero(np.isinf(values))[:1]:
                raise infinite_value(names[columns[entry]], selector.locate(batch.start + int(at[entry])))
            if len(at):
                least = int(columns.min())
                counts = np.bincount(columns - least).tolist()
                slots = [count and self._gap(first + least + column, count) for column, count in enumerate(counts)]
                gaps.append((at, np.array(slots)[columns - least]))

        matrix = batch.matrix(names)
        if self.recipe.sparse:
            if (bad := ~np.isfinite(matrix.data)).any():
                mark(sparse_rows(matrix, bad), matrix.indices[bad], matrix.data[bad])
                matrix = matrix.copy()
                matrix.data[bad] = 0.0
            return [], matrix
        dense = [batch.numbers(name)[:, None] for name in names] if matrix is None else [matrix]
        for offset, piece in enumerate(() if trust else dense):
            if not (finite := np.isfinite(piece)).all():
                at, columns = np.divmod(np.flatnonzero(~finite), piece.shape[1])
                mark(at, columns + offset, piece[at, columns])
        return dense, None

    def _scattered(self, matrix: Any, gaps: list[tuple[Ints, Ints]], rows: int) -> tuple[Ints, Ints, Floats]:
        values = [np.ones(len(at)) for at, _ in gaps]
        if matrix is not None:
            columns = np.add(matrix.indices, self.recipe.first_plain, dtype=np.int32)
            if not gaps:
                return matrix.indptr.astype(np.int64), columns, np.require(matrix.data, np.float64, ["C", "W"])
            gaps, values = (
                [*gaps, (np.repeat(np.arange(rows), np.diff(matrix.indptr)), columns)],
                [*values, matrix.data],
            )
        if not gaps:
            return np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)
        at, columns = (np.concatenate(parts) for parts in zip(*gaps, strict=True))
        order = np.argsort(at, kind="stable")
        pointer = np.append(0, np.cumsum(np.bincount(at, minlength=rows)))
        return pointer, columns[order].astype(np.int32), np.concatenate(values)[order]

    def _level_columns(self, term: Term, levels: Levels, occurring: Ints) -> Ints:
        """The first raw column of each of a batch's levels."""
        known, count = self.levels[term], self.recipe.coded[term]
        chosen = occurring.tolist()
        columns = np.zeros(len(levels.keys), dtype=np.int32)
        columns[occurring] = [known.get(key := levels.keys[code]) or self._number(known, key, count) for code in chosen]
        if len(known) > MAX_LEVELS:
            raise too_many_levels(term)
        met = self._labels_met.setdefault(term, set())
        for code in [code for code in chosen if levels.labels[code] not in met]:
            met.add(levels.labels[code])
            for factor, key, label in zip(categories(term), levels.keys[code], levels.labels[code], strict=True):
                if key is not None and label is not None:
                    self.spellings[factor][key] = self.spellings[factor].get(key, frozenset()) | {label}
        return columns

    def _gap(self, owner: GapOwner, rows: int) -> int:
        self.filled[owner] += rows
        return self._number(self.gaps, owner, 1)

    def _number(self, known: dict[Any, int], key: Any, count: int) -> int:
        first = known.setdefault(key, self.size)
        if first == self.size:
            self.size += count
        return first

    def labels(self, factor: Factor) -> dict[str, str]:
        """One spelling for each level, the same whatever the order of the rows. "Oslo" beats "OSLO" and "oslo"."""
        return {
            key: min(labels, key=lambda label: (label.isupper(), label.islower(), label))
            for key, labels in self.spellings[factor].items()
        }

    def dense_gaps(self) -> Ints:
        """Each dense column's gap indicator, or -1."""
        recipe = self.recipe
        owners = np.arange(recipe.one)
        for first in recipe.derived.values():
            owners[first : recipe.predictors] = first
        return np.array([self.gaps.get(owner, -1) for owner in owners.tolist()], dtype=np.int64)
