"""Numbers such as -999 that stand for gaps.

A mark is a round negative number or all nines. It repeats, and lies further from the column's other values than their
whole range. Those take at least five distinct values, so that a few codes or two-digit years are left alone.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.data.passes import Passes
from leastwise.formula.terms import Column
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables import Batch, spell_level

LEAST_DISTINCT = 5
_NINES = [float("9" * whole + "." + "9" * decimals) for whole in range(1, 11) for decimals in range(5)]
_ROUND = [
    *range(1, 10),
    *range(10, 100, 10),
    *(digits * 10**zeros for digits in range(1, 100) for zeros in range(2, 9)),
]
_COMPANIONS = [sign * (10**digits - less) for sign in (1, -1) for digits in range(2, 8) for less in (2, 3)]
"""Surveys have codes such as -998 beside -999. They are no marks on their own."""
_SPELLINGS = {
    stored: spell_level(mark)
    for mark in map(float, (*_NINES, *_COMPANIONS, *(-value for value in (*_NINES, *_ROUND))))
    for stored in (mark, float(np.float32(mark)))
    if stored == mark or stored % 1
}
"""By value, in double or single precision."""
MARKS = np.array(sorted(_SPELLINGS))
_SINGLE_MARKS = MARKS.astype(np.float32)

GapMarks = Mapping[str, Mapping[str, int]]
"""By column, each mark and its number of rows."""


@dataclass
class _MarkCounts:
    """The marks and other values of one column in some rows. Counts of different rows can be added."""

    counts: Ints
    """Of each of `MARKS`."""
    others: Floats
    """The least few of the other distinct values, and the greatest."""

    @classmethod
    def of(cls, values: Floats) -> "_MarkCounts":
        places = np.searchsorted(MARKS[:-1], values)
        is_mark = MARKS[places] == values
        return cls(np.bincount(places[is_mark], minlength=len(MARKS)), _few(values[~is_mark & np.isfinite(values)]))

    def __add__(self, other: "_MarkCounts") -> "_MarkCounts":
        return _MarkCounts(self.counts + other.counts, _few(np.append(self.others, other.others)))

    def separated(self, least_count: int) -> tuple[Ints, Floats]:
        """The places of the marks that lie apart, and some distinct values of the rest, with its ends."""
        apart = np.flatnonzero(self.counts)
        rest = self.others
        joins = self.counts[apart] < least_count
        if len(apart) and not len(rest):  # values such as 9 and -1 may be all that there is
            joins[np.abs(MARKS[apart]).argmin()] = True
        while True:
            rest = np.append(rest, MARKS[apart[joins]])
            apart = apart[~joins]
            if not len(apart):
                return apart, rest
            joins = np.maximum(rest.min() - MARKS[apart], MARKS[apart] - rest.max()) <= np.ptp(rest)
            if not joins.any():
                return apart, rest


def _few(values: Floats) -> Floats:
    distinct = np.unique(values)
    return np.delete(distinct, np.s_[LEAST_DISTINCT:-1])


def find_gap_marks(dataset: Dataset, passes: Passes) -> GapMarks:
    """The main pass's ranges and the first rows rule most columns out. Any that are left cost one more pass."""
    suspects = _with_marks_at_an_end(dataset)
    names = passes.on_head(partial(_not_ruled_out, suspects)) if suspects else []
    if not names:
        return {}

    def count(rows: FittedRows) -> tuple[_MarkCounts, ...]:
        return tuple(_MarkCounts.of(rows.batch.numbers(name)[rows.used]) for name in names)

    tallies = dataset.reduce(count, "Checking", len(names), slice_rows=1 << 18)
    found = {}
    for name, tally in zip(names, tallies, strict=True):
        apart, rest = tally.separated(2)
        if len(rest) >= LEAST_DISTINCT and any(not _is_ordinary(mark, rest) for mark in MARKS[apart]):
            found[name] = {_SPELLINGS[MARKS[place]]: int(tally.counts[place]) for place in apart}
    return found


def _is_ordinary(value: float, rest: Floats) -> bool:
    """Whether a mark may be a real value: 9 among doses such as 0.5, or 99.99 among prices such as 4.49."""
    is_price = value > 0 and round(value * 100) % 100 == 99 and np.mean((rest * 100).round() % 10 == 9) > 0.5
    return value in _COMPANIONS or bool(is_price) or (value == 9 and bool((rest % 1).any()))


def _with_marks_at_an_end(dataset: Dataset) -> dict[str, Floats]:
    """The least and greatest value of each number column in which one of the two may be a mark."""
    encoder = dataset.encoder
    targets = {target.name: ends for target, ends in encoder.target_ranges.items() if isinstance(target, Column)}
    ranges = np.concatenate([encoder.ranges, *[ends[:, None] for ends in targets.values()]], axis=1)
    ranges = ranges.clip(-1e30, 1e30).astype(np.float32)
    places = np.searchsorted(_SINGLE_MARKS[:-1], ranges)
    is_mark = _SINGLE_MARKS[places] == ranges
    suspects = np.flatnonzero(is_mark.any(axis=0)).tolist()
    if encoder.sparse or not suspects:
        return {}
    names = [*encoder.plain, *encoder.numbers, *targets]
    ends = np.where(is_mark, MARKS[places], ranges)
    return {names[place]: ends[:, place] for place in suspects if encoder.types[names[place]].kind == "number"}


def _not_ruled_out(suspects: Mapping[str, Floats], head: Batch) -> list[str]:
    """The suspects in whose head a mark lies apart from the other values. More rows can only bring those nearer.

    A column whose head holds both of its ends and nothing else is taken for a flag.
    """
    names = []
    for name, ends in suspects.items():
        values = head.numbers(name)
        is_flag = set(np.unique(values[~np.isnan(values)])[:3]) == set(ends)
        if not is_flag and len(_MarkCounts.of(np.append(values, ends)).separated(1)[0]):
            names.append(name)
    return names
