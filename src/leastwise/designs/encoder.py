"""The numbering of raw columns, with the levels and gaps that a pass has met."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TypeVar

import numpy as np

from leastwise.designs.evaluator import Evaluator, lone_poly, width
from leastwise.designs.expressions import untransformed
from leastwise.designs.levels import Level, Levels
from leastwise.designs.spec import Spec, categories, has_levels, number_inputs, numerics, union
from leastwise.errors import LimitError
from leastwise.formula import columns_of, spell_term
from leastwise.formula.terms import Expression, Factor, Poly, Term
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.source import ColumnType

Key = TypeVar("Key")
MAX_LEVELS = 2_000_000

GapOwner = int | Term
"""The first raw column of a plain or derived term, or a term with categories."""


def too_many_levels(term: Term) -> LimitError:
    return LimitError(
        f"{spell_term(term)} has over {MAX_LEVELS:,} levels, which is the limit. "
        "Leave it out of the formula, or group its values."
    )


def preferred_label(spellings: Iterable[str]) -> str:
    """One spelling for a level, the same whatever the order of the rows. "Oslo" beats "OSLO" and "oslo"."""
    return min(spellings, key=lambda label: (label.isupper(), label.islower(), label))


def widened(ends: Floats, values: np.ndarray) -> Floats:
    """The least and greatest of some `ends` and further rows of `values`, which may have gaps."""
    least = np.fmin(ends[0], np.fmin.reduce(values, initial=np.nan))
    greatest = np.fmax(ends[1], np.fmax.reduce(values, initial=np.nan))
    return np.array([least, greatest])


class Encoder:
    """Numbers the raw columns: plain, derived and target columns (all dense), a column of ones, then sparse ones.

    The plain columns of a sparse matrix are the first sparse columns instead. Levels and gap indicators follow, as a
    pass meets them. One encoder serves the union of the columns that its specs need.
    """

    def __init__(self, specs: Sequence[Spec], evaluator: Evaluator, sparse: bool) -> None:
        self.evaluator = evaluator
        self.sparse = sparse
        self.plain = union([spec.plain for spec in specs])
        factors = [factor for spec in specs for factor in spec.factors if not has_levels(factor)]
        self.numbers = [name for name in number_inputs(factors, self.types) if name not in self.plain]
        """The other columns that terms read as numbers."""
        terms = dict.fromkeys(term for spec in specs for term in spec.products)
        self.degrees: dict[tuple[Expression, ...], int] = {}
        for poly in filter(None, map(lone_poly, terms)):
            self.degrees[poly.expressions] = max(poly.degree, self.degrees.get(poly.expressions, 0))
        self.coded: dict[Term, int] = {}
        """The columns of each level, for terms with categories. Bare categories are there too, to weigh the levels."""
        self.derived: dict[Term, int] = {}
        """The first raw column of each other term."""
        position = 0 if sparse else len(self.plain)
        for term in terms:
            if categories(term):
                self.coded |= {categories(term): 1, term: width(numerics(term))}
            elif (shared := self.shared(term)) not in self.derived:
                self.derived[shared] = position
                position += width(shared)
        targets = dict.fromkeys(target for spec in specs for target in spec.targets)
        self.targets = {target: position + place for place, target in enumerate(targets)}
        self.absorbed = columns_of([spec.absorbed for spec in specs])
        """Columns that only absorbed categories may read."""
        self.offsets = [spec.offset for spec in specs if spec.offset]
        self.outcomes = [untransformed(spec.outcome) for spec in specs if len(spec.targets) == 1]
        """The lone target of each spec, in its own units."""
        self.predictors = position
        """The number of dense columns that are not targets."""
        self.one = position + len(targets)
        self.first_plain = self.one + 1 if sparse else 0
        self._forget_rows()

    def _forget_rows(self) -> None:
        self.size = self.one + 1 + (len(self.plain) if self.sparse else 0)
        """The number of raw columns so far."""
        self.levels: dict[Term, dict[Level, int]] = {term: {} for term in self.coded}
        self.gaps: dict[GapOwner, int] = {}
        self.spellings: dict[Factor, dict[str, frozenset[str]]] = {
            factor: {} for term in self.coded for factor in categories(term)
        }
        self._labels_met: dict[Term, set[Level]] = {}
        self.left_out: Counter[str] = Counter()
        self.filled: Counter[GapOwner] = Counter()
        self.log_weights = 0.0
        """Summed over the rows that are fitted, for the likelihood."""
        self.ranges = np.full((2, len(self.plain) + len(self.numbers)), np.nan)
        """The least and greatest fitted value of each plain column, then of the other `numbers`."""
        self.target_ranges = {outcome: np.full(2, np.nan) for outcome in self.outcomes}

    def widen(self, places: int | slice, values: np.ndarray) -> None:
        """Take more fitted rows of some columns into their `ranges`."""
        self.ranges[:, places] = widened(self.ranges[:, places], values)

    def range_of(self, name: str) -> Floats:
        """NaN for a column that is not read as a number."""
        if name in self.numbers:
            return self.ranges[:, len(self.plain) + self.numbers.index(name)]
        if name in self.plain_index:
            return self.ranges[:, self.plain_index[name] - self.first_plain]
        return np.full(2, np.nan)

    def fresh(self) -> "Encoder":
        """The same columns, for a pass that has yet to meet any level or gap."""
        encoder = copy(self)
        encoder._forget_rows()
        return encoder

    def numbered_alike(self) -> "Encoder":
        """A copy for one thread to encode the same rows again."""
        return self.merge(self.fresh())[0]

    @property
    def types(self) -> Mapping[str, ColumnType]:
        return self.evaluator.types

    def shared(self, term: Term) -> Term:
        """The derived term whose leading columns are this term's: polynomials of lower degree are a prefix."""
        poly = lone_poly(term)
        return (Poly(poly.expressions, self.degrees[poly.expressions]),) if poly else term

    @cached_property
    def plain_index(self) -> dict[str, int]:
        return {name: self.first_plain + place for place, name in enumerate(self.plain)}

    def merge(self, other: "Encoder") -> tuple["Encoder", Ints]:
        """An encoder that keeps our numbering, and where each of the other's raw columns is in it."""
        merged = copy(self)
        merged.levels = {term: dict(levels) for term, levels in self.levels.items()}
        merged.gaps = dict(self.gaps)
        merged._labels_met = {}
        merged.left_out = self.left_out + other.left_out
        merged.filled = self.filled + other.filled
        merged.log_weights += other.log_weights
        merged.ranges = widened(self.ranges, other.ranges)
        merged.target_ranges = {
            key: widened(ends, other.target_ranges[key]) for key, ends in self.target_ranges.items()
        }
        merged.spellings = {
            factor: ours | {key: ours.get(key, labels) | labels for key, labels in other.spellings[factor].items()}
            for factor, ours in self.spellings.items()
        }
        places = np.arange(other.size)
        for term, levels in other.levels.items():
            count = self.coded[term]
            for level, first in levels.items():
                places[first : first + count] = merged.number(merged.levels[term], level, count) + np.arange(count)
        for owner, column in other.gaps.items():
            places[column] = merged.number(merged.gaps, owner, 1)
        return merged, places

    def widest_term(self) -> tuple[str, int]:
        """The term with the most columns, for a message about size."""
        sizes = [(spell_term(term), len(levels) * self.coded[term]) for term, levels in self.levels.items()]
        sizes += [(spell_term(term), width(term)) for term in self.derived]
        return max([*sizes, ("the number columns", len(self.plain))], key=lambda pair: pair[1])

    def level_columns(self, term: Term, levels: Levels, occurring: Ints) -> Ints:
        """The first raw column of each of a batch's levels."""
        known = self.levels[term]
        count = self.coded[term]
        chosen = occurring.tolist()
        columns = np.zeros(len(levels.keys), dtype=np.int32)
        columns[occurring] = [known.get(key := levels.keys[code]) or self.number(known, key, count) for code in chosen]
        if len(known) > MAX_LEVELS:
            raise too_many_levels(term)
        met = self._labels_met.setdefault(term, set())
        for code in [code for code in chosen if levels.labels[code] not in met]:
            met.add(levels.labels[code])
            for factor, key, label in zip(categories(term), levels.keys[code], levels.labels[code], strict=True):
                if key is not None and label is not None:
                    self.spellings[factor][key] = self.spellings[factor].get(key, frozenset()) | {label}
        return columns

    def gap_column(self, owner: GapOwner, rows: int) -> int:
        self.filled[owner] += rows
        return self.number(self.gaps, owner, 1)

    def gap_counts(self) -> Iterator[tuple[str, int]]:
        """Columns, each with a number of rows that were filled or left out for a gap in it or in a term of its."""
        terms: dict[GapOwner, Term] = {first: term for term, first in self.derived.items()}
        for owner, rows in self.filled.items():
            owner = terms.get(owner, owner)
            if isinstance(owner, tuple):
                yield from ((name, rows) for name in number_inputs(owner, self.types))
            elif 0 <= owner - self.first_plain < len(self.plain):
                yield self.plain[owner - self.first_plain], rows
        yield from ((name, self.left_out["target"]) for name in number_inputs(self.offsets, self.types))
        for reason, rows in self.left_out.items():
            if reason.startswith("gaps in "):
                yield reason.removeprefix("gaps in "), rows

    def number(self, known: dict[Key, int], key: Key, count: int) -> int:
        """The first of the `count` raw columns that `key` has, which are new ones if it is not `known`."""
        first = known.setdefault(key, self.size)
        if first == self.size:
            self.size += count
        return first

    def labels(self, factor: Factor) -> dict[str, str]:
        return {key: preferred_label(labels) for key, labels in self.spellings[factor].items()}

    def dense_gaps(self) -> Ints:
        """Each dense column's gap indicator, or -1."""
        gaps = np.array([self.gaps.get(column, -1) for column in range(self.one)], np.int64)
        for term, first in self.derived.items():
            gaps[first : first + width(term)] = gaps[first]
        return gaps
